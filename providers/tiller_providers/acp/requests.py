"""Answers what an agent asks of Tiller in a turn: permission, files and forms."""

import asyncio
import io
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.errors import TillerError
from tiller.model.events import Diff, Notice, ToolCall, ToolStatus
from tiller.permissions.paths import inside
from tiller.turn.provider import TurnHost
from tiller.workspace.text_files import read_text, write_text
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.guard import Guard
from tiller_providers.acp.plans import Plans
from tiller_providers.acp.questions import answers_by_number, elicit, in_words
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
        self.host = host
        self.plans = Plans(agent, host, updates)
        self._forms: set[asyncio.Future[None]] = set()  # each ends with its open form
        self._is_over = False
        self._updates = updates
        self._gate = gate
        self._guard = guard
        self._approved: list[ToolCall] = []
        self._files = FileRequests(workspace, host, self._approved)

    async def answer(self, method: str, params: Json) -> Json:
        if method == PERMISSION:
            return await self._answer_permission(params)
        if method == ELICITATION:
            return await self._answer_form(params)
        serve = self._files.read if method == "fs/read_text_file" else self._files.write
        try:
            return await serve(params)
        except OSError as error:
            raise RpcError(INTERNAL_ERROR, error.strerror or str(error)) from error

    async def wait_for_forms(self) -> None:
        """An agent can ask and work on. Its question outlasts the prompt that it came in."""
        self._is_over = True
        if self._forms:
            await asyncio.wait(self._forms)

    async def _answer_form(self, params: Json) -> Json:
        self._forms.add(closed := asyncio.get_running_loop().create_future())
        try:
            answer = await elicit(params, self.host)
        finally:
            self._forms.discard(closed)
            closed.set_result(None)
        if self._is_over and "content" in answer:
            self.host.prompt_next(in_words(params, answer["content"]))
            return {"action": "cancel"}
        return answer

    async def _answer_questions(self, params: Json) -> Json:
        questions = tables_at(params, "toolCall.rawInput.questions")
        # Refusing the call would end the agent's turn. With no answers it decides for itself.
        answers = await answers_by_number(questions, self.host) or {}
        return _picked(params, "allow_once") | {"answers": answers}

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
        verdict = await self._guard.answer_in_place_of_hook(call, self.host)
        if verdict is not None:
            return verdict
        return (await self.host.permit(call, sandbox=self.sandbox)).allowed

    async def _answer_permission(self, params: Json) -> Json:
        call = self._updates.merge_call(piece := table_at(params, "toolCall"))
        plans, signs = self._agent.plans, self._agent.dialect.question_when
        if self.plans.is_held_back:
            return NO_ANSWER
        if plans.is_entry(piece):
            return _picked(params, "allow_once")
        if self.plans.is_offered(piece, call):
            is_approved = await self.plans.approves_call(piece, call)
            return _picked(params, "allow_once" if is_approved else "reject_once", plans.approval)
        if signs and all(text_at(piece, place) == sign for place, sign in signs.items()):
            return await self._answer_questions(params)
        allowed = await self._is_allowed(call)
        answer = _picked(params, "allow_once" if allowed else "reject_once")
        chosen = answer != NO_ANSWER
        if allowed and chosen:
            self._updates.note_allowed(call)
            self._approved.append(call)
        else:
            self.was_refused = True
        if allowed and not chosen:
            only = (
                f"{self._agent.name} offered no way to allow that just once, so it was not allowed."
            )
            self.host.emit(Notice(only, "warning"))
        return answer


def _picked(
    params: Json, kind: Literal["allow_once", "reject_once"], best: str | None = None
) -> Json:
    """Never "always": the agent would keep that rule itself, in the project or the user's home."""
    ids = [text_at(o, "optionId") for o in tables_at(params, "options") if o.get("kind") == kind]
    if not ids:
        return NO_ANSWER
    return {"outcome": {"outcome": "selected", "optionId": best if best in ids else ids[0]}}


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
