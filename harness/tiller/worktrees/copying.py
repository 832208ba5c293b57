"""Fills a new worktree with the files of the user's folder, byte for byte as they are now."""

import os
import shutil
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tiller.workspace.git import split
from tiller.workspace.project import repository_at
from tiller.worktrees.repository import UserGit

INCLUDE = ".worktreeinclude"
#: Workspaces: An untracked file for a worktree, in bytes. Only `.worktreeinclude` copies it.
MAX_UNTRACKED_BYTES = 100 << 20


class Copy:
    def __init__(self, git: UserGit, source: Path, project: Path, root: Path) -> None:
        self.too_large: list[str] = []
        self.links_out: list[str] = []
        self.nested: list[str] = []  # submodules and other repositories
        self._git = git
        self._source, self._project, self._root = source, project, root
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

    def take(self, wanted: dict[str, bool]) -> None:
        """Each path with whether it is copied whatever its size."""
        for path, whatever_its_size in wanted.items():
            self._git.check_stop()
            self._copy(path, whatever_its_size)

    def _files(self, top: Path) -> Iterator[tuple[str, bool]]:
        """Each with whether it is tracked."""
        listing = self._git.within(top).run(
            "ls-files", "-zt", "--cached", "--others", "--exclude-standard"
        )
        for entry in dict.fromkeys(split(listing)):
            path = os.path.join(top, os.fsdecode(entry[2:]).rstrip("/"))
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

    def _copy(self, path: str, whatever_its_size: bool) -> None:
        if not (self._is_real(os.path.dirname(path)) and os.path.lexists(path)):
            return
        status = os.lstat(path)
        if status.st_size > MAX_UNTRACKED_BYTES and not whatever_its_size:
            self.too_large.append(self._name(path))
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            target = os.path.join(self._root, self._name(path))
            self._make_folder(os.path.dirname(target))
            shutil.copy(path, target, follow_symlinks=False)

    def _name(self, path: str) -> str:
        return path.removeprefix(os.path.join(self._source, ""))
