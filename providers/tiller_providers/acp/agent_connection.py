"""JSON-RPC with one agent's process."""

import asyncio
import signal

from tiller.base.redaction import mask
from tiller.system.child import Child
from tiller.turn.provider import ProviderError
from tiller_providers.rpc.connection import READ_BYTES, Connection, Listener
from tiller_providers.rpc.framing import Framer, FramingError

_END_SECONDS = 2.0
_STDERR_BYTES = 1 << 14
_STDERR_SHOWN = 600


class AgentConnection(Connection):
    def __init__(self, name: str, child: Child, listener: Listener) -> None:
        super().__init__(child.stdin, listener)
        self.child = child
        self._name = name
        self._stderr = b""
        self._draining = asyncio.create_task(self._drain_stderr())
        self._reading = asyncio.create_task(self._read())
        self._watching = asyncio.create_task(self._end_after_exit())

    @property
    def alive(self) -> bool:
        return self.failure is None and self.child.returncode is None

    async def close(self) -> None:
        self.fail(ProviderError(f"{self._name} was closed."))
        tasks = (self._watching, self._reading, self._draining)
        try:
            await self.withdraw_requests()
        finally:
            await self.child.end(_END_SECONDS)
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)

    async def _read(self) -> None:
        try:
            await self.read(self.child.stdout, Framer())
            self.fail(await self._explain_end())
        except FramingError as error:
            self.fail(ProviderError(f"{self._name} sent {error}. Ask for less output at a time."))
        except Exception as error:  # such as a full disk under `emit`: the turn must hear of it
            self.fail(error)

    async def _drain_stderr(self) -> None:
        while data := await self.child.stderr.read(READ_BYTES):
            self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    async def _end_after_exit(self) -> None:
        """A grandchild may hold the output open. Ending it lets `_read` reach the end."""
        await self.child.wait()
        await self.child.end(_END_SECONDS / 4)

    async def _explain_end(self) -> ProviderError:
        if not self.failure:
            await asyncio.wait([self._draining, self._watching], timeout=_END_SECONDS)
        if (status := self.child.returncode) is None:
            how = "closed its output"
        elif status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        tail = mask(self._stderr.decode(errors="replace")).strip()[-_STDERR_SHOWN:]
        last_words = f" Its last output:\n{tail}" if tail else ""
        return ProviderError(f"{self._name} {how}. Try again, or pick another route.{last_words}")
