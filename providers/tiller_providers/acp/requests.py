"""Answers what an agent asks of Tiller in a turn: permission, files and forms."""

import asyncio
import io
from pathlib import Path

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.errors import TillerError
from tiller.model.events import Diff, Field, Notice, Option, ToolCall, ToolStatus
from tiller.permissions.paths import inside
from tiller.turn.forms import as_entered
from tiller.turn.provider import TurnHost
from tiller.workspace.text_files import read_text, write_text
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.guard import Guard
from tiller_providers.acp.tool_calls import is_showable
from tiller_providers.acp.updates import Updates
from tiller_providers.mcp.gate import Gate
from tiller_providers.rpc.connection import (
    ELICITATION,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    NO_ANSWER,
    PERMISSION,
    RpcError,
)
from tiller_providers.rpc.fields import Json, at, count_at, table_at, tables_at, text_at

METHODS = (PERMISSION, ELICITATION, "fs/read_text_file", "fs/write_text_file")
_NOT_FOUND = -32002
#: Agents: Fields in an agent's form.
MAX_FIELDS = 50
#: Agents: Options in a field of an agent's form.
MAX_OPTIONS = 100
_YES_OR_NO = [Option("true", "Yes"), Option("false", "No")]
BOUNDS = {"text": "Length", "several": "Items", "number": "imum", "integer": "imum"}


class Requests:
    """Answers the requests of one turn. A new method goes into METHODS and `answer`."""

    def __init__(
        self,
        agent: Definition,
        workspace: Path,
        host: TurnHost,
        updates: Updates,
        gate: Gate,
        guard: Guard,
    ) -> None:
        self.sandbox: str | None = None  # named where the agent asks even about a read
        self.was_refused = False
        self._agent = agent
        self._host = host
        self._updates = updates
        self._gate = gate
        self._guard = guard
        self._approved: list[ToolCall] = []
        self._files = FileRequests(workspace, host, self._approved)

    async def answer(self, method: str, params: Json) -> Json:
        if method == PERMISSION:
            return await self._answer_permission(params)
        if method == ELICITATION:
            return await elicit(params, self._host)
        serve = self._files.read if method == "fs/read_text_file" else self._files.write
        try:
            return await serve(params)
        except OSError as error:
            raise RpcError(INTERNAL_ERROR, error.strerror or str(error)) from error

    async def _is_left_to_the_gate(self, call: ToolCall) -> bool:
        """The MCP gate rules on its calls, so the user is asked once, with the real arguments."""
        if not (self._gate.folder and (piece := self._updates.calls.for_the_gate(call))):
            return False
        if place := self._agent.dialect.gate_call_at:
            named = table_at(piece, place)
            await self._gate.rule_early(text_at(named, "tool"), table_at(named, "arguments"))
        return True

    async def _is_allowed(self, call: ToolCall) -> bool:
        if await self._is_left_to_the_gate(call):
            return True
        verdict = await self._guard.answer_in_place_of_hook(call, self._host)
        if verdict is not None:
            return verdict
        return (await self._host.permit(call, sandbox=self.sandbox)).allowed

    async def _answer_permission(self, params: Json) -> Json:
        call = self._updates.merge_call(table_at(params, "toolCall"))
        allowed = await self._is_allowed(call)
        # Never "always": the agent would keep that rule itself, in the project or the user's home.
        wanted = "allow_once" if allowed else "reject_once"
        chosen = next((o for o in tables_at(params, "options") if o.get("kind") == wanted), None)
        if allowed and chosen and call.status == "pending":  # some never say that it has begun
            self._host.emit(replace(call, status="in_progress"))
        if allowed and chosen:
            self._approved.append(call)
        else:
            self.was_refused = True
        if allowed and not chosen:
            only = (
                f"{self._agent.name} offered no way to allow that just once, so it was not allowed."
            )
            self._host.emit(Notice(only, "warning"))
        if not chosen:
            return NO_ANSWER
        return {"outcome": {"outcome": "selected", "optionId": text_at(chosen, "optionId")}}


