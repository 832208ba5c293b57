"""Lists, reads, renames, archives and deletes tasks."""

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from tiller.errors import UsageError
from tiller.host.ownership import Ownership
from tiller.model.events import Event
from tiller.model.task import Task
from tiller.store.projects import Unapplied
from tiller.store.stores import Stores

if TYPE_CHECKING:
    from tiller.host.turns import TurnService


class TaskService:
    """Renaming and archiving leave a task where it is in the list."""

    def __init__(
        self, stores: Stores, ownership: Ownership, turns: Callable[[], "TurnService | None"]
    ) -> None:
        """`turns` gives None while this process has run no turn."""
        self._stores, self._tasks = stores, stores.tasks
        self._ownership, self._turns = ownership, turns

    def get(self, id: str) -> Task:
        return self._tasks.get(id)

    def events(self, id: str, after: int = 0, limit: int | None = None) -> list[tuple[int, Event]]:
        """Each event after a position, with its own."""
        return list(islice(self._tasks.events(id, after), limit))

    def tail(self, id: str, count: int) -> list[tuple[int, Event]]:
        """The last events of a task that has more than `count`, and nothing of a shorter one."""
        start = self._tasks.position_before_last(id, count)
        return self.events(id, start) if start else []

    def rename(self, id: str, title: str) -> None:
        from tiller.turn.prompts import title_of

        if not title.strip():
            raise UsageError("The title is empty. Give the task a name.")
        task = self._tasks.get(id)
        self._tasks.update(task, title=title_of(title), updated=task.updated)

    async def archive(self, id: str) -> str:
        """Its worktree goes only if no work goes with it. Returns a remark, or none."""
        if turns := self._turns():
            await turns.end_idle_session(id)
        with self._ownership.hold(id) as task:
            self._tasks.update(task, archived=True, updated=task.updated)
            if not task.has_worktree:
                return ""
            from tiller.changes.worktrees.cleanup import WouldLoseWork, clean_up

            try:
                return await clean_up(self._tasks, task)
            except WouldLoseWork as loss:
                return f"Its worktree stays, since your folder lacks this work:\n{loss.listing}"

    def unarchive(self, id: str) -> None:
        task = self._tasks.get(id)
        self._tasks.update(task, archived=False, updated=task.updated)

    async def delete(self, id: str, unapplied: Unapplied = "refuse") -> str:
        """Returns a remark on its worktrees, if there is one."""
        from tiller.host.removal import delete_task

        if turns := self._turns():
            await turns.rest(id)
        return await delete_task(self._tasks, self._ownership.hold, id, unapplied)
