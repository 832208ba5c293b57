"""Proposes an undo, a redo or a revert, and carries out the proposal that the user accepts."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from tiller.base.ids import new_id, now
from tiller.changes.diffs import FileDiff, Hunk
from tiller.changes.overlap import writers_in
from tiller.changes.past_turns import History
from tiller.changes.undo_planner import UndoPlanner
from tiller.errors import TaskBusy, TillerError, UsageError
from tiller.model.events import FailedAttempt, Result, Undone
from tiller.model.receipt import Outcome
from tiller.model.task import Task
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.workspace import differences
from tiller.workspace.disk import Disk
from tiller.workspace.git import shown
from tiller.workspace.git_head import plan_head, read_stashes
from tiller.workspace.plans import Change, Plan, Step, changes_between, plan_changes
from tiller.workspace.rewrites import apply
from tiller.workspace.shadow import Checkpoint, Shadow, in_shadow
from tiller.workspace.versions import Entry, Version

HEAD_MOVED_OUTSIDE = "HEAD moved while the agent had no tool call running, so it stays where it is."


class Proposal(Struct):
    action: Literal["undo", "revert", "redo"]
    plan: Plan
    turn: int | None = None
    of: Undone | None = None  # what a redo takes back
    marked: dict[str, str] = {}  # may hold the user's work, which stays unless included; and why
    git_note: str = ""  # what becomes of the branch and the commits
    attempt: int | None = None  # of a ladder, whose files a revert returns to


async def propose_undo(
    task: Task,
    history: History,
    turn: int | None = None,
    *,
    include: Collection[str] = (),
    keep: Collection[str] = (),
) -> Proposal:
    """`include` takes marked files back whole. `keep` leaves files as they are."""
    number = _chosen_turn(history, turn)
    result = history.results[number - 1]
    done = {path for undo in history.undos_of(number) for path in undo.paths}
    _check_named([*include, *keep], result.changed_files, f"Turn {number}")
    include, keep = (_as_listed(named, result.changed_files) for named in (include, keep))
    paths = set(result.changed_files) - done.difference(include)

    def job(shadow: Shadow) -> Proposal:
        return replace(_undo(shadow, result, paths, include, keep, with_git=not done), turn=number)

    return await in_shadow(Path(task.workspace), job)


def _undo(
    shadow: Shadow,
    result: Result,
    paths: set[str],
    include: Collection[str] = (),
    keep: Collection[str] = (),
    *,
    with_git: bool,
) -> Proposal:
    assert result.checkpoints
    planner = UndoPlanner(shadow, result, paths.difference(keep), include)
    plan, marked, note = planner.plan(), planner.marked, ""
    if any(outside.moved_head for outside in result.outside):
        note = HEAD_MOVED_OUTSIDE
    elif with_git:
        heads = (shadow.checkpoint(id).head for id in result.checkpoints)
        plan.head, note = plan_head(shadow.git, shadow.workspace, *heads)
    if plan.unstage:
        note = f"{note} The undone changes are also unstaged.".strip()
    if with_git:
        note = f"{note} {_plan_stashes(plan, *map(shadow.checkpoint, result.checkpoints))}".strip()
    planned = {step.path for step in plan.steps}
    kept = marked.keys() - planned - set(include)
    _add_kept(plan, {path: marked[path] for path in kept} | dict.fromkeys(keep, ""))
    return Proposal("undo", plan, marked=marked, git_note=note)


async def plan_rollback(workspace: Path, work: Result) -> Plan:
    """Undo part of a running turn. Nobody looks at this plan, so whatever is in doubt stays."""

    def job(shadow: Shadow) -> Plan:
        plan = _undo(shadow, work, set(work.changed_files), with_git=True).plan
        for step in plan.conflicts:
            step.action = "keep"
        return plan

    return await in_shadow(workspace, job)


async def propose_attempt(
    tasks: TaskStore,
    task: Task,
    number: int,
    turn: int | None = None,
    *,
    include: Collection[str] = (),
    keep: Collection[str] = (),
) -> Proposal:
    """Propose to put the files as a failed attempt left them, by default in the latest ladder."""
    history, ended = History(tasks, task.id), 0
    attempts: dict[int, list[FailedAttempt]] = {}
    for _, event in tasks.events_of_type(task.id, "attempt", "result"):
        ended += isinstance(event, Result)
        if isinstance(event, FailedAttempt) and ended < len(history.results):
            attempts.setdefault(ended + 1, []).append(event)
    turn = turn or max(attempts, default=len(history.results))
    if not 1 <= number <= len(failed := attempts.get(turn, [])):
        known = ", ".join(str(each.number) for each in failed) or "none"
        raise UsageError(f"Turn {turn} has no earlier attempt {number}. Those it has: {known}.")
    if history.undos_of(turn):
        raise TillerError(f"Turn {turn} is undone. Bring it back first.")
    if not (result := history.results[turn - 1]).checkpoints:
        raise TillerError(f"What turn {turn} changed is unknown.")
    ids = (failed[number - 1].checkpoint, result.checkpoints[1])

    def job(shadow: Shadow) -> Proposal:
        wanted, last = map(shadow.checkpoint, ids)
        changes = differences.changes_on_disk(shadow, wanted, last)
        _check_named([*include, *keep], changes, "The later attempts")
        outside = [
            each
            for each in result.outside
            if shadow.checkpoint(each.checkpoints[1]).time_ns > wanted.time_ns
        ]
        later = replace(result, checkpoints=ids, changed_files=[*changes], outside=outside)
        proposal = _undo(shadow, later, set(changes), include, keep, with_git=False)
        return replace(proposal, action="revert", attempt=number)

    return await in_shadow(Path(task.workspace), job)


async def propose_redo(
    task: Task, history: History, turn: int | None = None, *, keep: Collection[str] = ()
) -> Proposal:
    """Propose to redo the latest undo or revert. With `turn`, redo that turn's undo."""
    if not (undos := history.in_force if turn is None else history.undos_of(turn)):
        raise TillerError(f"{f'Turn {turn} is not' if turn else 'Nothing in this task is'} undone.")
    undo = undos[-1]
    _check_named(keep, undo.paths, "That undo")

    def job(shadow: Shadow) -> Proposal:
        before, after = map(shadow.checkpoint, undo.checkpoints)
        changes = changes_between(shadow, after.id, before.id, set(undo.paths).difference(keep))
        disk = Disk(shadow.workspace, [*before.moves, *before.moves.values()])
        moves = {
            name: source
            for source, name in before.moves.items()
            if disk.exists(name) and shown(name) not in keep
        }
        plan = plan_changes(shadow, shadow.workspace, *changes, moves)
        plan.head, note = plan_head(shadow.git, plan.folder, before.head, after.head, redo=True)
        _add_kept(plan, dict.fromkeys(keep, ""))
        return Proposal("redo", plan, undo.turn, undo, git_note=note)

    return await in_shadow(Path(task.workspace), job)


