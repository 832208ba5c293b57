"""Finds the protected files that a command would print, for commands that no sandbox confines.

This catches an agent that reads a secret in the course of its work. It cannot see what a program
such as a test suite opens by itself.
"""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tiller.permissions.matching import Match, has_option, split_git
from tiller.permissions.paths import inside, is_secret_file, protection, resolve
from tiller.permissions.reach import MAX_NAMES, Reach
from tiller.permissions.reading import reading_of
from tiller.permissions.script import read_script
from tiller.permissions.survey import secrets_and_repositories
from tiller.permissions.words import Word
from tiller.redaction import mask
from tiller.workspace.origins import origins_of
from tiller.workspace.project import read_small, repository_of

PREVIEW_SECONDS = 10

_PRINTERS = frozenset(
    "awk base32 base64 bat cat column comm cut dd expand fmt fold head hexdump jq less more nl od "
    "paste pr rev sed sort strings tac tail uniq xxd yq".split()
) | {"git blame", "git cat-file"}
_SEARCHES = ("grep", "egrep", "fgrep", "rg", "git grep")
_DIFFS = ("git diff", "git diff-tree", "git show", "git log", "git stash show")
# For commands that find their own files: the option that makes them print only the names.
_LIST_OPTION = {
    **dict.fromkeys(_SEARCHES, "-l"),
    **dict.fromkeys(_DIFFS, "--name-only"),
    "diff": "-q",
}
_NO_CONTENT = {
    *("--files", "--files-with-matches", "--files-without-match", "--count", "--quiet"),
    *("--name-only", "--name-status", "--stat", "--numstat", "--shortstat", "--no-patch"),
}
_NAME = re.compile(r"""[^\s'"`=:;|&()<>,]+""")
_URL_LOGIN = re.compile(r"https?://[^/@\s]*(?::[^/@\s]+|[^/@\s]{20})@")


