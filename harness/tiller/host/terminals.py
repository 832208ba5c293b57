"""The user's shells and dev servers, each on a terminal in a task's folder."""

import asyncio
import socket
from pathlib import Path

from msgspec import Struct

from tiller.base.ids import new_id
from tiller.base.redaction import is_secret_name
from tiller.changes.typed_commands import TypedCommands
from tiller.errors import TillerError, UsageError
from tiller.model.task import Task
from tiller.store.database import KeyValues
from tiller.system.environment import find_program, login_shell, user_environment
from tiller.system.pseudo_terminal import PseudoTerminal, Size
from tiller.workspace.worktree_paths import environment_for

#: Workspaces: Terminal tabs in one window. The next is refused.
MAX_TERMINALS = 32
_PORTS = range(4100, 5000)
# These describe the terminal that Tiller was started from.
_INHERITED = (
    *("COLUMNS", "LINES", "TMUX", "TMUX_PANE", "STY", "GPG_TTY", "COLORFGBG", "SHLVL"),
    *("TERM_SESSION_ID", "TERM_PROGRAM_VERSION", "ITERM_SESSION_ID", "VTE_VERSION", "TERMINFO"),
)
_OURS = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "TERM_PROGRAM": "Tiller"}


class Started(Struct):
    id: str
    shell: str  # its name
    port: int


class _Port(Struct):
    workspace: str
    number: int


class TerminalService:
    """A call for a terminal that has been closed does nothing."""

    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos
        self._open: dict[str, tuple[PseudoTerminal, Path]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def run_command(self, project: str) -> str:
        """The project's dev command. Only the user sets one; a repository cannot."""
        return self._memos.get(f"run:{project}", str) or ""

    def set_run_command(self, project: str, command: str) -> None:
        self._memos.put(f"run:{project}", command.strip())

    async def start(self, task: Task, size: tuple[int, int], command: str = "") -> Started:
        """The user's login shell, which runs `command` if there is one."""
        if len(self._open) >= MAX_TERMINALS:
            raise UsageError(f"{MAX_TERMINALS} terminals are open. Close one first.")
        if not (folder := Path(task.workspace)).is_dir():
            raise TillerError(f"The folder {folder} is gone, so no terminal can open in it.")
        inherited = await asyncio.to_thread(environment_for, folder, await user_environment())
        if not (shell := find_program(login_shell(), inherited)):
            raise TillerError(f"Your shell, {login_shell()}, was not found. Check $SHELL.")
        env = {k: v for k, v in inherited.items() if _is_passed_on(k)}
        port = self._port(task.workspace, must_be_free=bool(command))
        env |= _OURS | {"PORT": str(port), "PWD": task.workspace, "TILLER_PROJECT": task.project}
        name = Path(shell).name
        argv = [shell, "-l"]
        if command:  # the C shells take -l only as their sole flag
            argv = [shell, *([] if name in ("csh", "tcsh") else ["-l", "-i"]), "-c", command]
        try:
            terminal = await PseudoTerminal.start(argv, folder, env, Size(*size))
        except (OSError, ValueError) as error:
            raise TillerError(f"The terminal could not start: {error}.") from error
        self._open[id := new_id("term")] = terminal, folder
        return Started(id, name, port)

    async def read(self, id: str) -> bytes | int:
        """The next output, or the exit status once all of it has been read."""
        if id not in self._open:
            return 0
        terminal, _ = self._open[id]
        if output := await terminal.read():
            return output
        await self.end(id)
        return terminal.exit_status or 0

    def write(self, id: str, data: bytes) -> None:
        if id in self._open:
            terminal, folder = self._open[id]
            if b"\r" in data or (data == b"Z" and terminal.is_busy):  # vim also saves at ZZ
                TypedCommands(folder).note()
            terminal.write(data)

    def resize(self, id: str, size: tuple[int, int]) -> None:
        if id in self._open:
            self._open[id][0].resize(Size(*size))

    def is_busy(self, id: str) -> bool:
        return id in self._open and self._open[id][0].is_busy

    async def end(self, id: str) -> None:
        """Returns once all that it started has ended."""
        if entry := self._open.pop(id, None):
            self._closing.add(closing := asyncio.create_task(entry[0].close()))
            closing.add_done_callback(self._closing.discard)
        if self._closing:
            await asyncio.wait(self._closing)

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, self._open), *self._closing)

    def _port(self, workspace: str, *, must_be_free: bool) -> int:
        """A folder keeps its port, unless a server needs it and another program has it."""
        taken = {}
        for each in self._memos.under("port:", _Port):
            if Path(each.workspace).is_dir():
                taken[each.workspace] = each.number
            else:
                self._memos.remove(f"port:{each.workspace}")
        if (own := taken.get(workspace)) and (not must_be_free or _is_free(own)):
            return own
        for number in _PORTS:
            if number not in taken.values() and _is_free(number):
                self._memos.put(f"port:{workspace}", _Port(workspace, number))
                return number
        raise TillerError(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free. Stop a server.")


def _is_passed_on(name: str) -> bool:
    """No key is. The shell's start-up files bring back those that are the user's own."""
    is_a_setting = name.startswith("GIT_CONFIG_KEY_")  # git fails if one of its list is missing
    return is_a_setting or not (name in _INHERITED or is_secret_name(name))


def _is_free(port: int) -> bool:
    try:
        # With address reuse, macOS grants one of these while another program holds the other.
        for address in ("127.0.0.1", ""):
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
    except OSError:
        return False
    return True
