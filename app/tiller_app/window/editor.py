"""Opens a file as text. The system's own choice could run a file that an agent wrote."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from tiller.errors import TillerError
from tiller.system.environment import user_environment

_AT_LINE = {
    "code": ("--goto", "{file}:{line}"),
    "cursor": ("--goto", "{file}:{line}"),
    "zed": ("{file}:{line}",),
    "subl": ("{file}:{line}",),
    "idea": ("--line", "{line}", "{file}"),
    "pycharm": ("--line", "{line}", "{file}"),
    "bbedit": ("+{line}", "{file}"),
    "gnome-text-editor": ("{file}",),
    "gedit": ("+{line}", "{file}"),
    "kate": ("--line", "{line}", "{file}"),
}


async def find_editor(file: Path, line: int) -> list[str]:
    if not os.path.lexists(file):
        raise TillerError(f"{file.name} is no longer there.")
    return editor_command(file, line, await user_environment(), sys.platform)


def editor_command(file: Path, line: int, env: Mapping[str, str], platform: str) -> list[str]:
    """The editor that VISUAL or EDITOR names, if it has windows; else the first one installed."""
    named = [word for key in ("VISUAL", "EDITOR") for word in env.get(key, "").split()[:1]]
    for editor in [*named, *_AT_LINE]:
        words = _AT_LINE.get(os.path.basename(editor))
        if words and (program := shutil.which(editor, path=env.get("PATH"))):
            return [program, *(word.format(file=file, line=line) for word in words)]
    if platform == "darwin":
        return ["/usr/bin/open", "-t", str(file)]
    raise TillerError(f"No editor was found. Put one of these on PATH: {', '.join(_AT_LINE)}.")
