"""Finds what looks like a file, with its lines, in an agent's text."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

SCHEME = "tiller-file:"
LONGEST = 500  # characters
MOST_WORDS = 4  # of a name with spaces that nothing sets apart from its sentence

Exists = Callable[[str], bool]

_LINES = (
    r"(?:#L|:L?|\"?,? \(?lines? |\((?=\d+,\d))(\d{1,9})(?:[:C,]\d+)?"
    r"(?:[-–]L?(\d{1,9})(?:[:C]\d+)?)?"
)
_PART = r"(?:[\w.@+~%$-]|\[[\w.]+\]|\([a-z-]+\)(?=/))"  # routes have folders such as [id]
_IN_TEXT = re.compile(rf"((?:file://)?(?:{_PART}|/)+)({_LINES})?")
_WHOLE = re.compile(rf"(.+?)(?:{_LINES}\)?|::.*|#[\w-]*)?:?")
_FILE_URL = re.compile(r"(?:file://(?:localhost)?|(?:vscode|cursor|zed)://file)(?=/)", re.I)
_OTHER_URL = re.compile(r"[a-z][a-z0-9+.-]*:|#|//", re.I)
_ENDING = re.compile(r"\.[A-Za-z]\w*\Z")
_WORDS_BEFORE = re.compile(rf"(?:(?:{_PART}|/)+ ){{1,{MOST_WORDS - 1}}}\Z")


class Mention(NamedTuple):
    path: str
    first: int = 0  # 0 where it names no line
    last: int = 0

    @classmethod
    def read(cls, text: str) -> Self | None:
        """A whole text such as `a b.py:3-5`, `a.py#L3`, `a.py::test` or `file:///a.py`."""
        if url := _FILE_URL.match(text):
            text = unquote(text[url.end() :])
        found = _WHOLE.fullmatch(text) if len(text) <= LONGEST else None
        if not found or _OTHER_URL.match(found[1]):
            return None
        lines = sorted(int(number) for number in found.groups()[1:] if number) or [0]
        return cls(found[1], lines[0], lines[-1])

    @classmethod
    def of_link(cls, link: str) -> Self:
        path, first, last = link.removeprefix(SCHEME).split(":")
        return cls(unquote(path, errors="surrogatepass"), int(first), int(last))

    @property
    def link(self) -> str:
        return f"{SCHEME}{quote(self.path, errors='surrogatepass')}:{self.first}:{self.last}"

    def __str__(self) -> str:
        lines = f"{self.first}–{self.last}" if self.last > self.first else self.first
        return f"{self.path}:{lines}" if lines else self.path


def of_address(address: str) -> Mention | None:
    """What a Markdown link leads to, if that is no web page."""
    return Mention.read(address if _FILE_URL.match(address) else unquote(address))


def in_text(text: str, exists: Exists) -> Iterator[tuple[int, int, Mention]]:
    """Each mention of a file that exists, with where it starts and ends."""
    done = 0
    for found in _IN_TEXT.finditer(text):
        name = found[1] if found[2] else found[1].rstrip(".")
        if len(name) > LONGEST or not (found[2] or "/" in name or _ENDING.search(name)):
            continue
        start, end = found.start(), found.end() if found[2] else found.start() + len(name)
        before = _WORDS_BEFORE.search(text, max(done, start - 80), start)
        words = re.finditer(r"\S+", before[0]) if before else ()
        for begin in [*(before.start() + word.start() for word in words if before), start]:
            if (mention := Mention.read(text[begin:end])) and exists(mention.path):
                done = end + (text[end : end + 1] == ")" and "(" in (found[2] or ""))
                yield begin, done, mention
                break
