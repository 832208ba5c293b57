"""Turns an agent's updates into events: text, plans, tool calls, usage and slash commands."""

import asyncio
from pathlib import Path

from tiller.model.events import Plan, PlanEntry, Text, Thought, ToolCall, Usage
from tiller.turn.prompts import SlashCommand
from tiller.turn.provider import ProviderError, TurnHost
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.failures import explain, is_limit_notice, is_overload_notice
from tiller_providers.acp.tool_calls import ToolCalls
from tiller_providers.acp.usage import Meter, RunningCost
from tiller_providers.rpc.connection import (
    RpcError,
)
from tiller_providers.rpc.fields import Json, table_at, tables_at, text_at
from tiller_providers.rpc.framing import FramingError

#: Agents: What an agent says and thinks in one turn, in characters. The turn fails.
MAX_SAID = 100_000_000
#: Agents: An agent's slash commands. The rest are not listed.
MAX_COMMANDS = 1000
_KEPT_REPLY = 800
_STOPS = {
    "cancelled": "stopped the turn by itself",
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of requests for one turn",
    "refusal": "refused to go on",
}


class Updates:
    """Reads the `session/update` notifications of one turn, and emits them as events."""

    def __init__(
        self, agent: Definition, workspace: Path, host: TurnHost, cost: RunningCost
    ) -> None:
        self.calls = ToolCalls(workspace, agent.dialect)
        self.ended: asyncio.Queue[ToolCall] = asyncio.Queue()
        self.last_chunk = ""
        self.plan = ""  # the latest in the input of a call
        self._agent = agent
        self._host = host
        self.meter = Meter(cost)
        self._shown_usage = Usage()
        self._reply = ""  # its end, where agents put their errors
        self._said = 0
        self._has_failed = False

    def say(self, text: str) -> None:
        if text:
            self.last_chunk = text
            self._reply = (self._reply + text[-_KEPT_REPLY:])[-_KEPT_REPLY:]
            self._pass_on(Text(text))

    def _pass_on(self, chunk: Text | Thought) -> None:
        self._said += len(chunk.text)
        if self._said > MAX_SAID:
            raise FramingError(f"over {MAX_SAID:,} characters in one turn")
        self._host.emit(chunk)

    def read(self, update: Json) -> None:
        dialect = self._agent.dialect
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                self.say(text_of(table_at(update, "content")))
                self.meter.add_request(table_at(update, "_meta.usage"))
            case "agent_thought_chunk" if text := text_of(table_at(update, "content")):
                self._pass_on(Thought(text))
            case "plan":
                self._host.emit(plan_in(update))
            case "tool_call" | "tool_call_update":
                self.merge_call(update)
            case "usage_update":
                self.meter.read_update(update)
        if dialect.model_at:
            self.meter.name_model(text_at(update, dialect.model_at))
        self._show_usage()
        if any(text_at(update, place) == sign for place, sign in dialect.failed_when.items()):
            self._has_failed = True

    def conclude(self, result: Json, *, was_refused: bool) -> None:
        """Raises ProviderError unless the agent really finished."""
        if self._agent.dialect.tokens_cover_turn and (tokens := table_at(result, "usage")):
            self.meter.set_turn(tokens)
        self.meter.read_models(result)
        self._show_usage()
        if (prefix := self._agent.dialect.error_message) and self.last_chunk.startswith(prefix):
            raise explain(self._agent, RpcError(None, self.last_chunk.removeprefix(prefix)))
        if self._has_failed or is_overload_notice(self._reply):
            raise explain(self._agent, RpcError(None, self._reply))
        if is_limit_notice(self._reply):
            raise explain(self._agent, RpcError(429, self._reply))
        reason, is_silent = text_at(result, "stopReason"), not (self._reply or self.calls.by_id)
        if reason == "end_turn" and is_silent and self._agent.dialect.silence_is_failure:
            raise ProviderError(
                f"{self._agent.name} said and did nothing: its model's reply was empty, malformed "
                "or blocked. Try again in other words, or pick another route."
            )
        if reason != "end_turn" and not (reason == "cancelled" and was_refused):
            what = _STOPS.get(reason, "stopped without finishing")
            raise ProviderError(f"{self._agent.name} {what}. Send another prompt to carry on.")

    def merge_call(self, piece: Json) -> ToolCall:
        call, has_changed = self.calls.merge(piece)
        self.plan = text_at(piece, "rawInput.plan") or self.plan
        plans = self._agent.plans
        is_shown_as_plan = (
            call.kind == "switch_mode" or plans.is_entry(piece) or plans.is_exit(piece)
        )
        if has_changed and not is_shown_as_plan:
            self._reply = self.last_chunk = ""
            self._host.emit(call)
            if call.status in ("completed", "failed"):
                self.ended.put_nowait(call)
                if not self.calls.open:
                    self.meter.end_step(len(call.input) + len(call.output))
        return call

    def _show_usage(self) -> None:
        if self.meter.usage != self._shown_usage:
            self._shown_usage = self.meter.usage
            self._host.emit(self._shown_usage)


def text_of(content: Json) -> str:
    if content.get("type") in ("image", "audio"):
        return f"[{content['type']}]"
    return text_at(content, "text", "resource.text", "uri", "resource.uri")


def plan_in(update: Json) -> Plan:
    return Plan([_plan_entry(item) for item in tables_at(update, "entries")])


def _plan_entry(item: Json) -> PlanEntry:
    entry = PlanEntry(text_at(item, "content"))
    if item.get("status") in ("in_progress", "completed"):
        entry.status = item["status"]
    return entry


def commands_in(update: Json) -> list[SlashCommand]:
    commands = [
        SlashCommand(
            text_at(item, "name").removeprefix("/")[:100],
            text_at(item, "description")[:300],
            text_at(item, "input.hint")[:100],
        )
        for item in tables_at(update, "availableCommands")[:MAX_COMMANDS]
    ]
    return [command for command in commands if len(command.name.split()) == 1]
