"""Where Tiller keeps its data.

The app and the terminal must agree on the folder, though only the terminal has the shell's
variables. So XDG_DATA_HOME does not move it. Earlier releases did follow that variable, and a
folder that they filled is adopted where it is: a note in the usual folder points to it.
"""

import os
import sys
from contextlib import closing, suppress
from pathlib import Path

from tiller.base.files import write_atomically
from tiller.errors import StoreError

_ADOPTED, _SHELL_HOME = "adopted-folder", "shell-home"  # notes that hold a path


def data_folder(*parts: str) -> Path:
    """The data folder, or a folder in it, created readable by its owner alone."""
    if override := os.environ.get("TILLER_HOME"):
        root = Path(os.path.expanduser(override)).absolute()
    else:
        root = Path(_read_note(_ADOPTED) or _adopt())
    folder = root.joinpath(*parts)
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if root.stat().st_mode & 0o077:
            root.chmod(root.stat().st_mode & 0o700)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(
            f"Cannot use the data folder {root}: {error.strerror}. "
            "Fix that, or set TILLER_HOME to another folder."
        ) from error
    return folder


def worktrees_folder() -> Path:
    """Outside the data folder, which is closed to agents, and whose name on a Mac has a space."""
    if os.environ.get("TILLER_HOME"):
        return Path(f"{data_folder().resolve()}-worktrees").resolve()
    return (Path.home() / ".tiller/worktrees").resolve()


def other_data_folders() -> list[Path]:
    """The places, besides the one in use, where this user has or had a data folder."""
    places = [_usual_folder(), _xdg_folder(), _read_note(_ADOPTED)]
    found = {os.path.realpath(place) for place in places if place and os.path.isdir(place)}
    return sorted(map(Path, found - {os.path.realpath(data_folder())}))


def tasks_left_elsewhere() -> str | None:
    """Says where tasks are that no longer show, now that the app and the terminal share a folder.

    Two folders are never merged, since each has its own hash chain of receipts.
    """
    if os.environ.get("TILLER_HOME", "") in ("", remembered_shell_home()):
        for folder in other_data_folders():
            if _task_count(folder) > 0:
                return (
                    f"The app and the terminal share the data folder {data_folder()}. "
                    f"Earlier tasks and settings are still in {folder}: to open them, "
                    "start Tiller from a terminal with TILLER_HOME set to that folder."
                )
    return None


def remembered_shell_home() -> str:
    """TILLER_HOME as the login shell last gave it."""
    return _read_note(_SHELL_HOME)


def remember_shell_home(value: str) -> None:
    if value != remembered_shell_home():
        _write_note(_SHELL_HOME, value)


def _usual_folder() -> Path:
    parent = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    return Path.home() / parent / "Tiller"


def _xdg_folder() -> Path | None:
    parent = os.environ.get("XDG_DATA_HOME", "").strip()
    return Path(parent, "Tiller") if os.path.isabs(parent) else None


def _adopt() -> Path:
    """Choose, once, the folder with more tasks. The other stays as it is."""
    usual, xdg = _usual_folder(), _xdg_folder()
    if not xdg or xdg == usual or not os.path.isdir(xdg):
        return usual
    chosen, other = sorted([usual, xdg], key=_fullness, reverse=True)
    with suppress(OSError):
        settings = (other / "config.toml").read_bytes()
        if not (chosen / "config.toml").exists():
            write_atomically(chosen / "config.toml", settings)
    _write_note(_ADOPTED, str(chosen))
    return chosen


def _fullness(folder: Path) -> tuple[int, bool]:
    return _task_count(folder), os.path.exists(folder / "config.toml")


def _task_count(folder: Path) -> int:
    """Asks SQLite directly, since opening the store would migrate a folder that is not in use."""
    import sqlite3

    address = f"{(folder / 'tasks.db').as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            return int(database.execute("select count(*) from tasks").fetchone()[0])
    except sqlite3.Error:
        return 0


def _read_note(name: str) -> str:
    try:
        return os.fsdecode((_usual_folder() / name).read_bytes()).strip("\r\n")
    except OSError:
        return ""


def _write_note(name: str, path: str) -> None:
    with suppress(OSError):
        _usual_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(_usual_folder() / name, os.fsencode(path))
