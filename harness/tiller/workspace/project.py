"""The folder that a user names as a workspace, and the repository and branch that it is in."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from tiller.base.paths import data_folder, worktrees_folder
from tiller.errors import TillerError, UsageError
from tiller.workspace.git import Git, shown
from tiller.workspace.spelling import real_path


class Repository(Struct):
    top: Path
    git_dir: Path  # holds the index and HEAD
    common_dir: Path  # holds the objects, settings and hooks; another folder in a linked worktree


def repository_at(top: Path) -> Repository | None:
    """The repository whose top folder this is. Found without starting git."""
    git_dir = follow_pointer(top / ".git") or top / ".git"
    if not os.path.isfile(git_dir / "HEAD"):
        return None
    return Repository(top, git_dir, follow_pointer(git_dir / "commondir") or git_dir)


def repository_of(folder: Path) -> Repository | None:
    return next(filter(None, map(repository_at, [folder, *folder.parents])), None)


def folders_from_top(folder: Path) -> list[Path]:
    """From the top of its repository down to `folder`. Outside one, that folder alone."""
    top = repository.top if (repository := repository_of(folder)) else folder
    return [each for each in [*reversed(folder.parents), folder] if each.is_relative_to(top)]


def follow_pointer(file: Path) -> Path | None:
    """Where one of git's one-line pointer files leads."""
    line = read_small(file).removeprefix(b"gitdir: ").rstrip(b"\r\n")
    if not line or b"\0" in line:
        return None
    return Path(os.path.realpath(file.parent / os.fsdecode(line)))


def read_small(file: Path) -> bytes:
    """One of git's own files. Empty if it is missing, unreadable or not a regular file."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return b""
    with file.open("rb") as opened:
        return opened.read(1 << 20)


async def branch(workspace: Path) -> str | None:
    """The branch that is checked out. None outside a repository and on a detached head."""
    try:
        name = await asyncio.to_thread(Git(5).ask, "symbolic-ref", "-q", "HEAD", cwd=workspace)
    except (TillerError, OSError):
        return None
    return shown(os.fsencode(name)).removeprefix("refs/heads/") or None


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
    """The folders that a worktree was made from, nearest first. A lane has more than one."""
    while worktrees_folder() in workspace.parents and (note := _note_of(workspace)).is_file():
        yield (workspace := Path(os.fsdecode(note.read_bytes())))


def _note_of(workspace: Path) -> Path:
    folder = worktrees_folder()
    return folder / workspace.relative_to(folder).parts[0] / NOTE
