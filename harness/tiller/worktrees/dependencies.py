"""Gives a new worktree the project's installed packages, and says where it still differs."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from tiller.phrases import first_few
from tiller.workspace.git import shown
from tiller.workspace.worktree_paths import WorktreePaths, is_venv

_PACKAGE_FOLDERS = ("node_modules", "vendor", "Pods")


def connect(workspace: Path, env: Mapping[str, str]) -> list[str]:
    """After the set-up command and before any agent. Returns warnings for the user."""
    if not ((paths := WorktreePaths.of(workspace)) and paths.sources):
        return []
    source = paths.sources[0]
    folders = {source, source / workspace.relative_to(paths.root)}
    warnings = []
    try:
        for venv in (file.parent for folder in folders for file in folder.glob("*/pyvenv.cfg")):
            _add_venv(paths, venv, paths.root / venv.relative_to(source))
        if links := [link for link in _links(paths.root) if not _mend_link(paths, link)]:
            names = first_few([shown(bytes(link.relative_to(paths.root))) for link in links], 5)
            warnings.append(
                f"These links lead to your folder's files, not the worktree's: {names}."
            )
    except OSError as error:
        warnings.append(f"The project's packages may be missing here: {error.strerror}.")
    installed = (
        (folder / name).relative_to(source) for folder in folders for name in _PACKAGE_FOLDERS
    )
    if absent := [
        str(n) for n in installed if (source / n).is_dir() and not (paths.root / n).exists()
    ]:
        warnings.append(
            f"The worktree has no {first_few(sorted(absent), 5)}, which git ignores. "
            "A set-up command, such as `npm ci`, can install packages in each new worktree."
        )
    if shared := paths.variables_left(env):
        warnings.append(
            f"Commands here still use ignored files in your folder, by {first_few(shared, 5)}. "
            "What was built there does not have this task's changes."
        )
    return warnings


def _add_venv(paths: WorktreePaths, venv: Path, place: Path) -> None:
    """Under the same name, so that `.venv/bin/pytest` works."""
    if not is_venv(venv) or is_venv(place) or place.is_symlink():
        return
    if (place / "pyvenv.cfg").exists():  # .worktreeinclude copies one without its interpreter
        shutil.rmtree(place)
    if not place.exists():
        layer = paths.layer_of(venv)  # it holds what the set-up command installed
        paths.layer_venv(layer if layer.exists() else venv, place)


def _links(root: Path) -> Iterator[Path]:
    for entry in list(os.scandir(root)):
        if entry.is_symlink():
            yield Path(entry)
        elif entry.is_dir() and not os.path.exists(os.path.join(entry, "pyvenv.cfg")):
            yield from _links(Path(entry))


def _mend_link(paths: WorktreePaths, link: Path) -> bool:
    """False if it leads to the user's own code, and cannot change without being applied."""
    target, name = Path(os.path.realpath(link)), link.relative_to(paths.root)
    if (
        link.name == "node_modules"
        and target.is_dir()
        and not (paths.sources[0] / name).is_symlink()
    ):
        packages = {each: _own_code(paths, each) for each in _packages(target)}
        if any(packages.values()):
            link.unlink()
            for package, own in packages.items():
                (place := link / package.relative_to(target)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                place.symlink_to(own or package)
    elif own := _own_code(paths, link):
        if "node_modules" not in name.parts:
            return False
        link.unlink()
        link.symlink_to(own)
    return True


def _packages(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        is_group = entry.name.startswith(("@", ".bin")) and entry.is_dir()
        yield from entry.iterdir() if is_group else [entry]


def _own_code(paths: WorktreePaths, link: Path) -> Path | None:
    """The worktree's copy of what a link leads to in the user's folder, as for a workspace."""
    place = paths.counterpart(os.path.realpath(link))
    if not place or "node_modules" in place.relative_to(paths.root).parts:
        return None
    return place if place.exists() and place.resolve() == place else None
