"""A lane's worktree, and the merge of its changes into the parent task's folder."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.base.phrases import first_few
from tiller.changes.worktrees import creation
from tiller.changes.worktrees.cleanup import WouldLoseWork, clean_up
from tiller.changes.worktrees.merge import plan_merge
from tiller.errors import TillerError, UsageError
from tiller.model.events import Notice, Result, ToolCall
from tiller.model.task import Task
from tiller.permissions.verdicts import Ruling
from tiller.store.projects import Worktree, Worktrees
from tiller.teams.member import Parent
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.plans import Plan
from tiller.workspace.rewrites import apply


async def allows_set_up(parent: Parent) -> bool:
    """It runs unconfined, and might run a script that this task's agent wrote in the sandbox."""
    tasks, turn = parent.services.tasks, parent.turn
    command = Worktrees(tasks.database).setup_command(parent.task.project)
    ended = (event for _, event in tasks.events_of_type(parent.task.id, "result"))
    has_changed = any(isinstance(result, Result) and result.changed_files for result in ended)
    if not (command and has_changed) or turn.access == "full":
        return True
    ruling = Ruling("ask", "The set-up command would run outside the sandbox, on an agent's work.")
    text = f"This task has changed the files. Run `{command}` in each lane, outside the sandbox?"
    if await turn.approvals.consent("execute", ruling, text, "Run the set-up", "Go on without it"):
        return True
    turn.emit(Notice("The lanes start without the set-up command, which needs a yes.", "warning"))
    return False


class LaneFolder:
    def __init__(self, parent: Parent, task: Task) -> None:
        self._parent = parent
        self._task = task
        self._tasks = parent.services.tasks
        self._worktrees = Worktrees(self._tasks.database)
        self._worktree: Worktree | None = None
        self.warning: str | None = None  # about its merge, for its card and its leader

    async def make(self, *, may_set_up: bool) -> None:
        """From the parent's files as they are, whether or not that has a worktree itself."""
        origin = replace(self._task, project=self._parent.task.workspace)

        def move_in(workspace: str) -> None:
            self._tasks.update(self._task, workspace=workspace)

        try:
            self._worktree = await creation.make(self._worktrees, origin, move_in)
        except UsageError:  # no repository holds the folder
            self._worktree = await creation.make_copy(self._worktrees, origin, move_in)
        if not may_set_up:
            self._worktrees.put(replace(self._worktree, may_run_setup=False))

    async def merge(self, title: str) -> Plan:
        """As a call of the parent's turn, so that its undo takes it back. All or nothing."""
        worktree, turn = self._worktree, self._parent.turn
        assert worktree
        worktree = self._worktrees.at(worktree.workspace) or worktree  # its set-up changed it
        merge = await plan_merge(worktree)
        if (plan := merge.plan).conflicts:
            return plan
        if merge.dropped:
            self.warning = (
                f"It dropped uncommitted work in {first_few(merge.dropped, 10)}. "
                "That was not merged, so the work stays."
            )

        def record(rewrite: tuple[str, str]) -> None:
            self._worktrees.put(replace(worktree, base=merge.latest, applied=rewrite))

        if plan.writes:
            paths = [str(plan.folder / step.path) for step in plan.writes]
            call = ToolCall(new_id("m"), title, "edit", "in_progress", paths=paths)
            await turn.changes.before_call()
            turn.emit(call)
            applying = asyncio.create_task(apply(plan, self._parent.task.id, record))
            try:
                await asyncio.shield(applying)
            finally:
                await asyncio.wait([applying])  # after a Stop too, or the turn's diff would miss it
                turn.emit(replace(call, status="failed" if applying.exception() else "completed"))
        return plan

    async def tidy(self) -> str | None:
        """Why the worktree stays, as it does while it holds anything that would be lost."""
        assert self._worktree
        try:
            await clean_up(self._tasks, self._task)
            # They hold a whole copy of the project, and the parent's hold the work.
            await Checkpoints(Path(self._worktree.workspace), self._task.id).release()
        except WouldLoseWork as error:
            return f"Not merged, and only in {self._worktree.root}:\n{error.listing}"
        except TillerError as error:
            return f"Its worktree stays. {error}"
        return None
