"""Text files as a model should see them, written back as their owner keeps them."""

import codecs
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tiller.base.files import draft_for, replacing
from tiller.base.leftovers import noted
from tiller.errors import TillerError
from tiller.workspace.git import shown

#: Workspaces: A file that is read or edited as text, in bytes.
MAX_BYTES = 16 << 20
# For each byte order mark: the codec, and the handler that makes it lossless.
_CODECS = {
    codecs.BOM_UTF8: ("utf-8", "surrogateescape"),
    codecs.BOM_UTF16_LE: ("utf-16-le", "surrogatepass"),
    codecs.BOM_UTF16_BE: ("utf-16-be", "surrogatepass"),
    b"": ("utf-8", "surrogateescape"),
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_BEYOND_ASCII = re.compile("[^\x00-\x7f\ud800-\udfff\ufffd]")
_UNDECODED = re.compile("[\ud800-\udfff\ufffd]")


class NotTextError(TillerError):
    """The file is binary, or too large to be handled as text."""


def read_text(path: Path) -> str:
    """With LF endings and no byte order mark. A byte that is not UTF-8 reads as U+FFFD."""
    try:
        return as_read(_load(path)[1])
    except (OSError, ValueError) as error:
        raise _failure("read", path, error) from error


def write_text(path: Path, text: str) -> None:
    """Lines that `read_text` gave and that are unchanged keep their bytes."""
    try:
        try:
            mark, old = _load(path)
        except (FileNotFoundError, NotTextError):
            mark, old = b"", ""
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise TillerError(f"{_name(path)} is read-only. Change its mode to edit it.")
        text = re.sub("[\ud800-\udfff]", "\ufffd", text.removeprefix("\ufeff") if mark else text)
        if not mark and (added := _foreign_letters(old, text)):
            raise TillerError(
                f"{_name(path)} is not in UTF-8, and this edit would add “{added}” to it in UTF-8. "
                "Write that as an escape, or convert the file with iconv first."
            )
        content = mark + keep_untouched(old, text).encode(*_CODECS[mark])
        if len(content) > MAX_BYTES:
            raise TillerError(f"The text for {_name(path)} is over {MAX_BYTES >> 20} MB. Split it.")
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with noted("draft", bytes(draft := draft_for(path))), replacing(path, draft) as file:
            file.write(content)
    except (OSError, ValueError) as error:
        raise _failure("write", path, error) from error


def _load(path: Path) -> tuple[bytes, str]:
    """The file's byte order mark and its exact text."""
    if not stat.S_ISREG(mode := path.stat().st_mode):
        what = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
        raise TillerError(f"{_name(path)} is {what}. Name a text file.")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise NotTextError(
            f"{_name(path)} is too large to read as text (over {MAX_BYTES >> 20} MB). "
            "Search it, or print a part of it with a command."
        )
    mark = next(mark for mark in _CODECS if content.startswith(mark))
    try:
        text = content[len(mark) :].decode(*_CODECS[mark])
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise NotTextError(f"{_name(path)} is a binary file. Use a program made for its format.")
    return mark, text


def _foreign_letters(old: str, new: str) -> str:
    """A few of those that `new` would add to a file in an older encoding, which nothing names."""
    if not (strays := len(_STRAY_BYTE.findall(old))):
        return ""
    had = Counter(_BEYOND_ASCII.findall(old))
    if had.total() >= strays:  # UTF-8, with a few damaged bytes
        return ""
    return "".join(Counter(_BEYOND_ASCII.findall(new)) - had)[:10]


def _name(path: Path) -> str:
    return shown(str(path).encode(errors="surrogatepass"))


def _failure(verb: str, path: Path, error: OSError | ValueError) -> TillerError:
    cause = error.strerror if isinstance(error, OSError) else "That is not a valid path"
    return TillerError(f"Cannot {verb} {_name(path)}: {cause}.")


def as_read(text: str) -> str:
    if "\r" in text:
        text = "".join(map(_with_lf, _lines(text)))
    return _UNDECODED.sub("\ufffd", text)


def keep_untouched(old: str, new: str) -> str:
    """`new`, where each line that `old` also has is spelled as it was there."""
    if "\n" in old:
        new = "".join(map(_with_lf, _lines(new)))
    if as_read(old) == old:
        return new
    exact, read, wanted = _lines(old), _lines(as_read(old)), _lines(new)
    ending = "\r\n" if 2 * old.count("\r\n") > old.count("\n") else "\n"
    result: list[str] = []
    for was, now in _stretches(read, wanted):
        if read[was] == wanted[now]:
            result += exact[was]
        else:
            result += _rewrite(exact[was], wanted[now], ending)
    return "".join(result)


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """Pairs of stretches that cover both lists. Equal lines face each other."""
    from tiller.workspace.text_diff import Matcher, common_ends

    head, tail = common_ends(old, new)
    was, now = slice(head, len(old) - tail), slice(head, len(new) - tail)
    yield slice(head), slice(head)
    for _, i, j, k, m in Matcher(old[was], new[now]).get_opcodes():
        yield slice(head + i, head + j), slice(head + k, head + m)
    yield slice(was.stop, None), slice(now.stop, None)


def _rewrite(old: list[str], new: list[str], usual_ending: str) -> list[str]:
    """A changed stretch: its lines end as the replaced ones did, and keep their odd bytes."""
    endings = {line[len(line.rstrip("\r\n")) :] for line in old if line.endswith("\n")}
    ending = endings.pop() if len(endings) == 1 else usual_ending
    unused: dict[str, list[int]] = {}
    for number in reversed(range(len(old))):
        unused.setdefault(as_read(old[number]), []).append(number)
    kept = [unused[line].pop() if unused.get(line) else None for line in new]
    replaced = sorted(number for numbers in unused.values() for number in numbers)
    odd = [found for number in replaced for found in _UNDECODED.findall(old[number])]
    needed = sum(line.count("\ufffd") for line, at in zip(new, kept, strict=True) if at is None)
    if needed and needed != len(odd) and len(set(odd)) > 1:
        raise TillerError(
            "This edit changes lines whose bytes are not UTF-8, and would garble them. "
            "Change one such line at a time, or convert the file with iconv first."
        )
    spare = iter(odd)

    def restored(line: str) -> str:
        return re.sub("\ufffd", lambda _: next(spare, odd[0]), line) if odd else line

    return [
        restored(line).replace("\n", ending) if at is None else old[at]
        for line, at in zip(new, kept, strict=True)
    ]


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _with_lf(line: str) -> str:
    return line.rstrip("\r\n") + "\n" if line.endswith("\r\n") else line
