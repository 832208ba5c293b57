"""One turn: the agent's updates become events, and its requests go to the host."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tiller.model.events import Notice, Plan, PlanEntry, Text, Thought, ToolCall, Usage
from tiller.turn.provider import ProviderError, TurnHost
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.failures import explain, is_limit_notice
from tiller_providers.acp.guard import Guard
from tiller_providers.acp.tool_calls import ToolCalls
from tiller_providers.acp.usage import Meter, RunningCost
from tiller_providers.mcp.gate import Gate
from tiller_providers.rpc.connection import (
    ELICITATION,
    INTERNAL_ERROR,
    NO_ANSWER,
    PERMISSION,
    RpcError,
)
from tiller_providers.rpc.fields import Json, table_at, tables_at, text_at
from tiller_providers.rpc.framing import FramingError

if TYPE_CHECKING:
    from tiller_providers.acp.file_requests import FileRequests

#: Agents: What an agent says and thinks in one turn, in characters. The turn fails.
MAX_SAID = 100_000_000
_KEPT_REPLY = 800
_STOPS = {
    "cancelled": "stopped the turn by itself",
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of requests for one turn",
    "refusal": "refused to go on",
}


class Turn:
    def __init__(
        self, agent: Definition, workspace: Path, host: TurnHost, cost: RunningCost
    ) -> None:
        self.calls = ToolCalls(workspace, agent.dialect)
        self.ended: asyncio.Queue[ToolCall] = asyncio.Queue()
        self.model: str | None = None
        self.is_stopping = False
        self.gate: Gate | None = None
        self.guard: Guard | None = None
        self.sandbox: str | None = None  # named where the agent asks even about a read
        self._agent = agent
        self._workspace = workspace
        self._host = host
        self._meter = Meter(cost)
        self._shown_usage = Usage()
        self._approved: list[ToolCall] = []
        self._files: FileRequests | None = None
        self._reply = ""  # its end, where agents put their errors
        self._said = 0
        self._has_failed = False
        self._was_refused = False

    def say(self, text: str) -> None:
        if text:
            self._reply = (self._reply + text[-_KEPT_REPLY:])[-_KEPT_REPLY:]
            self._pass_on(Text(text))

    def _pass_on(self, words: Text | Thought) -> None:
        self._said += len(words.text)
        if self._said > MAX_SAID:
            raise FramingError(f"over {MAX_SAID:,} characters in one turn")
        self._host.emit(words)

    def read(self, update: Json) -> None:
        dialect = self._agent.dialect
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                self.say(_text_of(table_at(update, "content")))
                self._meter.add_request(table_at(update, "_meta.usage"))
            case "agent_thought_chunk" if text := _text_of(table_at(update, "content")):
                self._pass_on(Thought(text))
            case "plan":
                self._host.emit(Plan([_plan_entry(item) for item in tables_at(update, "entries")]))
            case "tool_call" | "tool_call_update":
                self._merge(update)
            case "usage_update":
                self._meter.read_update(update)
        self._show_usage()
        if dialect.model_at:
            self.model = text_at(update, dialect.model_at) or self.model
        if any(text_at(update, place) == sign for place, sign in dialect.failed_when.items()):
            self._has_failed = True

    async def answer(self, method: str, params: Json) -> Json:
        if method == PERMISSION:
            return await self._answer_permission(params)
        if method == ELICITATION:
            from tiller_providers.acp.elicitation import elicit

            return await elicit(params, self._host)
        from tiller_providers.acp.file_requests import FileRequests

        self._files = self._files or FileRequests(self._workspace, self._host, self._approved)
        serve = self._files.read if method == "fs/read_text_file" else self._files.write
        try:
            return await serve(params)
        except OSError as error:
            raise RpcError(INTERNAL_ERROR, error.strerror or str(error)) from error

    def conclude(self, result: Json) -> None:
        """Raises ProviderError unless the agent really finished."""
        if self._agent.dialect.tokens_cover_turn and (tokens := table_at(result, "usage")):
            self._meter.set_turn(tokens)
            self._show_usage()
        if self._has_failed:
            raise explain(self._agent, RpcError(None, self._reply))
        if is_limit_notice(self._reply):
            raise explain(self._agent, RpcError(429, self._reply))
        reason, is_silent = text_at(result, "stopReason"), not (self._reply or self.calls.by_id)
        if reason == "end_turn" and is_silent and self._agent.dialect.silence_is_failure:
            raise ProviderError(
                f"{self._agent.name} said and did nothing: its model's reply was empty, malformed "
                "or blocked. Try again in other words, or pick another route."
            )
        if reason != "end_turn" and not (reason == "cancelled" and self._was_refused):
            what = _STOPS.get(reason, "stopped without finishing")
            raise ProviderError(f"{self._agent.name} {what}. Send another prompt to carry on.")

    def _merge(self, piece: Json) -> ToolCall:
        call, is_news = self.calls.merge(piece)
        if is_news:
            self._reply = ""
            self._host.emit(call)
            if call.status in ("completed", "failed"):
                self.ended.put_nowait(call)
        return call

    def _show_usage(self) -> None:
        if self._meter.usage != self._shown_usage:
            self._shown_usage = self._meter.usage
            self._host.emit(self._shown_usage)

    async def _leaves_to_the_gate(self, call: ToolCall) -> bool:
        """So that the user is asked once, and about the arguments that the server will get."""
        if not (self.gate and self.gate.folder and (piece := self.calls.for_the_gate(call))):
            return False
        if place := self._agent.dialect.gate_call_at:
            named = table_at(piece, place)
            await self.gate.rule_early(text_at(named, "tool"), table_at(named, "arguments"))
        return True

    async def _is_allowed(self, call: ToolCall) -> bool:
        if await self._leaves_to_the_gate(call):
            return True
        verdict = await self.guard.answer_in_place_of_hook(call, self._host) if self.guard else None
        if verdict is not None:
            return verdict
        return (await self._host.permit(call, sandbox=self.sandbox)).allowed

    async def _answer_permission(self, params: Json) -> Json:
        call = self._merge(table_at(params, "toolCall"))
        allowed = await self._is_allowed(call)
        # Never "always": the agent would keep that rule itself, in the project or the user's home.
        wanted = "allow_once" if allowed else "reject_once"
        chosen = next((o for o in tables_at(params, "options") if o.get("kind") == wanted), None)
        if allowed and chosen and call.status == "pending":  # some never say that it has begun
            self._host.emit(replace(call, status="in_progress"))
        if allowed and chosen:
            self._approved.append(call)
        else:
            self._was_refused = True
        if allowed and not chosen:
            only = (
                f"{self._agent.name} offered no way to allow that just once, so it was not allowed."
            )
            self._host.emit(Notice(only, "warning"))
        if not chosen:
            return NO_ANSWER
        return {"outcome": {"outcome": "selected", "optionId": text_at(chosen, "optionId")}}


def _text_of(content: Json) -> str:
    if content.get("type") in ("image", "audio"):
        return f"[{content['type']}]"
    return text_at(content, "text", "resource.text", "uri", "resource.uri")


def _plan_entry(item: Json) -> PlanEntry:
    entry = PlanEntry(text_at(item, "content"))
    if item.get("status") in ("in_progress", "completed"):
        entry.status = item["status"]
    return entry
