"""Turns what `session/load` replays into past turns."""

import asyncio
import re
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from tiller.base.redaction import whole_characters
from tiller.model.events import Event, Text, Thought, ToolCall
from tiller.model.sessions import PastTurn
from tiller.turn.journal import join_chunks
from tiller.turn.provider import ProviderError
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.session import AgentSession
from tiller_providers.acp.tool_calls import ToolCalls
from tiller_providers.acp.updates import plan_in, text_of
from tiller_providers.rpc.fields import Json, table_at, text_at
from tiller_providers.rpc.framing import FramingError

#: Agents: The pieces of a session that is imported. A longer one is refused.
MAX_PIECES = 500_000
NO_PROMPT = "(The session goes on from earlier messages.)"
_QUIET_SECONDS = 0.25
_USER = "user_message_chunk"


class Reader(AgentSession):
    """An agent that is started only to be asked about its sessions."""

    _heard: list[Json] | None = None

    async def load(self, id: str, folder: Path) -> list[PastTurn]:
        if not table_at(self.hello, "agentCapabilities").get("loadSession"):
            raise ProviderError(f"{self._agent.name} cannot replay a session.")
        heard: list[Json] = []
        self._heard = heard
        self.options.read(await self.call("session/load", {"sessionId": id, **self._place}))
        count = None
        while count != (count := len(heard)):  # some agents answer before their replay has ended
            await asyncio.sleep(_QUIET_SECONDS)
        if self.connection.failure:
            raise self.connection.failure
        return past_turns(heard, self._agent, folder)

    def on_texts(self, texts: list[str]) -> None:
        content = {"type": "text", "text": "".join(texts)}
        self._hear({"sessionUpdate": "agent_message_chunk", "content": content})

    def on_notification(self, method: str, params: Json) -> None:
        if method == "session/update":
            self._hear(table_at(params, "update"))

    def _can_show(self) -> Json:
        return {}  # so that no subagent's words are replayed as the agent's

    def _hear(self, update: Json) -> None:
        if self._heard is not None:
            if len(self._heard) >= MAX_PIECES:
                raise FramingError(f"a session of over {MAX_PIECES:,} pieces")
            self._heard.append(update)


def past_turns(updates: list[Json], agent: Definition, folder: Path) -> list[PastTurn]:
    def is_said(update: Json) -> bool:
        pattern, text = agent.terminal.not_typed, text_at(update, "content.text")
        return not (update.get("sessionUpdate") == _USER and pattern and re.match(pattern, text))

    def message(update: Json) -> str | None:
        return text_at(update, "messageId") if update.get("sessionUpdate") == _USER else None

    turns: list[PastTurn] = []
    for id, run in groupby(filter(is_said, updates), message):
        if id is not None:
            prompt = "".join(text_of(table_at(update, "content")) for update in run)
            turns.append(PastTurn(whole_characters(prompt).strip() or NO_PROMPT))
        elif events := _events(list(run), ToolCalls(folder, agent.dialect)):
            turns = turns or [PastTurn(NO_PROMPT)]
            turns[-1].events = events
    return turns


def _events(updates: list[Json], calls: ToolCalls) -> list[Event]:
    """Each call once, where it began and as it ended."""
    events: list[Event] = []
    for update in updates:
        match update.get("sessionUpdate"):
            case "agent_message_chunk" if text := text_of(table_at(update, "content")):
                events.append(Text(text))
            case "agent_thought_chunk" if text := text_of(table_at(update, "content")):
                events.append(Thought(text))
            case "plan":
                events.append(plan_in(update))
            case "tool_call" | "tool_call_update":
                is_new = text_at(update, "toolCallId") not in calls.by_id
                call = calls.merge(update)[0]
                events += [call] if is_new else []
    return [_finished(event, calls) for event in join_chunks(events)]


def _finished(event: Event, calls: ToolCalls) -> Event:
    if isinstance(event, ToolCall):
        call = calls.by_id[event.id]
        return replace(call, status="cancelled") if call in calls.open else call
    return type(event)(whole_characters(event.text)) if isinstance(event, Text | Thought) else event
