"""Brings a worktree's work back to the user's folder, by a three-way merge."""

import os
from dataclasses import replace
from pathlib import Path

from tiller.errors import TillerError, UsageError
from tiller.events import Notice
from tiller.phrases import counted
from tiller.review.undoing import refuse_if_written
from tiller.store.projects import Worktree, Worktrees
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.tasks.ownership import owning, recover
from tiller.workspace.applying import apply, plan_merge
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.plans import Plan
from tiller.worktrees.removing import OWNER

MARKED = "It holds conflict marks for you to resolve."


async def plan_return(worktree: Worktree) -> tuple[Plan, str]:
    """What applying would do, and the checkpoint that it would bring the folder up to."""
    root = Path(worktree.root)
    if not os.path.isdir(worktree.source):
        raise TillerError(f"{worktree.source} is gone. Put it back, or take the work from {root}.")
    latest = (await Checkpoints(root, OWNER).take()).id
    return await plan_merge(root, worktree.base, latest, Path(worktree.source)), latest


async def bring_back(
    tasks: TaskStore, receipts: ReceiptStore, id: str, *, marks: bool = False
) -> Plan:
    """Returns what was done. A plan with conflicts was not carried out at all.

    With `marks`, lines that conflict are written side by side, as git does.
    """
    worktrees = Worktrees(tasks.database)
    recover(tasks, receipts)
    with owning(tasks, receipts, id) as task:
        if not task.has_worktree:
            raise UsageError(f"Task {id} has no worktree: its work is already in {task.project}.")
        worktree = worktrees.at(task.workspace)
        if not (worktree and os.path.isdir(worktree.root)):
            raise TillerError(f"The worktree of task {id} is gone, so there is nothing to apply.")
        for folder in (task.project, task.workspace):
            refuse_if_written(tasks, folder)
        plan, latest = await plan_return(worktree)
        if marks and can_be_marked(plan):
            for step in plan.conflicts:
                assert step.old and step.marked
                step.action, step.why = "merge", MARKED
                step.new = replace(step.old, content=step.marked)

        def record(rewrite: tuple[str, str] | None) -> None:
            worktree.base, worktree.applied = latest, rewrite
            worktrees.put(worktree)

        if plan.conflicts:
            return plan
        if plan.writes:
            await apply(plan, id, record)
            tasks.append(id, [Notice(summary(plan))])
        else:
            record(None)
        return plan


def can_be_marked(plan: Plan) -> bool:
    return bool(plan.conflicts) and all(step.marked for step in plan.conflicts)


def summary(plan: Plan) -> str:
    if plan.conflicts:
        return (
            "Nothing was changed, because your folder has changed in the same places. "
            "Make the folder and the worktree agree there, and apply again."
        )
    count, skipped = len(plan.writes), len(plan.steps) - len(plan.writes)
    done = f"Applied {counted(count, 'file')} to {plan.folder}."
    rest = f" {skipped:,} too large to merge stayed in the worktree: copy by hand." * bool(skipped)
    return (done if count else "The worktree has nothing new for your folder.") + rest
