"""Readies a worktree for its first turn."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from tiller.events import Event, Notice, ToolCall
from tiller.ids import new_id
from tiller.model.task import Task
from tiller.permissions.scratch import Scratch
from tiller.processes.environment import user_environment
from tiller.store.projects import Worktree, Worktrees
from tiller.store.tasks import TaskStore
from tiller.worktrees.dependencies import connect

MAX_SECONDS = 20 * 60
OUTPUT_LIMIT = 8_000


async def set_up(tasks: TaskStore, task: Task, emit: Callable[[Event], None]) -> None:
    """Once. If it is stopped, the next turn begins with it again."""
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
    from tiller.processes.command import run_command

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
