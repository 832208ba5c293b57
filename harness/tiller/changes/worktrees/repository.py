"""Git on the user's repository, for making and removing worktrees. No hook or filter runs."""

import asyncio
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from tiller.base.files import locked
from tiller.base.leftovers import noted
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.store.projects import Worktree, Worktrees
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.git import Argument, Git, without_filters
from tiller.workspace.project import NOTE, repository_at
from tiller.workspace.shadow import opened
from tiller.workspace.worktree_paths import SUPPORT

MAX_SECONDS = 600
T = TypeVar("T")


def worktree_list_lock() -> AbstractContextManager[None]:
    """Serialise changes to worktrees. Git fails on one that is half added or removed."""
    return locked(data_folder("locks") / "worktrees")


class UserGit:
    def __init__(self, git: Git, folder: Path) -> None:
        self._git = git
        self._folder = folder

    def within(self, folder: Path) -> "UserGit":
        return UserGit(self._git, folder)

    def run(self, *arguments: Argument, feed: bytes = b"", check: bool = True) -> bytes:
        # The user's own settings name their ignore file and the folders that git trusts.
        xdg = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/config"
        personal = [f"include.path={file}" for file in (xdg, Path.home() / ".gitconfig")]
        options = [*personal, "core.fsmonitor=", f"core.hooksPath={os.devnull}"]
        process = self._git.start(
            *(word for option in options for word in ("-c", option)),
            *arguments,
            cwd=self._folder,
            env={"GIT_LITERAL_PATHSPECS": "0"},
        )
        return self._git.output(process, feed, check=check)

    def refresh_index(self) -> None:
        """Note which files are unchanged, or each `git status` would read them all."""
        env = without_filters(self._git, self._folder)
        refresh = ("-c", f"core.hooksPath={os.devnull}", "update-index", "-q", "--refresh")
        self._git.ask(*refresh, cwd=self._folder, env=env)

    def check_stop(self) -> None:
        self._git.seconds_left()

    def ask(self, *arguments: Argument) -> str:
        """Git's answer, or empty if it has none."""
        return os.fsdecode(self.run(*arguments, check=False)).strip()


async def with_git(folder: Path, job: Callable[[UserGit], T]) -> T:
    """Run a job on a thread. If cancelled, it returns once the job has stopped using the files."""
    git = Git(MAX_SECONDS)

    def run() -> T:
        try:
            return job(UserGit(git, folder))
        except OSError as error:
            raise TillerError(f"Cannot use {error.filename}: {error.strerror}.") from error
        finally:
            git.reap()

    running = asyncio.create_task(asyncio.to_thread(run))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        git.stop()
        await asyncio.gather(running, return_exceptions=True)
        raise


OWNER = "worktree"  # of its checkpoints, which outlive any one task that works in it


async def remove(worktrees: Worktrees, worktree: Worktree) -> list[str]:
    """Delete a worktree and whatever its files hold. Returns the branches that stay."""
    with removed_if_killed(worktree):
        branches = await with_git(Path(worktree.source), lambda git: _remove(git, worktree))
        await hand_to_user(worktrees, worktree)
    return branches


def removed_if_killed(worktree: Worktree) -> AbstractContextManager[None]:
    """Remove the worktree after a kill. Applying a half-made one would delete files."""
    return noted("worktree", msgspec.json.encode(worktree))


def remove_abandoned(worktrees: Worktrees, note: bytes) -> None:
    """Remove half-made worktrees. Each is tried only once, since it may later hold work."""
    worktree = msgspec.json.decode(note, type=Worktree)
    if (worktrees.at(worktree.workspace) or worktree).branch != worktree.branch:
        return  # it has been made anew
    worktrees.forget(worktree)
    with suppress(TillerError), opened(Path(worktree.root)) as shadow:
        _remove(UserGit(shadow.git, Path(worktree.source)), worktree)
        if shadow.folder.exists():
            with shadow.held():
                shadow.release(shadow.owned_by(OWNER))


async def hand_to_user(worktrees: Worktrees, worktree: Worktree) -> None:
    """Stop managing a worktree, and leave it as an ordinary git worktree."""
    worktrees.forget(worktree)
    await Checkpoints(Path(worktree.root), OWNER).release()


def _remove(git: UserGit, worktree: Worktree) -> list[str]:
    root, branch = Path(worktree.root), worktree.branch
    if not (worktree.commit and repository_at(Path(worktree.source))):
        _delete_folder(root)
        return []
    kept = []
    is_linked = (root / ".git").exists()  # else git would answer for a repository around it
    head = git.within(root).ask("rev-parse", "-q", "--verify", "HEAD") if is_linked else ""
    if head and not git.ask("for-each-ref", "--count=1", "--contains", head):
        kept.append(f"{branch}-detached")
        git.run("branch", kept[0], head)
    _delete_folder(root)
    tip = git.ask("rev-parse", "-q", "--verify", f"refs/heads/{branch}")
    with worktree_list_lock():
        git.run("worktree", "remove", "--force", root, check=False)
        if tip == worktree.commit:
            git.run("branch", "-D", branch, check=False)  # refused if the user has it checked out
        elif tip:
            kept.append(branch)
    return kept


def _delete_folder(root: Path) -> None:
    for folder, _, _ in os.walk(root):
        if not os.access(folder, os.W_OK):  # some tools seal their caches
            os.chmod(folder, stat.S_IRWXU)
    with suppress(FileNotFoundError):
        shutil.rmtree(root)
    shutil.rmtree(root.parent / SUPPORT, ignore_errors=True)
    with suppress(OSError):
        (root.parent / NOTE).unlink(missing_ok=True)
        root.parent.rmdir()
