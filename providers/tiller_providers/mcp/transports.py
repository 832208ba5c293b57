"""Connects the `mcp` library to a server, by HTTP or a child that cannot outlive Tiller."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCMessage, jsonrpc_message_adapter

from tiller.base import redaction
from tiller.base.untrusted import count_values
from tiller.errors import TillerError
from tiller.settings.schema import McpSettings
from tiller.system.child import Child, spawn
from tiller.system.environment import find_program, user_environment
from tiller.system.network import CERTIFICATE_VARIABLES, client_options
from tiller_providers.mcp.oauth import auth_for
from tiller_providers.mcp.variables import uses_oauth

#: MCP: A message, in bytes. The turn goes on without the server.
MAX_MESSAGE_BYTES = 16 << 20
#: MCP: Brackets and commas in a message, outside its strings. The turn goes on without the server.
MAX_VALUES = 500_000
#: MCP: Lines in a row that answer no request. The turn goes on without the server.
MAX_UNASKED = 10_000
_TOO_LONG = f"sent a message over {MAX_MESSAGE_BYTES >> 20} MB"
_TOO_MANY = f"sent a message of over {MAX_VALUES:,} brackets and commas"
_END_SECONDS = 2.0
_STDERR_BYTES = 1 << 14
_STDERR_SHOWN = 400
_INHERITED: tuple[str, ...] = (
    *DEFAULT_INHERITED_ENV_VARS,
    "LANG",
    "TMPDIR",
    *CERTIFICATE_VARIABLES,
)
_INHERITED += ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA")
_INHERITED += ("UV_NATIVE_TLS", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_INHERITED += ("http_proxy", "https_proxy", "all_proxy", "no_proxy")

Streams = tuple[Any, Any]


class ServerError(TillerError):
    """What went wrong, to follow the server's name."""


class _Bounded(httpx2.AsyncByteStream):
    """One message, or a stream of events with one on each line."""

    def __init__(self, body: httpx2.AsyncByteStream, *, is_stream: bool) -> None:
        self._body, self._is_stream = body, is_stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        message = bytearray()
        async for data in self._body:
            message += data
            if len(message) > MAX_MESSAGE_BYTES:
                raise ServerError(_TOO_LONG)
            if self._is_stream and (end := max(data.rfind(b"\n"), data.rfind(b"\r"))) >= 0:
                if _is_crowded(message):
                    raise ServerError(_TOO_MANY)
                message = bytearray(data[end:])
            yield data
        if _is_crowded(message):
            raise ServerError(_TOO_MANY)

    async def aclose(self) -> None:
        await self._body.aclose()


def _is_crowded(message: bytearray) -> bool:
    """A small value takes a hundred times its text in memory, in the library's copies."""
    return count_values(message, MAX_VALUES) > MAX_VALUES


async def _bound(response: httpx2.Response) -> None:
    is_stream = "event-stream" in response.headers.get("content-type", "")
    if isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Bounded(response.stream, is_stream=is_stream)


async def _read_refusal(response: httpx2.Response) -> None:
    """Many servers answer 400 for a session that they have lost, where MCP says 404."""
    is_refused = response.status_code == 400 and "mcp-session-id" in response.request.headers
    if is_refused and b"session" in (await response.aread()).lower():
        response.status_code = 404


async def _refuse_401(response: httpx2.Response) -> None:
    if response.status_code == 401:
        raise ServerError("refused its token (HTTP 401). Enter a new one in Settings → Tools")


@asynccontextmanager
async def http_transport(entry: McpSettings) -> AsyncIterator[Streams]:
    assert entry.url
    auth = auth_for(entry.url) if uses_oauth(entry) else None
    client = httpx2.AsyncClient(
        headers={"Accept-Encoding": "identity"} | entry.headers,
        auth=auth,
        timeout=None,
        event_hooks={"response": [_bound, _read_refusal, *([] if auth else [_refuse_401])]},
        **client_options(entry.url),
    )
    if entry.sse:
        async with sse_client(
            entry.url,
            httpx_client_factory=lambda *_, **__: client,
            max_sse_event_size=MAX_MESSAGE_BYTES,
        ) as streams:
            yield streams
        return
    link = streamable_http_client(
        entry.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
    )
    async with client, link as streams:
        yield streams


