"""Finds the descendants of one child process, including those that have left its tree."""

import os
import resource
import signal
import sys
import time
from collections.abc import Set
from contextlib import suppress
from typing import NamedTuple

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
