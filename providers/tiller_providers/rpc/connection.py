"""A JSON-RPC connection to one peer: an agent, an editor or an MCP client."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import msgspec

from tiller import __version__
from tiller_providers.rpc.fields import Json, at, table_at, text_at
from tiller_providers.rpc.framing import Framer

ABOUT = {"name": "tiller", "title": "Tiller", "version": __version__}
PARSE_ERROR = -32700
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
PERMISSION = "session/request_permission"
ELICITATION = "elicitation/create"
NO_ANSWER: Json = {"outcome": {"outcome": "cancelled"}}

#: Agents: Requests that one agent or editor has open.
MAX_OPEN_REQUESTS = 256
READ_BYTES = 1 << 18
_GATHER_SECONDS = 0.002
_MESSAGES_AT_ONCE = 32  # one read can hold a thousand, and other tasks must have their turn


class RpcError(Exception):
    def __init__(self, code: int | None, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class Silence(Exception):
    """Nothing has arrived for too long."""


class Listener(Protocol):
    def on_texts(self, texts: list[str]) -> None: ...

    def on_notification(self, method: str, params: Json) -> None: ...

    async def on_request(self, method: str, params: Json) -> Json:
        """Raises RpcError."""


class Output(Protocol):
    def write(self, data: bytes) -> None: ...

    def is_closing(self) -> bool: ...


class Input(Protocol):
    async def read(self, n: int) -> bytes: ...


class Connection:
    def __init__(self, output: Output, listener: Listener) -> None:
        self.failure: Exception | None = None
        self._output = output
        self._listener = listener
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Json | Exception]] = {}
        self._serving: dict[asyncio.Task[Json], object] = {}  # and the id of each request
        self._pauses = 0
        self._heard = time.monotonic()

    async def read(self, input: Input, framer: Framer) -> None:
        """Serve the peer until its output ends. Raises FramingError."""
        while data := await input.read(READ_BYTES):
            await self._dispatch(framer.feed(data))
        await self._dispatch(framer.feed(b"\n"))

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def start(self, method: str, params: Json) -> asyncio.Future[Json | Exception]:
        """Send a request, for `finish` to wait on."""
        call: asyncio.Future[Json | Exception] = asyncio.get_running_loop().create_future()
        if self.failure:
            call.set_result(self.failure)
        else:
            self._calls[id := next(self._ids)] = call
            self._send(id=id, method=method, params=params)
            self._heard = time.monotonic()
        return call

    def expect(self) -> tuple[asyncio.Future[Json | Exception], Callable[[], None]]:
        """For `finish` to wait on where no answer will come, and what ends that wait."""
        call: asyncio.Future[Json | Exception] = asyncio.get_running_loop().create_future()
        if self.failure:
            call.set_result(self.failure)
            return call, lambda: None
        self._calls[id := next(self._ids)] = call
        return call, partial(self._settle, {"id": id})

    def assume(self, call: asyncio.Future[Json | Exception], result: Json) -> None:
        """Ends the wait for a request. The peer's own answer will be ignored."""
        for id in [id for id, open in self._calls.items() if open is call]:
            self._settle({"id": id, "result": result})

    async def finish(
        self,
        call: asyncio.Future[Json | Exception],
        silence: float,
        is_busy: Callable[[], bool] = lambda: False,
    ) -> Json:
        """Raises RpcError, Silence or ProviderError. Waiting on us is not the agent's silence."""
        while not call.done():
            is_waiting = self._serving or self._pauses or is_busy()
            left = silence if is_waiting else self._heard + silence - time.monotonic()
            if left <= 0:
                raise Silence
            await asyncio.wait([call], timeout=left)
        if isinstance(result := call.result(), Exception):
            raise result
        return result

    @contextmanager
    def pause_silence_timer(self) -> Iterator[None]:
        """While the peer waits on us by another channel."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._heard = time.monotonic()

    def cancel_request(self, call: asyncio.Future[Json | Exception]) -> None:
        """Tell the peer that a request needs no answer any more."""
        for id in [id for id, open in self._calls.items() if open is call]:
            del self._calls[id]
            self.notify("$/cancel_request", {"requestId": id})

    async def withdraw_requests(self, grace: float = 0) -> None:
        """Answer as cancelled all requests that are still open after `grace` seconds."""
        if grace and self._serving:
            await asyncio.wait(list(self._serving), timeout=grace)
        if serving := list(self._serving):
            for task in serving:
                task.cancel()
            await asyncio.wait(serving)

    def fail(self, error: Exception) -> None:
        """Give up on the agent. Every call, now or later, raises the first error."""
        self.failure = self.failure or error
        while self._calls:
            self._calls.popitem()[1].set_result(self.failure)

    def _send(self, **message: object) -> None:
        if not self._output.is_closing():
            self._output.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def _dispatch(self, messages: list[Json | list[str]]) -> None:
        for number, message in enumerate(messages, 1):
            if not number % _MESSAGES_AT_ONCE:
                await asyncio.sleep(0)
            self._heard = time.monotonic()
            if isinstance(message, list):
                self._listener.on_texts(message)
            elif not (method := text_at(message, "method")):
                self._settle(message)
            elif (id := message.get("id")) is not None:
                self._serve(id, method, table_at(message, "params"))
                await asyncio.sleep(0)  # so that it is seen before the messages behind it
            else:
                self._on_notification(method, table_at(message, "params"))
        # In a stream of text, a short pause makes one event of many chunks.
        await asyncio.sleep(_GATHER_SECONDS if messages and isinstance(messages[-1], list) else 0)

    def _settle(self, response: Json) -> None:
        if call := self._calls.pop(at(response, "id", int) or 0, None):
            if (error := response.get("error")) is None:
                call.set_result(table_at(response, "result"))
            else:
                message = text_at(response, "error.message", "error")
                data = error.get("data") if isinstance(error, dict) else None
                call.set_result(RpcError(at(error, "code", int), message, data))

    def _on_notification(self, method: str, params: Json) -> None:
        if method not in ("$/cancel_request", "notifications/cancelled"):  # ACP's, and MCP's
            self._listener.on_notification(method, params)
            return
        for task, id in self._serving.items():
            if id == params.get("requestId"):
                task.cancel()

    def _serve(self, id: object, method: str, params: Json) -> None:
        if len(self._serving) >= MAX_OPEN_REQUESTS:
            self.refuse(id, INTERNAL_ERROR, f"Over {MAX_OPEN_REQUESTS} requests are open.")
            return
        task = asyncio.create_task(self._listener.on_request(method, params))
        self._serving[task] = id
        task.add_done_callback(partial(self._reply, method))

    def _reply(self, method: str, task: asyncio.Task[Json]) -> None:
        id = self._serving.pop(task)
        self._heard = time.monotonic()
        if task.cancelled() and method == PERMISSION:
            self._send(id=id, result=NO_ANSWER)
        elif task.cancelled() and method == ELICITATION:
            self._send(id=id, result={"action": "cancel"})
        elif task.cancelled():
            self.refuse(id, REQUEST_CANCELLED, "Request cancelled")
        elif isinstance(error := task.exception(), RpcError):
            self.refuse(id, error.code or INTERNAL_ERROR, str(error), error.data)
        elif isinstance(error, Exception):
            self.fail(error)
        else:
            self._send(id=id, result=task.result())

    def refuse(self, id: object, code: int, message: str, data: object = None) -> None:
        more = {} if data is None else {"data": data}
        self._send(id=id, error={"code": code, "message": message, **more})
