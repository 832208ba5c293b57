"""Runs `tiller` and its window in forks of one process that has done the imports. Linux only.

A step is an SQL statement, a write to the file system, the start of a process or the wait for one,
a terminal's input or output, or a report of progress. A fork can log the steps that it takes
within one function, and kill itself at one.
"""

import ctypes
import functools
import importlib
import inspect
import json
import os
import pkgutil
import re
import signal
import sqlite3
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress

import psutil

HANG_SECONDS = 150
LINGER_SECONDS = 20
PR_SET_CHILD_SUBREAPER = 36
WRITES = {"subprocess.Popen", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.symlink"}
PLUMBING = (
    "tiller.base.files",
    "tiller.store.database",
    "tiller.workspace.git",
    "tiller.base.paths",
    "tiller.changes.user_tools",
    "tiller.changes.landing.repo",
)
CALLS = {
    "tiller_app.cli.selector:DownloadBar.show": "progress",
    "asyncio.subprocess:Process.communicate": "wait",
    "tiller.system.pseudo_terminal:PseudoTerminal.read": "output",
    "tiller.system.pseudo_terminal:PseudoTerminal.write": "input",
}


class Steps:
    def __init__(self, log, within, site=None, count=0, delay=0, filler=None):
        """It dies `delay` seconds after it comes to `site` for the `count`th time.

        With a `filler`, that file takes all the room on its disk then, and nothing dies.
        """
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
        self._fatal, self._delay, self._filler = (site, count), delay, filler
        self._seen, self._depth, self._pid = Counter(), 0, os.getpid()
        wrap(within, self._entering, self._leaving)
        for name, what in CALLS.items():
            wrap(name, functools.partial(self._step, what))
        sqlite3.connect = functools.partial(self._connect, sqlite3.connect)
        sys.addaudithook(self._audit)

    def _entering(self):
        self._depth += 1

    def _leaving(self):
        self._depth -= 1
        if not self._depth:
            os.write(self._log, b"outside\n")

    def _connect(self, connect, *arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(self._statement)
        return connection

    def _statement(self, sql):
        if verb := re.match(r"\s*(INSERT|UPDATE|DELETE|BEGIN|COMMIT|CREATE|ALTER|PRAGMA)", sql):
            self._step(verb[1])

    def _audit(self, event, arguments):
        opens_a_file = (
            event == "open" and not isinstance(arguments[0], int) and arguments[0] != self._filler
        )
        if event in WRITES or (opens_a_file and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            self._step(event)

    def _step(self, what):
        if not self._depth:
            return
        places = (
            f"{module}:{frame.f_code.co_name}"
            for frame, _ in traceback.walk_stack(sys._getframe())
            if (module := frame.f_globals.get("__name__", "")).startswith("tiller")
            and module not in PLUMBING
        )
        site = f"{next(places, 'tiller.store:')} {what} for {next(places, '')}"
        os.write(self._log, f"{site}\n".encode())
        self._seen[site] += 1
        if (site, self._seen[site]) != self._fatal:
            return
        if self._filler:
            with suppress(OSError), open(self._filler, "wb", buffering=0) as file:
                while True:
                    file.write(bytes(1 << 20))
        elif self._delay:
            threading.Timer(self._delay, os.kill, [self._pid, signal.SIGKILL]).start()
        else:
            os.kill(self._pid, signal.SIGKILL)


def wrap(name, before, after=lambda: None):
    owner, attribute = re.fullmatch(r"(.*)[.:](\w+)", name).groups()
    function = getattr(owner := pkgutil.resolve_name(owner), attribute)

    def plain(*arguments, **options):
        before()
        try:
            return function(*arguments, **options)
        finally:
            after()

    async def awaited(*arguments, **options):
        before()
        try:
            return await function(*arguments, **options)
        finally:
            after()

    wrapper = awaited if inspect.iscoroutinefunction(function) else plain
    setattr(owner, attribute, functools.wraps(function)(wrapper))


def be_tiller(arguments, cwd, env, streams, steps, acts):
    from tiller_app.cli.main import main

    status = 70
    try:
        for number, path in enumerate(streams):
            os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_NOCTTY), number)
        os.chdir(cwd)
        os.environ.update(env, FORKED_TILLER=str(os.getpid()))
        sys.argv = ["tiller", *arguments]
        signal.alarm(HANG_SECONDS)
        if steps:
            Steps(**steps)
        if acts:
            pkgutil.resolve_name("support.kills.user:sit_down")(*acts)
        status = main()
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)


def survivors():
    """Orphans come to this process, so none can hide. Those that linger are named and killed."""
    deadline = time.monotonic() + LINGER_SECONDS
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)
    names = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            names.append(" ".join(process.cmdline()))
            process.kill()
    return names


def load():
    for room in ("tiller", "tiller_providers.acp", "tiller_providers.builtin", "tiller_app"):
        for module in pkgutil.walk_packages(importlib.import_module(room).__path__, f"{room}."):
            if not re.search(r"\.(browser|device|shipped|diagnosis|worker)\b", module.name):
                importlib.import_module(module.name)
    for name in ("sqlite_utils", "pydantic_ai.models.openai", "openai.resources.chat"):
        importlib.import_module(name)
    importlib.import_module("support.kills.user")


def serve():
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    load()
    for line in sys.stdin:
        if not (pid := os.fork()):
            be_tiller(**json.loads(line))
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(json.dumps([status, survivors()]), flush=True)


if __name__ == "__main__":
    serve()
