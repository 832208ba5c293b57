"""One running server: its tools, and calls that end in bounded time whatever it does."""

import asyncio
import logging
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from mcp import Client, MCPError

from tiller.errors import TillerError
from tiller.settings.schema import McpSettings
from tiller.system.network import diagnose
from tiller_providers.mcp.transports import ServerError, http_transport, stdio_transport
from tiller_providers.rpc.fields import Json

#: MCP: A server's start, in seconds. The turn goes on without the server.
START_SECONDS = 30.0
#: MCP: Tools of one server.
MAX_TOOLS = 500
_CLOSE_SECONDS = 3.0
_CAUSE_SECONDS = 0.3
T = TypeVar("T")

# It logs tracebacks for what Tiller reports in a notice.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Server:
    def __init__(self, entry: McpSettings, workspace: Path) -> None:
        self.entry = entry
        self.tools: list[Json] = []  # as last listed
        self.problem: str | None = None  # why it has stopped
        self.hung_at_start = False
        self._client: Client | None = None
        self._connected = asyncio.Event()
        self._stopped = asyncio.Event()
        self._life = asyncio.create_task(self._live(workspace))

    async def refresh(self) -> None:
        """List its tools anew, since not every server announces a change."""
        seconds = min(START_SECONDS, self.entry.timeout_seconds)
        try:
            self.tools = await self._bounded(self._list(), seconds)
        except TimeoutError:
            self.hung_at_start = not self.tools
            self._give_up(f"did not list its tools within {seconds:g} s")
        except ServerError as error:
            self._give_up(str(error))

    async def call(self, tool: str, arguments: Json) -> Json:
        """Raises ServerError."""
        assert self._client
        seconds = self.entry.timeout_seconds
        try:
            result = await self._bounded(self._client.call_tool(tool, arguments), seconds)
        except TimeoutError:
            raise ServerError(
                f"did not answer within {seconds:g} s (its `timeout_seconds`), "
                "and may still have acted"
            ) from None
        kept = {"content", "structured_content", "is_error"}
        return result.model_dump(mode="json", by_alias=True, exclude_none=True, include=kept)

    async def close(self) -> None:
        self._give_up("was closed")
        await asyncio.wait([self._life], timeout=_CLOSE_SECONDS)
        self._life.cancel()
        await asyncio.wait([self._life])

    async def _live(self, workspace: Path) -> None:
        """The library's client must be entered and left by one task."""
        entry = self.entry
        link = (
            http_transport(entry) if entry.url else stdio_transport(entry, workspace, self._give_up)
        )
        try:
            async with Client(link, cache=None, validate_tool_results=False) as self._client:
                self._connected.set()
                await self._stopped.wait()
        except Exception as error:
            self.problem = self.problem or _cause(error)
        finally:
            self._stopped.set()

    def _give_up(self, problem: str) -> None:
        if not self._stopped.is_set():
            self.problem = problem
            self._stopped.set()
            if not self._connected.is_set():
                self._life.cancel()

    async def _list(self) -> list[Json]:
        await self._connected.wait()
        assert self._client
        tools: list[Json] = []
        cursor = None
        while self._client.server_capabilities.tools is not None:
            page = await self._client.list_tools(cursor=cursor)
            kept = {"name", "description", "input_schema", "annotations"}
            tools += [
                tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=kept)
                for tool in page.tools
            ]
            if len(tools) > MAX_TOOLS:
                raise ServerError(f"lists more than {MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                break
        return tools

    async def _bounded(self, work: Coroutine[Any, Any, T], seconds: float) -> T:
        working, stopping = asyncio.create_task(work), asyncio.create_task(self._stopped.wait())
        try:
            either: list[asyncio.Task[Any]] = [working, stopping]
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            error = working.exception() if working.done() else None
            if working.done() and not error:
                return working.result()
            if error:  # a link that broke tells its calls first, and then says why
                await asyncio.wait([stopping], timeout=_CAUSE_SECONDS)
            if self.problem or error:
                raise ServerError(self.problem or _cause(error))
            raise TimeoutError
        finally:
            working.cancel()
            stopping.cancel()


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TillerError):
        return str(error)
    if error and (found := diagnose(error)):
        return f"cannot be reached: {found.cause}. {found.cure}"
    said = " ".join(str(error).split())[:400] or type(error).__name__
    return f"answered with an error: {said}" if isinstance(error, MCPError) else f"failed: {said}"
