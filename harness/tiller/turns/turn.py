"""One turn, from its prompt to its result, however it ends."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from tiller import redaction
from tiller.errors import StoreError, TillerError
from tiller.events import Notice, Prompt, Result
from tiller.model.task import Task
from tiller.settings.schema import BudgetSettings
from tiller.teams.strategy import requested
from tiller.terms import TurnStatus
from tiller.turns.desk.desk import Desk
from tiller.turns.services import Services
from tiller.turns.slots import LentSlot, slot
from tiller.turns.work import Lanes, Work

if TYPE_CHECKING:
    from tiller.contracts.work import AuthoredWork


class Turn:
    def __init__(
        self,
        services: Services,
        task: Task,
        prompt: Prompt,
        pin: str | None,
        budget: BudgetSettings | None,
        lent: LentSlot | None = None,
    ) -> None:
        self.task = task
        self.desk = Desk(services, task, self.stop, prompt.attachments, budget)
        self.released = asyncio.Event()  # the task is free for another turn
        self._services = services
        self._prompt = prompt
        self._pin, self._lent = pin, lent
        self._strategy = requested(prompt.text, prompt.collaborative)
        self.desk.request = self._strategy.request
        self._work = self._new_work()
        self._working: asyncio.Task[None] | None = None
        self._ending: tuple[TurnStatus, str | None] | None = None

    def stop(self, status: TurnStatus = "cancelled", error: str | None = None) -> None:
        """The first reason to stop is the one that counts."""
        if self._ending is None:
            self._ending, self.desk.is_stopping = (status, error), True
            if status == "cancelled":
                self.desk.emit(Notice("Stopping…"))
            if self._working:
                self._working.cancel()

    async def see_through(self) -> Result:
        """If the caller is cancelled, the turn is stopped, and still ends in order."""
        task = self.task
        terms = {"access": task.access, "mode": task.mode, "verify": task.verify}
        task.status = "running"
        self.desk.journal.commit(self._prompt, status=task.status, turns=task.turns, **terms)
        running = asyncio.create_task(self._run())
        try:
            return await asyncio.shield(running)
        finally:
            self.stop()
            await asyncio.wait([running])

    async def _run(self) -> Result:
        if self._ending is None:
            await self._supervise()
        self.desk.steering.close()
        status, error = self._ending or ("done", None)
        result = Result(self.task.id, status, self._work.route, self.task.workspace, error=error)
        result.seconds, result.limited = round(self.desk.working_seconds, 3), self._work.is_limited
        await self.desk.changes.report(result)
        await self._work.amend(result)
        return self._record(redaction.masked(result))

    async def _supervise(self) -> None:
        self._working = working = asyncio.create_task(self._work_in_a_slot())
        while not working.done():
            left = self.desk.meter.limits.minutes * 60 - self.desk.working_seconds
            await asyncio.wait([working], timeout=None if self._ending else max(left, 0.05))
            if not working.done():
                self.desk.check_budget()
        failure = asyncio.CancelledError() if working.cancelled() else working.exception()
        self._ending = self._ending or self._ending_after(failure)
        self.desk.is_stopping = True

    async def _work_in_a_slot(self) -> None:
        async with slot(lambda: self.desk.settings.max_parallel, self.desk.queueing, self._lent):
            lanes = None if self.task.contract else await self._settle_strategy()
            await self._work.run(lanes)

    async def _settle_strategy(self) -> Lanes | None:
        services, task, strategy = self._services, self.task, self._strategy
        if task.parent is None and strategy.may_be_promoted(is_fresh=task.turns == 1):
            from tiller.teams.promotion import promote

            await promote(strategy, services, task, self.desk)
        if strategy.kind == "verification":
            self._work = self._new_work()  # the task has a check now
        if not strategy.has_lanes:
            return None
        from tiller.teams.team import teamwork

        return partial(teamwork, services, task, self.desk, strategy)

    def _new_work(self) -> "Work | AuthoredWork":
        if self.task.contract:
            from tiller.contracts.work import AuthoredWork

            return AuthoredWork(self._services, self.task, self.desk)
        return Work(self._services, self.task, self.desk, self._strategy.request, self._pin)

    def _ending_after(self, failure: BaseException | None) -> tuple[TurnStatus, str | None]:
        if isinstance(failure, TillerError):
            return "failed", str(failure).strip()
        if failure:
            logging.getLogger(__name__).debug("The turn failed", exc_info=failure)
            return "failed", f"Tiller itself failed: {type(failure).__name__}: {failure}"
        if call := self.desk.approvals.unapproved:
            return "needs_approval", f"Nobody was there to approve: {call}"
        return "done", None

    def _record(self, result: Result) -> Result:
        try:
            self._work.conclude(result.status)
            self.desk.close(result.status)
            self.desk.trail.end(result, self.desk.meter.whole())
        except StoreError as error:
            result.status, result.error = "failed", str(error)
        if not self.desk.journal.flush():
            result.status = "failed"
            result.error = result.error or "The end of the turn could not be stored."
        try:
            self.task.status = result.status
            self.desk.journal.commit(result, status=result.status)
        except StoreError as error:  # the task's next owner stores an end for the turn
            self.task.status = result.status = "failed"
            result.error = str(error)
            with suppress(StoreError):
                self._services.tasks.update(self.task, status=result.status)
            self.desk.journal.show_unstored(result)
        return result
