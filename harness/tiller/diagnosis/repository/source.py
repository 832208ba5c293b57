"""Finds the classes and functions in a revision's Python files.

It goes by indentation, so it reads any Python version, and broken files too.
"""

import re
from functools import cache, cached_property

from msgspec import Struct

from tiller.diagnosis.repository.revision import Revision, is_test

_MAX_DEPTH = 12  # each level repeats the names above it
_DEFINITION = re.compile(r"([ \t]*)(?:async +)?(?:def|class) +(\w{1,200})")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = re.compile(r"[A-Za-z_]\w{2,}")
_PROSE = re.compile(r'(?s:""".*?""")|"[^"\n]*"|\'[^\'\n]*\'|#.*')
_QUOTES = re.compile(r"\"\"\"|'''")

MAX_DEFINERS = 8  # a name that more files define points to none of them

_DEFINED = re.compile(r"(?:def|class) (\w+)")


class Symbol(Struct, frozen=True):
    path: str
    name: str  # qualified, and empty for the module itself
    first: int
    last: int

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def label(self) -> str:
        return f"{self.name} in {self.path}" if self.name else self.path


def symbols_in(path: str, text: str) -> list[Symbol]:
    """The module, then its definitions in their order."""
    lines = text.rstrip("\n").split("\n")
    found: list[Symbol] = []
    inside: list[tuple[int, str, int]] = []  # indent, name, first line
    last, quotes = 0, ""
    for number, line in enumerate([*lines, "end"], 1):
        code = line.lstrip()
        if (not quotes and code and code[0] not in "#)]") or number > len(lines):
            while inside and inside[-1][0] >= len(line) - len(code):
                name = ".".join(name for _, name, _ in inside)
                found.append(Symbol(path, name, inside.pop()[2], last))
            if len(inside) < _MAX_DEPTH and (match := _DEFINITION.match(line)):
                inside.append((len(match[1]), match[2], number))
        for mark in _QUOTES.findall(line):
            quotes = "" if mark == quotes else quotes or mark
        last = number if code else last
    return [Symbol(path, "", 1, len(lines)), *sorted(found, key=lambda symbol: symbol.first)]


def around(symbols: list[Symbol], line: int) -> Symbol:
    """The innermost symbol that contains the line."""
    return next((s for s in reversed(symbols) if s.first <= line <= s.last), symbols[0])


def names_in(code: str) -> list[str]:
    """The identifiers outside strings and comments."""
    return _NAME.findall(_PROSE.sub("", code))


def words(text: str) -> list[str]:
    """`parseHTTPHeaders` gives parse, http and header."""
    return [word.lower().removesuffix("s") for word in _WORD.findall(text) if len(word) > 2]


class Source:
    def __init__(self, revision: Revision) -> None:
        self.revision, self.files = revision, revision.files
        self.paths = [path for path in self.files if not is_test(path)]  # of the code under test
        self.symbols = cache(lambda path: symbols_in(path, self.files[path]))
        self.lines = cache(lambda path: self.files[path].split("\n"))

    def text(self, symbol: Symbol) -> str:
        return "\n".join(self.lines(symbol.path)[symbol.first - 1 : symbol.last])

    def definitions(self, name: str) -> list[Symbol]:
        found = (symbol for path in self.definers(name) for symbol in self.symbols(path))
        return [symbol for symbol in found if symbol.own_name == name]

    def definers(self, name: str) -> list[str]:
        paths = self.defined.get(name, [])
        return paths if len(paths) <= MAX_DEFINERS else []

    @cached_property
    def defined(self) -> dict[str, list[str]]:
        """The files that define each name."""
        defined: dict[str, list[str]] = {}
        for path in self.paths:
            for name in dict.fromkeys(_DEFINED.findall(self.files[path])):
                defined.setdefault(name, []).append(path)
        return defined


def dotted_names(path: str) -> list[str]:
    """`src/shop/cart.py` may be imported as `src.shop.cart`, `shop.cart` or `cart`."""
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    return [".".join(parts[start:]) for start in range(len(parts))]
