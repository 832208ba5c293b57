"""Readies a worktree for its first turn."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from tiller.base.formatting import first_few
from tiller.base.ids import new_id
from tiller.changes.worktrees.copying import PACKAGE_FOLDERS
from tiller.model.events import Event, Notice, ToolCall
from tiller.model.task import Task
from tiller.permissions.scratch import Scratch
from tiller.permissions.shell import run_command
from tiller.store.projects import Worktree, Worktrees
from tiller.store.tasks import TaskStore
from tiller.system.environment import user_environment
from tiller.workspace.git import shown
from tiller.workspace.worktree_paths import WorktreePaths, is_venv

MAX_SECONDS = 20 * 60
OUTPUT_LIMIT = 8_000


async def set_up(tasks: TaskStore, task: Task, emit: Callable[[Event], None]) -> None:
    """Run the project's set-up once. If it is stopped, the next turn runs it again."""
    worktrees = Worktrees(tasks.database)
    worktree = worktrees.at(task.workspace)
    if worktree is None or worktree.is_set_up:
        return
    emit(Notice(f"Working in a new worktree of your folder, on the branch {worktree.branch}."))
    for remark in worktree.remarks:
        emit(Notice(remark, "warning"))
    started = time.time_ns()
    try:
        if worktree.may_run_setup and (command := worktrees.setup_command(task.project)):
            await _run(command, worktree, task.project, emit)
        env = await user_environment()
        for warning in await asyncio.to_thread(connect, Path(worktree.workspace), env):
            emit(Notice(warning, "warning"))
        worktree.is_set_up, worktree.remarks = True, []
    finally:
        worktree.made.append((started, time.time_ns()))
        worktrees.put(worktree)


async def _run(
    command: str, worktree: Worktree, project: str, emit: Callable[[Event], None]
) -> None:
    call = ToolCall(new_id("s"), "Set-up", "execute", "in_progress", command, worktree.workspace)
    emit(call)
    with Scratch() as scratch:
        # Unconfined: the user's own command, on the user's own files, before any agent has run.
        ending = await run_command(
            command,
            workspace=Path(worktree.workspace),
            scratch=scratch,
            confined=False,
            write_workspace=True,
            network=True,
            env={"TILLER_PROJECT": project},
            seconds=MAX_SECONDS,
            limit=OUTPUT_LIMIT,
            show=lambda output: emit(replace(call, output=output)),
        )
    emit(replace(call, status="completed" if ending.status == 0 else "failed", output=ending.text))
    if ending.status != 0:
        last_lines = "\n".join(ending.text.splitlines()[-6:])
        emit(Notice(f"The set-up command failed. The task goes on.\n{last_lines}", "warning"))


def connect(workspace: Path, env: Mapping[str, str]) -> list[str]:
    """Point the worktree's tools at its own code, before any agent runs. Returns warnings."""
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
        (folder / name).relative_to(source) for folder in folders for name in PACKAGE_FOLDERS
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
    """Add a virtual environment under the same name, so that `.venv/bin/pytest` works."""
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
