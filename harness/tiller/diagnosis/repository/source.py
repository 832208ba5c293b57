"""A repository's Python files at one revision, and the classes and functions in them.

Only git's plumbing is used: it runs no hook, filter, pager or diff driver, and writes nothing.
Definitions are found by indentation, which works for any Python version and for broken files.
"""

import io
import os
import re
from collections import Counter
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct

from tiller.errors import UsageError
from tiller.workspace.git import Git, GitError, shown, split

SECONDS = 50
#: Authored: One file that a test's diagnosis reads, in bytes. It is left out.
MAX_FILE_BYTES = 2 << 20  # a larger file is taken to be generated code
#: Authored: All the Python that a test's diagnosis reads, in bytes.
MAX_BYTES = 128 << 20
RECENT_COMMITS = 100
RECENT_VERSIONS = 20  # of one file
UNCOMMITTED = "your uncommitted change"

_TEST = re.compile(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|(tests?|conftest)\.py$)|^testing/")
_FRAMEWORK = re.compile(r"^(?:import|from) (?:pytest|unittest)\b", re.MULTILINE)
_INSTALLED = re.compile(r"(^|/)(site|dist)-packages/")
_PYTHON = re.compile(rb"100\d+ blob (\w+) +(\d+)\t(.*\.py)", re.DOTALL)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


