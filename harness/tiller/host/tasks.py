"""Lists, searches, reads, forks, renames, archives and deletes tasks."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tiller.errors import UsageError
from tiller.host.ownership import Ownership
from tiller.model.events import Event, Result
from tiller.model.landing import Landing
from tiller.model.task import Glance, Hit, Task, Unapplied
from tiller.store.stores import Stores
from tiller.store.tasks import TaskStore

if TYPE_CHECKING:
    from tiller.host.turns import TurnService
    from tiller.model.task import ContextEntry

T = TypeVar("T")


class TaskService:
    """Renaming and archiving leave a task where it is in the list."""

    def __init__(
        self, stores: Stores, ownership: Ownership, turns: Callable[[], "TurnService | None"]
    ) -> None:
        """`turns` gives None while this process has run no turn."""
        self._stores, self._tasks = stores, stores.tasks
        self._ownership, self._turns = ownership, turns

    def listed(self) -> list[Task]:
        """The most recently touched first. Lanes are reached through their parent."""
        return self._tasks.listed()

    async def search(self, query: str) -> list[Hit]:
        """Runs on a thread of its own, since the first search builds the index."""
        from tiller.store.search import search

        return await _on_a_thread(lambda tasks: search(tasks, query))

    async def read(self, id: str) -> tuple[Task, list[Event]]:
        """The task with its whole transcript, read on a thread of its own."""
        return await _on_a_thread(
            lambda tasks: (tasks.get(id), [event for _, event in tasks.events(id)])
        )

    async def glances(self, ids: list[str]) -> dict[str, Glance]:
        import asyncio

        from tiller.host.glances import glances

        return await asyncio.to_thread(glances, ids)

    def landings(self) -> dict[str, Landing]:
        """By task, as last heard. One whose files have changed since no longer counts as merged."""
        landings = self._stores.worktrees.landings()
        for task in self._tasks.among(list(landings)):
            landing = landings[task.id]
            if landing.is_merged and task.turns > landing.turn:
                later = self.events_of_type(task.id, "result")[landing.turn :]
                if any(isinstance(result, Result) and result.changes for result in later):
                    landing.is_merged, landing.pull = False, None
        return landings

    def get(self, id: str) -> Task:
        return self._tasks.get(id)

    def events(self, id: str, after: int = 0, limit: int | None = None) -> list[tuple[int, Event]]:
        """Each event after a position, with its own."""
        return list(islice(self._tasks.events(id, after), limit))

    def events_of_type(self, id: str, *tags: str) -> list[Event]:
        return [event for _, event in self._tasks.events_of_type(id, *tags)]

    def tail(self, id: str, count: int) -> list[tuple[int, Event]]:
        """The last events of a task that has more than `count`, and nothing of a shorter one."""
        start = self._tasks.position_before_last(id, count)
        return self.events(id, start) if start else []

    def context(self, id: str, compaction: str | None = None) -> list["ContextEntry"]:
        """The entries that compaction has retained or dropped, or those that one compaction met."""
        from tiller.store.compaction import Manifest

        return Manifest(self._tasks.database, self.get(id).id).listing(compaction)

    def restore_context(self, id: str, numbers: Sequence[int]) -> list["ContextEntry"]:
        from tiller.store.compaction import restore

        return restore(self._tasks, self._stores.receipts, id, numbers)

    def accept_suggestion(self, result: Result) -> Path | None:
        """Returns the file to reveal, or None for the diff."""
        from tiller.turn.suggestions import accept

        return accept(self._tasks, self._stores.receipts, result)

    def fork(self, id: str, turn: int | None = None) -> Task:
        from tiller.turn.forks import fork

        return fork(self._tasks, id, turn)

    def rename(self, id: str, title: str) -> None:
        from tiller.turn.titles import title_of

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

    def hide(self, id: str) -> None:
        """Archive a task whose folder the caller clears up itself."""
        self._tasks.update(self.get(id), archived=True)

    def unarchive(self, id: str) -> None:
        task = self._tasks.get(id)
        self._tasks.update(task, archived=False, updated=task.updated)

    async def delete(self, id: str, unapplied: Unapplied = "refuse") -> str:
        """Returns a remark on its worktrees, if there is one."""
        from tiller.host.deletion import delete_task

        if turns := self._turns():
            await turns.rest(id)
        return await delete_task(self._tasks, self._ownership.hold, id, unapplied)


async def _on_a_thread(read: Callable[[TaskStore], T]) -> T:
    import asyncio  # `tiller tasks list` does without

    def work() -> T:
        with TaskStore.briefly() as tasks:
            return read(tasks)

    return await asyncio.to_thread(work)
