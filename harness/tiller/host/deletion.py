"""Deleting a task, with its lanes. Its receipts stay: they hold nothing of the user's."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from tiller.base.paths import data_folder
from tiller.changes.activity import progress_file
from tiller.host.ownership import lock_file
from tiller.model.task import Hold, Task, Unapplied
from tiller.store.projects import Worktrees
from tiller.store.tasks import TaskStore
from tiller.turn.attachments import delete_copies
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.project import repository_of


async def delete_task(
    tasks: TaskStore, hold: Hold, id: str, unapplied: Unapplied = "refuse"
) -> str:
    """Returns a remark on its worktrees, if there is one."""
    remarks = []
    with ExitStack() as held:
        task = held.enter_context(hold(id))
        lanes = [held.enter_context(hold(t.id)) for t in _lanes_of(tasks, id)]
        for each in [*(lane for lane in lanes if lane.workspace != task.workspace), task]:
            if each.has_worktree:
                from tiller.changes.worktrees.cleanup import clean_up

                remarks.append(await clean_up(tasks, each, unapplied))
        tasks.delete(id)
        for each in (*lanes, task):
            delete_copies(each.id)
            Worktrees(tasks.database).forget_task(each.id)
            lock_file(each.id).unlink()
    for each in (*lanes, task):
        progress_file(each.id).unlink(missing_ok=True)
        if each.contract:
            shutil.rmtree(data_folder("runs", each.id))
        await Checkpoints(Path(each.workspace), each.id).release()
        if each.has_worktree:  # an apply or a lane's merge keeps checkpoints in the target folder
            project = Path(each.project)
            top = repository.top if (repository := repository_of(project)) else project
            for owner in {each.id, id}:
                await Checkpoints(top, owner).release()
    return " ".join(filter(None, remarks))


def _lanes_of(tasks: TaskStore, id: str) -> Iterator[Task]:
    for lane in tasks.children(id):
        yield from _lanes_of(tasks, lane.id)
        yield lane
