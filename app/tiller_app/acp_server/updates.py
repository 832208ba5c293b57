"""A task's events as ACP's session updates, live or replayed."""

from collections.abc import Iterator

from tiller.base import markdown
from tiller.model.events import (
    CheckRun,
    Event,
    Evidence,
    Lane,
    Limited,
    Notice,
    Permission,
    Plan,
    Prompt,
    ProposedPlan,
    Question,
    Result,
    Started,
    Steer,
    Text,
    Thought,
    ToolCall,
    Undone,
    Usage,
)
from tiller.model.lanes import FINISHED
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_providers.rpc.fields import Json

_CHECKS = {"running": "in_progress", "passed": "completed"}
_LANES = {"queued": "pending", "running": "in_progress", "waiting": "in_progress"}


class Updates:
    def __init__(self, *, takes_notices: bool) -> None:
        self.usage = Usage()  # of the latest turn
        self._takes_notices = takes_notices
        self._earlier_cost = 0.0
        self._was_estimated = False  # any part of that
        self._run = 0  # an agent's ids for its calls need not differ from one turn to the next
        self._prompts = 0
        self._calls: set[str] = set()
        self._is_mid_text = False

    def of(self, event: Event, *, replaying: bool = False) -> Iterator[Json]:
        for update in self._of(event, replaying):
            if not (replaying and update["sessionUpdate"] == "notice"):  # ACP replays none
                yield update

    def _of(self, event: Event, replaying: bool) -> Iterator[Json]:
        match event:
            case Text():
                self._is_mid_text = True
                yield _chunk("agent_message_chunk", event.text) | {"messageId": self._message_id}
            case Thought():
                yield _chunk("agent_thought_chunk", event.text)
            case Prompt() | Steer():
                if isinstance(event, Prompt):
                    self._earlier_cost += self.usage.cost or 0
                    self._was_estimated |= self.usage.estimated
                    self.usage, self._is_mid_text = Usage(), False
                if replaying:
                    names = [f"({files})"] if (files := wording.attachments(event)) else []
                    self._prompts += 1
                    said = _chunk("user_message_chunk", "\n".join([event.text, *names]))
                    yield said | {"messageId": f"prompt-{self._prompts}"}
            case Started():
                self._run += 1
                yield self.notice(wording.describe(event))
            case Plan():
                entries = [
                    {"content": entry.text, "priority": "medium", "status": entry.status}
                    for entry in event.entries
                ]
                yield {"sessionUpdate": "plan", "entries": entries}
            case ToolCall():
                yield self._announce(self.call(event))
            case CheckRun():
                yield self._announce(self._check(event))
            case Lane():
                yield self._announce(_lane(event))
            case Permission():
                yield from self._of_permission(event)
            case Usage():
                self.usage = event
                yield from self._usage()
            case Receipt():
                if wording.is_announced(event):
                    yield self.notice(wording.describe(event))
            case Limited():
                yield self.notice(wording.describe(event), "warning")
            case Notice():
                yield self.notice(event.text, event.level)
            case ProposedPlan():
                yield from self._of_plan(event)
            case Question():
                if replaying and event.state == "answered":
                    yield self._quote(wording.describe(event))
            case Result():
                if replaying and event.error is not None:
                    yield self._quote(event.error, "warning")
            case Evidence() | Undone():
                pass
            case _:
                yield self.notice(wording.describe(event))

    def notice(self, text: str, level: str = "info") -> Json:
        if self._takes_notices:
            return {"sessionUpdate": "notice", "severity": level, "title": text}
        return self._quote(text, level)

    def _quote(self, text: str, level: str = "info") -> Json:
        lead = "Tiller warns" if level == "warning" else "Tiller"
        plain = markdown.escaped(text).replace("$", r"\$")  # editors set mathematics between these
        gap, self._is_mid_text = "\n\n" if self._is_mid_text else "", False
        return _chunk("agent_message_chunk", f"{gap}> {lead}: {plain}\n\n")

    def call(self, call: ToolCall) -> Json:
        content = [
            {"type": "diff", "path": diff.path, "oldText": diff.old, "newText": diff.new}
            for diff in call.diffs
        ]
        fields: Json = {
            "toolCallId": f"{self._run}-{call.id}",
            "title": call.title,
            "kind": call.kind,
            "status": "failed" if call.status == "cancelled" else call.status,
            "content": content + _output(call.output),
            "locations": [{"path": path} for path in call.paths],
        }
        if call.parent:
            fields["title"] = f"Subagent: {call.title}"
            fields["_meta"] = {"parentToolCallId": f"{self._run}-{call.parent}"}
        if call.command:
            fields["rawInput"] = {"command": call.command, "cwd": call.cwd}
        elif call.input:
            fields["rawInput"] = call.input
        return fields

    def request(self, request: Permission) -> Json:
        """The call, with what the user needs to decide put in fields that every client shows."""
        call, fields = request.call, self.call(request.call)
        if call.command:
            fields["title"] = call.command
        facts = [call.command or call.input, request.reason, request.sandbox]
        fields["content"] += _output("\n\n".join(filter(None, facts)))
        return fields

    def _of_permission(self, request: Permission) -> Iterator[Json]:
        fields = self.call(request.call)
        id = fields["toolCallId"]
        # An agent can ask about a call that it never reports, so nobody else would end it.
        if request.state == "pending" and id not in self._calls:
            self._calls.add(request.id)
            yield self._announce(fields)
        elif request.state != "pending" and request.id in self._calls:
            status = "completed" if request.state == "allowed" else "failed"
            yield self._announce({"toolCallId": id, "status": status})
        if request.state == "denied" and request.by == "host":
            yield self.notice(wording.describe(request), "warning")

    def plan(self, plan: ProposedPlan) -> Json:
        """As agents ask for it themselves, so that an editor shows it in the same way."""
        status = {"pending": "pending", "revised": "failed"}.get(plan.state, "completed")
        is_asked = plan.state == "pending"
        return {
            "toolCallId": plan.id,
            "title": "Build this plan?" if is_asked else wording.describe(plan),
            "kind": "switch_mode",
            "status": status,
            "content": [{"type": "content", "content": {"type": "text", "text": plan.text}}],
            "rawInput": {"plan": plan.text},
        }

    def _of_plan(self, plan: ProposedPlan) -> Iterator[Json]:
        if plan.state != "open" or plan.id in self._calls:
            yield self._announce(self.plan(plan))
        elif not plan.is_reply:
            gap, self._is_mid_text = "\n\n" if self._is_mid_text else "", True
            yield _chunk("agent_message_chunk", gap + plan.text)

    def _check(self, check: CheckRun) -> Json:
        return {
            "toolCallId": f"check-{check.id}",
            "title": wording.describe(check),
            "kind": "execute",
            "status": _CHECKS.get(check.status, "failed"),
            "content": _output(check.output),
        }

    @property
    def _message_id(self) -> str:
        """A new call ends a message."""
        return f"reply-{self._run}-{len(self._calls)}"

    def _announce(self, fields: Json) -> Json:
        is_new = fields["toolCallId"] not in self._calls
        self._calls.add(fields["toolCallId"])
        return {"sessionUpdate": "tool_call" if is_new else "tool_call_update", **fields}

    def _usage(self) -> Iterator[Json]:
        usage = self.usage
        if usage.context_used is not None and usage.context_size:
            update: Json = {"used": usage.context_used, "size": usage.context_size}
            if usage.cost is not None:  # ACP's is the session's running total
                update["cost"] = {"amount": self._earlier_cost + usage.cost, "currency": "USD"}
                if usage.estimated or self._was_estimated:
                    update["cost"]["_meta"] = {"tiller": {"estimated": True}}
            yield {"sessionUpdate": "usage_update", **update}


def _lane(lane: Lane) -> Json:
    ending = [] if lane.is_active else [wording.describe(lane), lane.answer]
    return {
        "toolCallId": f"lane-{lane.id}",
        "title": wording.lane_title(lane),
        "kind": "other",
        "status": _LANES.get(lane.status, "completed" if lane.status in FINISHED else "failed"),
        "content": _output("\n\n".join(ending) or lane.doing),
    }


def _chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


def _output(text: str) -> list[Json]:
    """Fenced, since clients read content as Markdown."""
    block = {"type": "text", "text": markdown.block(text.rstrip())}
    return [{"type": "content", "content": block}] if text else []
