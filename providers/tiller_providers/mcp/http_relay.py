"""The gate on loopback HTTP, for an agent that starts no server of its client's.

Any program can reach a port, so each request needs the secret that only the agent was given.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import uvicorn
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from tiller.base import redaction
from tiller_providers.mcp.transports import MAX_MESSAGE_BYTES
from tiller_providers.rpc.fields import Json, table_at


class _Web(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ctrl-C is Tiller's to handle."""
        yield


class HttpRelay:
    def __init__(self, gate: Path) -> None:
        self.authorization = f"Bearer {(secret := secrets.token_urlsafe(32))}"
        redaction.remember(secret)
        self._gate = gate
        self._open: dict[str, asyncio.StreamWriter] = {}  # by the id of the request
        listening = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            timeout_graceful_shutdown=1,
        )
        self._web = _Web(config)
        self._serving = asyncio.create_task(self._web.serve([listening]))

    async def close(self) -> None:
        self._web.should_exit = True
        await self._serving

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope, receive))
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if not secrets.compare_digest(given, self.authorization.encode()):
            return Response(status_code=403)  # a 401 would start a client's OAuth
        if request.method == "GET":
            return StreamingResponse(self._events({}), media_type="text/event-stream")
        if request.method != "POST":
            return Response(status_code=405)
        body = bytearray()
        async for data in request.stream():
            if len(body := body + data) > MAX_MESSAGE_BYTES:
                return Response(status_code=413)
        try:
            message = msgspec.json.decode(body, type=Json)
        except (ValueError, RecursionError):
            return Response(status_code=400)
        if "method" in message and message.get("id") is not None:
            return StreamingResponse(self._events(message), media_type="text/event-stream")
        if cancelled := self._open.get(repr(table_at(message, "params").get("requestId"))):
            cancelled.write(msgspec.json.encode(message) + b"\n")
        return Response(status_code=202)

    async def _events(self, request: Json) -> AsyncIterator[bytes]:
        """What the gate says, up to its answer. With no request, its notifications."""
        reader, writer = await asyncio.open_unix_connection(self._gate, limit=4 * MAX_MESSAGE_BYTES)
        id = repr(request.get("id"))
        try:
            if request:
                self._open[id] = writer
                writer.write(msgspec.json.encode(request) + b"\n")
            while line := await reader.readline():
                yield b"event: message\ndata: " + line + b"\n"
                if "id" in msgspec.json.decode(line):
                    break
        finally:
            self._open.pop(id, None)
            writer.close()
