"""The folder that a user names as a workspace, and the one that a worktree was made from."""

import os
from collections.abc import Iterator
from pathlib import Path

from tiller.base.paths import data_folder, worktrees_folder
from tiller.errors import UsageError
from tiller.workspace.spelling import real_path

NOTE = ".tiller-origin"


def workspace_at(folder: Path | str) -> Path:
    """Its real path, as the disk spells it. Raises UsageError where no task can work in it."""
    try:
        path = str(real_path(os.path.expanduser(folder)))
        path.encode()
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted. Change to another.") from None
    except UnicodeEncodeError:
        raise UsageError(f"The name of the folder {path} is not UTF-8. Rename it.") from None
    if not os.path.isdir(path):
        raise UsageError(f"There is no folder {path}. Choose one that exists.")
    if not os.access(path, os.R_OK | os.X_OK):
        raise UsageError(f"You may not open the folder {path}. Fix its permissions.")
    if data_folder().samefile(path):  # an agent could rewrite its own permissions there
        raise UsageError(f"{path} is Tiller's own data folder. Choose a project's folder.")
    return Path(path)


def note_origin(workspace: Path, origin: Path) -> None:
    """Records it beside the worktree, where no agent can write. An earlier record is kept."""
    if worktrees_folder() in workspace.parents and not (note := _note_of(workspace)).exists():
        note.write_bytes(os.fsencode(origin.resolve()))


def origins_of(workspace: Path) -> Iterator[Path]:
    """The nearest first: a lane's may be a worktree itself."""
    while worktrees_folder() in workspace.parents and (note := _note_of(workspace)).is_file():
        yield (workspace := Path(os.fsdecode(note.read_bytes())))


def _note_of(workspace: Path) -> Path:
    folder = worktrees_folder()
    return folder / workspace.relative_to(folder).parts[0] / NOTE
