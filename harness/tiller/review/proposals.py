"""What an undo, or the undoing of one, would do. Nothing is written here."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from msgspec import Struct

from tiller.errors import TillerError, UsageError
from tiller.events import Undone
from tiller.model.task import Task
from tiller.review.history import History
from tiller.review.sparing import UndoPlanner
from tiller.workspace.disk import Disk
from tiller.workspace.git import shown
from tiller.workspace.git_head import plan_head
from tiller.workspace.plans import Plan, Step, changes_between, plan_changes
from tiller.workspace.shadow import Shadow, in_shadow

HEAD_MOVED_OUTSIDE = "HEAD moved while the agent had no tool call running, so it stays where it is."


class Proposal(Struct):
    action: Literal["undo", "revert", "redo"]
    plan: Plan
    turn: int | None = None
    of: Undone | None = None  # what a redo takes back
    marked: dict[str, str] = {}  # may hold the user's work, which stays unless included; and why
    git_note: str = ""  # what becomes of the branch and the commits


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
        assert result.checkpoints
        planner = UndoPlanner(shadow, result, paths.difference(keep), include)
        plan, marked, note = planner.plan(), planner.marked, ""
        if any(outside.moved_head for outside in result.outside):
            note = HEAD_MOVED_OUTSIDE
        elif not done:
            heads = (shadow.checkpoint(id).head for id in result.checkpoints)
            plan.head, note = plan_head(shadow.git, shadow.workspace, *heads)
        planned = {step.path for step in plan.steps}
        spared = marked.keys() - planned - set(include)
        _add_kept(plan, {path: marked[path] for path in spared} | dict.fromkeys(keep, ""))
        return Proposal("undo", plan, number, marked=marked, git_note=note)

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
    """A folder is listed with a slash, and a typed name may have another Unicode form."""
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
