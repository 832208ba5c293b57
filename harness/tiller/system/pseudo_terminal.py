"""A program on a terminal of its own, whose other end is ours."""

import asyncio
import os
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from tiller.system.child import Child, spawn

_READ_BYTES = 4096
_GRACE_SECONDS = 1.0
_LAST_OUTPUT_SECONDS = 0.1
# A session's leader gains a controlling terminal by opening one, so no Python runs after the fork.
_TAKE_TERMINAL = 'true <>"$0"; exec "$@"'
_IUTF8 = 0x4000  # the same on Linux and macOS; Python names it from 3.13


class Size(NamedTuple):
    lines: int
    columns: int


class PseudoTerminal:
    """Nothing is read ahead, so a program that prints faster than its reader reads must wait."""

    def __init__(self, child: Child, ours: int, theirs: int) -> None:
        self._child, self._fd = child, ours
        self._theirs = theirs  # held, or macOS drops what a program wrote just before its exit
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._stirred = asyncio.Event()
        self._is_open = True
        self._exit = asyncio.create_task(child.wait())
        self._exit.add_done_callback(lambda _: self._stirred.set())

    @classmethod
    async def start(
        cls, argv: Sequence[str], folder: Path, env: Mapping[str, str], size: Size
    ) -> Self:
        ours, theirs = os.openpty()
        try:
            os.set_blocking(ours, False)
            termios.tcsetwinsize(theirs, size)
            modes = termios.tcgetattr(theirs)
            modes[0] |= _IUTF8
            termios.tcsetattr(theirs, termios.TCSANOW, modes)
            argv = ["/bin/sh", "-c", _TAKE_TERMINAL, os.ttyname(theirs), *argv]
            return cls(await spawn(argv, cwd=folder, env=env, terminal=theirs), ours, theirs)
        except BaseException:
            os.close(ours)
            os.close(theirs)
            raise

    @property
    def exit_status(self) -> int | None:
        return self._child.returncode

    @property
    def is_busy(self) -> bool:
        """Whether the shell has given the terminal to a command."""
        with suppress(OSError):
            return self._is_open and os.tcgetpgrp(self._fd) not in (0, self._child.pid)
        return False

    async def read(self) -> bytes:
        """Waits for output. Empty once the program has ended and all of it has been read."""
        is_last_look = False
        while self._is_open:
            try:
                return os.read(self._fd, _READ_BYTES)
            except BlockingIOError:
                if is_last_look:
                    break
            except OSError:
                break
            is_last_look = self._exit.done()
            self._stirred.clear()
            self._loop.add_reader(self._fd, self._stirred.set)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LAST_OUTPUT_SECONDS if is_last_look else None):
                        await self._stirred.wait()
            finally:
                if self._is_open:
                    self._loop.remove_reader(self._fd)
        return b""

    def write(self, data: bytes) -> None:
        if self._is_open:
            if data == b"\x03":  # it must not wait behind a paste that nothing reads
                self._unsent.clear()
            self._unsent += data
            self._flush()

    def resize(self, size: Size) -> None:
        if self._is_open:
            with suppress(termios.error):
                termios.tcsetwinsize(self._fd, size)

    async def close(self) -> None:
        """Hang up, as a closing terminal does, and then end all that the program started."""
        if not self._is_open:
            return
        self._is_open = False
        self._child.family()  # while they can still be found by their parents
        self._loop.remove_reader(self._fd)
        self._loop.remove_writer(self._fd)
        os.close(self._fd)
        os.close(self._theirs)
        self._stirred.set()
        try:  # a second signal at once would cut short what the shell does at a hang-up
            await asyncio.wait([self._exit], timeout=_GRACE_SECONDS / 4)
        finally:
            await self._child.end(_GRACE_SECONDS)

    def _flush(self) -> None:
        try:
            del self._unsent[: os.write(self._fd, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._fd, self._flush)
        else:
            self._loop.remove_writer(self._fd)
