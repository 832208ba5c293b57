"""Takes a turn from its stored prompt to its stored result, within the limit on parallel turns."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Protocol

from tiller.base import redaction
from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import StoreError, TillerError
from tiller.model.events import Prompt, Result
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller.turn.context import Ending, TurnContext

POLL_SECONDS = 0.1


class LentSlot:
    """A parent's slot, which its child tasks use in turn.

    They can then run when no slot is free.
    """

    def __init__(self) -> None:
        self._is_free = True

    def take(self, held: ExitStack) -> bool:
        was_free, self._is_free = self._is_free, False
        if was_free:
            held.callback(self._give_back)
        return was_free

    def _give_back(self) -> None:
        self._is_free = True


@asynccontextmanager
async def slot(
    limit: Callable[[], int],
    queueing: Callable[[], AbstractContextManager[None]],
    lent: LentSlot | None = None,
) -> AsyncIterator[None]:
    """Hold one of the slots for parallel turns. It waits inside `queueing` while all are taken."""
    with ExitStack() as held:
        if not _take(held, limit(), lent):
            with queueing():
                while not _take(held, limit(), lent):
                    await asyncio.sleep(POLL_SECONDS)
        yield


def _take(held: ExitStack, limit: int, lent: LentSlot | None) -> bool:
    if lent and lent.take(held):
        return True
    folder = data_folder("locks")
    for number in range(limit):
        with suppress(BlockingIOError):
            held.enter_context(locked(folder / f"slot-{number}", wait=False))
            return True
    return False


class Work(Protocol):
    """What happens between a turn's prompt and its result. `AgentLoop` is the usual kind."""

    async def run(self) -> None:
        """Raises TillerError unless the work is done. It is cancelled when the turn stops."""

    async def finish(self, result: Result) -> None:
        """Add to the result, and record outcomes. Called once, even if `run` never was."""


class Feature(Protocol):
    """Another way to run a turn, such as a team or an authored task."""

    def accept(self, task: Task, prompt: Prompt, pin: str | None) -> str:
        """The prompt's text without this feature's own command. Raises UsageError to refuse it."""

    def work_for(self, turn: TurnContext) -> Work | None:
        """None leaves the turn to the next feature, and in the end to an agent."""

    def amend_interrupted(self, tasks: TaskStore, task: Task, result: Result) -> None:
        """Add what it knows to the result of a turn whose process died."""


async def run_turn(turn: TurnContext, work: Work, lent: LentSlot | None = None) -> Result:
    """If the caller is cancelled, the turn is stopped, and still stores its result."""
    task = turn.task
    task.status = "running"
    terms = {"access": task.access, "mode": task.mode, "verify": task.verify}
    turn.journal.commit(turn.prompt, status=task.status, turns=task.turns, **terms)
    running = asyncio.create_task(_run(turn, work, lent))
    try:
        return await asyncio.shield(running)
    finally:
        turn.stop()
        await asyncio.wait([running])


async def _run(turn: TurnContext, work: Work, lent: LentSlot | None) -> Result:
    async def work_in_a_slot() -> None:
        async with slot(lambda: turn.settings.max_parallel, turn.queueing, lent):
            await work.run()

    status, error = await turn.supervise(work_in_a_slot, partial(_ending, turn))
    result = Result(turn.task.id, status, None, turn.task.workspace, error=error)
    result.seconds = round(turn.working_seconds, 3)
    await turn.changes.report(result)
    try:
        await work.finish(result)
        turn.close(result.status)
        turn.log.end(result, turn.meter.whole())
    except StoreError as failure:
        result.status, result.error = "failed", str(failure)
    return _store(turn, redaction.masked(result))


def _ending(turn: TurnContext, failure: BaseException | None) -> Ending:
    if isinstance(failure, TillerError):
        return "failed", str(failure).strip()
    if failure:
        logging.getLogger(__name__).debug("The turn failed", exc_info=failure)
        return "failed", f"Tiller itself failed: {type(failure).__name__}: {failure}"
    if call := turn.approvals.unapproved:
        return "needs_approval", f"Nobody was there to approve: {call}"
    return "done", None


def _store(turn: TurnContext, result: Result) -> Result:
    task = turn.task
    if not turn.journal.flush():
        result.status = "failed"
        result.error = result.error or "The end of the turn could not be stored."
    try:
        task.status = result.status
        turn.journal.commit(result, status=result.status)
    except StoreError as error:  # the task's next owner stores an end for the turn
        task.status = result.status = "failed"
        result.error = str(error)
        with suppress(StoreError):
            turn.services.tasks.update(task, status=result.status)
        turn.journal.show_unstored(result)
    return result
