"""From a task's first checkpoint back to a commit, wherever HEAD has gone since."""

import asyncio
import os
import re
from datetime import datetime
from pathlib import Path

from tiller.changes.worktrees.repository import UserGit, with_git
from tiller.errors import UsageError
from tiller.model.task import Task
from tiller.permissions.paths import protection
from tiller.workspace.git import Argument, Git, split
from tiller.workspace.project import Repository, repository_of
from tiller.workspace.shadow import MAX_FILE_BYTES, Shadow, tree_of
from tiller_app.compare.starts import MAX_PATCH_BYTES

#: Suites: Files in a task's `patch`.
MAX_NAMES = 2000
_SUBMODULE = b"160000"


async def origin(task: Task, checkpoint: str, when: datetime) -> tuple[str, bytes]:
    """The commit, and the uncommitted work on top of it as a patch."""
    project = Path(task.project)
    if not (project.is_dir() and (repository := repository_of(project))):
        raise UsageError(f"{project} is not a git repository, so the task has no commit.")
    if not (commits := await with_git(project, lambda git: _heads_before(git, when))):
        raise UsageError("The repository had no commit when the task started.")

    def nearest() -> tuple[str, bytes]:
        git = Git(120)
        try:
            differ = _Differ(Shadow(Path(task.workspace), git), repository, project, checkpoint)
            names = {commit: differ.names(commit) for commit in commits}
            commit = next((commit for commit in commits if not names[commit]), commits[-1])
            return commit, differ.patch(commit, names[commit])
        finally:
            git.reap()

    return await asyncio.to_thread(nearest)


def _heads_before(git: UserGit, when: datetime) -> list[str]:
    """Git's times are whole seconds: those of the prompt's own second, then the one before it."""
    log = ("log", "--no-show-signature", "--date=unix")
    moves = git.ask(*log, "-g", "--format=%H %gd", "HEAD", "--")
    heads, second = [], int(when.timestamp())
    commits = git.ask(*log, "-1", f"--before=@{second}", "--format=%H {%cd}")
    for listing in (moves, commits):  # the log of moves may have expired
        for commit, moment in re.findall(r"^(\w+) .*\{(\d+)\}$", listing, re.MULTILINE):
            heads += [commit] if int(moment) <= second else []
            if int(moment) < second:
                break
        if heads:
            break
    return heads


class _Differ:
    """Compares a commit with a checkpoint, in the private git folder."""

    def __init__(self, shadow: Shadow, source: Repository, project: Path, checkpoint: str) -> None:
        if not (shadow.refs / checkpoint).exists():
            raise UsageError("The checkpoint of the files that this task started from is gone.")
        self._shadow = shadow
        self._objects = source.common_dir / "objects"
        self._prefix = "/".join(project.relative_to(source.top).parts)
        self._project = project
        self._tree = tree_of(checkpoint)

    def names(self, commit: str) -> list[bytes]:
        """Less secrets, and what only seems to differ: submodules, and files too large to keep."""
        base = f"{commit}:{self._prefix}"
        if not self._ask("rev-parse", "-q", "--verify", base, check=False):
            raise UsageError(f"{self._project} was not committed when the task started.")
        apart = set()
        for line in split(self._ask("ls-tree", "-rzl", base)):
            facts, _, name = line.partition(b"\t")
            if facts.startswith(_SUBMODULE) or int(facts.split()[3]) > MAX_FILE_BYTES:
                apart.add(name)
        inside_those = tuple(name + b"/" for name in apart)
        is_protected = protection(self._project)
        return [
            name
            for name in split(self._ask("diff-tree", "-r", "-z", "--name-only", base, self._tree))
            if not (name in apart or name.startswith(inside_those))
            and not is_protected(self._project / os.fsdecode(name))
        ]

    def patch(self, commit: str, names: list[bytes]) -> bytes:
        trees = (f"{commit}:{self._prefix}", self._tree)
        if len(names) <= MAX_NAMES:
            patch = self._ask("diff-tree", "-p", "--binary", *trees, "--", *names) if names else b""
            if len(patch) <= MAX_PATCH_BYTES:
                return patch
        raise UsageError(
            f"The task started from more uncommitted work than a suite takes ({MAX_NAMES:,} files, "
            f"{MAX_PATCH_BYTES >> 20} MB). Commit such work before a task that you want to keep."
        )

    def _ask(self, *arguments: Argument, check: bool = True) -> bytes:
        escaped = str(self._objects).replace("\\", "\\\\").replace('"', '\\"')
        env = {"GIT_DIR": ".", "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}
        git = self._shadow.git
        return git.output(git.start(*arguments, cwd=self._shadow.folder, env=env), check=check)
