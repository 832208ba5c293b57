"""The host as a provider sees it during one turn: events, permission, questions, decisions."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from tiller.audit.turn_log import TurnLog
from tiller.conversation import forms
from tiller.decisions.family import Family
from tiller.decisions.service import Occasion
from tiller.errors import StoreError
from tiller.events import (
    Attachment,
    Event,
    Field,
    FieldValue,
    Notice,
    Question,
    Text,
    Thought,
    ToolCall,
    Usage,
)
from tiller.ids import new_id
from tiller.model.receipt import Outcome, Receipt, project_id
from tiller.model.task import ACTIVE, Task, TaskStatus
from tiller.provider import Answered
from tiller.review.activity import CANNOT_WRITE
from tiller.settings.schema import BudgetSettings, Settings
from tiller.terms import Access, Stage, TurnStatus
from tiller.turns.desk.approvals import QUIET_KINDS, STOPPING, Approvals
from tiller.turns.desk.budget import Meter
from tiller.turns.desk.changes import TurnChanges
from tiller.turns.desk.inbox import Inbox, Reply
from tiller.turns.desk.journal import Journal
from tiller.turns.desk.loose_ends import LooseEnds
from tiller.turns.desk.steering import Steering
from tiller.turns.services import Services


class Desk:
    def __init__(
        self,
        services: Services,
        task: Task,
        stop: Callable[[TurnStatus, str], None],
        attachments: list[Attachment],
        budget: BudgetSettings | None = None,
    ) -> None:
        self._services = services
        self._task = task
        self.stop = stop
        self._started = time.monotonic()
        self._loose_ends = LooseEnds()
        self._unconcluded: dict[str, Receipt] = {}
        self._occasion = Occasion(task.mode, task.id, task.turns, project_id(task.project))
        self.journal = Journal(
            services.tasks, task.id, services.listener, lambda error: stop("failed", str(error))
        )
        self.inbox = Inbox(
            lambda is_waiting: self._set_status("waiting" if is_waiting else "running")
        )
        self.meter = Meter(budget or self.settings.budget)
        self.trail = TurnLog(services.receipts, task)
        self.approvals = Approvals(services, task, self)
        self.changes = TurnChanges(task, self.emit)
        self.steering = Steering(self.emit)
        self.request = ""
        self.attachments = attachments
        self.edits_wait_for: asyncio.Task[bool] | None = None
        self.shared_excerpts: list[str] = []  # families that the user agreed to for this task alone
        self.is_stopping = False
        self._is_closed = False

    @property
    def access(self) -> Access:
        return self.settings.managed.access(self._task.access)

    @property
    def settings(self) -> Settings:
        settings = self._services.settings.last_good
        if lent := self._services.lent_servers.get(self._task.id):
            return replace(settings, mcp=lent | settings.mcp)
        return settings

    @property
    def working_seconds(self) -> float:
        return max(0, time.monotonic() - self._started - self.inbox.seconds_waited)

    def emit(self, event: Event) -> None:
        if type(event) is Text or type(event) is Thought:
            self.journal.emit(event)
            return
        self.changes.activity.note(event)
        self._loose_ends.note(event)
        self.meter.note(event)
        self.journal.emit(self.meter.total() if isinstance(event, Usage) else event)
        self.check_budget()

    @contextmanager
    def queueing(self) -> Iterator[None]:
        """Time in the queue is no part of the budget."""
        limit = self.settings.max_parallel
        self.emit(Notice(f"Waiting for a free slot: at most {limit} turns run at once."))
        self._set_status("queued")
        self._started = math.inf
        try:
            yield
        finally:
            self._started = time.monotonic()
            self._set_status("running")

    def check_budget(self) -> None:
        if overrun := self.meter.overrun(self._occasion.cost, self.working_seconds):
            self.stop("budget_exceeded", overrun)

    async def permit(
        self, call: ToolCall, *, sandbox: str | None = None, ask: bool = False
    ) -> Answered:
        waiting_for = self.edits_wait_for
        is_held = call.kind not in QUIET_KINDS and waiting_for is not asyncio.current_task()
        if waiting_for and is_held:
            await asyncio.wait([waiting_for])
        answer = await self.approvals.request(call, sandbox, ask)
        if answer.allowed and call.kind not in CANNOT_WRITE:
            await self.changes.before_call()
            if self.is_stopping:
                return STOPPING
        return answer

    async def ask(self, text: str, options: list[str]) -> str | None:
        question = Question(new_id("q"), text, options)
        if not (reply := await self._put(question)):
            return None
        self.emit(replace(question, state="answered", answer=reply.text))
        return reply.text

    async def fill(self, text: str, fields: list[Field]) -> dict[str, FieldValue] | None:
        question = Question(new_id("q"), text, fields=fields)
        if not (reply := await self._put(question)):
            return None
        if reply.values is None:
            self.emit(replace(question, state="cancelled"))
        else:
            answer = forms.summary(fields, reply.values)
            self.emit(replace(question, state="answered", answer=answer))
        return reply.values

    async def decide(self, family: Family) -> Receipt:
        decisions, occasion, settings = self._services.decisions, self._occasion, self.settings
        occasion.mode, occasion.stages = self._task.mode, settings.families
        occasion.sharing = [*settings.selector.share_excerpts, *self.shared_excerpts]
        receipt = await decisions.decide(family, occasion, self._show_decision)
        self._unconcluded[receipt.id] = receipt
        if not decisions.observer.is_pending(receipt.id):
            self._show_decision(receipt)
        return receipt

    def stage(self, family: str) -> Stage:
        shipped = self._services.decisions.policy().families[family].stage
        return self.settings.families.get(family, shipped)

    def conclude(self, receipt: Receipt, outcome: Outcome) -> None:
        def record() -> None:
            self._services.receipts.conclude(receipt.id, outcome)
            if outcome.rejection and not self._is_closed:
                self.emit(self._services.receipts.get(receipt.id))

        self._services.decisions.observer.after(receipt.id, record)
        self._unconcluded.pop(receipt.id, None)

    def close_loose_ends(self) -> None:
        """End whatever a provider left open."""
        for event in self._loose_ends.closing_events():
            self.emit(event)

    def close(self, status: TurnStatus) -> None:
        self.close_loose_ends()
        self._is_closed = True
        for receipt in list(self._unconcluded.values()):
            self.conclude(receipt, Outcome(outcome=status))

    def _show_decision(self, receipt: Receipt) -> None:
        """An observed one that outlasts the turn is in the receipts alone."""
        if not self._is_closed:
            self.trail.note_decision(receipt)
            self.emit(receipt)

    async def _put(self, question: Question) -> Reply | None:
        reply = None
        try:
            if self._services.attended:
                self.emit(question)
                reply = await self.inbox.wait(question.id)
        finally:
            if reply is None:
                self.emit(replace(question, state="cancelled"))
        return reply

    def _set_status(self, status: TaskStatus) -> None:
        try:
            if self._task.status in ACTIVE:
                self._services.tasks.update(self._task, status=status)
        except StoreError as error:
            self.stop("failed", str(error))
