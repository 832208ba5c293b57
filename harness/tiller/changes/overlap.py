"""Tasks that would write over each other."""

from pathlib import Path

from tiller.model.events import Notice
from tiller.model.task import Task
from tiller.store.tasks import TaskStore


def writers_in(tasks: TaskStore, workspace: str) -> list[Task]:
    """The running or queued tasks, in any process, that may write in this folder."""
    folder = Path(workspace)
    return [
        task
        for task in tasks.all(only_active=True)
        if task.access != "read-only"
        and (folder.is_relative_to(task.workspace) or Path(task.workspace).is_relative_to(folder))
    ]


def warning_for(tasks: TaskStore, task: Task) -> Notice | None:
    others = [t for t in writers_in(tasks, task.workspace) if t.id != task.id]
    other = next((t for t in others if t.status != "queued"), None)
    if other is None or task.access == "read-only":
        return None
    return Notice(
        f"The task “{other.title}” is also writing in this folder, so the two may overwrite each "
        "other. A new task can have a worktree of its own (--worktree).",
        "warning",
    )
