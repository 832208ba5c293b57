"""Brings the turns that were done in an agent's own terminal into a task's transcript."""

import asyncio
import os
from pathlib import Path

from tiller.base.ids import now
from tiller.decide.routes.catalog import RouteCatalog
from tiller.errors import UsageError
from tiller.model.events import Event, Notice, Prompt, Result, Started, ToolCall
from tiller.model.masking import without_secrets
from tiller.model.route import Route
from tiller.model.sessions import Mark, PastTurn, Replay, unseen
from tiller.model.task import Task
from tiller.settings.schema import Settings
from tiller.store.sessions import Link, SessionLinks
from tiller.store.tasks import TaskStore
from tiller.turn.provider import KeepsSessions, OwnSessions, RouteSource


def own_sessions(
    routes: RouteCatalog[RouteSource], route: str, settings: Settings
) -> OwnSessions | None:
    """None for a route that keeps no sessions of its own, or that cannot run."""
    source, offer = routes.find(route, "ask")
    if (offer.problem and not offer.retry_when_pinned) or not isinstance(source, KeepsSessions):
        return None
    return source.sessions(offer.route.provider, settings)


class TerminalTurns:
    """Of one task."""

    def __init__(self, tasks: TaskStore, task: Task) -> None:
        self._tasks, self._task = tasks, task
        self._links = SessionLinks(tasks.database)
        self.agent, self.session = Route.parse(task.route or "").provider, task.session or ""

    @property
    def link(self) -> Link:
        return self._links.get(self.agent, self.session) or Link()

    def keeper(self, routes: RouteCatalog[RouteSource], settings: Settings) -> OwnSessions:
        if self.session and (route := self._task.route):
            routes.runnable(route, "ask")
            if keeper := own_sessions(routes, route, settings):
                return keeper
        raise UsageError("This task has no session in an outside agent. Send it a message on one.")

    async def has_moved(self, routes: RouteCatalog[RouteSource], settings: Settings) -> bool | None:
        """Whether the terminal has written to the session. None if only its agent could say."""
        if not (link := self.link).is_away:
            return False
        await routes.prepare()
        keeper, folder = self.keeper(routes, settings), Path(self._task.workspace)
        stamp = await asyncio.to_thread(keeper.stamp, folder, self.session)
        return stamp != link.stamp if stamp else None

    async def catch_up(self, keeper: OwnSessions) -> int:
        """The caller holds the task. Returns the number of turns that were added."""
        return self.take(keeper, await keeper.replay(self.session, Path(self._task.workspace)))

    def take(self, keeper: OwnSessions, replay: Replay) -> int:
        task, link = self._task, self._links.get(self.agent, self.session)
        # Of a task that an earlier release ran, no prompt is marked, and all is in the transcript.
        new = unseen(replay.turns, link.marks) if link else [] if task.turns else replay.turns
        marks = [Mark.of(turn.prompt, len(turn.events)) for turn in replay.turns]
        stamp = keeper.stamp(Path(task.workspace), self.session)
        events = [without_secrets(e) for turn in new for e in self._events(turn, keeper.label)]
        with self._tasks.database.transaction():  # turns without their marks would come again
            if new:
                source = f"From {keeper.label}'s own terminal. Undo does not reach it."
                events.insert(1, Notice(source))
                task.turns, task.status = task.turns + len(new), "done"
                self._tasks.append(task.id, events, turns=task.turns, status=task.status)
                keeper.forget_cost(self.session)
            self._links.put(self.agent, self.session, task.id, Link(marks, True, stamp))
        return len(new)

    def _events(self, turn: PastTurn, label: str) -> list[Event]:
        task = self._task
        edits = (e for e in turn.events if isinstance(e, ToolCall) and e.kind == "edit")
        paths = (Path(path) for call in edits if call.status == "completed" for path in call.paths)
        changed = {os.path.relpath(p, task.workspace) for p in paths}
        inside = sorted(path for path in changed if os.pardir not in Path(path).parts)
        return [
            Prompt(turn.prompt, now()),
            Started(task.route or self.agent, label, task.access),
            *turn.events,
            Result(task.id, "done", task.route, task.workspace, inside),
        ]
