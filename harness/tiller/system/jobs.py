"""Finds what another program's commands have left running, among that program's descendants."""

import asyncio
import os
import re
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
from msgspec.structs import replace

from tiller.base.ids import new_id, now
from tiller.base.redaction import mask_secrets
from tiller.model.events import BackgroundProcess
from tiller.system.child import Child

_END_SECONDS = 2.0
#: Agents: How long a command listens on a port and does no work to count as a server, in seconds.
SERVER_SECONDS = 5
TAIL_BYTES = 8000
_IDLE_CPU_SECONDS = 0.25
_FAILURES = (psutil.Error, OSError)


@dataclass
class Job:
    shown: BackgroundProcess
    session: int | None  # if it has one of its own
    members: set[psutil.Process]
    quiet_since: float = field(default_factory=time.monotonic)
    cpu_seconds: float = 0.0  # at that time

    def output(self) -> str | None:
        """The end of the file that it prints to. What goes down a pipe is the agent's alone."""
        for process in self.members:
            with suppress(*_FAILURES):
                for path in (each.path for each in process.open_files() if each.fd in (1, 2)):
                    with open(path, "rb") as file:
                        file.seek(max(0, os.path.getsize(path) - TAIL_BYTES))
                        return file.read(TAIL_BYTES).decode(errors="replace")
        return None

    def is_a_server(self) -> bool:
        """A test run may listen too, but it keeps working. Call this now and then."""
        used, listens = 0.0, False
        for process in self.members:
            with suppress(*_FAILURES):
                used += sum(process.cpu_times()[:4])
                listens |= any(c.status == psutil.CONN_LISTEN for c in process.net_connections())
        if not listens or abs(used - self.cpu_seconds) > _IDLE_CPU_SECONDS:
            self.quiet_since, self.cpu_seconds = time.monotonic(), used
        return time.monotonic() - self.quiet_since >= SERVER_SECONDS


class Jobs:
    """Agents give each command a session of its own, and keep their helpers in theirs."""

    def __init__(self, child: Child, *, awaits_commands: bool = False) -> None:
        """A program that waits for each command's end has no job among its own children."""
        self._child, self._awaits_commands = child, awaits_commands
        self._jobs: dict[str, Job] = {}
        self._own: set[psutil.Process] = set()  # the program, and its MCP and language servers

    def running(self) -> list[Job]:
        for id, job in list(self._jobs.items()):
            if not all(map(_is_alive, job.members)):  # it may have left a child behind
                self._unclaimed()
            if not job.members:
                del self._jobs[id]
        return list(self._jobs.values())

    def note_own(self) -> None:
        """Before commands run: all that is there, and is no job, is the program's own."""
        self._own = set(self._unclaimed())

    def find(self, commands: Sequence[str]) -> list[tuple[int, Job]]:
        """The new jobs, each with the index of the command that most likely started it."""
        own_sessions = set(map(_session, self._own))
        groups: dict[int | None, set[psutil.Process]] = {}
        new = set(self._unclaimed()) - self._own
        if self._awaits_commands:
            own_pids = {process.pid for process in self._own}
            own_sessions |= {_session(p) for p in new if _is_helper(p, own_pids)}
        for process in new:
            session, arguments = _session(process), " ".join(_words(process)[1:])
            if session and session not in own_sessions:
                groups.setdefault(session, set()).add(process)
            elif arguments and any(arguments in command for command in commands):
                groups.setdefault(None, set()).add(process)
        found = []
        for session, members in groups.items():
            index = _likeliest(commands, members)
            shown = BackgroundProcess(new_id("p"), mask_secrets(commands[index]), now())
            self._jobs[shown.id] = Job(shown, session, members)
            found.append((index, self._jobs[shown.id]))
        return found

    async def stop(self, id: str) -> None:
        if not (job := self._jobs.get(id)):
            return
        job.shown = replace(job.shown, status="stopped")
        for number in (signal.SIGTERM, signal.SIGKILL):
            self._unclaimed()
            for process in job.members:
                with suppress(*_FAILURES):
                    process.send_signal(number)
            deadline = time.monotonic() + _END_SECONDS
            while any(map(_is_alive, job.members)) and time.monotonic() < deadline:
                await asyncio.sleep(0.02)

    def _unclaimed(self) -> list[psutil.Process]:
        """Brings each job's members up to date, and returns the other descendants."""
        parents: dict[psutil.Process, int] = {}
        for pid in self._child.family():
            with suppress(*_FAILURES):
                process = psutil.Process(pid)
                parents[process] = process.ppid()
        for job in self._jobs.values():
            more = {p for p in parents if p in job.members or _session(p) == (job.session or -1)}
            job.members = set()
            while more:
                job.members |= more
                pids = {process.pid for process in more}
                parents = {p: parent for p, parent in parents.items() if p not in more}
                more = {p for p, parent in parents.items() if parent in pids}
        return list(parents)


def _likeliest(commands: Sequence[str], members: set[psutil.Process]) -> int:
    seen = {*re.findall(r"\w+", " ".join(word for each in members for word in _words(each)))}

    def likeness(index: int) -> tuple[float, int]:
        words = {*re.findall(r"\w+", commands[index])}
        return len(words & seen) ** 2 / max(len(words), 1), index

    return max(range(len(commands)), key=likeness)


def _is_helper(process: psutil.Process, parents: set[int]) -> bool:
    """A shell's orphan may get the same parent in a sandbox, but it does not lead its session."""
    with suppress(*_FAILURES):
        return process.ppid() in parents and _session(process) == process.pid
    return False


def _words(process: psutil.Process) -> list[str]:
    with suppress(*_FAILURES):
        return list(process.cmdline())
    return []


def _session(process: psutil.Process) -> int | None:
    with suppress(OSError):
        return os.getsid(process.pid)
    return None


def _is_alive(process: psutil.Process) -> bool:
    with suppress(*_FAILURES):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