class Exposure:
    def __init__(self, workspace: Path, own: Sequence[Path] = (), search_path: str = "") -> None:
        """`own` are the agent's folders. It keeps skills and long outputs there, and reads them."""
        self._workspace = resolve(workspace)
        self._own = [resolve(folder) for folder in own]
        self._is_protected = protection(self._workspace)
        folders = filter(os.path.isabs, (search_path or os.defpath).split(os.pathsep))
        self._search_path = os.pathsep.join(f for f in folders if not inside(workspace, f))

    def among(self, paths: Iterable[Path]) -> list[Path]:
        """Those that hold secrets."""
        return [path for path in dict.fromkeys(paths) if self._is_secret(path)]

    def printed_by(self, line: str, cwd: str | None = None) -> list[Path]:
        script = read_script(line)
        reach = Reach(self._workspace, cwd, script)
        found: list[Path] = []
        is_unsure = not script.is_readable
        for part in script.parts:
            words = reach.expanded(part.words)
            name, arguments = _split(words)
            if name in ("git remote", "git config") and _shows_urls(name, arguments):
                repository = repository_of(self._workspace)
                found += [repository.common_dir / "config"] if repository else []
            if name not in _PRINTERS and name not in _LIST_OPTION:
                continue
            if name in _LIST_OPTION and _prints_no_content(name, arguments):
                continue
            inputs = reach.expanded(script.inputs)
            is_known = all(word.is_known for word in [*words, *inputs])
            is_unsure |= not is_known
            operands = [word for word in arguments if not word.is_option]
            if name in _LIST_OPTION and is_known:
                for folder in filter(os.path.isdir, reach.folders):
                    found += self._preview(name, words, len(words) - len(arguments), folder)
            if name in _SEARCHES:  # the first is the pattern; the others may follow --exclude
                operands = [] if any("exclude" in w.text for w in arguments) else operands[1:]
            elif name in ("awk", "jq", "sed", "yq"):
                operands = operands[1:]
            # As in `git show HEAD:.env` and `dd if=.env`. A `!` excludes the file.
            texts = [w.text for w in [*operands, *inputs] if w.is_known and "!" not in w.text]
            found += reach.paths(Word(re.split("[:=]", text)[-1]) for text in texts)
        if is_unsure and not {*_PRINTERS, *_SEARCHES}.isdisjoint(_NAME.findall(line)):
            found += self.mentioned_in(line, cwd)
        return self.among(found)

    def mentioned_in(self, line: str, cwd: str | None = None) -> list[Path]:
        """The secrets whose names stand anywhere in the line, as in a loop or an inline script."""
        folders = Reach(self._workspace, cwd, read_script(line)).folders
        names = [os.path.expandvars(os.path.expanduser(name)) for name in _NAME.findall(line)]
        matches = (
            folder / match
            for name in dict.fromkeys(names)
            for folder in folders
            if name.count("*") <= 3
            for match in glob.iglob(name, root_dir=folder)
        )
        return self.among(islice(matches, 10 * MAX_NAMES))

    def _is_secret(self, path: Path) -> bool:
        if os.path.isdir(path) or not self._is_protected(path):
            return False
        try:
            real = resolve(path)
        except ValueError:
            return False
        if ".git" in real.parts:
            text = read_small(real).decode(errors="replace") if real.name == "config" else ""
            return mask(text) != text or bool(_URL_LOGIN.search(text))
        if any(folder in real.parents for folder in self._own):
            return is_secret_file([real.name.casefold()]) or bool(
                re.search("auth|cred|token", real.name) and real.suffix == ".json"
            )
        return True

    def _preview(self, name: str, words: list[Word], at: int, folder: Path) -> list[Path]:
        """Runs the command so that it lists the files that it would print from."""
        reading = reading_of(words)
        program = shutil.which(words[0].program, path=self._search_path)
        if program and reading and reading.only_reads:
            texts = [word.text for word in words]
            options = ["-c", "core.fsmonitor=", "-c", "core.quotePath=off"]
            argv = [program, *(options if name.startswith("git") else []), *texts[1:at]]
            argv += [_LIST_OPTION[name], *texts[at:]]
            with suppress(OSError, subprocess.TimeoutExpired):
                listed = subprocess.run(
                    argv,
                    cwd=folder,
                    env=os.environ | {"GIT_OPTIONAL_LOCKS": "0"},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=PREVIEW_SECONDS,
                )
                return [folder / each for each in _listed(name, os.fsdecode(listed.stdout))]
        if name not in _SEARCHES:
            return []
        return list(self._matching(words[at:], folder))

    def _matching(self, arguments: list[Word], folder: Path) -> Iterator[Path]:
        """For a search that cannot be previewed: the secrets in which any argument is found."""
        patterns = [word.text.replace(r"\|", "|") for word in arguments if not word.is_option]
        roots = [resolve(folder / text) for text in patterns[1:] if os.path.exists(folder / text)]
        patterns = patterns[:1] + [t for t in patterns[1:] if not os.path.exists(folder / t)]
        projects = [self._workspace, *origins_of(self._workspace)]
        for secret in (path for each in projects for path in secrets_and_repositories(each)[0]):
            if any(secret.is_relative_to(root) for root in roots or [folder]):
                text = read_small(secret).decode(errors="replace")
                if any(_is_found(pattern, text) for pattern in patterns):
                    yield secret


def _split(words: list[Word]) -> tuple[str, list[Word]]:
    """The program, with git's subcommand, and its arguments."""
    if not words or words[0].program != "git":
        return (words[0].program if words else ""), words[1:]
    rest = split_git(words[1:])[1]
    count = 2 if rest[:1] == [Word("stash")] else 1
    return " ".join(["git", *(word.text for word in rest[:count])]), rest[count:]


def _has_any(arguments: list[Word], *options: str) -> bool:
    return any(has_option(arguments, option) is Match.YES for option in options)


def _prints_no_content(name: str, arguments: list[Word]) -> bool:
    if name in _DIFFS and _has_any(arguments, "-p", "-u", "--patch"):
        return False
    if name in ("git log", "git stash show") or _NO_CONTENT & {word.text for word in arguments}:
        return True
    flags = [word for word in arguments if re.fullmatch("-[A-Za-z]{1,4}", word.text)]
    return name in _SEARCHES and _has_any(flags, "-l", "-c", "-q")


def _shows_urls(name: str, arguments: list[Word]) -> bool:
    said = " ".join(word.text for word in arguments)
    signs = r"-v\b|--verbose|get-url|show" if name == "git remote" else r"-l\b|list|url|remote|http"
    return bool(re.search(signs, said))


def _listed(name: str, output: str) -> list[str]:
    if name == "diff":
        pairs = re.findall(r"(?m)^Files (.*) and (.*) differ$", output)
        return [path.strip("'") for pair in pairs for path in pair]
    # git puts a revision before a name, and indents a commit's message.
    lines = [line for line in re.split("[\n\0]", output) if line[:1].strip()]
    return [line.rpartition(":")[2] if name == "git grep" else line for line in lines]


def _is_found(pattern: str, text: str) -> bool:
    try:
        return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))
    except re.error:
        return pattern.casefold() in text.casefold()
