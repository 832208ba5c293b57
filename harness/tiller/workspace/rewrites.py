"""Carries out a plan, all or nothing, even if Tiller is killed meanwhile."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.base.files import locked, write_atomically
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.workspace import differences
from tiller.workspace.differences import Moves, is_within
from tiller.workspace.disk import Disk, Unreadable
from tiller.workspace.git import GitError, shown
from tiller.workspace.git_head import (
    GitHead,
    Restaging,
    move_head,
    read_head,
    restage,
    restore_stashes,
    unstage,
)
from tiller.workspace.plans import Plan, Step, changes_between, plan_changes
from tiller.workspace.shadow import Checkpoint, Shadow, in_shadow, opened
from tiller.workspace.versions import Version, store, tree_with, versions


class Rewrite(Struct):
    """A rewrite in progress. It is kept in a file until its last write has been recorded."""

    folder: bytes
    owner: str
    checkpoints: tuple[str, str]  # of the written files alone: before and after
    restage: Restaging = {}


async def plan_merge(source: Path, base: str, wanted: str, target: Path) -> Plan:
    """How what changed between two checkpoints of `source` would merge into `target`."""

    def job(shadow: Shadow) -> Plan:
        changes = changes_between(shadow, base, wanted)
        return plan_changes(shadow, Path(os.path.realpath(target)), *changes)

    return await in_shadow(source, job)


async def apply(
    plan: Plan, owner: str, record: Callable[[tuple[str, str]], None] | None = None
) -> None:
    """Nothing changes if the plan has a conflict, a file has moved on, or `record` raises.

    `owner` is the task that keeps the checkpoints of the written files, which `record` gets.
    """
    if conflicts := plan.conflicts:
        names = ", ".join(step.path for step in conflicts[:10])
        raise TillerError(f"Nothing was changed, because of a conflict in {names}.")
    # It always runs to the end, since a thread cannot be stopped between two files.
    await asyncio.shield(_apply(plan, owner, record))


async def _apply(plan: Plan, owner: str, record: Callable[[tuple[str, str]], None] | None) -> None:
    with ExitStack() as held:
        journal = data_folder("rewrites") / os.urandom(8).hex()

        def write(shadow: Shadow) -> Rewrite:
            # Deletions make room for moves, and both for new files.
            steps = sorted(plan.writes, key=lambda step: (bool(step.new), bool(step.source)))
            files, moves = [step for step in steps if not step.source], plan.moves
            disk = Disk(plan.folder, [*(step.name for step in steps), *moves])
            heads = plan.head or (None, None)

            def carry_out(step: Step) -> bool:
                if step.source:
                    return disk.move(step.source, step.name)
                return disk.replace(step.name, step.old, step.new)

            with shadow.held():
                if plan.head and read_head(shadow.git, plan.folder) != plan.head[0]:
                    raise TillerError("HEAD has just moved, so nothing was done. Look again.")
                for step in files:
                    if not is_within(step.name, moves):
                        _insist(step, lambda step: disk.read(step.name) == step.old)
                before = _keep(shadow, {s.name: s.old for s in files}, owner, heads[0], moves)
                after = _keep(shadow, {s.name: s.new for s in files}, owner, heads[1], {})
                rewrite = Rewrite(bytes(plan.folder), owner, (before, after), plan.restage)
                held.enter_context(locked(_lock_of(journal)))
                write_atomically(journal, msgspec.msgpack.encode(rewrite))
                for step in steps:
                    _insist(step, carry_out)
                restage(shadow.git, plan.folder, plan.restage)
                if plan.head:
                    move_head(shadow.git, plan.folder, *plan.head)
                return rewrite

        try:
            rewrite = await in_shadow(plan.folder, write)
            if record:
                record(rewrite.checkpoints)
        except Exception:
            if journal.exists():
                await asyncio.to_thread(_roll_back, _read(journal))
            _close(journal)
            raise
        _close(journal)
    if plan.unstage:
        with suppress(GitError):  # the index is locked, and the files are back all the same
            await in_shadow(plan.folder, lambda s: unstage(s.git, plan.folder, plan.unstage))
    if plan.stashes:
        with suppress(GitError):  # git has pruned it
            await in_shadow(
                plan.folder, lambda s: restore_stashes(s.git, plan.folder, plan.stashes)
            )


def roll_back_interrupted(is_recorded: Callable[[Rewrite], bool]) -> list[Rewrite]:
    """Put back the files of rewrites whose process died. Returns those rewrites."""
    rolled_back = []
    for journal in data_folder("rewrites").glob("[!.]*"):
        with suppress(OSError, TillerError), locked(_lock_of(journal), wait=False):
            if not is_recorded(rewrite := _read(journal)):
                _roll_back(rewrite)
                rolled_back.append(rewrite)
            _close(journal)
    return rolled_back


def _keep(
    shadow: Shadow,
    files: Mapping[bytes, Version | None],
    owner: str,
    head: GitHead | None,
    moves: Moves,
) -> str:
    present = {name: file for name, file in files.items() if file}
    permissions = {shown(name): f.permissions for name, f in present.items() if f.permissions}
    tree = tree_with(shadow, store(shadow, present))
    return shadow.keep(Checkpoint(tree, permissions=permissions, head=head, moves=moves), owner).id


def _insist(step: Step, goes_well: Callable[[Step], bool]) -> None:
    try:
        if not goes_well(step):
            raise TillerError(f"{step.path} has just changed, so nothing was done. Look again.")
    except OSError as error:
        cause = f"Cannot write {step.path}: {error.strerror}."
        raise TillerError(f"{cause} Nothing was changed.") from error


def _roll_back(rewrite: Rewrite) -> None:
    """A file that is no longer as it was written is newer work, and stays."""
    folder = Path(os.fsdecode(rewrite.folder))
    with opened(folder) as shadow, shadow.held():
        names = differences.names(shadow, *rewrite.checkpoints)
        old, new = (versions(shadow, id, names) for id in rewrite.checkpoints)
        before, after = map(shadow.checkpoint, rewrite.checkpoints)
        disk = Disk(folder, [*names, *before.moves, *before.moves.values()])

        def put_back(name: bytes) -> None:
            with suppress(Unreadable):
                if disk.read(name) == new.get(name) and (
                    name in new or not any(disk.obstacles(name))
                ):
                    disk.replace(name, new.get(name), old.get(name))

        for name in names:
            disk.tidy(name)
        for name in new.keys() - old.keys():
            put_back(name)
        for source, name in before.moves.items():
            if disk.exists(name) and not disk.exists(source):
                disk.move(name, source)
        for name in old:
            put_back(name)
        if read_head(shadow.git, folder) not in (before.head, after.head):
            return
        with suppress(GitError):  # it also stopped the move, as a locked index does
            restage(shadow.git, folder, {n: (b, a) for n, (a, b) in rewrite.restage.items()})
            if before.head and after.head:
                move_head(shadow.git, folder, after.head, before.head)


def _read(journal: Path) -> Rewrite:
    return msgspec.msgpack.decode(journal.read_bytes(), type=Rewrite)


def _lock_of(journal: Path) -> Path:
    return data_folder("locks") / f"rewrite-{journal.name}"


def _close(journal: Path) -> None:
    journal.unlink(missing_ok=True)
    _lock_of(journal).unlink(missing_ok=True)
