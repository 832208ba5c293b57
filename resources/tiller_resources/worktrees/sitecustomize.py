"""Makes a Python that runs in a worktree import the worktree's code.

An editable install names the user's own folder, by a .pth file, an import hook or links. Tiller
copies this file beside a worktree and appends a call of `install`. It must run on any Python 3.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from typing import Any

_INSTALLED = {"site-packages", "dist-packages", "__pypackages__"}


class WorktreeFinder:
    """Asks the other finders, and moves an answer that lies in the user's folder."""

    def __init__(self, root: str, sources: list[str]) -> None:
        self.worktree, self._sources = root, sources
        prefixes = (os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix))
        inner = (each for each in prefixes if any(each.startswith(s + "/") for s in sources))
        self._left_alone = tuple(each + "/" for each in (root, *inner))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None) or self._generated(name, path)
        if spec is None:
            return None
        if not (spec.has_location and spec.origin):
            folders = list(spec.submodule_search_locations or ())
            if any(map(self.moved, folders)):  # a namespace package
                spec.submodule_search_locations = [self.moved(each) or each for each in folders]
            return spec
        if not (moved := self.moved(spec.origin)):
            return spec
        if os.path.exists(moved):
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, moved)
        if _is_ignored(spec.origin):
            return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def moved(self, path: str) -> str | None:
        """The worktree's place for a path in the user's own code."""
        real = os.path.realpath(path) + "/"
        for source in () if real.startswith(self._left_alone) else self._sources:
            inside = real[len(source) :]
            if real.startswith(source + "/") and _INSTALLED.isdisjoint(inside.split("/")):
                return self.worktree + inside[:-1]
        return None

    def _generated(self, name: str, path: Any) -> ModuleSpec | None:
        """A module that git ignores, such as _version.py or a compiled one, is not copied."""
        ours = [each for each in path or () if each.startswith(self.worktree + "/")]
        theirs = [source + each[len(self.worktree) :] for each in ours for source in self._sources]
        spec = PathFinder.find_spec(name, theirs)
        return spec if spec and spec.origin and _is_ignored(spec.origin) else None


def install(root: str, sources: list[str]) -> None:
    if any(getattr(finder, "worktree", None) == root for finder in sys.meta_path):
        return
    finder = WorktreeFinder(root, sources)
    # The user's entry stays behind the worktree's, since it may hold the package's metadata.
    entries = (each for entry in sys.path for each in (finder.moved(entry), entry))
    sys.path[:] = dict.fromkeys(entry for entry in entries if entry is not None)
    sys.meta_path.insert(0, finder)


def _is_ignored(path: str) -> bool:
    import subprocess

    folder, name = os.path.split(os.path.realpath(path))
    command = ["git", "check-ignore", "-q", "--", name]
    return subprocess.call(command, cwd=folder, stderr=subprocess.DEVNULL) == 0


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_the_one_that_this_hides()