class FileRequests:
    """Reads and writes files for the agent, only inside the workspace."""

    def __init__(self, workspace: Path, host: TurnHost, approved: list[ToolCall]) -> None:
        self._workspace = workspace
        self._host = host
        self._approved = approved
        self._spent: set[tuple[str, Path]] = set()

    async def read(self, params: Json) -> Json:
        path = self._locate(params)
        if not path.exists():
            raise RpcError(_NOT_FOUND, f"Resource not found: {path}")
        if not self._use_approval(path, "read"):
            await self._permit(self._call("read", path))
        text = await _read(self._locate(params))
        first, limit = max((count_at(params, "line") or 1) - 1, 0), count_at(params, "limit")
        if first or limit is not None:
            text = "".join(io.StringIO(text).readlines()[first:][:limit])
        return {"content": text}

    async def write(self, params: Json) -> Json:
        path, content = self._locate(params), at(params, "content", str)
        if content is None:
            raise RpcError(INVALID_PARAMS, "The request has no text to write.")
        if self._use_approval(path, "edit"):
            await _write(path, content)
            return {}
        diff = Diff(str(path), await _read(path) if path.exists() else None, content)
        call = replace(self._call("edit", path), diffs=[diff] if is_showable(diff) else [])
        status: ToolStatus = "failed"
        try:
            await self._permit(call)
            if self._locate(params) != path:
                raise RpcError(INVALID_PARAMS, "The path led elsewhere once it was approved.")
            await _write(path, content)
            status = "completed"
        finally:
            self._host.emit(replace(call, status=status))
        return {}

    def _locate(self, params: Json) -> Path:
        named = text_at(params, "path")
        if not named or not (path := inside(self._workspace, named)):
            raise RpcError(INVALID_PARAMS, f"The path is outside the workspace: {named}")
        return path

    def _call(self, kind: str, path: Path) -> ToolCall:
        name = path.relative_to(self._workspace.resolve())
        if kind == "read":
            return ToolCall(new_id("file"), f"Read {name}", "read", paths=[str(path)])
        return ToolCall(new_id("file"), f"Write {name}", "edit", paths=[str(path)])

    def _use_approval(self, path: Path, kind: str) -> bool:
        """An approved call covers one request of its kind for each of its files."""
        for call in reversed(self._approved):
            is_fresh = call.kind == kind and (call.id, path) not in self._spent
            if is_fresh and any(inside(self._workspace, named) == path for named in call.paths):
                self._spent.add((call.id, path))
                return True
        return False

    async def _permit(self, call: ToolCall) -> None:
        answer = await self._host.permit(call)
        if not answer.allowed:
            raise RpcError(INTERNAL_ERROR, f"Permission denied. {answer.reason}".strip())


async def _read(path: Path) -> str:
    try:
        return await asyncio.to_thread(read_text, path)
    except TillerError as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from error


async def _write(path: Path, content: str) -> None:
    try:
        await asyncio.to_thread(write_text, path, content)
    except TillerError as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from error


async def elicit(params: Json, host: TurnHost) -> Json:
    """Shows an `elicitation/create` request to the user as a form."""
    if params.get("mode", "form") != "form":
        raise RpcError(INVALID_PARAMS, "Tiller takes only the form mode.")
    properties = table_at(params, "requestedSchema.properties")
    required = at(params, "requestedSchema.required", list) or []
    fields = [_field(id, schema, id in required) for id, schema in properties.items()]
    if len(fields) > MAX_FIELDS or any(len(field.options) > MAX_OPTIONS for field in fields):
        raise RpcError(
            INVALID_PARAMS, f"A form has at most {MAX_FIELDS} fields of {MAX_OPTIONS} options."
        )
    text = text_at(params, "message") or "The agent asks:"
    if fields:
        values = await host.fill(text, fields)
    else:
        values = {} if await host.ask(text, ["Yes", "No"]) == "Yes" else None
    return {"action": "decline"} if values is None else {"action": "accept", "content": values}


def _field(id: str, schema: object, is_required: bool) -> Field:
    field = Field(id, text_at(schema, "title") or id, required=is_required)
    field.description, field.options = text_at(schema, "description"), _options(schema)
    field.is_secret = any(at(each, "isSecret", bool) for each in table_at(schema, "_meta").values())
    table = schema if isinstance(schema, dict) else {}
    match table.get("type"):
        case "array" if options := _options(table.get("items")):
            field.kind, field.options = "several", options
        case "boolean":
            field.kind, field.options = "boolean", _YES_OR_NO
        case "number" | "integer":
            field.kind = table["type"]
    field.default = as_entered(table.get("default"))
    bounds = [table.get(f"{end}{BOUNDS.get(field.kind)}") for end in ("min", "max")]
    field.least, field.most = (
        float(bound) if isinstance(bound, int | float) and abs(bound) < 1 << 53 else None
        for bound in bounds
    )
    return field


def _options(schema: object) -> list[Option]:
    titled = [
        Option(value, text_at(item, "title") or value, text_at(item, "description"))
        for item in [*tables_at(schema, "oneOf"), *tables_at(schema, "anyOf")]
        if (value := text_at(item, "const"))
    ]
    plain = at(schema, "enum", list) or []
    return titled or [Option(value, value) for value in plain if value and isinstance(value, str)]
