"""Puts the host's permission requests and questions to the client."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tiller.errors import UsageError
from tiller.model.events import Event, Field, Option, Permission, ProposedPlan, Question, Request
from tiller.permissions.verdicts import scope_of
from tiller.turn import forms
from tiller.turn.inbox import Reply
from tiller_app.acp_server.updates import Updates
from tiller_app.wording import ALLOW_EDITS
from tiller_providers.acp.questions import BOUNDS
from tiller_providers.rpc.connection import ELICITATION, PERMISSION, Connection
from tiller_providers.rpc.fields import Json, table_at, text_at

UNANSWERED = "(No answer. If you need one, end your turn with the question.)"


class Asking:
    def __init__(
        self,
        session: str,
        connection: Connection,
        updates: Updates,
        reply: Callable[[str, Reply], None],
        *,
        takes_forms: bool,
    ) -> None:
        self._session = session
        self._connection = connection
        self._updates = updates
        self._reply = reply
        self._takes_forms = takes_forms
        self._open: dict[str, asyncio.Task[None]] = {}

    def note(self, event: Event) -> None:
        if not isinstance(event, Request):
            return
        if event.state == "pending":
            self._open[event.id] = asyncio.create_task(self._put(event))
        elif asking := self._open.pop(event.id, None):
            asking.cancel()

    async def _put(self, request: Request) -> None:
        if isinstance(request, Permission):
            reply = await self._permission(request)
        elif isinstance(request, ProposedPlan):
            reply = await self._plan(request)
        elif any(field.is_secret for field in request.fields):  # ACP forbids a form to ask for one
            said = f"An editor may not be asked for a secret, so this is unanswered: {request.text}"
            self._update(**self._updates.notice(said, "warning"))
            reply = Reply(text=UNANSWERED)
        elif self._takes_forms:
            reply = await self._form(request)
        else:
            reply = await self._choice(request)
        self._reply(request.id, reply)

    async def _permission(self, request: Permission) -> Reply:
        options = {"allow_once": "Allow once", "reject_once": "Reject"}
        if request.rule:
            always = f"Always allow {scope_of(request.rule)} in this project"
            options = {"allow_once": "", "allow_always": always} | options
        elif request.offers_edits:
            options = {"allow_once": "", "allow_always": ALLOW_EDITS} | options
        offered = [{"optionId": kind, "kind": kind, "name": name} for kind, name in options.items()]
        picked = await self._pick(self._updates.request(request), offered)
        allowed = picked in options and picked != "reject_once"
        lasts = picked == "allow_always"
        return Reply(allowed, lasts and bool(request.rule), edits=lasts and request.offers_edits)

    async def _plan(self, plan: ProposedPlan) -> Reply:
        options = [("build", "allow_once", "Build it"), ("later", "reject_once", "Not now")]
        if self._takes_forms:  # without them, the next prompt says what should change
            options.append(("revise", "reject_once", "Revise it"))
        offered = [{"optionId": id, "kind": kind, "name": name} for id, kind, name in options]
        picked = await self._pick(self._updates.plan(plan), offered)
        if picked != "revise":
            return Reply(allowed=picked == "build")
        wish = await self._form(Question(plan.id, "What should change in the plan?"))
        return Reply(text=wish.text if wish.values else "")

    async def _form(self, question: Question) -> Reply:
        options = [Option(text, text) for text in question.options]
        fields = question.fields or [Field("answer", "Answer", options=options, required=True)]
        schema = {
            "type": "object",
            "properties": {field.id: _property(field) for field in fields},
            "required": [field.id for field in fields if field.required],
        }
        params = {"mode": "form", "message": question.text, "requestedSchema": schema}
        answer = await self._call(ELICITATION, params)
        if answer.get("action") != "accept":
            return Reply(text=UNANSWERED)
        content = table_at(answer, "content")
        return _filled(fields, {id: forms.as_entered(value) for id, value in content.items()})

    async def _choice(self, question: Question) -> Reply:
        """For a client with no forms: each list of answers goes as a permission request."""
        options = [Option(text, text) for text in question.options]
        fields = question.fields or [Field("answer", "", options=options, required=True)]
        entered = {}
        for field in (field for field in fields if field.options):
            # First, so that a client that approves everything consents to nothing for its user.
            names = {"none": "Leave unanswered"} | {
                str(n): o.label for n, o in enumerate(field.options)
            }
            offered = [
                {"optionId": id, "kind": "allow_once", "name": name} for id, name in names.items()
            ]
            id = f"{question.id}-{field.id}"
            title = " ".join(filter(None, [question.text, field.title, field.description]))
            self._update(sessionUpdate="tool_call", toolCallId=id, title=title)
            try:
                picked = await self._pick({"toolCallId": id, "title": title}, offered)
            finally:
                self._update(sessionUpdate="tool_call_update", toolCallId=id, status="completed")
            if picked in names and picked != "none":
                entered[field.id] = [field.options[int(picked)].value]
        if not any(field.options for field in fields):
            said = f"This editor cannot take an answer in mid-turn to: {question.text}"
            self._update(**self._updates.notice(said, "warning"))
        return _filled(fields, entered) if entered else Reply(text=UNANSWERED)

    async def _pick(self, call: Json, options: list[Json]) -> str:
        answer = await self._call(PERMISSION, {"toolCall": call, "options": options})
        is_selected = text_at(answer, "outcome.outcome") == "selected"
        return text_at(answer, "outcome.optionId") if is_selected else ""

    async def _call(self, method: str, params: Json) -> Json:
        """An error counts as no answer."""
        call = self._connection.start(method, {"sessionId": self._session, **params})
        try:
            answer = await asyncio.shield(call)
        finally:
            self._connection.cancel_request(call)
        return answer if isinstance(answer, dict) else {}

    def _update(self, **update: object) -> None:
        self._connection.notify("session/update", {"sessionId": self._session, "update": update})


def _filled(fields: list[Field], entered: dict[str, list[str]]) -> Reply:
    try:
        values = forms.read_all(fields, entered)
    except UsageError:
        return Reply(text=UNANSWERED)
    return Reply(text=str(values.get("answer", "")), values=values)


def _property(field: Field) -> Json:
    kind = {"text": "string", "several": "array"}.get(field.kind, field.kind)
    schema: Json = {"type": kind, "title": field.title, "description": field.description}
    options = [{"const": option.value, "title": option.label} for option in field.options]
    if kind == "array":
        schema["items"] = {"anyOf": options}
    elif kind == "string" and options:
        schema["oneOf"] = options
    with suppress(UsageError):
        if (default := forms.read(field, field.default)) is not None:
            schema["default"] = default
    for end, bound in (("min", field.least), ("max", field.most)):
        if bound is not None:
            schema[end + BOUNDS[field.kind]] = bound if kind == "number" else int(bound)
    return schema
