"""Keeps each task's provider running between turns, and ends idle ones."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from tiller.model.events import BackgroundProcess, Event, Notice
from tiller.model.route import Route
from tiller.settings.schema import Settings
from tiller.turn.provider import ChangesEffort, KeepsProcesses, Provider, Resumes, Session

IDLE_SECONDS = 15 * 60
MAX_IDLE = 4  # an agent takes 250 to 610 MB


@dataclass
class LiveSession:
    provider: Provider
    info: Session
    route: Route
    label: str
    read_only: bool
    fixed: object  # see `fixed_at_start`
    turn: int  # the last one that it did. Another process may have done later ones

    def processes(self) -> list[BackgroundProcess]:
        return self.provider.processes() if isinstance(self.provider, KeepsProcesses) else []

    @property
    def has_resumed(self) -> bool:
        return isinstance(self.provider, Resumes) and self.provider.has_resumed

    @property
    def is_needed(self) -> bool:
        return self.has_resumed or bool(self.processes())


def ending_with_agent(processes: list[BackgroundProcess]) -> Iterator[Event]:
    for process in processes:
        yield replace(process, status="stopped")
        text = f"A background process ends with its agent's session: {process.command[:200]}"
        yield Notice(text, "warning")


def fixed_at_start(settings: Settings) -> object:
    """The settings that a running provider would not notice a change of."""
    deny = (settings.permissions.deny, settings.managed.deny)
    return (settings.mcp, settings.agents, settings.providers, deny)


class Sessions:
    def __init__(self) -> None:
        self.on_resumed: Callable[[str], object] = lambda _: None  # of an idle one, by its task
        self._idle: dict[str, tuple[LiveSession, asyncio.TimerHandle]] = {}
        self._in_turn: dict[str, LiveSession] = {}
        self._closing: dict[str, asyncio.Task[None]] = {}

    def change_effort(self, task: str, route: Route, label: str, *, is_pinned: bool) -> None:
        """Lets the task's idle provider serve a route that differs only in its effort."""
        session = self._idle[task][0] if task in self._idle else None
        if not (session and route.reasoning and isinstance(session.provider, ChangesEffort)):
            return
        own = session.route
        if own != route and (own.provider, own.model) == (route.provider, route.model):
            session.provider.use_effort(route.reasoning, is_pinned=is_pinned)
            session.route, session.label = route, label

    async def take(
        self, task: str, route: Route, read_only: bool, fixed: object, turn: int
    ) -> LiveSession | None:
        """The task's running provider, if it fits this turn. One that does not is closed."""
        session, timer = self._idle.get(task, (None, None))
        if session and timer and session.provider.alive:
            wanted = (route, read_only, fixed, turn - 1)
            if (session.route, session.read_only, session.fixed, session.turn) == wanted:
                timer.cancel()
                del self._idle[task]
                return session
        await self.end(task)
        return None

    def use(self, task: str, session: LiveSession) -> None:
        """Notes that a turn has the session, until `keep` or `discard`."""
        self._in_turn[task] = session

    def keep(self, task: str, session: LiveSession) -> None:
        self._in_turn.pop(task, None)
        self._idle[task] = (session, self._timer(task))
        if isinstance(session.provider, Resumes):
            session.provider.on_resumed = partial(self.on_resumed, task)
        if session.has_resumed:
            self.on_resumed(task)
        unneeded = [id for id, (idle, _) in self._idle.items() if not idle.is_needed]
        for id in unneeded[:-MAX_IDLE]:
            self._retire(id)

    async def discard(self, task: str, session: LiveSession) -> None:
        if self._in_turn.get(task) is session:
            del self._in_turn[task]
        await session.provider.close()

    def processes(self, task: str) -> list[BackgroundProcess]:
        return session.processes() if (session := self._of(task)) else []

    def all_processes(self) -> dict[str, list[BackgroundProcess]]:
        listed = {task: self.processes(task) for task in (*self._idle, *self._in_turn)}
        return {task: processes for task, processes in listed.items() if processes}

    def is_waiting(self, task: str, provider: str, read_only: bool) -> bool:
        """Whether the task has an idle provider of this kind."""
        if not (session := self._idle[task][0] if task in self._idle else None):
            return False
        own = (session.route.provider, session.read_only)
        return session.provider.alive and own == (provider, read_only)

    def has_resumed(self, task: str) -> bool:
        return task in self._idle and self._idle[task][0].has_resumed

    def process_output(self, task: str, id: str) -> str | None:
        if (session := self._of(task)) and isinstance(session.provider, KeepsProcesses):
            return session.provider.process_output(id)
        return None

    async def stop_process(self, task: str, id: str) -> None:
        if (session := self._of(task)) and isinstance(session.provider, KeepsProcesses):
            await session.provider.stop_process(id)

    async def end(self, task: str) -> None:
        self._retire(task)
        if closing := self._closing.get(task):
            await asyncio.shield(closing)

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, {*self._idle, *self._closing}))

    def _of(self, task: str) -> LiveSession | None:
        return self._idle[task][0] if task in self._idle else self._in_turn.get(task)

    def _timer(self, task: str) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire, task)

    def _expire(self, task: str) -> None:
        session = self._idle[task][0]
        if session.is_needed:
            self._idle[task] = (session, self._timer(task))
        else:
            self._retire(task)

    def _retire(self, task: str) -> None:
        if task in self._idle:
            session, timer = self._idle.pop(task)
            timer.cancel()
            self._closing[task] = asyncio.create_task(session.provider.close())
            self._closing[task].add_done_callback(lambda _: self._closing.pop(task, None))
