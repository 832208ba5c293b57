"""What an undo, or the undoing of one, would do. Nothing is written here."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.errors import TillerError, UsageError
from tiller.events import Undone
from tiller.model.task import Task
from tiller.review.history import History
from tiller.review.sparing import Sparing
from tiller.workspace.plans import Plan, Step, changes_between, plan_changes
from tiller.workspace.shadow import Shadow, in_shadow


class Proposal(Struct):
    action: Literal["undo", "revert", "redo"]
    plan: Plan
    turn: int | None = None
    of: Undone | None = None  # what a redo takes back
    marked: dict[str, str] = {}  # may hold the user's work, which stays unless included; and why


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
    paths = set(result.changed_files) - done.difference(include)

    def job(shadow: Shadow) -> Proposal:
        assert result.checkpoints
        before, after = result.checkpoints
        changes, unheld = changes_between(shadow, after, before, paths.difference(keep))
        sparing = Sparing(shadow, result, changes, include)
        plan, marked = sparing.plan(unheld), sparing.marked
        for step in plan.conflicts:
            if step.old is None and changes[step.name][0]:  # a later deletion stays too
                step.action = "keep"
        planned = {step.path for step in plan.steps}
        spared = marked.keys() - planned - set(include)
        _add_kept(plan, {path: marked[path] for path in spared} | dict.fromkeys(keep, ""))
        return Proposal("undo", plan, number, marked=marked)

    return await in_shadow(Path(task.workspace), job)


async def propose_redo(
    task: Task, history: History, turn: int | None = None, *, keep: Collection[str] = ()
) -> Proposal:
    """Of the latest undo or revert; with `turn`, of that turn's undo."""
    if not (undos := history.in_force if turn is None else history.undos_of(turn)):
        raise TillerError(f"{f'Turn {turn} is not' if turn else 'Nothing in this task is'} undone.")
    undo = undos[-1]
    _check_named(keep, undo.paths, "That undo")

    def job(shadow: Shadow) -> Proposal:
        before, after = undo.checkpoints
        changes = changes_between(shadow, after, before, set(undo.paths).difference(keep))
        plan = plan_changes(shadow, shadow.workspace, *changes)
        _add_kept(plan, dict.fromkeys(keep, ""))
        return Proposal("redo", plan, undo.turn, undo)

    return await in_shadow(Path(task.workspace), job)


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


def _check_named(named: Collection[str], changed: Collection[str], subject: str) -> None:
    if unknown := sorted(set(named).difference(changed)):
        raise UsageError(
            f"{subject} did not change {unknown[0]}. Name a file as it is listed, "
            "or another turn with --turn."
        )


def _add_kept(plan: Plan, reasons: dict[str, str]) -> None:
    plan.steps += [Step(path, "keep", why) for path, why in reasons.items()]
    plan.steps.sort(key=lambda step: step.path)
