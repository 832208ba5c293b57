"""Finds the user's own repository and its branch."""

import asyncio
import os
from pathlib import Path

from msgspec import Struct

from tiller.errors import TillerError
from tiller.workspace.git import Git, shown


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
