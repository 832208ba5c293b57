"""Fills a new worktree with the user's files."""

import os
import shutil
import stat
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tiller.changes.worktrees.repository import UserGit
from tiller.system.clones import clone
from tiller.workspace.git import split
from tiller.workspace.project import repository_at

INCLUDE = ".worktreeinclude"
#: Workspaces: An untracked file for a worktree, in bytes. Only `.worktreeinclude` copies it.
MAX_UNTRACKED_BYTES = 100 << 20
PACKAGE_FOLDERS = ("node_modules", "vendor", "Pods")
_THREADS, _BATCH = 4, 500  # files


class Copy:
    """Byte for byte. Where the disk can clone, installed packages cost no space and come too."""

    def __init__(self, git: UserGit, source: Path, project: Path, root: Path) -> None:
        self.too_large: list[str] = []
        self.links_out: list[str] = []
        self.nested: list[str] = []  # submodules and other repositories
        self._git = git
        self._source, self._project, self._root = source, project, root
        self._base, self._target = os.path.join(source, ""), os.path.join(root, "")
        self._may_clone = True  # until the disk refuses
        self._is_real = cache(lambda folder: os.path.realpath(folder) == folder)
        self._make_folder = cache(lambda folder: os.makedirs(folder, exist_ok=True))

    def run(self) -> None:
        wanted = dict(self._files(self._source))
        for path in self._included():
            if os.path.islink(path) and self._project not in Path(os.path.realpath(path)).parents:
                if path not in wanted:
                    self.links_out.append(self._name(path))
                continue
            wanted[path] = True
            # An ignore file that hides itself must come along, or what it hides would show.
            folders = (p for p in Path(path).parents if p.is_relative_to(self._source))
            wanted |= {str(folder / ".gitignore"): True for folder in folders}
        self.take(wanted)
        if self._may_clone:
            self.take({path: True for path in self._packages() if path not in wanted})

    def take(self, wanted: dict[str, bool]) -> None:
        """`wanted` maps each path to whether it is copied whatever its size."""
        files = list(wanted.items())

        def batch(start: int) -> None:
            for path, whatever_its_size in files[start : start + _BATCH]:
                self._git.check_stop()
                self._copy(path, whatever_its_size)

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(batch, range(0, len(files), _BATCH)))

    def _files(self, top: Path) -> Iterator[tuple[str, bool]]:
        """Yields each file, and whether it is tracked."""
        listing = self._git.within(top).run(
            "ls-files", "-zt", "--cached", "--others", "--exclude-standard"
        )
        base = os.path.join(top, "")
        for entry in dict.fromkeys(split(listing)):
            path = base + os.fsdecode(entry[2:]).rstrip("/")
            if os.path.isdir(path) and self._is_real(path):
                self._make_folder(str(self._root / self._name(path)))
                if repository_at(Path(path)):
                    self.nested.append(self._name(path))
                    yield from self._files(Path(path))
            else:
                yield path, entry[:1] != b"?"

    def _included(self) -> list[str]:
        if not any((folder / INCLUDE).is_file() for folder in (self._source, self._project)):
            return []
        listing = self._git.within(self._project).run(
            "ls-files", "-z", "--others", "--ignored", f"--exclude-per-directory={INCLUDE}"
        )
        return [os.path.join(self._project, os.fsdecode(name)) for name in split(listing)]

    def _packages(self) -> Iterator[str]:
        listing = self._git.within(self._source).run(
            "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        for name in map(os.fsdecode, split(listing)):
            if name.endswith("/") and os.path.basename(name[:-1]) in PACKAGE_FOLDERS:
                for parent, folders, files in os.walk(self._base + name[:-1]):
                    yield from (f"{parent}/{each}" for each in folders + files)

    def _copy(self, path: str, whatever_its_size: bool) -> None:
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        is_link = stat.S_ISLNK(status.st_mode)
        if not (
            (is_link or stat.S_ISREG(status.st_mode)) and self._is_real(path.rpartition("/")[0])
        ):
            return
        if status.st_size > MAX_UNTRACKED_BYTES and not whatever_its_size:
            self.too_large.append(self._name(path))
            return
        target = self._target + self._name(path)
        self._make_folder(target.rpartition("/")[0])
        if os.path.lexists(target):  # git tracks two spellings of one file
            return
        if is_link:
            os.symlink(os.readlink(path), target)
        elif not (self._may_clone and clone(path, target)):
            self._may_clone = False
            shutil.copyfile(path, target)
            os.chmod(target, status.st_mode)

    def _name(self, path: str) -> str:
        return path.removeprefix(self._base)