def _plan_stashes(plan: Plan, before: Checkpoint, after: Checkpoint) -> str:
    """The undo takes a popped stash's changes out of the files, so the stash must come back."""
    now = read_stashes(plan.folder)
    listed = after.stashes | now
    plan.stashes = {commit: text for commit, text in before.stashes.items() if commit not in listed}
    notes = ["What was popped or dropped goes back in the stash."] if plan.stashes else []
    if now.keys() & after.stashes.keys() - before.stashes.keys():
        notes.append("What was stashed during the turn also stays in `git stash list`.")
    return " ".join(notes)


def _chosen_turn(history: History, turn: int | None) -> int:
    if turn is None:
        if latest := history.next_to_undo:
            return latest
        if history.changing_turns:
            raise TillerError("Every turn that changed files is undone. --redo brings one back.")
        raise TillerError("There is nothing to undo: no turn of this task has changed a file.")
    if turn not in history.changing_turns:
        turns = ", ".join(map(str, history.changing_turns)) or "none"
        raise UsageError(f"There is no turn {turn} that changed files. Those that did: {turns}.")
    return turn


def _as_listed(named: Collection[str], changed: Collection[str]) -> list[str]:
    """Spell a typed path as the plan lists it: in the same Unicode form, a folder with a slash."""
    exact = set(changed)
    listed = {normalize("NFC", path.rstrip("/")): path for path in exact} if named else {}
    return [path if path in exact else listed.get(normalize("NFC", path), path) for path in named]


def _check_named(named: Collection[str], changed: Collection[str], subject: str) -> None:
    if unknown := sorted(set(_as_listed(named, changed)).difference(changed)):
        raise UsageError(
            f"{subject} did not change {unknown[0]}. Name a file as it is listed, "
            "or another turn with --turn."
        )