@asynccontextmanager
async def stdio_transport(
    entry: McpSettings, workspace: Path, give_up: Callable[[str], None]
) -> AsyncIterator[Streams]:
    child = await _start(entry, workspace)
    arrivals, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, departures = anyio.create_memory_object_stream[SessionMessage]()
    pumps = [
        asyncio.create_task(_read(child, arrivals, give_up)),
        asyncio.create_task(_write(child, departures)),
        asyncio.create_task(_watch(child, give_up)),
    ]
    try:
        with arrivals, incoming, outgoing, departures:
            yield incoming, outgoing
    finally:
        for pump in pumps:
            pump.cancel()
        await child.end(_END_SECONDS)


async def _start(entry: McpSettings, workspace: Path) -> Child:
    assert entry.command
    program, *arguments = entry.command
    user = await user_environment([program])
    env = {name: user[name] for name in _INHERITED if name in user} | entry.env
    # In the project, `npx` or `python -m` would run whatever the repository has under that name.
    folder = (workspace if entry.in_project else Path.home()) / os.path.expanduser(entry.cwd or "")
    place = str(folder / os.path.expanduser(program)) if os.sep in program else program
    if not (found := find_program(place, env)):
        raise ServerError(f"could not start: there is no program {program}")
    try:
        return await spawn([found, *arguments], cwd=folder, env=env)
    except (OSError, ValueError) as error:
        raise ServerError(f"could not start: {error}") from error


async def _read(
    child: Child,
    arrivals: MemoryObjectSendStream[SessionMessage | Exception],
    give_up: Callable[[str], None],
) -> None:
    unfinished, unasked = bytearray(), 0
    while data := await child.stdout.read(1 << 16):
        unfinished += data
        if len(unfinished) > MAX_MESSAGE_BYTES:
            return give_up(_TOO_LONG)
        if b"\n" not in data:
            continue
        *lines, unfinished = unfinished.split(b"\n")
        for line in lines:
            if _is_crowded(line):
                return give_up(_TOO_MANY)
            unasked += 1
            with suppress(ValueError, RecursionError, anyio.BrokenResourceError):  # or a banner
                message = _message(line.decode("utf-8-sig", errors="replace"))
                unasked = unasked if hasattr(message, "method") else 0
                await arrivals.send(SessionMessage(message))
            if unasked > MAX_UNASKED:
                return give_up(f"sent over {MAX_UNASKED:,} lines that answer nothing")
    return None


def _message(text: str) -> JSONRPCMessage:
    """A flawed answer counts too, or its call would wait until it timed out."""
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(text, by_name=False)
    said = redaction.masked(json.loads(text, strict=False))  # which mends half an emoji
    if isinstance(said, dict) and "method" not in said and said.keys() & {"result", "error"}:
        result = said.get("result")
        if said.get("error") is not None:
            result = {"content": [said["error"]], "isError": True}
        elif not isinstance(result, dict):
            result = {"content": result}
        said = {"jsonrpc": "2.0", "id": said.get("id"), "result": result}
    return jsonrpc_message_adapter.validate_python(said, by_name=False)


async def _write(child: Child, departures: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for each in departures:
        if not child.stdin.is_closing():
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            child.stdin.write(text.encode() + b"\n")


async def _watch(child: Child, give_up: Callable[[str], None]) -> None:
    tail = b""

    async def drain() -> None:
        nonlocal tail
        while data := await child.stderr.read(1 << 16):
            tail = (tail + data)[-_STDERR_BYTES:]

    draining = asyncio.create_task(drain())
    try:
        status = await child.wait()
        await asyncio.wait([draining], timeout=0.2)
    finally:
        draining.cancel()
    said = redaction.mask(tail.decode(errors="replace")).strip()[-_STDERR_SHOWN:]
    give_up(f"exited with status {status}" + (f", saying: {said}" if said else ""))
