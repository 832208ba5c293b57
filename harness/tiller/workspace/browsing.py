"""Reads a workspace's files and folders for the user to look at. Nothing outside it is opened."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tiller.errors import TillerError
from tiller.workspace.spelling import folded, real_path

#: Workspaces: A file that the window's viewer shows, in bytes.
MAX_VIEWED_BYTES = 64 << 20
_SNIFFED = 8000  # bytes, as git does
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Contents(NamedTuple):
    path: str  # from the workspace's top, with links followed
    stamp: tuple[int, int, int]  # differs once the file does
    size: int
    data: str | bytes | None  # bytes for a binary file, and None for one that is too large


def inside(workspace: Path, name: str) -> str | None:
    """Its path from the top, with links followed. None if that leads out of the workspace."""
    try:
        root = os.path.join(os.path.realpath(workspace), "")
        path = os.path.join(root, os.path.expanduser(name) if name[:2] == "~/" else name)
        # Even a look at another place could mount a server, or make macOS ask the user.
        if not folded(f"{os.path.normpath(path)}/").startswith(
            (folded(root), folded(f"{workspace}/"))
        ):
            return None
        path = os.path.realpath(path)
        if not f"{path}/".startswith(root) and folded(path).startswith(folded(root)):
            root, path = os.path.join(real_path(root), ""), str(real_path(path))
    except (OSError, ValueError):
        return None
    return path[len(root) :] if f"{path}/".startswith(root) else None


def read(workspace: Path, name: str, known: Contents | None = None) -> Contents:
    """Returns `known` itself if the file is as it was."""
    with _opened(workspace, name) as (path, descriptor):
        facts = os.fstat(descriptor)
        if not stat.S_ISREG(facts.st_mode):
            raise TillerError(f"{name} is not a regular file.")
        stamp = (facts.st_ino, facts.st_ctime_ns, facts.st_size)
        if known and (known.path, known.stamp) == (path, stamp):
            return known
        if facts.st_size > MAX_VIEWED_BYTES:
            return Contents(path, stamp, facts.st_size, None)
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(facts.st_size)
    return Contents(path, stamp, len(data), _decoded(data))


def list_folder(workspace: Path, name: str) -> list[str]:
    """Its folders, each with a slash at the end, and then its files."""
    with _opened(workspace, name) as (_, descriptor), os.scandir(descriptor) as entries:
        names = [entry.name + "/" * _is_folder(entry) for entry in entries if entry.name != ".git"]
    return sorted(names, key=lambda name: (name[-1] != "/", name.rstrip("/").casefold()))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # such as a link to itself
        return False


@contextmanager
def _opened(workspace: Path, name: str) -> Iterator[tuple[str, int]]:
    """Opens one part at a time, so that a link which an agent makes meanwhile is not followed."""
    if (path := inside(workspace, name)) is None:
        raise TillerError(f"{name} leads outside this task's folder, so it is not opened.")
    descriptors: list[int] = []
    try:
        descriptors.append(os.open(workspace, os.O_RDONLY))
        for part in filter(None, path.split("/")):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a pipe would wait for a writer
            descriptors.append(os.open(part, flags, dir_fd=descriptors[-1]))
        yield path, descriptors[-1]
    except OSError as error:
        raise TillerError(f"Cannot open {name or workspace}: {error.strerror}.") from error
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _decoded(data: bytes) -> str | bytes:
    is_utf16 = data.startswith(_UTF16)
    if not is_utf16 and b"\0" in data[:_SNIFFED]:
        return data
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    return text.replace("\r\n", "\n") if "\r" in text else text
