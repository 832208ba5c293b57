"""One running server: its tools, and calls that end in bounded time whatever it does."""

import asyncio
import logging
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from mcp import Client, MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import SessionNotFoundError

from tiller.base.redaction import mask
from tiller.base.untrusted import count_values
from tiller.errors import TillerError
from tiller.settings.schema import McpSettings
from tiller.system.network import diagnose
from tiller_providers.mcp.oauth import OpenUrl, auth_for
from tiller_providers.mcp.repairs import repair
from tiller_providers.mcp.transports import (
    MAX_MESSAGE_BYTES,
    MAX_VALUES,
    ServerError,
    http_transport,
    stdio_transport,
)
from tiller_providers.mcp.variables import resolve
from tiller_providers.rpc.fields import Json

#: MCP: A server's start, in seconds. The turn goes on without the server.
START_SECONDS = 30.0
#: MCP: Tools of one server. More, or more than fit one message, and the turn goes on without it.
MAX_TOOLS = 500
_MAX_CAUSE = 2_000
_CLOSE_SECONDS = 3.0
_CAUSE_SECONDS = 0.3
T = TypeVar("T")

# It logs tracebacks for what Tiller reports in a notice.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class SessionLost(ServerError):
    """The server has forgotten the session, and did not run the request."""


class Server:
    def __init__(self, name: str, entry: McpSettings, workspace: Path) -> None:
        self.name = name
        self.entry = entry
        self.tools: list[Json] = []  # as last listed
        self.instructions = ""
        self.hung_at_start = False
        self._workspace = workspace
        self._refreshing = asyncio.Lock()
        self._is_closed = False
        self._connect()

    async def refresh(self) -> None:
        """List its tools anew, since not every server announces a change.

        One that has worked and then ended, or lost its session, is connected to again.
        """
        async with self._refreshing:
            if await self._relist() and self.tools and not self._is_closed:
                await self._disconnect()
                self._connect()
                await self._relist()

    async def call(self, tool: str, arguments: Json) -> Json:
        """Raises ServerError."""
        permitted = [each for each in self.tools if each["name"] == tool]
        try:
            return await self._call(tool, arguments)
        except SessionLost:
            await self.refresh()
        if any(each not in self.tools for each in permitted):
            raise ServerError(
                "started anew with another definition of this tool, which was not run"
            )
        return await self._call(tool, arguments)

    async def close(self) -> None:
        self._is_closed = True
        await self._disconnect()

    def _connect(self) -> None:
        self.problem: str | None = None  # why it has stopped
        self._client: Client | None = None
        self._connected = asyncio.Event()
        self._stopped = asyncio.Event()
        self._life = asyncio.create_task(self._live())

    async def _disconnect(self) -> None:
        life = self._life
        self._give_up("was closed")
        await asyncio.wait([life], timeout=_CLOSE_SECONDS)
        life.cancel()
        await asyncio.wait([life])

    async def _relist(self) -> bool:
        """Whether it failed in a way that a new connection may mend."""
        seconds = min(START_SECONDS, self.entry.timeout_seconds)
        try:
            self.tools = await self._bounded(self._list(), seconds)
        except TimeoutError:
            self.hung_at_start = not self.tools
            self._give_up(f"did not list its tools within {seconds:g} s")
        except ServerError as error:
            self._give_up(str(error))
            return True
        return False

    async def _call(self, tool: str, arguments: Json) -> Json:
        if self.problem or not self._client:
            raise ServerError(self.problem or "is starting again")
        seconds = self.entry.timeout_seconds
        try:
            result = await self._bounded(self._client.call_tool(tool, arguments), seconds)
        except TimeoutError:
            raise ServerError(
                f"did not answer within {seconds:g} s (its `timeout_seconds`), "
                "and may still have acted"
            ) from None
        kept = {"content", "is_error"}
        return result.model_dump(mode="json", by_alias=True, exclude_none=True, include=kept)

    async def _live(self) -> None:
        """The library's client must be entered and left by one task."""
        try:
            entry = await resolve(self.entry, self._workspace)
            if entry.url:
                link = http_transport(entry)
            else:
                link = stdio_transport(entry, self._workspace, self._give_up)
            client = Client(link, cache=None, validate_tool_results=False, middleware=[repair])
            async with client as self._client:
                self.instructions = client.instructions or ""
                self._connected.set()
                await self._stopped.wait()
        except Exception as error:
            self.problem = self.problem or _cause(self.name, error)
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
        cursor, size, values = None, 0, 0
        while self._client.server_capabilities.tools is not None:
            page = await self._client.list_tools(cursor=cursor)
            kept = {"name", "description", "input_schema", "annotations"}
            listed = [
                tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=kept)
                for tool in page.tools
            ]
            tools += listed
            if len(tools) > MAX_TOOLS:
                raise ServerError(f"lists more than {MAX_TOOLS} tools")
            size += len(text := msgspec.json.encode(listed))
            values += count_values(text, MAX_VALUES)
            if size > MAX_MESSAGE_BYTES or values > MAX_VALUES:
                raise ServerError("lists more tools than would fit one message")
            if not (cursor := page.next_cursor):
                break
        only, hidden = self.entry.tools, self.entry.hidden_tools
        return [t for t in tools if t["name"] not in hidden and (only is None or t["name"] in only)]

    async def _bounded(self, work: Coroutine[Any, Any, T], seconds: float) -> T:
        working, stopping = asyncio.create_task(work), asyncio.create_task(self._stopped.wait())
        try:
            either: list[asyncio.Task[Any]] = [working, stopping]
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            error = working.exception() if working.done() else None
            if working.done() and not error:
                return working.result()
            if isinstance(error, SessionNotFoundError):
                raise SessionLost("has lost its session")
            if error:  # a link that broke tells its calls first, and then says why
                await asyncio.wait([stopping], timeout=_CAUSE_SECONDS)
            if self.problem or error:
                raise ServerError(self.problem or _cause(self.name, error))
            raise TimeoutError
        finally:
            working.cancel()
            stopping.cancel()