def _add_kept(plan: Plan, reasons: dict[str, str]) -> None:
    plan.steps += [Step(path, "keep", why) for path, why in reasons.items()]
    plan.steps.sort(key=lambda step: step.path)


async def propose_revert(workspace: Path, file: FileDiff, hunk: Hunk | None = None) -> Proposal:
    if file.unheld:
        raise TillerError(f"{file.path} cannot be reverted. {file.unheld}")

    def job(shadow: Shadow) -> Proposal:
        old, new = _load(shadow, file.old), _load(shadow, file.new)
        changes: dict[bytes, Change] = {file.name: (new, old)}
        if hunk and old and new:
            changes = {file.name: (new, Version(new.mode, _without(hunk, old, new)))}
        elif file.is_renamed:
            changes = {file.name: (new, None), file.old_name: (None, old)}
        plan = plan_changes(shadow, shadow.workspace, changes)
        if len(plan.writes) < len(changes) or any(
            step.old != changes[step.name][0] for step in plan.writes
        ):
            raise TillerError(
                f"{file.path} has changed since this diff, so it was left as it is. "
                "Revert it under This task, which shows it as it is now."
            )
        return Proposal("revert", plan)

    return await in_shadow(workspace, job)


def _load(shadow: Shadow, entry: Entry | None) -> Version | None:
    if entry is None:
        return None
    return Version(entry.mode, shadow.read("cat-file", "blob", entry.blob), entry.permissions)


def _without(hunk: Hunk, old: Version, new: Version) -> bytes:
    was, lines = (io.BytesIO(version.content).readlines() for version in (old, new))
    lines[slice(*hunk.new)] = was[slice(*hunk.old)]
    return b"".join(lines)


async def carry_out(
    tasks: TaskStore, receipts: ReceiptStore, task: Task, proposal: Proposal
) -> Undone:
    """Apply a proposal. The caller holds the task, so that no turn of it starts meanwhile."""
    id, plan = task.id, proposal.plan
    refuse_if_written(tasks, task.workspace)
    if not (plan.writes or plan.conflicts):
        raise TillerError("There is nothing to take back.")
    event = Undone(
        new_id("u"),
        now(),
        proposal.action,
        paths=[step.path for step in plan.writes],
        checkpoints=("", ""),
        kept=[step.path for step in plan.steps if step.action in ("keep", "skip")],
        turn=proposal.turn,
        of=proposal.of.id if proposal.of else None,
        check_was_owed=task.check_owed,
        git_note=proposal.git_note,
    )

    def record(checkpoints: tuple[str, str]) -> None:
        event.checkpoints = checkpoints
        tasks.append(id, [event])

    await apply(plan, id, record)
    if proposal.turn:
        _judge(tasks, receipts, task, proposal.turn, proposal.of)
    return event


def refuse_if_written(tasks: TaskStore, workspace: str) -> None:
    """Raises while a turn may be writing in this folder."""
    for task in writers_in(tasks, workspace):
        if task.status != "queued":
            raise TaskBusy(
                f"Task {task.id} ({task.title}) is working in this folder. "
                "Stop it, or wait for its turn to end."
            )


def _judge(
    tasks: TaskStore, receipts: ReceiptStore, task: Task, turn: int, redone: Undone | None
) -> None:
    """Count an undone turn against the route that was picked for it, while it stays undone.

    Undoing a follow-up is often a change of mind, and says little of the route.
    """
    history = History(tasks, task.id)
    route = history.results[turn - 1].route
    tasks.update(task, check_owed=bool(redone and (redone.check_was_owed or task.check_owed)))
    placed = next((each for each in receipts.placements(task.id) if each.applied == route), None)
    if not placed or placed.turn != turn:
        return
    if redone is None:
        receipts.conclude(placed.id, Outcome(outcome="undone", verdict="failed"))
    else:
        _restore_verdict(receipts, task.id, route)


def _restore_verdict(receipts: ReceiptStore, task: str, route: str | None) -> None:
    """Outcomes are only ever appended, so the one from before the undo is appended again."""
    for receipt in receipts.placements(task):
        is_undone = (receipt.applied, receipt.outcome) == (route, "undone")
        if is_undone and (earlier := receipts.outcome_before_undo(receipt.id)):
            receipts.conclude(receipt.id, earlier, whole=True)
