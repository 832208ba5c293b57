"""An agent's requests to read and write files, which stay inside the workspace."""

import asyncio
import io
from pathlib import Path

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.errors import TillerError
from tiller.model.events import Diff, ToolCall, ToolStatus
from tiller.permissions.paths import inside
from tiller.turn.provider import TurnHost
from tiller.workspace.text_files import read_text, write_text
from tiller_providers.acp.tool_calls import is_showable
from tiller_providers.rpc.connection import INTERNAL_ERROR, INVALID_PARAMS, RpcError
from tiller_providers.rpc.fields import Json, at, count_at, text_at

_NOT_FOUND = -32002


class FileRequests:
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
