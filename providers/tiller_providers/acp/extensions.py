"""Methods beyond the protocol, which an agent's file names under `extensions`."""

from tiller.base.formatting import clipped
from tiller.base.ids import new_id
from tiller.model.events import Plan, PlanEntry, ToolCall
from tiller.turn.provider import TurnHost
from tiller_providers.acp.definition import Extension
from tiller_providers.acp.plans import Plans
from tiller_providers.acp.questions import picks_by_id
from tiller_providers.acp.tool_calls import MAX_OUTPUT, clip
from tiller_providers.rpc.fields import Json, at, tables_at, text_at

_MAX_TODOS = 1000


class Extensions:
    """Lasts as long as the session, since a list of steps is added to in later turns."""

    def __init__(self) -> None:
        self._todos: dict[str, Json] = {}

    async def answer(self, kind: Extension, params: Json, host: TurnHost, plans: Plans) -> Json:
        if kind == "plan":
            outcome = await self._plan(params, host, plans)
        elif kind != "questions":
            outcome = self.show(kind, params, host)
        elif picks := await picks_by_id(params, host):
            answers = [{"questionId": id, "selectedOptionIds": ids} for id, ids in picks.items()]
            outcome = {"outcome": "answered", "answers": answers}
        else:
            outcome = {"outcome": "skipped", "reason": "The user gave no answer."}
        return {"outcome": outcome}

    def show(self, kind: Extension, params: Json, host: TurnHost) -> Json:
        """These are notifications, though some come with an id. Returns the answer for those."""
        if kind == "todos":
            self._list(tables_at(params, "todos"), host, merge=bool(at(params, "merge", bool)))
            return {"outcome": "accepted", "todos": list(self._todos.values())}
        about = clipped(text_at(params, "description"), 200)
        call = ToolCall(text_at(params, "toolCallId") or new_id("call"), about, status="completed")
        if kind == "subagent":
            call.title, call.input = (
                f"Subagent: {about}",
                clip(text_at(params, "prompt"), MAX_OUTPUT),
            )
            host.emit(call)
            return {"outcome": "completed"}
        if kind == "image":
            call.title, call.output = f"Image: {about}", text_at(params, "filePath")[:MAX_OUTPUT]
            host.emit(call)
            if call.output:
                return {"outcome": "generated", "filePath": call.output}
        return {"outcome": "rejected", "reason": "Tiller makes no images."}

    async def _plan(self, params: Json, host: TurnHost, plans: Plans) -> Json:
        phases = tables_at(params, "phases")
        todos = tables_at(params, "todos") or [t for p in phases for t in tables_at(p, "todos")]
        body = text_at(params, "plan") or "\n".join(f"1. {text_at(t, 'content')}" for t in todos)
        name = text_at(params, "name")
        heading = f"## {name}" if name and not body.startswith("#") else ""
        if not await plans.approves(
            "\n\n".join(filter(None, [heading, text_at(params, "overview"), body]))
        ):
            return {"outcome": "rejected", "reason": "The user has not approved it. Stop here."}
        if todos:
            self._list(todos, host, merge=False)
        return {"outcome": "accepted"}

    def _list(self, todos: list[Json], host: TurnHost, *, merge: bool) -> None:
        kept = self._todos if merge else {}
        for todo in todos:
            id = text_at(todo, "id", "content")
            kept[id] = kept.get(id, {}) | todo
        self._todos = dict(list(kept.items())[:_MAX_TODOS])
        entries = []
        for todo in self._todos.values():
            if todo.get("status") != "cancelled":
                entries.append(PlanEntry(text_at(todo, "content")))
            if todo.get("status") in ("in_progress", "completed"):
                entries[-1].status = todo["status"]
        host.emit(Plan(entries))
