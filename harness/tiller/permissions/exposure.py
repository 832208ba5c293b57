"""Finds the protected files that a command would print, for commands that no sandbox confines.

This catches an agent that reads a secret in the course of its work. It cannot see what a program
such as a test suite opens by itself.
"""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path

from tiller.base.redaction import mask
from tiller.permissions.commands import MAX_NAMES, CommandPaths, reader_call
from tiller.permissions.confinement import secrets_and_repositories
from tiller.permissions.paths import inside, is_secret_file, protection, resolve
from tiller.permissions.patterns import Match, has_option, split_git
from tiller.permissions.script import Script, read_script
from tiller.permissions.syntax import Word
from tiller.workspace.project import origins_of, read_small, repository_of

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
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|bun|deno")
_INLINE_CODE = {"-c", "-e", "-p", "-r", "-ne", "-pe", "-", "--eval", "eval"}
_VARIABLE_PRINTER = re.compile(
    r"\b(?:echo|printf)\b[^;&|]*\$|\bprintenv\b|(?<![.\w])env\s*($|[|;])"
)
_NAME = re.compile(r"""[^\s'"`=:;|&()<>,]+""")
_URL_LOGIN = re.compile(r"https?://[^/@\s]*(?::[^/@\s]+|[^/@\s]{20})@")


