"""The environment that the user's own terminal would give a program.

Finder and the Dock start a program with almost no variables. Tiller then asks the login shell
for its own, so that the app behaves as `tiller` does in a terminal.
"""

import asyncio
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tiller.base import paths, redaction
from tiller.system import guard
from tiller.system.lineage import Lineage
from tiller.system.machine import ASKING_SHELL, is_from_a_launcher
from tiller.system.proxy import proxy_variables

SHELL_SECONDS = 10.0
_LAST_VARIABLE = "TILLER_END_OF_ENVIRONMENT=1"
# These describe the shell that was asked, and not the user.
_SHELLS_OWN = {ASKING_SHELL, *"_ PWD OLDPWD SHLVL PS1 TERM COLUMNS LINES GPG_TTY".split()}


class ShellAnswer(NamedTuple):
    variables: dict[str, str]  # those that the shell's start-up files set or changed
    problem: str | None = None


_answers: dict[tuple[str, str], Future[ShellAnswer]] = {}  # by shell and home


def login_shell() -> str:
    return os.environ.get("SHELL") or _account_shell()


def ask_login_shell() -> Future[ShellAnswer]:
    """Never waits. The shell is asked once, on a thread of its own."""
    shell = login_shell()
    fresh: Future[ShellAnswer] = Future()
    fresh.set_running_or_notify_cancel()  # shared, so no caller may cancel it
    if (answer := _answers.setdefault((shell, os.environ.get("HOME", "")), fresh)) is fresh:
        threading.Thread(target=lambda: fresh.set_result(_ask(shell)), daemon=True).start()
    return answer


def adopt_login_environment() -> str | None:
    """Make the login shell's variables this process's own, if a launcher started it.

    Waits for the shell. Returns what went wrong, if anything did.
    """
    if not is_from_a_launcher():
        return None
    variables, problem = ask_login_shell().result()
    if not os.environ.get("TILLER_HOME"):
        # Otherwise one slow start of the shell would send new tasks to another data folder.
        if not problem:
            paths.remember_shell_home(variables.get("TILLER_HOME", ""))
        elif remembered := paths.remembered_shell_home():
            os.environ["TILLER_HOME"] = remembered
    os.environ.update(_merged(variables))
    return problem


async def user_environment(needing: Iterable[str] = ()) -> dict[str, str]:
    """For a program that Tiller starts. `needing` are programs to seek on the shell's PATH too."""
    if is_from_a_launcher():
        env = _merged((await asyncio.wrap_future(ask_login_shell())).variables)
        return env | proxy_variables(env)
    path = os.environ["PATH"]
    if any(os.sep not in name and not shutil.which(name) for name in needing):
        variables, _ = await asyncio.wrap_future(ask_login_shell())
        path = _joined(path, variables["PATH"])
    return {**os.environ, "PATH": path} | proxy_variables(os.environ)


def find_program(program: str, user_env: Mapping[str, str]) -> str | None:
    # A relative folder on PATH would let a repository supply the program.
    folders = [
        folder for folder in user_env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)
    ]
    found = shutil.which(os.path.expanduser(program), path=os.pathsep.join(folders))
    return os.path.abspath(found) if found else None


def _merged(variables: dict[str, str]) -> dict[str, str]:
    """The shell's values win, except over the TILLER_ variables that this process has."""
    given = {k: v for k, v in os.environ.items() if k.startswith("TILLER_") and v}
    path = _joined(variables.get("PATH", ""), os.environ.get("PATH", os.defpath))
    merged = {**os.environ, **variables, **given, "PATH": path}
    if sys.platform == "darwin":  # Terminal sets it there, and not the shell
        merged.setdefault("LANG", "en_US.UTF-8")
    return merged


def _joined(*search_paths: str) -> str:
    """Join PATH values, leaving out relative folders: a repository could put a program there."""
    folders = os.pathsep.join(search_paths).split(os.pathsep)
    return os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))


