"""Child processes that end together with all that they started, even if Tiller is killed.

It reads a pipe, on which each line lists the lineages now alive. The kernel closes the pipe
when Tiller dies, and only if the last line named any does it start Python to end them.
"""

import asyncio
import atexit
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, SubprocessStreamProtocol
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

_LAUNCHD_SESSION = 1


class _Process(NamedTuple):
    parent: int
    session: int
    identity: int  # differs for a later process with the same pid


def _new_mark() -> int:
    return 1 << 61 | int.from_bytes(os.urandom(7))


class Lineage(Struct):
    """A process belongs if it inherited the mark, was seen before, or has a parent that belongs."""

    mark: int = field(default_factory=_new_mark)
    session: int | None = None  # the child's session id, until that number could be reused
    members: dict[int, int] = {}  # when last seen: pid and identity

    @property
    def variable(self) -> str:
        """The environment variable that carries the mark."""
        return f"TILLER_LINEAGE_{self.mark:X}"

    def adopt(self, pid: int) -> None:
        if sys.platform == "linux":  # a limit too high to reach, which `env -i` cannot clear
            with suppress(OSError, ValueError):
                resource.prlimit(pid, resource.RLIMIT_RTTIME, (self.mark, resource.RLIM_INFINITY))
        self.session = pid
        if process := _look_up(pid):
            self.members = {pid: process.identity}

    def refresh(self, strangers: Set[int] = frozenset()) -> None:
        """Find the members again. `strangers` are pids known not to belong, which saves time."""
        table = _scan(strangers)
        found = {pid for pid, process in table.items() if self._claims(pid, process)}
        while more := {pid for pid, process in table.items() if process.parent in found} - found:
            found |= more
        self.members = {pid: table[pid].identity for pid in found}

    def send(self, number: signal.Signals) -> None:
        for pid in self.living():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def living(self) -> list[int]:
        return [
            pid
            for pid, identity in self.members.items()
            if (process := _look_up(pid)) and process.identity == identity
        ]

    def kill(self, strangers: Set[int] = frozenset()) -> None:
        """Kill until none is left, since one may fork just before it dies."""
        for _ in range(20):
            self.refresh(strangers)
            if not self.members:
                return
            self.send(signal.SIGKILL)
            time.sleep(0.002)

    def _claims(self, pid: int, process: _Process) -> bool:
        if self.members.get(pid) == process.identity or process.session == self.session:
            return True
        # An app that `open` starts gets the caller's environment, but is launchd's child.
        return process.session != _LAUNCHD_SESSION and self._has_mark(pid)

    def _has_mark(self, pid: int) -> bool:
        import psutil

        if sys.platform == "linux":
            with suppress(OSError):
                if resource.prlimit(pid, resource.RLIMIT_RTTIME)[0] == self.mark:
                    return True
        try:
            return self.variable in psutil.Process(pid).environ()
        except (psutil.Error, OSError):
            return False


def all_pids() -> set[int]:
    import psutil  # not at the top, since a listing starts no process

    return set(psutil.pids())


def _scan(skip: Set[int]) -> dict[int, _Process]:
    table: dict[int, _Process] = {}
    seen = set(skip)
    # A process can fork and exit while we read, so list again until nothing is new.
    for _ in range(5):
        if not (new := all_pids() - seen):
            break
        seen |= new
        table.update((pid, process) for pid in new if (process := _look_up(pid)))
    return table


def _look_up(pid: int) -> _Process | None:
    """None for a process that has exited, also one that nobody has waited for yet."""
    import psutil

    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        with process.oneshot():
            # Linux calls a process a zombie once its first thread has ended.
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                # The hash covers the pid and the kernel's own start time. `create_time` would
                # shift when the clock is set.
                return _Process(process.ppid(), os.getsid(pid), hash(process))
    return None


_SCRIPT = 'while read -r line; do last=$line; done; [ -z "$last" ] || exec "$@" "$last"'
_GRACE_SECONDS = 1.0

_lock = threading.Lock()
_watched: dict[int, Lineage] = {}
_shell: subprocess.Popen[bytes] | None = None


def watch(lineage: Lineage) -> None:
    """Start watching a lineage, or report its latest members."""
    with _lock:
        _watched[lineage.mark] = lineage
        _report()


def forget(lineage: Lineage) -> None:
    with _lock:
        if _watched.pop(lineage.mark, None):
            _report()


def _report() -> None:
    global _shell
    if _shell is None or _shell.poll() is not None:
        _shell = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "tiller-guard", sys.executable, "-P", "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        atexit.register(_shell.communicate)
    assert _shell.stdin
    line = msgspec.json.encode(list(_watched.values())) if _watched else b""
    with suppress(BrokenPipeError, ValueError):  # the pipe is closed as Tiller exits
        _shell.stdin.write(line + b"\n")


def _end(lineages: list[Lineage]) -> None:
    for lineage in lineages:
        lineage.refresh()
        lineage.send(signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(lineage.living() for lineage in lineages) and time.monotonic() < deadline:
        time.sleep(0.02)
    for lineage in lineages:
        lineage.kill()


if __name__ == "__main__":
    _end(msgspec.json.decode(sys.argv[1], type=list[Lineage]))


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
        watch(lineage)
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
        forget(self._lineage)

    async def _follow(self) -> None:
        # macOS hides the environment of system programs, so descendants are found by polling.
        seen = self._older
        while not await _within(_CENSUS_SECONDS, self._protocol.exited):
            before, listed = self._lineage.members, all_pids()
            self._older = self._older & listed  # a pid that has gone may be given out again
            self._lineage.refresh(strangers=seen - before.keys())
            seen = listed
            if self._lineage.members.keys() - before.keys():
                watch(self._lineage)
        self._lineage.refresh(self._older)
        self._lineage.session = None
        if self._lineage.members:
            watch(self._lineage)
        else:
            forget(self._lineage)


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
) -> Child:
    """Start a program in a session of its own. Raises OSError if it cannot start."""
    lineage, older = Lineage(), all_pids()
    watch(lineage)
    try:
        transport, protocol = await asyncio.get_running_loop().subprocess_exec(
            _Protocol,
            *argv,
            cwd=cwd,
            env={**env, lineage.variable: "1"},
            stdin=PIPE if stdin else DEVNULL,
            stdout=PIPE,
            stderr=STDOUT if merge_stderr else PIPE,
            start_new_session=True,
        )
    except BaseException:
        lineage.kill(older)
        forget(lineage)
        raise
    return Child(transport, protocol, lineage, older)
