"""A child process that can be ended together with everything that it started."""

import asyncio
import signal
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, SubprocessStreamProtocol
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiller.system import guard
from tiller.system.lineage import Lineage, all_pids

_BUFFER_BYTES = 1 << 20
_LAST_OUTPUT_SECONDS = 0.2
_REAPING_SECONDS = 1.0
_CENSUS_SECONDS = 0.25


class _Protocol(SubprocessStreamProtocol):
    """Reports the exit and the closing of the pipes separately, unlike asyncio's `wait`."""

    def __init__(self) -> None:
        super().__init__(_BUFFER_BYTES, asyncio.get_running_loop())
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Child:
    def __init__(
        self,
        transport: asyncio.SubprocessTransport,
        protocol: _Protocol,
        lineage: Lineage,
        older: set[int],
    ) -> None:
        self._transport = transport
        self._protocol = protocol
        self._lineage = lineage
        self._older = older  # pids that existed before it, and so are not its descendants
        self.pid = transport.get_pid()
        lineage.adopt(self.pid)
        guard.watch(lineage)
        self._following = asyncio.create_task(self._follow())

    @property
    def stdin(self) -> asyncio.StreamWriter:
        assert self._protocol.stdin, "spawned with stdin=False"
        return self._protocol.stdin

    @property
    def stdout(self) -> asyncio.StreamReader:
        assert self._protocol.stdout
        return self._protocol.stdout

    @property
    def stderr(self) -> asyncio.StreamReader:
        assert self._protocol.stderr, "spawned with merge_stderr=True"
        return self._protocol.stderr

    @property
    def returncode(self) -> int | None:
        return self._transport.get_returncode()

    def family(self) -> list[int]:
        """Its own pid and those of its descendants, also of any that have left its tree."""
        if not self._is_extinct:
            before = self._lineage.members
            self._lineage.refresh(self._older)
            if self._lineage.members.keys() - before.keys():
                guard.watch(self._lineage)
        return list(self._lineage.members)

    async def wait(self) -> int:
        """Return when the process itself exits, whoever still holds its pipes."""
        await self._protocol.exited.wait()
        assert self.returncode is not None
        return self.returncode

    async def end(self, grace: float) -> None:
        """Ask it and all its descendants to end; kill them after `grace` seconds or a cancel."""
        lineage, clock = self._lineage, asyncio.get_running_loop().time
        deadline, pause = clock() + grace, 0.001
        try:
            if grace and not self._is_extinct:
                lineage.refresh(self._older)
                if self._protocol.stdin:  # a server takes this as the signal to save and exit
                    self._protocol.stdin.close()
                    await _within(grace / 4, self._protocol.exited)
                lineage.send(signal.SIGTERM)
                while lineage.living() and clock() < deadline:
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, 0.05)
        finally:
            if not self._is_extinct:
                lineage.kill(self._older)
        await self._finish()

    async def end_alone(self) -> None:
        """End the process but not its descendants, such as a browser that it opened."""
        self._following.cancel()
        self._lineage = Lineage(self._lineage.mark)
        if self.returncode is None:
            self._transport.terminate()
        await self._finish()

    @property
    def _is_extinct(self) -> bool:
        return self._lineage.session is None and not self._lineage.members

    async def _finish(self) -> None:
        await _within(_LAST_OUTPUT_SECONDS, self._protocol.closed)
        # The pipes can close before the exit, and closing the transport then reaps it twice.
        await _within(_LAST_OUTPUT_SECONDS, self._protocol.exited)
        self._transport.close()
        await _within(_REAPING_SECONDS, self._protocol.exited)
        self._following.cancel()
        self._lineage.session = None
        guard.forget(self._lineage)

    async def _follow(self) -> None:
        # macOS hides the environment of system programs, so descendants are found by polling.
        seen = self._older
        while not await _within(_CENSUS_SECONDS, self._protocol.exited):
            before, listed = self._lineage.members, all_pids()
            self._older = self._older & listed  # a pid that has gone may be given out again
            self._lineage.refresh(strangers=seen - before.keys())
            seen = listed
            if self._lineage.members.keys() - before.keys():
                guard.watch(self._lineage)
        self._lineage.refresh(self._older)
        self._lineage.session = None
        if self._lineage.members:
            guard.watch(self._lineage)
        else:
            guard.forget(self._lineage)


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False


async def spawn(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: bool = True,
    merge_stderr: bool = False,
    terminal: int | None = None,
) -> Child:
    """Start a program in a session of its own. Raises OSError if it cannot start.

    The descriptor `terminal` takes the place of all three pipes.
    """
    lineage, older = Lineage(), all_pids()
    guard.watch(lineage)
    try:
        transport, protocol = await asyncio.get_running_loop().subprocess_exec(
            _Protocol,
            *argv,
            cwd=cwd,
            env={**env, lineage.variable: "1"},
            stdin=terminal or (PIPE if stdin else DEVNULL),
            stdout=terminal or PIPE,
            stderr=terminal or (STDOUT if merge_stderr else PIPE),
            start_new_session=True,
        )
    except BaseException:
        lineage.kill(older)
        guard.forget(lineage)
        raise
    return Child(transport, protocol, lineage, older)
