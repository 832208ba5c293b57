"""Moves a conflict into the worktree, where the agent can resolve it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from tiller.base.formatting import first_few
from tiller.changes.worktrees.repository import OWNER
from tiller.errors import TillerError
from tiller.store.projects import Worktree, Worktrees
from tiller.workspace.disk import Disk
from tiller.workspace.plans import Change, Conflict, Plan, merge, plan_changes
from tiller.workspace.rewrites import apply
from tiller.workspace.shadow import Shadow, ignored_tree_of, in_shadow, tree_of
from tiller.workspace.versions import LINK, Version, store, versions

_MARK = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


class Conflicts(TillerError):
    """The task's work clashes with other changes, in a way that the agent can resolve."""

    def __init__(self, paths: list[str], other: str) -> None:
        super().__init__(
            f"The task's work conflicts with {other} in {first_few(paths, 5)}. Nothing was changed."
        )


def request_to_resolve(paths: list[str], other: str) -> str:
    return "\n".join(
        [
            f"Your work conflicts with newer changes from {other}, which are now in this folder. "
            "Resolve the conflicts in these files, whose paths are from the top of the repository:",
            *(f"- {path}" for path in paths),
            "",
            "Keep the intent of both sides, and remove every conflict mark. A file without marks "
            "is binary, or was deleted on one side and changed on the other: decide what it should "
            "be. Only edit files. Do not commit, merge, rebase or reset.",
        ]
    )


def refuse_if_marked(worktree: Worktree) -> None:
    def is_marked(path: str) -> bool:
        file = Path(worktree.root, path)
        return file.is_file() and bool(_MARK.search(file.read_bytes()))

    if marked := list(filter(is_marked, worktree.unresolved)):
        raise TillerError(
            f"The worktree still has conflict marks in {first_few(marked, 5)}. "
            "Ask the agent to resolve them, or do it there yourself."
        )


async def bring_in(worktrees: Worktrees, worktree: Worktree, plan: Plan) -> str:
    """Merge the user's side of an apply's conflicts into the worktree. Returns a prompt."""
    root, steps = Path(worktree.root), [step for step in plan.conflicts if step.name]

    def job(shadow: Shadow) -> tuple[Plan, dict[bytes, Change]]:
        names = [step.name for step in steps]
        disk, applied = Disk(root, names), versions(shadow, worktree.base, names)
        writes, news = dict[bytes, Change](), dict[bytes, Change]()
        for step in steps:
            own = disk.read(step.name)
            if (step.old or step.name in applied) and (both := _both(step.old, own, step.marked)):
                writes[step.name] = own, both
                news[step.name] = applied.get(step.name), step.old
        return plan_changes(shadow, root, writes), news

    writing, news = await in_shadow(root, job)
    if not news:
        raise TillerError(
            "The agent cannot resolve this, since no conflict is in text. "
            "Move your own file out of the way, and apply again."
        )
    await shift(worktree, news)
    paths = sorted(map(os.fsdecode, news))
    await rewrite(worktrees, worktree, writing, paths)
    return request_to_resolve(paths, "the user's folder")


def _both(users: Version | None, own: Version | None, marked: bytes | None) -> Version | None:
    if not (users and own):
        return users or own
    if LINK in (users.mode, own.mode) or b"\0" in users.content + own.content:
        return None
    sides = (side.content.removesuffix(b"\n") for side in (users, own))
    whole = b"<<<<<<< on disk\n%s\n=======\n%s\n>>>>>>> wanted\n" % tuple(sides)
    content = re.sub(rb"(?m)^<{7} on disk", b"<<<<<<< the user's folder", marked or whole)
    return replace(own, content=re.sub(rb"(?m)^>{7} wanted", b">>>>>>> this task", content))


async def rewrite(
    worktrees: Worktrees, worktree: Worktree, plan: Plan, unresolved: list[str]
) -> None:
    """Carry out a plan and store the worktree: both, or neither."""

    def record(checkpoints: tuple[str, str]) -> None:
        worktree.rewritten = checkpoints
        worktree.unresolved = sorted({*worktree.unresolved, *unresolved})
        worktrees.put(worktree)

    await apply(plan, OWNER, record)


async def shift(worktree: Worktree, changes: Mapping[bytes, Change]) -> None:
    """Count these changes as there from the start, and so not as the task's. It stores nothing."""
    worktree.start = await shifted(worktree, worktree.start or worktree.base, changes)
    worktree.base = await shifted(worktree, worktree.base, changes)
    if worktree.pushed:
        worktree.pushed = await shifted(worktree, worktree.pushed, changes)


async def shifted(worktree: Worktree, checkpoint: str, changes: Mapping[bytes, Change]) -> str:
    """A new checkpoint, with the changes merged in. In a conflict they win."""

    def job(shadow: Shadow) -> str:
        files, had = dict[bytes, Version | None](), versions(shadow, checkpoint, changes)
        for name, (old, new) in changes.items():
            try:
                files[name] = merge(shadow, old, had.get(name), new)
            except Conflict:
                files[name] = new
        with shadow.held():
            stored = store(shadow, {name: file for name, file in files.items() if file})
            lines = [b"0 %s\t%s\0" % (b"0" * 40, name) for name in files]
            lines += [b"%s %s\t%s\0" % (*entry[:2], name) for name, entry in stored.items()]
            index = "index-shifted"
            shadow.read("read-tree", tree_of(checkpoint), index=index)
            shadow.read("update-index", "-z", "--index-info", feed=b"".join(lines), index=index)
            tree = shadow.read("write-tree", index=index).decode().strip()
            (shadow.folder / index).unlink()
            id = f"{tree}-{ignored_tree_of(checkpoint)}"
            made = msgspec.structs.replace(shadow.checkpoint(checkpoint), id=id)
            return shadow.keep(made, OWNER).id

    return await in_shadow(Path(worktree.root), job) if changes else checkpoint
