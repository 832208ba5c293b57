"""Removes a task's worktree at archive or delete, unless it holds work that would be lost."""

import filecmp
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from tiller.changes.worktrees.merge import ignored_in, is_within, plan_merge
from tiller.changes.worktrees.repository import UserGit, hand_to_user, remove, with_git
from tiller.errors import TillerError
from tiller.model.task import Task, Unapplied
from tiller.store.projects import Worktree, Worktrees
from tiller.store.tasks import TaskStore
from tiller.workspace.disk import Disk, Unreadable
from tiller.workspace.git import shown, split
from tiller.workspace.shadow import in_shadow, tree_of

MAX_LISTED = 20
# Tools can regenerate these, and any folder that holds one of the marker files.
_CACHES = {"node_modules", "__pycache__", ".DS_Store", ".tox", ".next", ".turbo", ".gradle"}
_CACHE_MARKS = {"CACHEDIR.TAG", "pyvenv.cfg"}
_WORDS = {"create": "new", "delete": "deleted"}


class WouldLoseWork(TillerError):
    def __init__(self, worktree: Worktree, losses: list[str]) -> None:
        self.listing = _listing(losses)
        super().__init__(
            f"The worktree {worktree.root} holds work that your folder does not:\n{self.listing}\n"
            "Nothing was deleted. Bring it back with `tiller tasks apply`, "
            "or delete with --keep-worktree or --discard."
        )


async def clean_up(tasks: TaskStore, task: Task, unapplied: Unapplied = "refuse") -> str:
    """Returns a remark for the user, if there is one. The caller owns the task."""
    worktrees = Worktrees(tasks.database)
    if not (worktree := worktrees.at(task.workspace)):
        return ""
    if any(
        Path(other.workspace).is_relative_to(worktree.root)
        for other in tasks.all()
        if not other.archived and task.id not in (other.id, other.parent)
    ):
        return "Its worktree stays, since another task works in it."
    if (
        unapplied == "refuse"
        and (losses := await _losses(worktree))
        and (not worktree.pushed or await _losses(replace(worktree, base=worktree.pushed)))
    ):
        raise WouldLoseWork(worktree, losses)
    if unapplied == "keep":
        await hand_to_user(worktrees, worktree)
        return f"Its worktree stays at {worktree.root}. `git worktree remove` takes it away."
    branches = await remove(worktrees, worktree)
    return f"Its commits stay on the branch {' and '.join(branches)}." if branches else ""


async def ignored_work(worktree: Worktree) -> list[str]:
    """Files that an apply leaves in the worktree because git ignores them."""

    def job(git: UserGit) -> list[str]:
        ignored = ignored_in(git)
        return sorted(_only_here(worktree, lambda name: is_within(name, ignored)))

    return await with_git(Path(worktree.root), job)


async def _losses(worktree: Worktree) -> list[str]:
    """A line for each file that removal would lose. A doubtful file counts as lost."""
    if not os.path.isdir(worktree.root):
        return []
    try:
        merge = await plan_merge(worktree)
        steps = (step for step in merge.plan.steps if step.action != "keep")
        lost = {step.path: _WORDS.get(step.action, "changed") for step in steps}
        root, ids = Path(worktree.root), (worktree.base, merge.latest)
        before, now = await in_shadow(
            root,
            lambda s: [s.read("ls-tree", "-rz", tree_of(id)) for id in ids],
        )
        others = await with_git(root, lambda git: _others(git, worktree, before, now))
    except TillerError as error:
        return [f"Perhaps all of it. {error}"]
    return [f"{path} ({why})" for path, why in sorted((others | lost).items())]


def _listing(losses: list[str]) -> str:
    more = [f"and {len(losses) - MAX_LISTED:,} more"] if len(losses) > MAX_LISTED else []
    return "\n".join(f"  {line}" for line in losses[:MAX_LISTED] + more)


def _others(git: UserGit, worktree: Worktree, before: bytes, now: bytes) -> dict[str, str]:
    """The files that an apply would leave behind."""
    files, committed = _blobs(now), _blobs(git.run("ls-tree", "-rz", "HEAD", check=False))
    ignored = ignored_in(git)
    files = {name: blob for name, blob in files.items() if not is_within(name, ignored)}
    held = files.keys() & _blobs(before) | {b".git"}
    unheld = _only_here(worktree, lambda name: name not in held)
    dropped = _dropped(Path(worktree.source), files, committed)
    return {
        **dict.fromkeys(unheld, "ignored or too large: copy it by hand"),
        **dict.fromkeys(dropped, "uncommitted, and no longer in your folder: copy it by hand"),
    }


def _blobs(listing: bytes) -> dict[bytes, bytes]:
    lines = (line.partition(b"\t") for line in split(listing))
    return {name: facts.split()[2] for facts, _, name in lines}


def _dropped(source: Path, files: dict[bytes, bytes], committed: dict[bytes, bytes]) -> list[str]:
    """Files where the worktree may hold the only copy of the user's uncommitted work."""
    uncommitted = [name for name, blob in files.items() if committed.get(name) != blob]
    disk = Disk(source, uncommitted)

    def is_dropped(name: bytes) -> bool:
        try:
            theirs = disk.read(name)
        except Unreadable:
            return False
        return theirs is None or theirs.entry.blob == committed.get(name)

    return [shown(name) for name in uncommitted if is_dropped(name)]


def _only_here(worktree: Worktree, is_wanted: Callable[[bytes], bool]) -> Iterator[str]:
    """Files whose content the user's folder lacks, caches aside."""
    for folder, folders, files in os.walk(worktree.root):
        if folder != worktree.root and _CACHE_MARKS.intersection(files):
            folders.clear()
            continue
        folders[:] = set(folders) - _CACHES
        for leaf in set(files) - _CACHES:
            path = os.path.join(folder, leaf)
            name = path[len(worktree.root) + 1 :]
            if is_wanted(os.fsencode(name)) and _is_only_here(worktree, path, name):
                yield shown(os.fsencode(name))


def _is_only_here(worktree: Worktree, path: str, name: str) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    written, original = os.stat(path).st_ctime_ns, os.path.join(worktree.source, name)
    (_, copied), *set_ups = worktree.made
    if written <= copied:  # a copy of the user's, who may have deleted the original since
        return not (name.startswith(".git/") or os.path.lexists(original))
    if any(start <= written <= end for start, end in set_ups):
        return False
    return not (os.path.isfile(original) and filecmp.cmp(path, original, shallow=False))
