"""What becomes of a task's worktree when the task is deleted or archived."""

from pathlib import Path

from tiller.model.task import Task
from tiller.store.projects import Unapplied, Worktrees
from tiller.store.tasks import TaskStore
from tiller.workspace.checkpoints import Checkpoints
from tiller.worktrees.losses import WouldLoseWork, losses_of
from tiller.worktrees.removing import let_go, remove


async def clean_up(tasks: TaskStore, task: Task, unapplied: Unapplied = "refuse") -> str:
    """Returns a remark for the user, if there is one. The caller owns the task."""
    worktrees = Worktrees(tasks.database)
    others = [
        other
        for other in tasks.all()
        if other.workspace == task.workspace and task.id not in (other.id, other.parent)
    ]
    if not (worktree := worktrees.at(task.workspace)):
        return ""
    await Checkpoints(Path(worktree.source), task.id).release()  # kept while applying
    if not all(other.archived for other in others):
        return "Its worktree stays, since another task works in it."
    if unapplied == "refuse" and (losses := await losses_of(worktree)):
        raise WouldLoseWork(worktree, losses)
    if unapplied == "keep":
        await let_go(worktrees, worktree)
        return f"Its worktree stays at {worktree.root}. `git worktree remove` takes it away."
    branches = await remove(worktrees, worktree)
    return f"Its commits stay on the branch {' and '.join(branches)}." if branches else ""
