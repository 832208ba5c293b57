"""One process at a time runs a task. One that died in mid-turn is cleared up after."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tiller.base.files import locked
from tiller.base.leftovers import clear_abandoned
from tiller.base.paths import data_folder
from tiller.errors import StoreError, TaskBusy, TillerError
from tiller.model.events import FailedAttempt, Notice, Result, Undone
from tiller.model.receipt import Outcome, ReceiptFilter
from tiller.model.task import ACTIVE, Task
from tiller.store.projects import Worktrees
from tiller.store.stores import Stores
from tiller.store.tasks import TaskStore

INTERRUPTED = (
    "Tiller ended in mid-turn, and may have missed the last edits. Send a message to go on."
)
UNSTORED = "The end of the turn could not be stored. Send a message to go on."
ROLLED_BACK = "Tiller ended while it was rewriting files. It has put them back as they were."


def lock_file(task: str) -> Path:
    return data_folder("locks") / task


class Ownership:
    def __init__(self, stores: Stores, amend: Callable[[Task, Result], None]) -> None:
        """`amend` may add to the result that closes an interrupted turn."""
        self._tasks, self._receipts = stores.tasks, stores.receipts
        self._amend = amend

    @contextmanager
    def hold(self, id: str) -> Iterator[Task]:
        """The task, which no one else runs or deletes meanwhile. Raises TaskBusy."""
        tasks = self._tasks
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(lock_file(tasks.get(id).id), wait=False))
            except BlockingIOError:
                message = f"Task {id} is running. Stop it, or wait for its turn to end."
                raise TaskBusy(message) from None
            except OSError as error:
                raise StoreError(f"Cannot write in {data_folder()}: {error.strerror}.") from error
            _clear_up_files(tasks)
            task = tasks.get(id)
            if task.status in ACTIVE:
                self._close_interrupted_turn(task, INTERRUPTED)
            elif (
                task.status == "failed" and len([*tasks.events_of_type(id, "result")]) < task.turns
            ):
                self._close_interrupted_turn(task, UNSTORED)
            yield task

    def recover(self) -> StoreError | None:
        """Close every turn whose process is gone. Returns an error, so that reading can go on."""
        hindrance = None
        with suppress(TillerError):
            _clear_up_files(self._tasks)
        for task in self._tasks.all(only_active=True):
            try:
                with self.hold(task.id):
                    pass
            except TillerError as error:
                hindrance = error if isinstance(error, StoreError) else hindrance
        return hindrance

    def _close_interrupted_turn(self, task: Task, why: str) -> None:
        from tiller.changes.activity import fill_in_interrupted
        from tiller.record.turn_log import TurnLog
        from tiller.turn.journal import OpenEvents

        tasks, receipts = self._tasks, self._receipts
        for receipt in list(receipts.find(ReceiptFilter(task=task.id))):
            if receipt.outcome is None:
                receipts.conclude(receipt.id, Outcome(outcome="unknown"))
        TurnLog(receipts, task).end_unseen()
        loose_ends = OpenEvents()
        for _, event in tasks.events(task.id):
            loose_ends.note(event)
        result = Result(task.id, "failed", task.route, task.workspace, error=why)
        fill_in_interrupted(result, task)
        self._amend(task, result)
        tasks.append(task.id, [*loose_ends.closing_events(), result], status=result.status)
        task.status = result.status


def _clear_up_files(tasks: TaskStore) -> None:
    def remove_worktree(note: bytes) -> None:
        from tiller.changes.worktrees.repository import remove_abandoned

        remove_abandoned(Worktrees(tasks.database), note)

    clear_abandoned("draft", lambda draft: Path(os.fsdecode(draft)).unlink(missing_ok=True))
    clear_abandoned("worktree", remove_worktree)
    _roll_back_rewrites(tasks)


def _roll_back_rewrites(tasks: TaskStore) -> None:
    if not any((data_folder() / "rewrites").glob("[!.]*")):
        return
    from tiller.workspace.rewrites import Rewrite, roll_back_interrupted

    def is_recorded(rewrite: Rewrite) -> bool:
        if Worktrees(tasks.database).has_applied(rewrite.checkpoints):
            return True
        undos = [event for _, event in tasks.events_of_type(rewrite.owner, "undo", "attempt")]
        done = [u.checkpoints for u in undos if isinstance(u, Undone)]
        return rewrite.checkpoints in done + [u.undo for u in undos if isinstance(u, FailedAttempt)]

    for rewrite in roll_back_interrupted(is_recorded):
        with suppress(StoreError):  # the task may be gone
            tasks.append(rewrite.owner, [Notice(ROLLED_BACK, "warning")])
