"""Runs a program that talks to the user: in this terminal, or in a new one."""

import asyncio
import math
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from tiller.errors import TillerError

# Each with the flag after which it takes a command.
LINUX_TERMINALS = {
    "xdg-terminal-exec": "--",
    "x-terminal-emulator": "-e",
    "gnome-terminal": "--",
    "konsole": "-e",
    "xterm": "-e",
}


async def run_here(argv: list[str], env: Mapping[str, str], folder: Path | None = None) -> None:
    try:
        process = await asyncio.create_subprocess_exec(*argv, cwd=folder or Path.home(), env=env)
    except OSError as error:
        raise TillerError(f"Cannot run {argv[0]}: {error.strerror}. Reinstall it.") from error
    try:
        await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()


async def run_in_new_terminal(
    argv: list[str], env: Mapping[str, str], seconds: float | None, folder: Path | None = None
) -> None:
    """Wait until it ends, or for `seconds`. `env` is written to a file: put no key in it."""
    by_hand = f"Run this in a terminal: {shlex.join(argv)}"
    with tempfile.TemporaryDirectory(prefix="tiller-") as scratch:
        script = Path(scratch, "Tiller.command")
        if not (opener := terminal_command(script, sys.platform)):
            raise TillerError(f"No terminal program was found. {by_hand}")
        script.write_text(terminal_script(argv, env, folder), "utf-8")
        script.chmod(0o700)
        null = subprocess.DEVNULL
        # The window is the user's, and outlives Tiller.
        window = subprocess.Popen(
            opener, stdin=null, stdout=null, stderr=null, start_new_session=True
        )
        threading.Thread(target=window.wait, daemon=True).start()
        deadline = time.monotonic() + (seconds or math.inf)
        while script.exists() and time.monotonic() < deadline:
            if window.returncode and script.exists():
                raise TillerError(f"A terminal could not be opened. {by_hand}")
            await asyncio.sleep(0.1)


def terminal_script(argv: list[str], env: Mapping[str, str], folder: Path | None = None) -> str:
    """The script deletes itself when it ends or its window closes, which Tiller waits for."""
    command = shlex.join(["env", *(f"{name}={value}" for name, value in env.items()), *argv])
    enter = f"cd {shlex.quote(str(folder))} || exit" if folder else "cd"
    return f"#!/bin/sh\ntrap 'rm -f \"$0\"' EXIT\ntrap exit HUP INT TERM\n{enter}\n{command}\n"


def terminal_command(script: Path, platform: str) -> list[str] | None:
    if platform == "darwin":
        return ["/usr/bin/open", "-a", "Terminal", str(script)]
    for name, flag in LINUX_TERMINALS.items():
        if program := shutil.which(name):
            return [program, flag, str(script)]
    return None