async def sign_in(name: str, entry: McpSettings, open_url: OpenUrl) -> None:
    try:
        entry = await resolve(entry, Path.home())
        assert entry.url
        await auth_for(entry.url, open_url).authorize()
    except (OAuthError, TillerError) as error:
        raise TillerError(mask(f"{name} {_cause(name, error).rstrip('.')}.")) from error


async def sign_out(entry: McpSettings) -> bool:
    """Also asks the server to revoke the tokens. Returns whether there were any."""
    auth = auth_for((await resolve(entry, Path.home())).url or "")
    try:
        if had_tokens := await auth.get_tokens() is not None:
            await auth.delete_tokens()
    except OAuthError as error:
        raise TillerError(
            f"The sign-in could not be removed: {error.__cause__ or error}"
        ) from error
    return had_tokens


def _cause(name: str, error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TillerError):
        return str(error)
    if error and (found := diagnose(error)):
        return f"cannot be reached: {found.cause}. {found.cure}"
    if isinstance(error, AuthorizationRequiredError):
        return (
            f"needs a sign-in or a token. Run `tiller mcp login {name}`, or open Settings → Tools"
        )
    if isinstance(error, PreRegistrationRequiredError):
        return f"signs in only the apps that it knows. Run `tiller mcp token {name}`"
    said = str(error) or type(error).__name__
    if isinstance(error, MCPError) and error.data is not None:
        said += f" {error.data}"
    said = " ".join(mask(said).split())[:_MAX_CAUSE]
    if isinstance(error, OAuthError):
        return f"could not be signed in to: {said}"
    return f"answered with an error: {said}" if isinstance(error, MCPError) else f"failed: {said}"