def _account_shell() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        return "/bin/sh"


def _ask(shell: str) -> ShellAnswer:
    # Terminals on Linux start bash without -l, and only then does it read .bashrc.
    # The C shells take -l only as their sole flag.
    ways = {"bash": ["-l -i", "-i"], "csh": ["-i"], "tcsh": ["-i"]}.get(Path(shell).name, ["-l -i"])
    problem = None
    try:
        # Where .zshrc hangs or runs `exec tmux`, .zprofile alone still has Homebrew's PATH.
        if not (answers := _variables(shell, ways, SHELL_SECONDS)):
            problem = f"ended early or took over {SHELL_SECONDS:g} seconds to start"
            if threading.main_thread().is_alive():  # else Tiller has ended the shell as it exits
                answers = _variables(shell, ["-l"], SHELL_SECONDS / 4)
    except OSError as error:
        answers, problem = [], f"could not be started ({error.strerror})"
    variables = {name: value for answer in reversed(answers) for name, value in answer.items()}
    variables["PATH"] = _joined(*(answer.get("PATH", "") for answer in answers))
    redaction.remember_environment(variables)
    return ShellAnswer(
        variables,
        problem
        and f"Your login shell, {shell}, {problem}, so Tiller may not find your programs, keys "
        "or proxy. Check its start-up files, or start Tiller from a terminal.",
    )


def _variables(shell: str, ways: list[str], seconds: float) -> list[dict[str, str]]:
    """Start the shell with each set of flags at once. Returns the answers that came in time."""
    ours, deadline = dict(os.environ), time.monotonic() + seconds
    with ExitStack() as stack:
        started = [stack.enter_context(_started(shell, flags.split())) for flags in ways]
        listings = [_read(process, pipe, deadline) for process, pipe in started]
    answers = []
    for listing in filter(None, listings):
        pairs = (os.fsdecode(entry).partition("=") for entry in listing.split(b"\0"))
        answers.append(
            {k: v for k, _, v in pairs if k and k not in _SHELLS_OWN and ours.get(k) != v}
        )
    return answers


@contextmanager
def _started(shell: str, flags: list[str]) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Start the shell. It answers on a named pipe, so its keys never touch the disk."""
    with ExitStack() as stack:
        fifo = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "environment")
        os.mkfifo(fifo, 0o600)
        stack.callback(os.close, pipe := os.open(fifo, os.O_RDONLY | os.O_NONBLOCK))
        # Shells differ in how they redirect, so sh does it. If a start-up file entered a
        # project, `cd /` makes direnv and its like unload that project's variables.
        listing = f'exec /usr/bin/env -0 {_LAST_VARIABLE} >"$0"'
        command = f"cd /; {shlex.join(['/bin/sh', '-c', listing, fifo])}"
        null = subprocess.DEVNULL
        process = subprocess.Popen(
            [shell, *flags, "-c", command],
            cwd="/",
            env=os.environ | {ASKING_SHELL: "1"},
            stdin=null,
            stdout=null,
            stderr=null,
            start_new_session=True,
        )
        (lineage := Lineage()).adopt(process.pid)
        guard.watch(lineage)
        try:
            yield process, pipe
        finally:
            # As when a terminal closes: its jobs end, and a daemon such as ssh-agent stays.
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            guard.forget(lineage)


def _read(process: subprocess.Popen[bytes], pipe: int, deadline: float) -> bytes:
    """The shell's list of variables. Empty if it is incomplete at the deadline."""
    listing, end = b"", f"{_LAST_VARIABLE}\0".encode()
    while not listing.endswith(end):
        is_over = process.poll() is not None or time.monotonic() > deadline
        try:
            chunk = os.read(pipe, 1 << 16)
        except BlockingIOError:
            chunk = b""
        if not chunk:
            if is_over:
                return b""
            time.sleep(0.005)
        listing += chunk
    return listing.removesuffix(end)
