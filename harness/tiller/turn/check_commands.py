"""A project's check command: the one that its files suggest, and the one that the user set."""

import re
import tomllib
from pathlib import Path

from msgspec import Struct, convert

from tiller.store.database import KeyValues
from tiller_resources import FOLDER

READ_BYTES = 200_000


class _Sign(Struct):
    command: str
    files: dict[str, str]  # each must exist, and hold its pattern


def propose(project: Path) -> str | None:
    table = tomllib.loads((FOLDER / "checks.toml").read_text("utf-8"))
    for sign in convert(table["proposals"], list[_Sign]):
        if all(_holds(project / name, pattern) for name, pattern in sign.files.items()):
            return sign.command
    return None


def _holds(path: Path, pattern: str) -> bool:
    if not pattern or not path.is_file():
        return not pattern and path.exists()
    try:
        with path.open("rb") as file:
            return bool(re.search(pattern.encode(), file.read(READ_BYTES), re.MULTILINE))
    except OSError:
        return False


class ProjectChecks:
    """Each project's check command. Only the user sets one; a repository cannot."""

    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    def get(self, project: str) -> str | None:
        """None until the user has answered; empty where they want no check."""
        return self._memos.get(f"check:{project}", str)

    def set(self, project: str, command: str) -> None:
        self._memos.put(f"check:{project}", command.strip())