class Revision:
    def __init__(self, folder: Path, name: str | None) -> None:
        """Without a name it reads the work tree, where most tests are run."""
        self._folder = folder
        self._changes: dict[str, Counter[str]] = {}
        try:
            self._git_folder = folder / self._ask("--git-common-dir")
        except (GitError, OSError) as error:
            raise UsageError(f"Git reads no repository at {folder}. Name one. {error}") from error
        try:
            self.commit = self._ask("--verify", "--end-of-options", f"{name or 'HEAD'}^{{commit}}")
        except (GitError, ValueError) as error:
            cure = "Name a commit, a branch or a tag." if name else "Commit once."
            raise UsageError(f"{folder} has no revision {name or 'HEAD'}. {cure}") from error
        # Git is not asked, since a repository's settings can place its work tree anywhere.
        above = [folder.resolve(), *folder.resolve().parents]
        bare = self._ask("--is-bare-repository") == "true"
        self.top = None if bare else next((f for f in above if (f / ".git").exists()), None)
        self.work_tree = None if name else self.top

    @property
    def label(self) -> str:
        return f"the work tree on {self.commit[:12]}" if self.work_tree else self.commit[:12]

    def holds(self, path: Path) -> bool:
        """Whether the path lies in the work tree or in git's own folder."""
        above = [folder for folder in path.resolve().parents if folder.exists()]
        return any(f.samefile(own) for f in above for own in (self.top, self._git_folder) if own)

    @cached_property
    def files(self) -> dict[str, str]:
        return self._read_disk(self.work_tree) if self.work_tree else self._read_commit()

    @cached_property
    def uncommitted(self) -> set[str]:
        committed = self._read_commit() if self.work_tree else self.files
        return {path for path, text in self.files.items() if text != committed.get(path)}

    def lines(self, path: str) -> list[str]:
        """Read the file again, bypassing the cache. Empty if it does not exist."""
        try:
            if self.work_tree:
                return _text((self.work_tree / path).read_bytes()).split("\n")
            return _text(self._git("cat-file", "blob", f"{self.commit}:{path}")).split("\n")
        except (GitError, OSError):
            return []

    def changes(self, along_with: str = "") -> Counter[str]:
        """How often each file changed in the recent commits, or in those that changed a path."""
        if along_with not in self._changes:
            commits = self._recent(RECENT_COMMITS, along_with)
            options = ["--stdin", "-r", "-z", "--name-only", "--no-commit-id", "--no-renames"]
            changed = split(self._history("diff-tree", *options, feed=commits))
            self._changes[along_with] = Counter(map(shown, changed))
        return self._changes[along_with]

    def versions(self, path: str) -> list[tuple[str, str]]:
        """The file's recent changes, the newest first: what each is, and the text before it."""
        output = self._recent(RECENT_VERSIONS, path, "--format=%h %cs %s")
        commits = _text(output).split("\n")[1::2]  # each line follows one with the commit's id
        wanted = {commit: f"{commit.split()[0]}^" for commit in commits}
        wanted = {UNCOMMITTED: self.commit, **wanted} if path in self.uncommitted else wanted
        feed = b"".join(os.fsencode(f"{at}:{path}\n") for at in wanted.values())
        blobs = io.BytesIO(self._history("cat-file", "--batch=%(objectsize)", feed=feed))
        found = []
        for change in wanted:
            if (size := blobs.readline().strip()).isdigit():
                found.append((change, _text(blobs.read(int(size) + 1)[:-1])))
        return found

    def _read_commit(self) -> dict[str, str]:
        listing = split(self._git("ls-tree", "-r", "-l", "-z", "--full-tree", self.commit))
        found = [match for line in listing if (match := _PYTHON.fullmatch(line))]
        found = [m for m in found if int(m[2]) <= MAX_FILE_BYTES and _is_own(shown(m[3]))]
        self._check_size(sum(int(match[2]) for match in found))
        wanted = b"".join(match[1] + b"\n" for match in found)
        blobs = io.BytesIO(self._git("cat-file", "--batch=%(objectsize)", feed=wanted))
        return {shown(m[3]): _text(blobs.read(int(blobs.readline()) + 1)[:-1]) for m in found}

    def _read_disk(self, top: Path) -> dict[str, str]:
        options = ["-z", "--cached", "--others", "--exclude-standard", "--full-name"]
        listing = self._git(f"--work-tree={top}", "ls-files", *options, "--", ":(top)*.py")
        files = {path: top / path for path in sorted(map(shown, split(listing))) if _is_own(path)}
        # No link is followed, so that nothing outside the repository is read.
        sizes = {p: f.stat().st_size for p, f in files.items() if f.is_file() and f.resolve() == f}
        sizes = {path: size for path, size in sizes.items() if size <= MAX_FILE_BYTES}
        self._check_size(sum(sizes.values()))
        return {path: _text(files[path].read_bytes()) for path in sizes}

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise UsageError(f"{self._folder} has over {MAX_BYTES >> 20} MB of Python to search.")

    def _recent(self, count: int, path: str, *options: str) -> bytes:
        only = [f":(top,literal){path}"] if path else []
        newest = [f"-{count}", "--no-merges", *options, self.commit]
        return self._history("rev-list", *newest, "--", *only)

    def _history(self, *arguments: str, feed: bytes = b"") -> bytes:
        """The history may be incomplete in a partial clone, since nothing is fetched."""
        try:
            return self._git(*arguments, feed=feed)
        except GitError:
            return b""

    def _ask(self, *arguments: str) -> str:
        return shown(self._git("rev-parse", *arguments)).rstrip("\n")

    def _git(self, *arguments: str, feed: bytes = b"") -> bytes:
        git = Git(SECONDS)
        env = {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_LITERAL_PATHSPECS": "0"}
        try:
            return git.output(git.start(*arguments, cwd=self._folder, env=env), feed)
        finally:
            git.reap()


def _is_own(path: str) -> bool:
    return not _INSTALLED.search(path)


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


_MAX_DEPTH = 12  # each level repeats the names above it
_DEFINITION = re.compile(r"([ \t]*)(?:async +)?(?:def|class) +(\w{1,200})")
_FUNCTION = re.compile(r"\s*(?:async +)?def ")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME = re.compile(r"[A-Za-z_]\w{2,}")
_PROSE = re.compile(r'(?s:""".*?""")|"[^"\n]*"|\'[^\'\n]*\'|#.*')
_QUOTES = re.compile(r"\"\"\"|'''")
_STRING = re.compile(rf"({_QUOTES.pattern})(?:\\.|.)*?(\1|$)|([\"'])(?:\\.|.)*?(?:\3|$)|#.*")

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

    def holds(self, path: str, line: int) -> bool:
        return path == self.path and self.first <= line <= self.last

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
        if _QUOTES.search(line):
            opening, closing, _ = _STRING.findall(quotes + line)[-1]
            quotes = "" if closing else opening
        last = number if code else last
    return [Symbol(path, "", 1, len(lines)), *sorted(found, key=lambda symbol: symbol.first)]


def functions_in(path: str, text: str) -> list[Symbol]:
    """The functions and methods. One that is nested in another counts as part of it."""
    lines, found = text.split("\n"), [Symbol(path, "", 0, 0)]
    for symbol in symbols_in(path, text)[1:]:
        if symbol.first > found[-1].last and _FUNCTION.match(lines[symbol.first - 1]):
            found.append(symbol)
    return found[1:]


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
        #: The code under test. What imports a test framework is there to help the tests.
        self.paths = [p for p, t in self.files.items() if not (is_test(p) or _FRAMEWORK.search(t))]
        self.functions = cache(lambda path: functions_in(path, self.files[path]))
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
