"""Takes a worktree away. Its commits always stay, on a branch."""

import os
import shutil
import stat
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec

from tiller.base.unfinished import noted
from tiller.changes.worktrees.repository import UserGit, with_git, worktree_list_lock
from tiller.errors import TillerError
from tiller.store.projects import Worktree, Worktrees
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.folders import NOTE
from tiller.workspace.project import repository_at
from tiller.workspace.shadow import opened
from tiller.workspace.worktree_paths import SUPPORT

OWNER = "worktree"  # of its checkpoints, which outlive any one task that works in it


async def remove(worktrees: Worktrees, worktree: Worktree) -> list[str]:
    """Whatever its files hold is lost. Returns the branches that stay."""
    with removed_if_killed(worktree):
        branches = await with_git(Path(worktree.source), lambda git: _remove(git, worktree))
        await let_go(worktrees, worktree)
    return branches


def removed_if_killed(worktree: Worktree) -> AbstractContextManager[None]:
    """Has it removed after a kill: applying a half-made one would delete the user's files."""
    return noted("worktree", msgspec.json.encode(worktree))


def remove_abandoned(worktrees: Worktrees, note: bytes) -> None:
    """It is tried once: by a later try the folder might hold new work."""
    worktree = msgspec.json.decode(note, type=Worktree)
    if (worktrees.at(worktree.workspace) or worktree).branch != worktree.branch:
        return  # it has been made anew
    worktrees.forget(worktree)
    with suppress(TillerError), opened(Path(worktree.root)) as shadow:
        _remove(UserGit(shadow.git, Path(worktree.source)), worktree)
        if shadow.folder.exists():
            with shadow.held():
                shadow.release(shadow.owned_by(OWNER))


async def let_go(worktrees: Worktrees, worktree: Worktree) -> None:
    """Leaves it to the user as an ordinary git worktree."""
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
