"""Starts the agent that a message is likely to go to while the user still types it."""

import asyncio
from dataclasses import dataclass

from tiller.errors import TillerError
from tiller.model.enums import Access
from tiller.model.events import Event
from tiller.settings.schema import Settings
from tiller.turn.budget import Meter
from tiller.turn.provider import (
    EarlySource,
    ProviderError,
    RouteSource,
    SessionSpec,
    StartsEarly,
    TurnHost,
)
from tiller.turn.sessions import fixed_at_start

#: Agents: The wait of an agent that was started while you typed, in seconds. It is ended.
WAIT_SECONDS = 5 * 60


class _BeforeTheTurn:
    """The host of an early start. What the provider has to say waits for the turn."""

    def __init__(self, spec: SessionSpec) -> None:
        # Full access loads a project's settings unasked, which only a sent message may cause.
        self.access: Access = "read-only" if spec.read_only else "ask"
        self.settings: Settings = spec.settings
        self.meter = Meter(spec.settings.budget)
        self.events: list[Event] = []

    def emit(self, event: Event) -> None:
        self.events.append(event)

    async def ask(self, text: str, options: list[str]) -> str | None:
        raise ProviderError("It cannot start before the user has answered a question.")


@dataclass
class _Start:
    terms: object
    provider: StartsEarly
    host: _BeforeTheTurn
    starting: asyncio.Task[bool]
    expiry: asyncio.TimerHandle


class EarlyStarts:
    """For one task at a time. If one fails, the turn starts its own and reports what is wrong."""

    def __init__(self) -> None:
        self._task = ""
        self._starts: dict[str, _Start] = {}  # by agent, since Auto's pick may swing with the words
        self._closing: set[asyncio.Task[None]] = set()

    def begin(self, source: RouteSource, spec: SessionSpec) -> None:
        agent, terms = spec.route.provider, _terms(spec, Meter(spec.settings.budget))
        if spec.log.task != self._task:
            self.drop(self._task)
            self._task = spec.log.task
        if agent in self._starts and self._starts[agent].terms == terms:
            return
        self._drop_agent(agent)
        if isinstance(source, EarlySource) and (provider := source.create_early(spec)):
            host = _BeforeTheTurn(spec)
            starting = asyncio.create_task(_has_started(provider, host))
            expiry = asyncio.get_running_loop().call_later(WAIT_SECONDS, self._drop_agent, agent)
            self._starts[agent] = _Start(terms, provider, host, starting, expiry)

    async def take(self, spec: SessionSpec, turn: TurnHost) -> StartsEarly | None:
        """The task's provider, not yet open, if it is just what this turn would start."""
        if spec.log.task != self._task:
            return None
        start, fits = self._starts.pop(spec.route.provider, None), False
        self.drop(self._task)
        if not start:
            return None
        start.expiry.cancel()
        try:
            if start.terms == _terms(spec, turn.meter) and await start.starting:
                fits = await start.provider.adopt(spec, turn)
        finally:
            if not fits:
                self._close(start)
        if not fits:
            return None
        for event in start.host.events:
            turn.emit(event)
        return start.provider

    def drop(self, task: str) -> None:
        """Begins to end the task's agents."""
        if task == self._task:
            for agent in list(self._starts):
                self._drop_agent(agent)

    async def end(self, task: str) -> None:
        self.drop(task)
        if self._closing:
            await asyncio.wait(self._closing)

    async def close(self) -> None:
        await self.end(self._task)

    def _drop_agent(self, agent: str) -> None:
        if start := self._starts.pop(agent, None):
            self._close(start)

    def _close(self, start: _Start) -> None:
        async def close() -> None:
            await asyncio.gather(start.starting, return_exceptions=True)
            await start.provider.close()

        start.expiry.cancel()
        start.starting.cancel()
        self._closing.add(closing := asyncio.create_task(close()))
        closing.add_done_callback(self._closing.discard)


async def _has_started(provider: StartsEarly, host: _BeforeTheTurn) -> bool:
    try:
        await provider.start_early(host)
    except (TillerError, OSError):
        await provider.close()
        return False
    return True


def _terms(spec: SessionSpec, meter: Meter) -> object:
    """The model and the effort are not among them: a provider sets those when it is opened."""
    place = (spec.workspace, spec.project, spec.read_only, spec.resume, spec.fork)
    settings = (fixed_at_start(spec.settings), spec.settings.managed, meter.dollars_left)
    return (place, settings)
