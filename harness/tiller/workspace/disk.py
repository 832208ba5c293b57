"""Reads and replaces a folder's files without ever following a link."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tiller.workspace.differences import with_parents
from tiller.workspace.shadow import MAX_FILE_BYTES
from tiller.workspace.spelling import Spellings, folded
from tiller.workspace.versions import FILE, LINK, PROGRAM, Version

_DRAFT = b".tiller-rewrite.tmp"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Unreadable(OSError):
    """The path holds something that no checkpoint can store."""


class Disk:
    def __init__(self, folder: Path, names: Collection[bytes]) -> None:
        """`names` are all that will be asked about."""
        self._folder = folder
        places = {place for name in names for place in with_parents(name)}
        counts = Counter(map(folded, places))
        # A disk that ignores letter case gives one file for both names of such a rename.
        self._respelled = {place for place in places if counts[folded(place)] > 1}
        self._twins = {
            name for name, count in Counter(map(folded, set(names))).items() if count > 1
        }

    def read(self, name: bytes) -> Version | None:
        """None where there is no file or link of that name."""
        try:
            with self._parent(name) as (folder, leaf):
                return self._read(folder, leaf) if self._is_so_spelled(name) else None
        except OSError as error:
            if error.errno in _NOT_THERE:
                return None
            raise Unreadable(error.errno, error.strerror) from error

    def obstacles(self, name: bytes) -> Iterator[bytes]:
        """What must go before a file can have this name."""
        base, parts = os.path.join(bytes(self._folder), b""), name.split(b"/")
        for count in range(1, len(parts) + 1):
            part = b"/".join(parts[:count])
            if os.path.islink(base + part) or not os.path.isdir(base + part):
                if os.path.lexists(base + part):
                    yield self._on_disk(part)
                return
        for folder, folders, files in os.walk(base + self._on_disk(name)):
            links = [inner for inner in folders if os.path.islink(os.path.join(folder, inner))]
            yield from (os.path.join(folder, leaf)[len(base) :] for leaf in files + links)

    def replace(self, name: bytes, old: Version | None, new: Version | None) -> bool:
        """Replace a file atomically, and only if it still holds `old`."""
        if new is None:
            if is_as_expected := self.read(name) == old:
                with self._parent(name) as (folder, leaf):
                    os.unlink(leaf, dir_fd=folder)
                self._prune(name)
            return is_as_expected
        with self._parent(name, create=True) as (folder, leaf):
            try:
                _write_draft(folder, new)
                if is_as_expected := self.read(name) == old and (
                    bool(old) or not any(self.obstacles(name))
                ):
                    _remove_empty_folders(folder, leaf)
                    os.rename(_DRAFT, leaf, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                _remove_draft(folder)
        return is_as_expected

    def move(self, name: bytes, new_name: bytes) -> bool:
        """Move a file or a folder, and only if nothing else has the new name."""
        if any(
            other != name and not other.startswith(name + b"/")
            for other in self.obstacles(new_name)
        ):
            return False
        with (
            self._parent(name) as (source, leaf),
            self._parent(new_name, create=True) as (target, new_leaf),
        ):
            if folded(name) != folded(new_name):
                _remove_empty_folders(target, new_leaf)
            os.rename(leaf, new_leaf, src_dir_fd=source, dst_dir_fd=target)
        self._prune(name)
        return True

    def exists(self, name: bytes) -> bool:
        return os.path.lexists(self._folder / os.fsdecode(name)) and self._is_so_spelled(name)

    def tidy(self, name: bytes) -> None:
        """Remove the temporary files that a kill in mid-write left."""
        with suppress(OSError), self._parent(name) as (folder, _):
            os.unlink(_DRAFT, dir_fd=folder)
            self._prune(name)

    @contextmanager
    def _parent(self, name: bytes, *, create: bool = False) -> Iterator[tuple[int, bytes]]:
        *parts, leaf = name.split(b"/")
        folder = os.open(self._folder, _FOLDER)
        try:
            for count, part in enumerate(parts, 1):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                    if (place := b"/".join(parts[:count])) in self._respelled:
                        listed = os.path.basename(self._on_disk(place))
                        os.rename(listed, part, src_dir_fd=folder, dst_dir_fd=folder)
                folder, outer = os.open(part, _FOLDER, dir_fd=folder), folder
                os.close(outer)
            yield folder, leaf
        finally:
            os.close(folder)

    def _read(self, folder: int, leaf: bytes) -> Version | None:
        status = os.lstat(leaf, dir_fd=folder)
        if stat.S_ISDIR(status.st_mode):
            return None
        if stat.S_ISLNK(status.st_mode):
            return Version(LINK, os.readlink(leaf, dir_fd=folder))
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            raise Unreadable(errno.EFBIG, "Too large, or not a file")
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(leaf, flags, dir_fd=folder), "rb") as file:
            mode = PROGRAM if status.st_mode & stat.S_IXUSR else FILE
            return Version(mode, file.read(), stat.S_IMODE(status.st_mode))

    def _is_so_spelled(self, name: bytes) -> bool:
        return folded(name) not in self._twins or self._on_disk(name) == name

    def _on_disk(self, name: bytes) -> bytes:
        return Spellings(self._folder).on_disk(name)

    def _prune(self, name: bytes) -> None:
        with suppress(OSError):
            while name := os.path.dirname(name):
                with self._parent(name) as (folder, leaf):
                    os.rmdir(leaf, dir_fd=folder)


def _write_draft(folder: int, version: Version) -> None:
    _remove_draft(folder)
    if version.mode == LINK:
        os.symlink(version.content, _DRAFT, dir_fd=folder)
        return
    is_program, kept = version.mode == PROGRAM, version.permissions
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(_DRAFT, flags, 0o777 if is_program else 0o666, dir_fd=folder), "wb") as file:
        if kept is not None:
            if bool(kept & stat.S_IXUSR) != is_program:
                kept = kept | (kept & 0o444) >> 2 if is_program else kept & ~0o111
            os.fchmod(file.fileno(), kept)
        file.write(version.content)


def _remove_draft(folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_DRAFT, dir_fd=folder)


def _remove_empty_folders(folder: int, leaf: bytes) -> None:
    """Raises if the name is a folder that holds anything else."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(leaf, dir_fd=folder).st_mode):
            for _, inner, _, outer in os.fwalk(leaf, topdown=False, dir_fd=folder):
                for name in inner:
                    os.rmdir(name, dir_fd=outer)
            os.rmdir(leaf, dir_fd=folder)
