"""The machine around this process: what started it, its git, its limits and its sleep."""

import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

OPEN_FILES = 10_240  # the most that every macOS allows
ASKING_SHELL = "TILLER_READING_ENVIRONMENT"  # set for the login shell that Tiller starts
NO_GIT = "Git is not installed. On a Mac, run `xcode-select --install`."
_ANSWER_SECONDS = 20
_FINDER_PATH = {"/usr/bin", "/bin", "/usr/sbin", "/sbin", ""}

_working_gits: set[str] = set()
_git_stubs: set[tuple[str, int]] = set()  # path and modification time


def is_from_a_launcher() -> bool:
    """Whether Finder, the Dock or a Linux desktop started Tiller, and not a shell."""
    if ASKING_SHELL in os.environ:  # a start-up file runs `tiller`, which must not ask in turn
        return False
    is_bare = set(os.get_exec_path()) <= {*_FINDER_PATH, os.path.dirname(sys.executable)}
    return is_bare or ("XDG_CURRENT_DESKTOP" in os.environ and "TERM" not in os.environ)


def git_problem() -> str | None:
    """Why git cannot be used, and the cure. Cheap once git has answered.

    Until Apple's developer tools are installed, /usr/bin/git is a stub that opens an
    installation dialog each time it runs. `xcode-select -p` tells without the dialog.
    """
    if not (git := shutil.which("git")):
        return NO_GIT
    if git in _working_gits:
        return None
    stub = (git, os.stat(git).st_mtime_ns)
    try:
        if xcode_select := shutil.which("xcode-select", path=os.path.dirname(git)):
            if _run(xcode_select, "-p").returncode:
                return NO_GIT
        elif stub in _git_stubs:
            return NO_GIT
        answer = _run(git, "--version")
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"Git does not run: {error}"
    if answer.returncode == 0:
        _working_gits.add(git)
        return None
    if "xcode-select" in answer.stdout or "developer path" in answer.stdout:
        _git_stubs.add(stub)
        return NO_GIT
    return f"Git does not run: {answer.stdout.strip()[-300:]}"  # such as Xcode's licence


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        cwd="/",
        # A broken settings file fails even `git --version`, and Tiller's own calls read none.
        env=os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=_ANSWER_SECONDS,
    )


def allow_more_open_files() -> None:
    """Raise the limit on open files. A few tasks at once use up macOS's default of 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def staying_awake() -> Iterator[None]:
    """Hold off a Mac's idle sleep and App Nap. The display may still sleep."""
    with ExitStack() as held:
        if sys.platform == "darwin":
            with suppress(Exception):  # a failed call into Foundation must not fail the turn
                import appnope

                held.enter_context(appnope.nope_scope(reason="A task is running"))
        if caffeinate := shutil.which("caffeinate"):
            with suppress(OSError):
                null = subprocess.DEVNULL
                argv = [caffeinate, "-i", "-w", str(os.getpid())]  # it ends if Tiller is killed
                process = subprocess.Popen(argv, cwd="/", stdin=null, stdout=null, stderr=null)
                held.enter_context(process)
                held.callback(process.kill)
        yield


async def sleep_until(when: datetime) -> None:
    """By the wall clock, since asyncio's own stands still while a Mac sleeps."""
    import asyncio  # every command imports this module, and so does the first screen

    while (left := when.timestamp() - time.time()) > 0:
        await asyncio.sleep(min(left, 20))
