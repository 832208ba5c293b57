"""Tells whether a shell command reads, changes or runs something. It allows nothing."""

import re
from itertools import dropwhile
from typing import Literal

from msgspec import Struct

from tiller.permissions.patterns import Match, has_option, python_module, resembles_any, split_git
from tiller.permissions.script import Part, read_script
from tiller.permissions.syntax import Word
from tiller.permissions.tables import Reader, programs, readers

Kind = Literal["read", "change", "run"]

_MAX_SCRIPT = 2_000


def classify(command: str) -> Kind:
    """`read` parses as read-only; `change` is version control, set-up or a file edit."""
    script = read_script(command)
    kinds = set(map(_kind, script.parts))
    if "run" in kinds or not script.is_readable:
        return "run"
    return "change" if "change" in kinds or script.outputs else "read"


def _kind(part: Part) -> Kind:
    reader = reader_call(part.words)
    if not part.words or (reader and reader.only_reads and not part.via):
        return "read"
    table = programs()
    changes = [*table.changes, *table.writers, *table.deleters]
    words = python_module(part.words) or part.words
    return "change" if resembles_any(words, changes) is Match.YES else "run"


class ReaderCall(Struct):
    """A call of a program in readers.toml."""

    name: str
    reader: Reader
    arguments: list[Word]

    @property
    def operands(self) -> list[Word]:
        return [word for word in self.arguments if not word.is_option]

    @property
    def only_reads(self) -> bool:
        """Whether its options and operands leave it a read. Variables are not considered."""
        reader, operands = self.reader, self.operands
        # On a Mac all that follows the first operand is an operand too.
        tail = list(dropwhile(lambda word: word.is_option and word.text != "--", self.arguments))
        if self.escapes() or (reader.operands is not None and len(tail) > reader.operands):
            return False
        if reader.script and operands:
            script = operands[0].text
            if len(script) > _MAX_SCRIPT or not re.fullmatch(reader.script, script):
                return False
        options = [word.text for word in self.arguments if word.is_option]
        return reader.only is None or all(self._is_listed(text, reader.only) for text in options)

    def escapes(self) -> list[str]:
        """The options given that turn it into more than a read."""
        return [
            name for name in self.reader.unless if has_option(self.arguments, name) is Match.YES
        ]

    def _is_listed(self, option: str, listed: list[str]) -> bool:
        if option.startswith("--"):
            return option.partition("=")[0] in listed
        if self.name == "awk":  # its one option takes a value, and a detached one hides the script
            return option[:2] in listed and len(option) > 2
        return all(f"-{letter}" in listed for letter in option[1:])


def reader_call(words: list[Word]) -> ReaderCall | None:
    texts = [word.text for word in words[:1]]
    rest = words[1:]
    if texts == ["git"]:
        own, rest = split_git(rest)
        flags = [word for word in own if word.text not in ("--no-pager", "--no-optional-locks")]
        if flags and (len(flags) != 2 or flags[0].text != "-C"):
            return None
    for count in (2, 1, 0):
        name = " ".join(texts + [word.text for word in rest[:count]])
        if name in readers() and name.count(" ") == count:
            return ReaderCall(name, readers()[name], rest[count:])
    return None
