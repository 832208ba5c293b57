"""Applies a worktree's changes to the user's folder, and takes an apply back."""

import asyncio
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from tiller.base.formatting import counted, first_few
from tiller.base.paths import data_folder
from tiller.changes.undo import refuse_if_written
from tiller.changes.worktrees.cleanup import ignored_work
from tiller.changes.worktrees.conflicts import bring_in, refuse_if_marked
from tiller.changes.worktrees.merge import KEPT, Merge, plan_merge
from tiller.errors import StoreError, TillerError, UsageError
from tiller.model.events import Notice
from tiller.model.task import Task
from tiller.store.projects import Apply, Worktree, Worktrees
from tiller.store.tasks import TaskStore
from tiller.workspace.plans import Plan, Step, changes_between, plan_changes
from tiller.workspace.rewrites import apply
from tiller.workspace.shadow import Shadow, in_shadow
from tiller.workspace.text_diff import unified

MARKED = "It holds conflict marks for you to resolve."


class Options(Struct, frozen=True, kw_only=True):
    marks: bool = False  # write lines that conflict side by side, as git does
    overwrite: bool = False  # also where the worktree dropped the user's uncommitted work
    undo: bool = False  # take back the latest apply instead


class Applied(Struct):
    plan: Plan  # one with conflicts was not carried out at all
    summary: str


async def preview(tasks: TaskStore, id: str, options: Options) -> Merge:
    """What `apply_worktree` would do. Nothing is written."""
    task, worktrees = tasks.get(id), Worktrees(tasks.database)
    if not task.has_worktree:
        raise UsageError(f"Task {id} has no worktree: its work is already in {task.project}.")
    for folder in (task.project, task.workspace):
        refuse_if_written(tasks, folder)
    if options.undo:
        merge = Merge(await _plan_undo(worktrees.applies(id)))
    elif worktree := _existing(worktrees, task):
        refuse_if_marked(worktree)
        merge = await plan_merge(worktree, overwrite=options.overwrite)
        if ignored := await ignored_work(worktree):
            merge.remark = f"Ignored files stay in the worktree: {first_few(ignored, 5)}."
    else:
        raise TillerError(f"The worktree of task {id} is gone, so there is nothing to apply.")
    if options.marks and can_be_marked(merge.plan):
        for step in merge.plan.conflicts:
            assert step.old and step.marked
            step.action, step.why = "merge", MARKED
            step.new = replace(step.old, content=step.marked)
    return merge


async def apply_worktree(
    tasks: TaskStore, task: Task, options: Options, agreed: Plan | None
) -> Applied:
    """`agreed` is the preview that the user said yes to; nothing else is then written.

    Without one, a copy is saved of any uncommitted work that gets replaced. The caller holds
    the task.
    """
    id, worktrees = task.id, Worktrees(tasks.database)
    merge = await preview(tasks, id, options)
    plan, applies, worktree = merge.plan, worktrees.applies(id), _existing(worktrees, task)
    if agreed and agreed != plan:
        raise TillerError("The files have changed since they were shown. Look at them again.")
    if plan.conflicts:
        return Applied(plan, _summary(plan, options))
    only_copies = [] if agreed else merge.replacing
    if not options.undo:
        assert worktree
        done = Apply(str(plan.folder), worktree.branch, worktree.base)
        applies += [done] if plan.writes else []
        worktree.base = merge.latest
    elif (done := applies.pop()) and worktree and worktree.branch == done.branch:
        worktree.base = done.base  # so that it can be applied again
    else:
        only_copies = [step for step in plan.writes if step.old]
    summary = f"{_summary(plan, options)} {merge.remark}".rstrip()
    if only_copies:
        folder = await asyncio.to_thread(_save_copies, id, only_copies)
        summary += f" Copies of what it replaced are in {folder}."

    def record(rewrite: tuple[str, str] | None) -> None:
        done.checkpoints = rewrite or done.checkpoints
        worktrees.record_apply(id, applies, rewrite, worktree)

    if plan.writes:
        await apply(plan, id, record)
        tasks.append(id, [Notice(summary)])
    else:
        record(None)
    return Applied(plan, summary)


async def hand_conflicts_over(tasks: TaskStore, task: Task) -> str:
    """Returns the prompt that asks the agent to resolve them. The caller holds the task."""
    plan, worktrees = (await preview(tasks, task.id, Options())).plan, Worktrees(tasks.database)
    worktree = _existing(worktrees, task)
    assert worktree
    return await bring_in(worktrees, worktree, plan) if plan.conflicts else ""


def can_be_marked(plan: Plan) -> bool:
    return bool(plan.conflicts) and all(step.marked for step in plan.conflicts)


def patch_of(step: Step) -> str:
    """What a step writes, as a unified diff. Empty for a binary file."""
    old, new = (side.content if side else b"" for side in (step.old, step.new))
    if step.action == "conflict" or b"\0" in old or b"\0" in new:
        return ""
    before, after = (
        [line.decode(errors="replace") for line in text.splitlines()] for text in (old, new)
    )
    return "\n".join(unified(step.path, before, after))


def _existing(worktrees: Worktrees, task: Task) -> Worktree | None:
    worktree = worktrees.at(task.workspace)
    return worktree if worktree and os.path.isdir(worktree.root) else None


async def _plan_undo(applies: list[Apply]) -> Plan:
    if not applies:
        raise TillerError("This task has no apply to take back.")
    before, after = applies[-1].checkpoints

    def job(shadow: Shadow) -> Plan:
        return plan_changes(shadow, shadow.workspace, *changes_between(shadow, after, before))

    return await in_shadow(Path(applies[-1].folder), job)


def _save_copies(task: str, steps: list[Step]) -> str:
    """Save the files where they outlive the task. A link is saved as the text of its target."""
    try:
        folder = tempfile.mkdtemp(prefix=f"{task}-", dir=data_folder("replaced"))
        for step in steps:
            assert step.old
            copy = Path(folder, os.fsdecode(step.name))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(step.old.content)
    except OSError as error:
        cause = f"Cannot save a copy of your uncommitted work: {error.strerror}."
        raise StoreError(f"{cause} Nothing was changed.") from error
    return folder


def _summary(plan: Plan, options: Options) -> str:
    if plan.conflicts:
        return "Nothing was changed, because your folder has other changes in the same places."
    files = counted(len(plan.writes), "file")
    if options.undo:
        return f"Took back the apply: {files} changed in {plan.folder}."
    parts = [f"Applied {files} to {plan.folder}."]
    if marked := [step.path for step in plan.steps if step.why == MARKED]:
        parts = [
            f"Wrote conflict marks into {first_few(marked, 5)}. That code is broken until you "
            f"resolve them. {files} changed in {plan.folder}."
        ]
    if not plan.writes:
        parts = ["The worktree has nothing new for your folder."]
    if kept := [step.path for step in plan.steps if step.why == KEPT]:
        parts.append(f"Your uncommitted work in {first_few(kept, 5)} stays.")
    if skipped := sum(step.action == "skip" for step in plan.steps):
        parts.append(f"{skipped:,} too large to merge stayed in the worktree: copy by hand.")
    return " ".join(parts)
