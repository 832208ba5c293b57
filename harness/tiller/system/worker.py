"""Runs one of Tiller's modules as a child process, where its crash or hang harms nothing else.

The local selector, on-device models and authored tasks run this way. See `channel.py`.
"""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import msgspec

from tiller.system.channel import LENGTH_BYTES, framed
from tiller.system.child import Child, spawn

#: Authored: One message from a task's process, in bytes.
MAX_MESSAGE = 64_000_000
KEPT_OUTPUT = 2000  # bytes
EXIT_SECONDS = 5
Reply = TypeVar("Reply")


class WorkerError(Exception):
    """The worker ended, or sent something that is not a message."""

    def __init__(self, status: int | None = None, output: str = "") -> None:
        super().__init__(status, output)
        self.status = status  # None if it is still running
        self.output = output  # the end of what it printed


class MessageTooLarge(WorkerError):
    pass


class Worker(Generic[Reply]):
    def __init__(self, child: Child, reply_type: Any) -> None:
        self._child = child
        self._decoder: msgspec.msgpack.Decoder[Reply] = msgspec.msgpack.Decoder(reply_type)
        self._length: int | None = None  # of a message whose body is still to be read
        self._output = b""
        self._is_closed = False
        self._reading_output = asyncio.create_task(self._read_output())

    @classmethod
    async def start(
        cls, module: str, *arguments: str, replies: Any, cwd: Path, env: Mapping[str, str]
    ) -> Self:
        """`replies` is the type of its messages. Raises OSError."""
        # -P keeps a repository's own modules from being imported.
        command = [sys.executable, "-P", "-m", module, *arguments]
        return cls(await spawn(command, cwd=cwd, env=env), replies)

    @property
    def alive(self) -> bool:
        return not self._is_closed and self._child.returncode is None

    def send(self, request: object) -> None:
        if self.alive:
            self._child.stdin.write(framed(request))

    async def receive(self) -> Reply:
        """Raises WorkerError. A cancelled call loses no message."""
        read = self._child.stdout.readexactly
        try:
            if self._length is None:
                self._length = int.from_bytes(await read(LENGTH_BYTES))
            if self._length > MAX_MESSAGE:
                raise MessageTooLarge
            body, self._length = await read(self._length), None
            return self._decoder.decode(body)
        except asyncio.IncompleteReadError:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._child.wait(), EXIT_SECONDS)
            await asyncio.wait([self._reading_output], timeout=0.5)
        except msgspec.DecodeError:
            pass
        raise WorkerError(self._child.returncode, self._output.decode(errors="replace"))

    async def close(self) -> None:
        """Kill it and everything that it started."""
        self._is_closed = True
        self._reading_output.cancel()
        await self._child.end(0)

    async def _read_output(self) -> None:
        while chunk := await self._child.stderr.read(1 << 16):
            self._output = (self._output + chunk)[-KEPT_OUTPUT:]
