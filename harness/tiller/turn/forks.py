"""A new task that starts with another one's conversation."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from tiller.base.ids import new_id, now
from tiller.decide.routes.catalog import RouteCatalog
from tiller.errors import TillerError, UsageError
from tiller.model import events
from tiller.model.events import Event, Notice, Prompt, Result, Started, Steer, Undone
from tiller.model.receipt import Receipt
from tiller.model.task import Task, by_turn, check_turn
from tiller.settings.schema import Settings
from tiller.store.database import KeyValues
from tiller.store.tasks import TaskStore
from tiller.turn.attachments import adopt
from tiller.turn.provider import RouteSource
from tiller.turn.terminal_turns import TerminalTurns

_AS_THEY_ARE = (
    Started | Receipt | Notice | events.Evidence
    | events.Text | events.Thought | events.Plan | events.ToolCall | events.Permission
    | events.Question | events.Usage | events.Limited | events.CheckRun | events.Lane
    | events.ProposedPlan
)  # fmt: skip


class _Origin(Struct):
    task: str
    turns: int


def fork(store: TaskStore, id: str, turn: int | None = None) -> Task:
    """Copy a task up to the end of a turn, by default the last. Both tasks share the same files."""
    origin = store.get(id)
    turns = by_turn(event for _, event in store.events(id))
    ended = sum(any(isinstance(event, Result) for event in each) for each in turns)
    turn = ended if turn is None else turn
    if turn == ended + 1 == len(turns) or not ended:
        raise UsageError("That turn has not ended. Wait for it, or fork from an earlier one.")
    check_turn(turn, ended)
    kept = [event for each in turns[:turn] for event in each]
    last = next(event for event in reversed(kept) if isinstance(event, Result))
    task = Task(
        id=new_id("t"),
        title=f"Fork: {origin.title.removeprefix('Fork: ')}",
        workspace=origin.workspace,
        project=origin.project,
        created=now(),
        updated=now(),
        status=last.status,
        turns=turn,
        route=origin.route,
        pinned=origin.pinned,
        access=origin.access,
        mode=origin.mode,
        verify=origin.verify,
        check_owed=origin.check_owed,  # the files are the same, and as broken
    )
    note = Notice(f"Forked from “{origin.title}” after turn {turn}. Files stay as they are now.")
    copies = [*filter(None, (_copy(event, task.id) for event in kept)), note]
    store.add(task)
    store.append(task.id, copies)
    if turn == origin.turns:
        KeyValues(store.database).put(f"fork/{task.id}", _Origin(origin.id, turn))
    return task


async def origin_to_copy(
    store: TaskStore, task: Task, routes: RouteCatalog[RouteSource], settings: Settings
) -> Task | None:
    """At a fork's first turn: the task whose session still holds just the fork's conversation."""
    noted = KeyValues(store.database).get(f"fork/{task.id}", _Origin)
    origin = store.find(noted.task) if noted else None
    if not (noted and origin and origin.turns == noted.turns == task.turns - 1):
        return None
    if isinstance([*store.events_of_type(origin.id, "result", "undo")][-1][1], Undone):
        return None  # the session does not know of it
    with suppress(TillerError):
        if await TerminalTurns(store, origin).has_moved(routes, settings) is False:
            return origin
    return None


def _copy(event: Event, task: str) -> Event | None:
    """The event for the fork, without checkpoints, which belong to the first task."""
    if isinstance(event, Prompt | Steer):
        return replace(event, attachments=adopt(task, event.attachments))
    if isinstance(event, Result):
        place = (task, event.status, event.route, event.workspace)
        return Result(
            *place, event.changed_files, event.error, event.changes, seconds=event.seconds
        )
    return event if isinstance(event, _AS_THEY_ARE) else None
