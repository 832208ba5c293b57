"""The state of one turn, and the host as that turn's provider sees it."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Final

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.changes.activity import CANNOT_WRITE
from tiller.decide.family import Family
from tiller.decide.service import DecisionContext
from tiller.errors import StoreError
from tiller.model.enums import Access, Stage, TurnStatus
from tiller.model.events import (
    Attachment,
    Event,
    Field,
    FieldValue,
    Notice,
    Prompt,
    Question,
    Steer,
    Text,
    Thought,
    ToolCall,
    Usage,
)
from tiller.model.receipt import Outcome, Receipt, project_id
from tiller.model.task import ACTIVE, Task, TaskStatus
from tiller.record.turn_log import TurnLog
from tiller.settings.schema import BudgetSettings, Settings
from tiller.turn import forms
from tiller.turn.approvals import QUIET_KINDS, STOPPING, Approvals
from tiller.turn.attachments import check_taken
from tiller.turn.budget import Meter
from tiller.turn.changes import TurnChanges
from tiller.turn.inbox import Inbox, Reply
from tiller.turn.journal import Journal, OpenEvents
from tiller.turn.planning import Planning
from tiller.turn.provider import Answered, Resumes, Steerable
from tiller.turn.services import Services
from tiller.turn.sessions import LiveSession

Ending = tuple[TurnStatus, str | None]  # a status, and the error that goes with it


class TurnContext:
    """Its public attributes are fixed when the turn starts. All else changes through methods."""

    def __init__(
        self,
        services: Services,
        task: Task,
        prompt: Prompt,
        *,
        request: str,
        pin: str | None = None,
        budget: BudgetSettings | None = None,
    ) -> None:
        self.services: Final = services
        self.task: Final = task
        self.prompt: Final = prompt
        self.request: Final = request  # the user's own words, without a command of Tiller's
        self.pin: Final = pin
        self.shown_route: str | None = None  # as Auto's pick, when the prompt was sent
        # Its agent is started in a sandbox that cannot be widened.
        self.began_read_only: Final = task.access == "read-only"
        self.journal: Final = Journal(
            services.tasks,
            task.id,
            services.listener,
            lambda error: self.stop("failed", str(error)),
        )
        self.inbox: Final = Inbox(
            lambda is_waiting: self._set_status("waiting" if is_waiting else "running")
        )
        self.meter: Final = Meter(budget or self.settings.budget)
        self.log: Final = TurnLog(services.receipts, task)
        self.approvals: Final = Approvals(services, task, self, self.inbox, self.journal, self.log)
        self.changes: Final = TurnChanges(task, self.emit)
        inbox = self.inbox if services.attended else None
        self.planning: Final = Planning(
            task, self, inbox, self.journal, self.approvals, plan_first=prompt.plan
        )
        self._started = time.monotonic()
        self._decision_context = DecisionContext(
            task.mode, task.id, task.turns, project_id(task.project)
        )
        self._open_events = OpenEvents()
        self._unconcluded: dict[str, Receipt] = {}
        self._shared_excerpts: list[str] = []
        self._attachments: list[Attachment] = []
        self._session: LiveSession | None = None  # while its provider answers a prompt
        self._next_prompts: list[str] = []
        self._has_prompted = asyncio.Event()
        self._edit_barrier: asyncio.Task[bool] | None = None
        self._work: asyncio.Task[None] | None = None
        self._ending: Ending | None = None
        self._is_closed = False

    @property
    def access(self) -> Access:
        if self.began_read_only or self.is_planning:
            return "read-only"
        return self.settings.managed.access(self.task.access)

    @property
    def is_planning(self) -> bool:
        return self.planning.is_on

    @property
    def settings(self) -> Settings:
        settings = self.services.settings.last_good
        if lent := self.services.lent_servers.get(self.task.id):
            return replace(settings, mcp=lent | settings.mcp)
        return settings

    @property
    def attachments(self) -> list[Attachment]:
        return self._attachments

    @property
    def awaits_background(self) -> bool:
        """A check, and a team that merges a lane, need the finished work."""
        return not self.services.stays_open or bool(self.task.verify or self.task.parent)

    @property
    def working_seconds(self) -> float:
        return max(0, time.monotonic() - self._started - self.inbox.seconds_waited)

    # Running and stopping

    @property
    def is_stopping(self) -> bool:
        return self._ending is not None

    async def supervise(
        self,
        work: Callable[[], Coroutine[Any, Any, None]],
        judge: Callable[[BaseException | None], Ending],
    ) -> Ending:
        """Run `work` under the time budget. Unless it is stopped, `judge` says how it ended."""
        if self._ending is None:
            self._work = running = asyncio.create_task(work())
            while not running.done():
                left = self.meter.limits.minutes * 60 - self.working_seconds
                await asyncio.wait([running], timeout=None if self._ending else max(left, 0.05))
                if not running.done():
                    self.check_budget()
            failure = asyncio.CancelledError() if running.cancelled() else running.exception()
            self._ending = self._ending or judge(failure)
        self._has_prompted.set()
        return self._ending

    def stop(self, status: TurnStatus = "cancelled", error: str | None = None) -> None:
        """The first reason to stop is the one that counts."""
        if self._ending is None:
            self._ending = (status, error)
            if status == "cancelled":
                self.emit(Notice("Stopping…"))
            if self._work:
                self._work.cancel()

    def check_budget(self) -> None:
        if overrun := self.meter.overrun(self._decision_context.cost, self.working_seconds):
            self.stop("budget_exceeded", overrun)

    @contextmanager
    def queueing(self) -> Iterator[None]:
        """Mark the turn as queued. Time in the queue does not count against the budget."""
        limit = self.settings.max_parallel
        self.emit(Notice(f"Waiting for a free slot: at most {limit} turns run at once."))
        self._set_status("queued")
        self._started = math.inf
        try:
            yield
        finally:
            self._started = time.monotonic()
            self._set_status("running")

    def close_open_events(self) -> None:
        """End the calls and requests that a provider left open."""
        for event in self._open_events.closing_events():
            self.emit(event)

    def close(self, status: TurnStatus) -> None:
        self.close_open_events()
        self._is_closed = True
        for receipt in list(self._unconcluded.values()):
            self.conclude(receipt, Outcome(outcome=status))

    # Talking to the provider

    async def run_prompt(
        self, session: LiveSession, text: str | None, attachments: list[Attachment]
    ) -> None:
        """With no text, follow the work that the provider has begun by itself."""
        self.meter.next_prompt()
        self._session, self._attachments = session, attachments
        self._has_prompted.set()
        try:
            if text is not None:
                await session.provider.run(text, self)
            elif isinstance(session.provider, Resumes):
                await session.provider.follow(self)
        finally:
            self._session, self._attachments = None, []

    def prompt_next(self, text: str) -> None:
        self._next_prompts.append(text)

    def take_next_prompt(self) -> str:
        texts, self._next_prompts = self._next_prompts, []
        return "\n\n".join(texts)

    async def steer(self, message: Steer) -> bool:
        """Whether the provider took the message. Waits for a provider that is still starting."""
        await self._has_prompted.wait()
        if not (session := self._session):
            return False
        check_taken(message.attachments, session.info.takes, session.label)
        provider = session.provider
        if is_taken := isinstance(provider, Steerable) and await provider.steer(message):
            self.emit(message)
        return is_taken

    def emit(self, event: Event) -> None:
        if type(event) is Text or type(event) is Thought:
            self.journal.emit(event)
            return
        self.changes.activity.note(event)
        self._open_events.note(event)
        self.meter.note(event)
        self.journal.emit(self.meter.total() if isinstance(event, Usage) else event)
        self.check_budget()

    # Permission and questions

    def set_access(self, access: Access) -> None:
        self.services.tasks.update(self.task, access=access)
        self.approvals.reconsider()

    def hold_edits(self, until: asyncio.Task[bool]) -> None:
        """Calls that may write wait for this task, unless it makes them itself."""
        self._edit_barrier = until

    async def edits_released(self) -> None:
        if self._edit_barrier and self._edit_barrier is not asyncio.current_task():
            await asyncio.wait([self._edit_barrier])

    async def permit(
        self, call: ToolCall, *, sandbox: str | None = None, ask: bool = False
    ) -> Answered:
        if call.kind not in QUIET_KINDS:
            await self.edits_released()
        answer = await self.approvals.request(call, sandbox, ask)
        if answer.allowed and call.kind not in CANNOT_WRITE:
            await self.changes.before_call()
            if self.is_stopping:
                return STOPPING
        return answer

    async def ask(self, text: str, options: list[str]) -> str | None:
        question = Question(new_id("q"), text, options)
        if not (reply := await self._ask_user(question)):
            return None
        self.emit(replace(question, state="answered", answer=reply.text))
        return reply.text

    async def fill(self, text: str, fields: list[Field]) -> dict[str, FieldValue] | None:
        question = Question(new_id("q"), text, fields=fields)
        if not (reply := await self._ask_user(question)):
            return None
        if reply.values is None:
            self.emit(replace(question, state="cancelled"))
        else:
            answer = forms.summary(fields, reply.values)
            self.emit(replace(question, state="answered", answer=answer))
        return reply.values

    async def propose(self, plan: str) -> bool:
        return await self.planning.propose(plan)

    async def _ask_user(self, question: Question) -> Reply | None:
        reply = None
        try:
            if self.services.attended:
                self.emit(question)
                reply = await self.inbox.wait(question.id)
        finally:
            if reply is None:
                self.emit(replace(question, state="cancelled"))
        return reply

    def _set_status(self, status: TaskStatus) -> None:
        try:
            if self.task.status in ACTIVE:
                self.services.tasks.update(self.task, status=status)
        except StoreError as error:
            self.stop("failed", str(error))

    # Decisions

    def share_excerpts(self, family: str) -> None:
        """The user has agreed, for this task alone, that a hosted selector may see them."""
        self._shared_excerpts.append(family)

    async def decide(self, family: Family) -> Receipt:
        decisions, context, settings = (
            self.services.decisions,
            self._decision_context,
            self.settings,
        )
        context.mode, context.stages = self.task.mode, settings.families
        context.sharing = [*settings.selector.share_excerpts, *self._shared_excerpts]
        receipt = await decisions.decide(family, context, self._show_decision)
        self._unconcluded[receipt.id] = receipt
        if not decisions.observer.is_pending(receipt.id):
            self._show_decision(receipt)
        return receipt

    def stage(self, family: str) -> Stage:
        shipped = self.services.decisions.policy().families[family].stage
        return self.settings.families.get(family, shipped)

    def conclude(self, receipt: Receipt, outcome: Outcome) -> None:
        def record() -> None:
            self.services.receipts.conclude(receipt.id, outcome)
            if outcome.rejection and not self._is_closed:
                self.emit(self.services.receipts.get(receipt.id))

        self.services.decisions.observer.after(receipt.id, record)
        self._unconcluded.pop(receipt.id, None)

    def _show_decision(self, receipt: Receipt) -> None:
        """An observed decision that outlasts the turn appears in the receipts alone."""
        if not self._is_closed:
            self.log.note_decision(receipt)
            self.emit(receipt)
