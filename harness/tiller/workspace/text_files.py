"""Text files as a model should see them, written back as their owner keeps them."""

import codecs
import os
import re
import stat
from pathlib import Path

from tiller.errors import TillerError
from tiller.files import draft_for, replacing
from tiller.unfinished import noted
from tiller.workspace.git import shown
from tiller.workspace.line_keeping import as_read, keep_untouched

#: Workspaces: A file that is read or edited as text, in bytes.
MAX_BYTES = 16 << 20
# For each byte order mark: the codec, and the handler that makes it lossless.
_CODECS = {
    codecs.BOM_UTF8: ("utf-8", "surrogateescape"),
    codecs.BOM_UTF16_LE: ("utf-16-le", "surrogatepass"),
    codecs.BOM_UTF16_BE: ("utf-16-be", "surrogatepass"),
    b"": ("utf-8", "surrogateescape"),
}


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


def _name(path: Path) -> str:
    return shown(str(path).encode(errors="surrogatepass"))


def _failure(verb: str, path: Path, error: OSError | ValueError) -> TillerError:
    cause = error.strerror if isinstance(error, OSError) else "That is not a valid path"
    return TillerError(f"Cannot {verb} {_name(path)}: {cause}.")
