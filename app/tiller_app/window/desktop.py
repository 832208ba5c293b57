"""The terminal and the file manager, as each system starts them."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import QProcess, QProcessEnvironment, QUrl
from PySide6.QtGui import QDesktopServices

from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.system.terminal import LINUX_TERMINALS
from tiller_app.window.bridge import Bridge

_MAC_TERMINALS = {"iTerm.app": "iTerm", "ghostty": "Ghostty", "WarpTerminal": "Warp"}


def terminal_command(
    folder: str, chosen: str | None, env: Mapping[str, str], system: str = sys.platform
) -> list[str]:
    """To be run in the folder."""
    if system == "darwin":
        application = chosen or _MAC_TERMINALS.get(env.get("TERM_PROGRAM", ""), "Terminal")
        return ["/usr/bin/open", "-a", application, folder]
    installed = (name for name in LINUX_TERMINALS if shutil.which(name, path=env.get("PATH")))
    try:
        return shlex.split(chosen or env.get("TERMINAL") or next(installed, "")) or ["xterm"]
    except ValueError as error:
        raise TillerError(f"Cannot read the terminal's command: {error}.") from error


def reveal_command(file: Path, system: str = sys.platform) -> list[str]:
    """`file` is absolute. It is never opened itself, since that could run it."""
    if system == "darwin":
        return ["/usr/bin/open", "-R", str(file)]
    return ["xdg-open", str(file.parent)]


def reveal(file: Path) -> None:
    if not start(command := reveal_command(file), "/"):
        raise TillerError(f"Cannot start {command[0]} to show {file}.")


def open_terminal(folder: str, chosen: str | None, env: Mapping[str, str]) -> None:
    if not os.path.isdir(folder):
        raise TillerError(f"There is no folder {folder} to open a terminal in.")
    command = terminal_command(folder, chosen, env)
    if not start(command, folder):
        raise TillerError(
            f"Cannot start {command[0]}. Name your terminal in Settings, under Appearance."
        )


def start(command: list[str], folder: str) -> bool:
    """It is the user's from here on, and outlives the window."""
    if not (program := shutil.which(command[0])):
        return False
    process, environment = QProcess(), QProcessEnvironment.systemEnvironment()
    environment.insert("PWD", folder)
    process.setProgram(program)
    process.setArguments(command[1:])
    process.setWorkingDirectory(folder)
    process.setProcessEnvironment(environment)
    process.setStandardInputFile(QProcess.nullDevice())
    process.setStandardOutputFile(QProcess.nullDevice())
    process.setStandardErrorFile(QProcess.nullDevice())
    return bool(process.startDetached())


def show_data_folder(bridge: Bridge, *parts: str) -> None:
    """The folder is made on a thread, and only once the login shell has said where it is."""
    bridge.in_thread(data_folder, *parts).then(
        lambda folder: QDesktopServices.openUrl(QUrl.fromLocalFile(folder))
    )
