"""Finds the files in a project that an agent would load as its own settings."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tiller.workspace.file_list import file_names
from tiller_providers.rpc.fields import Json

_DOTENV_BYTES = 1 << 20
_ASSIGNMENT = r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:]"


def present(names: list[str], workspace: Path) -> list[str]:
    folders = _project_folders(workspace)
    return [name for name in names if any(os.path.exists(folder / name) for folder in folders)]


def present_below(names: list[str], workspace: Path) -> list[str]:
    if not names:
        return []
    tops = {Path(name).parts[0] for name in names}
    marked = re.compile(f"(?i)(.*/)(?:{'|'.join(map(re.escape, tops))})(?:/|$)")
    folders = {found[1] for file in file_names(workspace) if (found := marked.match(file))}
    return [n for n in names if any(os.path.exists(workspace / each / n) for each in folders)]


def read_dotenv(name: str, workspace: Path) -> tuple[Path | None, list[str]]:
    """The nearest file of that name, and the names of the variables that it sets."""
    files = (folder / name for folder in _project_folders(workspace))
    if file := next(filter(os.path.isfile, files), None):
        with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as text:
            return file, re.findall(_ASSIGNMENT, text.read(_DOTENV_BYTES))
    return None, []


def untrusted_folders(workspace: Path) -> Json:
    marks = {str(folder): {"trust_level": "untrusted"} for folder in _project_folders(workspace)}
    return {"projects": marks}


def _project_folders(workspace: Path) -> list[Path]:
    """It and those above it. What lies in the home folder is the user's own."""
    home = Path.home().resolve()
    above = [folder for folder in workspace.parents if not home.is_relative_to(folder)]
    return [] if workspace == home else [workspace, *above]
