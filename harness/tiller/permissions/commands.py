"""Tells what a shell command does, and which files it names. It allows nothing."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice, pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.permissions.paths import inside, protection
from tiller.permissions.patterns import (
    Match,
    commands_in,
    has_option,
    python_module,
    resembles_any,
    split_git,
)
from tiller.permissions.script import Part, Script, read_script
from tiller.permissions.syntax import UNKNOWN, Word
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


MAX_NAMES = 1_000  # that the patterns of one command line may match
_MAX_PATTERN_LEVELS = 3
_MAX_FOLDERS = 16
_MAX_PATH = 1_024
_REWRITES = re.compile(r"-u|-.*(?:update|fix|write|snapshot|regen|bless).*")


class CommandPaths:
    """A `cd` may fail or be in a subshell, so each name is judged from every possible folder."""

    def __init__(self, workspace: Path, cwd: str | None, script: Script) -> None:
        self.workspace = workspace
        self._is_protected = protection(workspace)
        self._matched: dict[Word, list[Word]] = {}
        self._names_left = MAX_NAMES
        self.folders = [workspace / (cwd or "")]
        self.is_lost = False  # the folder is not known, or not in the workspace
        for part in script.parts:
            for target in _destinations(part.words):
                moved = [folder / target.text for folder in self.folders]
                # The shell's `cd` takes `..` by the letter, and git's through links.
                moved += [Path(os.path.normpath(folder)) for folder in moved]
                self.folders = list(dict.fromkeys(self.folders + moved))
                self.is_lost |= bool(target.pattern) or len(self.folders) > _MAX_FOLDERS
                del self.folders[_MAX_FOLDERS:]
        self.is_lost |= not all(map(self._is_open, self.folders))

    def expanded(self, words: Iterable[Word]) -> list[Word]:
        """With each pattern replaced by the names that it matches now."""
        return [name for word in words for name in self._matches(word)]

    def paths(self, words: Iterable[Word]) -> list[Path]:
        return [folder / word.text for word in words for folder in self.folders]

    def stays_inside(self, words: Iterable[Word]) -> bool:
        """Whether all are known, and none could name something outside or protected."""
        names = [Word(text) for word in words for text in _names(word)]
        are_known = all(word.is_known for word in words)
        return are_known and not self.is_lost and all(map(self._is_open, self.paths(names)))

    def named_paths(self, words: Iterable[Word]) -> list[Path]:
        """Each path that may be meant, also within an option's value."""
        short = [word for word in words if word.is_known and len(word.text) <= _MAX_PATH]
        return self.paths(Word(text) for word in short for text in _names(word))

    def names_protected(self, words: Iterable[Word]) -> bool:
        return any(map(self._is_protected, self.named_paths(words)))

    def file_arguments(self, part: Part) -> list[Word]:
        """The arguments that may be files. A search pattern is one only if it exists."""
        words = self.expanded(part.words[1:])
        if (reader := reader_call(part.words[:1] + words)) is None:
            return words
        if reader.reader.text:  # only a pattern, or a variable that holds an option, matters
            is_strict = reader.reader.only is not None
            return [word for word in words if is_strict and not word.is_known] + self.expanded(
                word for word in part.words[1:] if word.pattern
            )
        words = list(reader.arguments)
        for first in reader.operands[:1] if reader.reader.pattern else []:
            if first.is_known and not any(map(os.path.lexists, self.paths([first]))):
                words.remove(first)
        if reader.name == "find":
            tests = re.compile(r"-i?(?:name|path|wholename|regex)")
            pairs = pairwise([Word(""), *words])
            words = [w for before, w in pairs if not (tests.fullmatch(before.text) and w.is_known)]
        return words

    def _matches(self, word: Word) -> list[Word]:
        if word.pattern is None or not word.is_known:
            return [word]
        # Shells differ on these, and in an old bash `.*` matches `..`.
        if re.search(r"\*\*|\[[^\]]*[\[^]|(?:^|/)\.\.?[*?\[]", word.pattern):
            return [Word(UNKNOWN)]
        if len(re.findall(r"[*?\[][^/]*", word.pattern)) > _MAX_PATTERN_LEVELS:
            return [Word(UNKNOWN)]
        if self.is_lost or inside(self.workspace, self.folders[0] / word.text) is None:
            return [Word(word.text + UNKNOWN)]
        if word not in self._matched:
            found = (name for at in self.folders for name in glob.iglob(word.pattern, root_dir=at))
            names = sorted(islice(found, max(0, self._names_left + 1))) or [word.text]
            self._names_left -= len(names)
            self._matched[word] = list(map(Word, names if self._names_left >= 0 else [UNKNOWN]))
        return self._matched[word]

    def _is_open(self, path: Path) -> bool:
        is_plausible = len(str(path)) <= 4 * _MAX_PATH
        return (
            is_plausible
            and inside(self.workspace, path) is not None
            and not self._is_protected(path)
        )


def expected_writes(line: str, cwd: str | None, workspace: Path) -> list[Path] | None:
    """The files and folders that a command line should change. None if it could be any."""
    script, table = read_script(line), programs()
    # `patch` writes files that it does not name.
    editors = [*(name for name in table.writers if name != "patch"), *table.deleters, "sed -i"]
    written = list(script.outputs)
    for part in script.parts:
        reader = reader_call(part.words)
        if not part.words or (reader and reader.only_reads):
            continue
        if resembles_any(part.words, editors) is Match.YES and not part.via:
            written += part.words[1:]
        elif not _only_checks(part):
            return None
    reach = CommandPaths(workspace, cwd, script)
    are_plain = all(word.is_known and not word.pattern for word in written)
    if not (script.is_readable and are_plain) or (written and reach.is_lost):
        return None
    return reach.named_paths(written)


def _only_checks(part: Part) -> bool:
    if any(_REWRITES.fullmatch(word.text) for word in part.words):
        return False
    checkers = programs().checkers
    return any(resembles_any(words, checkers) is Match.YES for words in commands_in(part))


def _destinations(words: list[Word]) -> Iterator[Word]:
    program = words[0].program if words else ""
    if program in ("cd", "pushd", "popd"):
        is_plain = len(words) == 2 and not words[1].text.startswith(("-", "+"))
        yield words[1] if is_plain else Word(UNKNOWN)
    elif program == "git":
        own = split_git(words[1:])[0]
        yield from (word for flag, word in pairwise(own) if flag.text == "-C")


def _names(word: Word) -> set[str]:
    """The file names that may be in an argument: `name`, `--file=name`, `-fname`, `HEAD:name`."""
    text = word.text
    if len(text) > _MAX_PATH and "/" not in text:
        return set()
    if not word.is_option:
        return {text, text.partition(":")[2]} - {"", "/dev/null"}
    if text.startswith("--"):
        return {text, text.partition("=")[2]} - {""}
    letters = len(text) - len(
        text[1:].lstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
    )
    values = {text[at:] for at in range(2, min(letters, 16) + 1)}
    return {text, *values} - {"", "/"}  # a lone slash is a delimiter, as in `cut -d/`