class Exposure:
    def __init__(self, workspace: Path, own: Sequence[Path] = (), search_path: str = "") -> None:
        """`own` are the agent's folders. It keeps skills and long outputs there, and reads them."""
        self._workspace = resolve(workspace)
        self.has_guessed = False  # a command could not be previewed
        self._own = [resolve(folder) for folder in own]
        self._is_protected = protection(self._workspace)
        folders = filter(os.path.isabs, (search_path or os.defpath).split(os.pathsep))
        self._search_path = os.pathsep.join(f for f in folders if not inside(workspace, f))

    def among(self, paths: Iterable[Path]) -> list[Path]:
        """The paths among these that hold secrets."""
        return [path for path in dict.fromkeys(paths) if self._is_secret(path)]

    def printed_by(self, line: str, cwd: str | None = None) -> list[Path]:
        script = read_script(line)
        reach = CommandPaths(self._workspace, cwd, script)
        found: list[Path] = []
        is_unsure = not script.is_readable
        for part in script.parts:
            words = reach.expanded(part.words)
            name, arguments = _split(words)
            if name in ("git remote", "git config") and _shows_urls(name, arguments):
                repository = repository_of(self._workspace)
                found += [repository.common_dir / "config"] if repository else []
            if _prints_what_it_names(name, arguments, line):
                found += self.mentioned_in(line, cwd)
            if name not in _PRINTERS and name not in _LIST_OPTION:
                continue
            if name in _LIST_OPTION and _prints_no_content(name, arguments):
                continue
            inputs = reach.expanded(script.inputs)
            is_known = all(word.is_known for word in [*words, *inputs])
            is_unsure |= not is_known
            operands = [word for word in arguments if not word.is_option]
            if not is_known:  # as after `find -exec` or `find | xargs`
                fed = self._found_by(script, reach)
                is_search = name in _SEARCHES and bool(operands)
                found += [f for f in fed if not is_search or _holds(f, [operands[0].text])]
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
        has_printer = not {*_PRINTERS, *_SEARCHES}.isdisjoint(_NAME.findall(line))
        if (is_unsure and has_printer) or "$(<" in line:
            found += self.mentioned_in(line, cwd)
        return self.among(found)

    def mentioned_in(self, line: str, cwd: str | None = None) -> list[Path]:
        """The secrets whose names stand anywhere in the line, as in a loop or an inline script."""
        folders = CommandPaths(self._workspace, cwd, read_script(line)).folders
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

    def _found_by(self, script: Script, reach: CommandPaths) -> list[Path]:
        """The secrets that the script's `find` commands list."""
        found: list[Path] = []
        for part in (part for part in script.parts if _split(part.words)[0] == "find"):
            words = list(takewhile(lambda word: not word.text.startswith("-exec"), part.words))
            for folder in filter(os.path.isdir, reach.folders):
                output = self._output(words, [word.text for word in words[1:]], folder) or ""
                found += [folder / name for name in _listed("find", output)]
        return self.among(found)

    def _preview(self, name: str, words: list[Word], at: int, folder: Path) -> list[Path]:
        """Runs the command so that it lists the files that it would print from."""
        texts = [word.text for word in words]
        options = ["-c", "core.fsmonitor=", "-c", "core.quotePath=off"]
        arguments = [*(options if name.startswith("git") else []), *texts[1:at]]
        arguments += [_LIST_OPTION[name], *texts[at:]]
        if (output := self._output(words, arguments, folder)) is not None:
            return [folder / each for each in _listed(name, output)]
        self.has_guessed = True
        return list(self._matching(words[at:], folder)) if name in _SEARCHES else []

    def _output(self, words: list[Word], arguments: list[str], folder: Path) -> str | None:
        """Runs the program of `words` with `arguments`, provided that `words` only read."""
        reading = reader_call(words)
        program = shutil.which(words[0].program, path=self._search_path)
        if not (program and reading and reading.only_reads):
            return None
        try:
            done = subprocess.run(
                [program, *arguments],
                cwd=folder,
                env=os.environ | {"GIT_OPTIONAL_LOCKS": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PREVIEW_SECONDS,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return None
        return os.fsdecode(done.stdout)

    def _matching(self, arguments: list[Word], folder: Path) -> Iterator[Path]:
        """For a search that cannot be previewed: the secrets in which any argument is found."""
        patterns = [word.text for word in arguments if not word.is_option]
        roots = [resolve(folder / text) for text in patterns[1:] if os.path.exists(folder / text)]
        patterns = patterns[:1] + [t for t in patterns[1:] if not os.path.exists(folder / t)]
        projects = [self._workspace, *origins_of(self._workspace)]
        for secret in (path for each in projects for path in secrets_and_repositories(each)[0]):
            is_searched = any(secret.is_relative_to(root) for root in roots or [folder])
            if is_searched and _holds(secret, patterns):
                yield secret


def prints_variables(line: str, names: Collection[str]) -> bool:
    """Whether the command would print any of these variables of its environment."""
    parts = read_script(line).parts
    for name, arguments in (_split(part.words) for part in parts if names):
        texts = [word.text for word in arguments if not word.is_option]
        if name in ("env", "printenv", "export", "declare") and not texts:
            return True
        if name == "printenv" and any(text in names for text in texts):
            return True
        if name in ("echo", "printf") and any(v in names for v in re.findall(r"\$\{?(\w+)", line)):
            return True
    return False


def _split(words: list[Word]) -> tuple[str, list[Word]]:
    """The program, with git's subcommand, and its arguments."""
    if not words or words[0].program != "git":
        return (words[0].program if words else ""), words[1:]
    rest = split_git(words[1:])[1]
    count = 2 if rest[:1] == [Word("stash")] else 1
    return " ".join(["git", *(word.text for word in rest[:count])]), rest[count:]


def _has_any(arguments: list[Word], *options: str) -> bool:
    return any(has_option(arguments, option) is Match.YES for option in options)


def _prints_what_it_names(name: str, arguments: list[Word], line: str) -> bool:
    """Whether it may print a file that it names: by inline code, an echo or a copy."""
    texts = {word.text for word in arguments}
    if _INTERPRETER.fullmatch(name):
        return not texts or not _INLINE_CODE.isdisjoint(texts)
    if name in ("source", "."):
        return bool(_VARIABLE_PRINTER.search(line))
    return name == "cp" and "/dev/stdout" in texts


def _prints_no_content(name: str, arguments: list[Word]) -> bool:
    if name in _DIFFS and _has_any(arguments, "-p", "-u", "-U", "--patch", "--unified"):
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


def _holds(file: Path, patterns: list[str]) -> bool:
    text = read_small(file).decode(errors="replace")
    return any(_is_found(pattern.replace(r"\|", "|"), text) for pattern in patterns)


def _is_found(pattern: str, text: str) -> bool:
    try:
        return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))
    except re.error:
        return pattern.casefold() in text.casefold()
