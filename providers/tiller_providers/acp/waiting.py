"""Keeps a turn open for the work that an agent does after it has answered the prompt."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.model.events import Notice, ToolCall
from tiller.turn.provider import TurnHost
from tiller.turn.sessions import ending_with_agent
from tiller_providers.acp.session import AgentSession
from tiller_providers.acp.updates import Updates
from tiller_providers.rpc.fields import Json

LOOK_SECONDS = 0.5
NEWS_SECONDS = 3.0  # for an agent to go back to work, once a task has ended
BETWEEN_SECONDS = 0.2  # one stretch of its own work can follow another


class Waiting:
    def __init__(self, name: str, session: AgentSession, updates: Updates, host: TurnHost) -> None:
        self._name, self._connection, self._background = (
            name,
            session.connection,
            session.background,
        )
        self._updates, self._host = updates, host
        self._seen: set[str] = set()  # the commands that a look has covered

    @asynccontextmanager
    async def listing_processes(self) -> AsyncIterator[None]:
        async def follow() -> None:
            while True:
                await asyncio.sleep(2 * LOOK_SECONDS)
                if not self._updates.calls.open:  # or their processes would count as left over
                    self._look()

        self._background.begin_turn()
        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()
            if self._connection.alive:
                self._look()
            else:
                for event in ending_with_agent(self._background.processes()):
                    self._host.emit(event)

    async def for_a_held_answer(self, call: asyncio.Future[Json | Exception]) -> None:
        """For an agent that would answer only when its commands end, which a server never does."""
        self._background.began.clear()
        while not (await asyncio.wait([call], timeout=LOOK_SECONDS))[0]:
            if self._background.has_only_commands_left:
                self._connection.assume(call, {"stopReason": "end_turn"})
                return
        self._background.note_nothing_left()

    async def until_resumed(self, deadline: float) -> bool:
        """Whether it has gone back to work, or else has nothing that this turn should wait for."""
        background = self._background
        await self._expect_news()
        if background.began.is_set() or not self._is_awaited(deadline):
            return background.began.is_set()
        self._look()
        # As a call that runs, so that what the commands write meanwhile is the turn's to undo.
        call = ToolCall(new_id("wait"), "Wait for background work", "other", "in_progress")
        call.output = "\n".join(process.command for process in background.processes())
        self._host.emit(Notice(f"Waiting for the background work of {self._name}."))
        self._host.emit(call)
        while not background.began.is_set() and self._is_awaited(deadline):
            if time.monotonic() >= deadline:
                break
            await self._pause(LOOK_SECONDS)
        await self._expect_news()
        self._host.emit(replace(call, status="completed"))
        self._look()
        if not background.began.is_set() and time.monotonic() >= deadline:
            text = (
                f"The background work of {self._name} has not ended, and this turn waits no "
                "longer. To wait longer, raise the setting agents.background_seconds."
            )
            self._host.emit(Notice(text, "warning"))
        return background.began.is_set()

    def _is_awaited(self, deadline: float) -> bool:
        left = deadline - time.monotonic()
        if not self._background.is_awaited(max(left, 0)):
            return False
        return self._background.holds_turn or self._host.awaits_background

    async def _expect_news(self) -> None:
        if self._background.has_news:
            await self._pause(NEWS_SECONDS)
            self._background.has_news = False
        elif self._background.has_had_tasks:
            await self._pause(BETWEEN_SECONDS)

    async def _pause(self, seconds: float) -> None:
        if self._connection.failure:
            raise self._connection.failure
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._background.began.wait()

    def _look(self) -> None:
        calls = self._updates.calls.by_id.values()
        commands = [call for call in calls if call.command and call.id not in self._seen]
        self._seen.update(call.id for call in commands)
        for event in self._background.look(commands):
            if isinstance(event, ToolCall):
                self._updates.merge_call({"toolCallId": event.id, "status": event.status})
            else:
                self._host.emit(event)
