"""Turns an agent's updates into events: text, plans, tool calls, usage and slash commands."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from tiller.base.redaction import mask_secrets, unfinished_secret
from tiller.model.events import Notice, Plan, PlanEntry, Text, Thought, ToolCall, Usage
from tiller.turn.prompts import SlashCommand
from tiller.turn.provider import ProviderError, TurnHost
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.failures import explain, is_limit_notice, is_overload_notice
from tiller_providers.acp.guard import REFUSED
from tiller_providers.acp.tool_calls import MAX_OUTPUT, ToolCalls, clip
from tiller_providers.acp.usage import Meter, RunningCost
from tiller_providers.rpc.connection import (
    RpcError,
)
from tiller_providers.rpc.fields import Json, amount_at, table_at, tables_at, text_at
from tiller_providers.rpc.framing import FramingError

#: Agents: What an agent says and thinks in one turn, in characters. The turn fails.
MAX_SAID = 100_000_000
#: Agents: An agent's slash commands. The rest are not listed.
MAX_COMMANDS = 1000
# Each state of a call is stored, so a running command shows only its latest output, now and then.
LIVE_SECONDS = 1.0
LIVE_LENGTH = 2000
_KEPT_REPLY = 800
_MAX_NOTICE = 4000
_OF_SUBAGENTS = ("agent_message_chunk", "tool_call", "tool_call_update", "subagent_update")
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
        self.earlier_calls: set[str] = set()
        self._reports: dict[str, str] = {}  # of subagents, by the call that started each
        self._message_id = self._speaker = ""
        self._notices: set[str] = set()
        self._commands: set[str] = set()  # that are running, and that the model waits for
        self._live: dict[str, asyncio.TimerHandle] = {}  # by call, while its next output is held

    def is_running_a_command(self) -> bool:
        return bool(self._commands)

    def note_allowed(self, call: ToolCall) -> None:
        """Some agents never say that it has begun."""
        if call.status == "pending":
            self._host.emit(replace(call, status="in_progress"))
        if call.kind == "execute":
            self._commands.add(call.id)

    def close(self) -> None:
        while self._live:
            id, timer = self._live.popitem()
            timer.cancel()
            self._host.emit(self.calls.by_id[id])

    def read_more(self, texts: list[str]) -> None:
        """More of the latest message, whoever's that is."""
        if self._speaker:
            self._report(self._speaker, "".join(texts))
        else:
            self.say("".join(texts))
            self.last_chunk = texts[-1] if texts else ""

    def say(self, text: str) -> None:
        text = text.removesuffix(self._agent.dialect.refusal_message)
        if text:
            self.last_chunk = text
            self._commands.clear()
            self._reply = (self._reply + text[-_KEPT_REPLY:])[-_KEPT_REPLY:]
            self._pass_on(Text(text))

    def _pass_on(self, chunk: Text | Thought) -> None:
        self._said += len(chunk.text)
        if self._said > MAX_SAID:
            raise FramingError(f"over {MAX_SAID:,} characters in one turn")
        self._host.emit(chunk)

    def read(self, update: Json) -> None:
        dialect = self._agent.dialect
        parent = text_at(update, dialect.parent_at)
        match update.get("sessionUpdate"):
            case "agent_thought_chunk" | "plan" if parent:
                pass
            case "tool_call_update" if self._is_of_an_earlier_turn(update):
                pass
            case "subagent_update":
                self.merge_call(_subagent(update))
            case "notice":
                self._notice(update)
            case "compaction_update":
                self.merge_call(_compaction(update))
            case "agent_message_chunk":
                self._read_text(update, parent)
                self.meter.add_request(table_at(update, "_meta.usage"))
            case "agent_thought_chunk" if text := text_of(table_at(update, "content")):
                self._pass_on(Thought(text))
            case "plan":
                self._host.emit(plan_in(update))
            case "tool_call" | "tool_call_update":
                self.merge_call(update)
            case "usage_update":
                self.meter.read_update(update)
            case "_cost":  # from the guard's relay
                self.meter.add_cost(amount_at(update, "cost") or 0, bool(update.get("ofSubagent")))
        if dialect.model_at and not parent:
            self.meter.name_model(text_at(update, dialect.model_at))
        self._show_usage()
        if any(text_at(update, place) == sign for place, sign in dialect.failed_when.items()):
            self._has_failed = True

    def _read_text(self, update: Json, parent: str) -> None:
        self._speaker = parent if self._agent.dialect.child_sessions else ""
        if not (text := text_of(table_at(update, "content"))):
            return
        signs = self._agent.dialect.notice_when
        if any(all(text_at(update, place) == s for place, s in each.items()) for each in signs):
            self._tell(Notice(text))
        elif parent:
            self._report(parent, text)
        else:
            id, before = text_at(update, "messageId"), self._message_id
            self._message_id = id or before
            self.say(f"\n\n{text}" if id and before and id != before and self._reply else text)

    def _report(self, parent: str, text: str) -> None:
        """A subagent reports to its parent, and not to the user."""
        if parent in self.calls.by_id:
            said = self._reports[parent] = clip(self._reports.get(parent, "") + text, MAX_OUTPUT)
            self.merge_call({"toolCallId": parent, "rawOutput": said})

    def _notice(self, update: Json) -> None:
        text = ": ".join(filter(None, [text_at(update, "title"), text_at(update, "description")]))
        if REFUSED in text:  # the refusal has its own row
            return
        severity = text_at(update, "severity")
        if severity == "error":
            self._reply = (self._reply + text)[-_KEPT_REPLY:]
        self._tell(Notice(text, "warning" if severity in ("warning", "error") else "info"))

    def note_retry(self, failure: str) -> None:
        self._tell(Notice(f"A request failed, and is tried again: {failure}", "warning"))

    def _tell(self, notice: Notice) -> None:
        text = clip(notice.text.strip(), _MAX_NOTICE)
        if text and text not in self._notices:
            self._notices.add(text)
            self._host.emit(replace(notice, text=f"{self._agent.name}: {text}"))

    def _is_of_an_earlier_turn(self, update: Json) -> bool:
        """Such as more output from a command that went on in the background."""
        id = text_at(update, "toolCallId")
        return id in self.earlier_calls and id not in self.calls.by_id and "title" not in update

    def conclude_own_work(self, *, has_failed: bool) -> None:
        """As `conclude`, for work that no prompt asked for."""
        self._has_failed |= has_failed
        self.conclude({"stopReason": "end_turn"}, was_refused=False)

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
        before = self.calls.by_id.get(text_at(piece, "toolCallId"))
        call, has_changed = self.calls.merge(piece)
        self.plan = text_at(piece, "rawInput.plan") or self.plan
        plans = self._agent.plans
        is_shown_as_plan = (
            call.kind == "switch_mode" or plans.is_entry(piece) or plans.is_exit(piece)
        )
        if has_changed and not (is_shown_as_plan or self._holds_back(before, call)):
            self._reply = self.last_chunk = ""
            self._host.emit(call)
            if call.status in ("completed", "failed"):
                self.ended.put_nowait(call)
                if not self.calls.open:
                    self.meter.end_step(len(call.input) + len(call.output))
        return call

    def _holds_back(self, before: ToolCall | None, call: ToolCall) -> bool:
        """Notes a call's new state. True where that is only more output, to be shown soon."""
        is_open = call.status in ("pending", "in_progress")
        if is_open and before and replace(before, output=call.output) == call:
            if call.id not in self._live:
                later = asyncio.get_running_loop().call_later
                self._live[call.id] = later(LIVE_SECONDS, self._show_output, call.id)
            return True
        if timer := self._live.pop(call.id, None):
            timer.cancel()
        if not is_open:
            self._commands.discard(call.id)
        elif call.kind == "execute" and call.status == "in_progress":
            self._commands.add(call.id)
        return False

    def _show_output(self, id: str) -> None:
        del self._live[id]
        call = self.calls.by_id[id]
        latest = mask_secrets(call.output)[-LIVE_LENGTH:]  # the cut could hide a key's start
        latest = latest[: len(latest) - unfinished_secret(latest)]
        status = "in_progress" if id in self._commands else call.status
        self._host.emit(replace(call, output=latest, status=status))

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


def as_a_subagents(update: Json, session: str) -> Json:
    """An update in a subagent's own session. Its usage and its options are not the agent's."""
    if update.get("sessionUpdate") not in _OF_SUBAGENTS:
        return {}
    return update | {"_meta": table_at(update, "_meta") | {"parentToolCallId": session}}


def _subagent(update: Json) -> Json:
    """As a call, which has its session's id."""
    title, state = text_at(update, "title"), text_at(update, "state.state")
    ending = "completed" if text_at(update, "state.stopReason") in ("", "end_turn") else "failed"
    return {
        "toolCallId": text_at(update, "sessionId"),
        "title": title and f"Subagent {title}",
        "kind": "think",
        "status": state and (ending if state == "idle" else "in_progress"),
        "_meta": table_at(update, "_meta"),
    }


def _compaction(update: Json) -> Json:
    """As a call, which the chat can open to show the summary."""
    summary = "\n".join(text_of(block) for block in tables_at(update, "summary"))
    return {
        "toolCallId": f"compaction-{text_at(update, 'compactionId')}",
        "title": "Compact the conversation",
        "kind": "think",
        "status": text_at(update, "status"),
        "rawOutput": summary or text_at(update, "error"),
    }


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
