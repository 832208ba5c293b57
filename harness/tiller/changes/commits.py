"""Commits some files with the user's own git, settings and hooks. What else is staged stays so."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Collection
from pathlib import Path

from tiller.changes import uncommitted
from tiller.changes.diffs import FileDiff
from tiller.changes.history import History
from tiller.errors import TillerError, UsageError
from tiller.system.environment import user_environment
from tiller.workspace.git import split
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import Shadow, in_shadow
from tiller.workspace.snapshot import look

MAX_SECONDS = 600  # hooks may run a test suite
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}


def task_paths(history: History) -> set[str]:
    """The files of all its turns, but for those that are undone."""
    turns = (turn for turn in history.changing_turns if not history.undos_of(turn))
    return {path for turn in turns for path in history.results[turn - 1].changed_files}


async def committable(workspace: Path, paths: Collection[str]) -> list[FileDiff]:
    """What a commit of these paths would hold: whole files, as they are now."""
    repository = repository_of(workspace)
    for marker, what in _UNDER_WAY.items():
        if repository and (repository.git_dir / marker).exists():
            raise TillerError(f"A {what} is in progress. Finish it with git, or abort it, first.")

    def job(shadow: Shadow) -> list[FileDiff]:
        with shadow.held():
            return uncommitted.files(shadow, look(shadow))

    wanted = set(paths)
    return [file for file in await in_shadow(workspace, job) if file.paths & wanted]


async def commit(workspace: Path, files: list[FileDiff], message: str) -> str:
    """`files` are from `committable`. Returns the commit's short id."""
    if not message.strip() or "\0" in message:
        raise UsageError("A commit needs a message, in plain text.")
    now = await committable(workspace, [file.path for file in files])
    if not files or set(now) != set(files):
        raise TillerError("The files have changed since they were listed. Look at them again.")
    names = {name for file in files for name in (file.name, file.old_name)}
    known = split(await _git(workspace, "ls-files", "-z"))
    new = {file.name for file in files if os.path.lexists(workspace / os.fsdecode(file.name))}
    if new := new.difference(known):
        await _git(workspace, "add", "--intent-to-add", names=new)
    try:
        await _git(workspace, "commit", "--quiet", "--only", f"--message={message}", names=names)
    except TillerError:
        if new:
            await _git(workspace, "reset", "--quiet", names=new)
        raise
    return (await _git(workspace, "rev-parse", "--short", "HEAD")).decode().strip()


async def _git(workspace: Path, *arguments: str, names: Collection[bytes] = ()) -> bytes:
    options = ["--pathspec-from-file=-", "--pathspec-file-nul"] if names else []
    env = await user_environment(["git"])
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS"):
        env.pop(name, None)
    feed = b"".join(b":(literal)%s\0" % name for name in names)
    with tempfile.TemporaryFile() as output:  # a hook's daemon would hold a pipe open
        git = await asyncio.create_subprocess_exec(
            *("git", *arguments, *options),
            cwd=workspace,
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            await asyncio.wait_for(git.communicate(feed), MAX_SECONDS)
        except TimeoutError:
            raise TillerError("Git took over 10 minutes. Commit in a terminal.") from None
        finally:
            if git.returncode is None:
                os.killpg(git.pid, signal.SIGTERM)  # git then removes its lock
                await git.wait()
        output.seek(0)
        said = output.read()
    if git.returncode:
        raise TillerError(f"Git made no commit.\n{said.decode(errors='replace').strip()[-3000:]}")
    return said
