"""Runs a check command, and tells a failure of the work from a check that cannot run."""

import asyncio
import re
import time
from pathlib import Path

from msgspec.structs import replace

from tiller.errors import TillerError
from tiller.model.events import CheckRun, ToolCall
from tiller.permissions import sandbox
from tiller.permissions.scratch import Scratch
from tiller.permissions.shell import Ending, run_command
from tiller.turn.provider import TurnHost
from tiller.workspace.worktree_paths import WorktreePaths

OUTPUT_LIMIT = 16_000
_NOT_RUNNABLE = (126, 127)  # the shell's own: not executable, not found
_LACKS_A_TOOL = re.compile(
    r"^\S*python[\d.]*: No module named \S+$|^npm (error|ERR!) Missing script"
    r"|^\S*python[\d.]*: can't open file|^\S*sh: 0: (cannot|Can't) open"
    r"|^make.*(No rule to make target|Error 127$)",
    re.MULTILINE,
)


async def run_check(
    run: CheckRun, workspace: Path, host: TurnHost, *, unconfined: bool = False
) -> CheckRun:
    """Emits its progress. The caller emits the result."""
    host.emit(run)
    started = time.monotonic()
    try:
        ending = await _execute(run, workspace, host, unconfined)
    except (TillerError, OSError) as error:
        return replace(run, status="cannot_run", output=str(error))
    run = replace(run, output=ending.text, seconds=round(time.monotonic() - started, 2))
    if ending.status == 0:
        return replace(run, status="passed")
    if ending.obstacle:
        return replace(run, status="cannot_run", obstacle=ending.obstacle)
    cannot_run = ending.status in _NOT_RUNNABLE or _LACKS_A_TOOL.search(ending.text)
    return replace(run, status="cannot_run" if cannot_run else "failed")


async def _execute(run: CheckRun, workspace: Path, host: TurnHost, unconfined: bool) -> Ending:
    from tiller.permissions.denials import managed_denial

    settings, is_read_only = host.settings, host.access == "read-only"
    call = ToolCall(run.id, "Check", "execute", command=run.command, cwd=str(workspace))
    if denied := managed_denial(call, settings.managed.deny, workspace):
        raise TillerError(denied.reason)
    is_confined = (settings.permissions.sandbox and not unconfined) or is_read_only
    if is_confined and (problem := await asyncio.to_thread(sandbox.problem)):
        # The user chose the command, but what it runs is the agent's code.
        if is_read_only or not (await host.permit(call)).allowed:
            raise TillerError(problem)
        is_confined = False
    paths = WorktreePaths.of(workspace)
    with Scratch() as scratch:
        return await run_command(
            await asyncio.to_thread(paths.command, run.command) if paths else run.command,
            workspace=workspace,
            scratch=scratch,
            confined=is_confined,
            write_workspace=not is_read_only,
            network=settings.permissions.network,
            loopback=True,
            env={"CI": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            seconds=settings.budget.check_minutes * 60,
            limit=OUTPUT_LIMIT,
            show=lambda output: host.emit(replace(run, output=output)),
        )
