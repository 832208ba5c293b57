"""Standard input and output, kept for JSON-RPC alone.

Threads serve them, since asyncio takes no plain file and would leave a terminal non-blocking.
"""

import asyncio
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

#: Agents: Output that an editor leaves unread, in bytes. Every turn stops.
MAX_UNREAD_BYTES = 256 << 20
_LAST_WORDS_SECONDS = 5.0


class Stdio:
    def __init__(self, on_gone: Callable[[], object]) -> None:
        """`on_gone` is called on the loop once nobody reads any more."""
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)  # whatever a library prints goes to standard error
        for stream in (self._input, self._output):
            os.set_blocking(stream, True)
        self._loop = asyncio.get_running_loop()
        self._on_gone = on_gone
        self._is_gone = False
        self._queued = self._written = 0
        self._unwritten: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)
        self._writer.start()

    async def read(self, n: int) -> bytes:
        arrived: asyncio.Queue[bytes] = asyncio.Queue()

        def wait() -> None:
            data = b""
            with suppress(OSError):
                data = os.read(self._input, n)
            self._on_loop(lambda: arrived.put_nowait(data))

        threading.Thread(target=wait, daemon=True).start()  # an executor's would block the exit
        return await arrived.get()

    def write(self, data: bytes) -> None:
        self._queued += len(data)
        self._unwritten.put(data)
        if self._queued - self._written > MAX_UNREAD_BYTES:
            self._give_up()

    def is_closing(self) -> bool:
        return self._is_gone

    def close(self) -> None:
        self._unwritten.put(b"")
        self._writer.join(0 if self._is_gone else _LAST_WORDS_SECONDS)

    def _keep_writing(self) -> None:
        try:
            while rest := memoryview(self._unwritten.get()):
                while rest:
                    count = os.write(self._output, rest)
                    rest, self._written = rest[count:], self._written + count
        except OSError:
            self._give_up()

    def _give_up(self) -> None:
        self._is_gone = True
        self._on_loop(self._on_gone)

    def _on_loop(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # it has closed
            self._loop.call_soon_threadsafe(call)
