"""One shell word, as the program will receive it."""

import glob
import os
import re

from msgspec import Struct

UNKNOWN = "\0"  # stands for a part that only the running shell knows

_VARIABLE = r"\$(?:\w+|[?$!#@*-]|\{\w+\})"
_PIECE = re.compile(
    rf"""'(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]|\\.)*)"
    | \\(?P<escaped>[^\n])
    | (?P<variable>{_VARIABLE}|\$'[^'\\]*(?:\\[^'][^'\\]*)*')
    | (?P<bare>[^ \t\n'"`$\\;&|<>()]+|\$\Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_IN_QUOTES = re.compile(rf'\\([$`"\\\n])|({_VARIABLE})|(`|\$[({{\[]|\$\\\n)', re.ASCII)


class UnreadableError(Exception):
    """The shell might read this differently than Tiller does."""


class Word(Struct, frozen=True):
    text: str
    pattern: str | None = None  # where the shell will replace it with the names that match
    may_split: bool = False  # it holds an unquoted variable, so it may become several words

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-") and self.text != "-"

    @property
    def program(self) -> str:
        """Its name as a program, wherever it lies. A Mac's disk ignores letter case."""
        return self.text.rpartition("/")[2].casefold()


def read_word(source: str) -> Word:
    """Remove the quoting. In `source`, each substitution has been replaced with UNKNOWN."""
    text, pattern, bare = [], [], []
    position, may_split = 0, False
    while position < len(source):
        if (piece := _PIECE.match(source, position)) is None:
            raise UnreadableError
        position, kind = piece.end(), str(piece.lastgroup)
        value = UNKNOWN if kind == "variable" else piece[kind]
        may_split |= kind != "double" and UNKNOWN in value
        if kind == "double":
            value = _IN_QUOTES.sub(_unquote, value)
        text.append(value)
        pattern.append(value if kind == "bare" else glob.escape(value))
        bare.append(value if kind == "bare" else "'")
    unquoted, home = "".join(bare), ""
    if unquoted == "~" or unquoted.startswith("~/"):
        home, text[0], pattern[0] = os.path.expanduser("~"), text[0][1:], pattern[0][1:]
    elif re.match(r"~|=\w", unquoted):  # another user's home, or zsh's path of a program
        return Word(UNKNOWN)
    between_braces = unquoted.partition("{")[2].rpartition("}")[0]
    if "," in between_braces or ".." in between_braces:
        return Word("".join(text).partition("{")[0] + UNKNOWN, may_split=True)
    is_pattern = "*" in unquoted or "?" in unquoted or "]" in unquoted.partition("[")[2]
    whole = glob.escape(home) + "".join(pattern) if is_pattern else None
    return Word(home + "".join(text), whole, may_split)


def _unquote(special: re.Match[str]) -> str:
    if special[3]:
        raise UnreadableError
    return UNKNOWN if special[2] else special[1].strip("\n")
