"""Whether commands that only read are harmless also where no sandbox confines them.

There a reader has the user's keys in its environment, a search opens secrets that it does not name,
and git starts the programs that a repository's settings name.
"""

import os
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

from tiller.permissions.commands import CommandPaths, ReaderCall, reader_call
from tiller.permissions.exposure import PREVIEW_SECONDS, Exposure
from tiller.permissions.paths import inside, resolve
from tiller.permissions.script import Part
from tiller.permissions.tables import UnconfinedReader, unconfined

MAX_REPOSITORIES = 20  # a repository and its submodules


class UnconfinedReads:
    def __init__(self, line: str, cwd: str | None, paths: CommandPaths, search_path: str) -> None:
        self._line, self._cwd, self._paths = line, cwd, paths
        self._search_path = search_path or os.environ.get("PATH", os.defpath)
        self._repositories_left = MAX_REPOSITORIES

    def are_harmless(self, parts: list[Part]) -> bool:
        """`parts` are those of the line that only read, and name nothing that is closed."""
        calls = [reader_call(self._paths.expanded(part.words)) for part in parts]
        if not all(call and self._is_plain(call) for call in calls):
            return False
        with_git = [call for call in calls if call and call.name.startswith("git ")]
        folders = filter(os.path.isdir, dict.fromkeys(map(resolve, self._paths.folders)))
        try:
            if with_git and not all(self._git_is_harmless(with_git, each) for each in folders):
                return False
        except (OSError, ValueError, subprocess.SubprocessError):
            return False
        # Only now, since this runs them.
        exposure = Exposure(self._paths.workspace, search_path=self._search_path)
        return not exposure.printed_by(self._line, self._cwd) and not exposure.has_guessed

    def _is_plain(self, call: ReaderCall) -> bool:
        table, texts = unconfined(), [word.text for word in call.arguments]
        if re.fullmatch(table.asked, call.name) or not all(w.is_known for w in call.arguments):
            return False
        if call.name == "diff" and any(map(os.path.isdir, self._paths.paths(call.operands))):
            return False
        program = shutil.which(call.name.split()[0], path=self._search_path)
        if program and inside(self._paths.workspace, program):  # the agent may have written it
            return False
        limits = (each for each in table.readers if re.fullmatch(each.names, call.name))
        return all(_keeps_to(each, texts) for each in limits)

    def _git_is_harmless(self, calls: list[ReaderCall], folder: Path) -> bool:
        showing = [call for call in calls if not re.fullmatch(unconfined().git_listings, call.name)]
        if not self._starts_nothing(folder, shows_files=bool(showing)):
            return False
        if not showing:
            return True
        top = self._git(folder, "rev-parse", "--show-toplevel").rstrip("\n")
        # A file that is named by its hash has no name to be judged by.
        names = [word.text for call in showing for word in call.operands if ":" not in word.text]
        feed = "".join(f"{each}^{{}}\n" for name in names for each in re.split(r"\.\.+", name))
        kinds = self._git(folder, "cat-file", "--batch-check=%(objecttype)", feed=feed)
        return bool(inside(self._paths.workspace, top)) and "blob" not in kinds.splitlines()

    def _starts_nothing(self, folder: Path, *, shows_files: bool) -> bool:
        """Whether the repository there, and each submodule, gives git no program to start."""
        self._repositories_left -= 1
        if self._repositories_left < 0:
            return False
        table = unconfined()
        listed = self._git(folder, "config", "--list", "--show-scope", "--name-only", "-z")
        fields = listed.lower().split("\0")
        for scope, key in zip(fields[:-1:2], fields[1::2], strict=True):
            if scope in ("local", "worktree") and not re.fullmatch(table.git_settings, key):
                return False
            if shows_files and re.fullmatch(table.git_converters, key):
                return False
        # Even `git status` runs this one.
        hook = self._git(folder, "rev-parse", "--git-path", "hooks/post-index-change")
        if os.path.lexists(folder / hook.rstrip("\n")):
            return False
        index = self._git(folder, "ls-files", "--stage", "-z", ":/")
        inner = [folder / name for name in re.findall(r"(?:\A|\0)160000 [^\t]*\t([^\0]*)", index)]
        present = (each for each in inner if os.path.lexists(each / ".git"))
        return all(self._starts_nothing(each, shows_files=shows_files) for each in present)

    def _git(self, folder: Path, *arguments: str, feed: str = "") -> str:
        done = subprocess.run(
            [shutil.which("git", path=self._search_path) or "git", *arguments],
            cwd=folder,
            input=os.fsencode(feed),
            capture_output=True,
            timeout=PREVIEW_SECONDS,
            check=True,
        )
        return os.fsdecode(done.stdout)


def _keeps_to(limits: UnconfinedReader, arguments: list[str]) -> bool:
    if limits.unless and any(re.fullmatch(limits.unless, text) for text in arguments):
        return False
    if limits.flags is None:
        return True
    has_ended = False
    for before, text in pairwise(["", *arguments]):
        has_ended |= before == "--"
        if not text.startswith("-") or text == "-":
            continue
        # A value that looks like an option would mislead the preview, as in `grep -e -l`.
        if has_ended or (before and re.fullmatch(limits.values, before)):
            return False
        if not any(re.fullmatch(form, text) for form in ("--", limits.flags, limits.values)):
            return False
    return True
