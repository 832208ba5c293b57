"""The course of a turn: route, run, check, repair, and hand over when a route cannot finish."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from tiller.conversation.commands import SlashCommands
from tiller.conversation.turns import in_context
from tiller.errors import StoreError, TillerError
from tiller.events import Notice, Result
from tiller.model.receipt import Receipt
from tiller.model.route import Route
from tiller.model.task import Task
from tiller.provider import UsageLimit
from tiller.review.telling import Untold
from tiller.routes import alternatives
from tiller.safeguards.guardrail import Guardrail
from tiller.safeguards.suggesting import suggest
from tiller.turns.desk.desk import Desk
from tiller.turns.handover import briefing
from tiller.turns.neighbours import warning_for
from tiller.turns.routing import Routing
from tiller.turns.services import Services
from tiller.turns.stint import Stint, session_for

if TYPE_CHECKING:
    from tiller.turns.check import TurnCheck

Lanes = Callable[[str], AbstractAsyncContextManager[str]]  # from a route to the leader's prompt

COMMAND_ALONE = (
    "This is a new session. The command goes to it as it is, and the conversation will be "
    "handed over with your next message."
)


class Work:
    def __init__(
        self, services: Services, task: Task, desk: Desk, prompt: str, pin: str | None
    ) -> None:
        self.route = pin or task.route
        self.is_limited = False
        self._services = services
        self._task = task
        self._desk = desk
        self._changes = desk.changes
        self._prompt = prompt
        self._attachments = desk.attachments
        self._pin = pin
        self._check = self._find_check()
        self._routing = Routing(services, task, desk, checked=self._check is not None)
        self._guardrail = Guardrail(services, task, desk)
        self._stint: Stint | None = None
        self._repair: str | None = None  # what to tell the agent of the check's last failure
        self._has_moved = self._has_escalated = False
        self._ending: str | None = None  # where the turn's status says too little for a receipt

    async def run(self, lanes: Lanes | None = None) -> None:
        """Raises TillerError unless the work is done."""
        stays = self.route is not None and self.route == self._task.route
        if self._pin:
            # It holds even if the route fails to start: the code must not go elsewhere instead.
            session = session_for(self._task, Route.parse(self._pin))
            self._services.tasks.update(self._task, route=self._pin, pinned=True, session=session)
        await self._ready_the_folder()
        self._changes.begin()
        try:
            if self._check:
                self._check.begin()
            await self._services.routes.prepare()
            stint = self._take_on(None if stays else await self._first_route(lanes is not None))
            leading = lanes(stint.offer.route.id) if lanes else nullcontext(self._prompt)
            async with leading as self._prompt:
                while receipt := await self._serve(stint):
                    await stint.release(keep=False)
                    stint.conclude(self._ending or "failed")
                    self._has_moved = True
                    stint = self._take_on(receipt)
        finally:
            if self._stint:
                await self._stint.release(keep=True)
            if self._check:
                await self._check.close()

    async def amend(self, result: Result) -> None:
        if result.status == "done" and not self._task.parent:
            with suppress(StoreError):  # the result is recorded next, and tells of it
                result.suggestion = await suggest(self._desk, self._guardrail.answer.text, result)

    def conclude(self, status: str) -> None:
        if self._stint:
            self._stint.conclude(self._ending or status)

    async def _ready_the_folder(self) -> None:
        if warning := warning_for(self._services.tasks, self._task):
            self._desk.emit(warning)
        if self._task.has_worktree:
            from tiller.worktrees.setup import set_up

            await set_up(self._services.tasks, self._task, self._desk.emit)

    async def _first_route(self, has_lanes: bool) -> Receipt:
        is_fresh = self._task.turns == 1 or self._task.route is None
        routed = await self._routing.first(self._pin)
        return await self._routing.with_model(routed, has_lanes=has_lanes) if is_fresh else routed

    def _take_on(self, receipt: Receipt | None) -> Stint:
        self.route = receipt.applied if receipt else self.route
        assert self.route
        self._stint, self._ending, self.is_limited = None, None, False
        self._stint = Stint(self._services, self._task, self._desk, self.route, receipt)
        return self._stint

    async def _serve(self, stint: Stint) -> Receipt | None:
        """Returns the decision that moves the task on, or None when this route has ended it."""
        try:
            await stint.open()
            await self._changes.ready()
            self._desk.attachments = self._attachments
            await self._begin(stint)
            self._desk.attachments = []  # a repair needs them no second time
            while not (receipt := await self._check_and_repair(stint)):
                may_revise = stint.knows_conversation and not self._desk.approvals.unapproved
                if not (revision := await self._guardrail.review(may_revise=may_revise)):
                    break
                await stint.run(revision)
            return receipt
        except UsageLimit as limit:
            self._ending, self.is_limited = "usage limit", True
            self._desk.close_loose_ends()
            receipt = await self._routing.after_limit(stint.offer, limit)
            if receipt or self._desk.approvals.unapproved:
                return receipt
            raise

    async def _check_and_repair(self, stint: Stint) -> Receipt | None:
        while (
            self._check and not self._desk.approvals.unapproved and (run := await self._check.run())
        ):
            from tiller.turns.check import repair_prompt, why_not_done

            self._ending = f"check {run.status}"
            if run.status in ("passed", "failed"):
                stint.verdict = alternatives.verdict(
                    run.status == "passed", escalated=self._has_escalated
                )
                self._services.tasks.update(self._task, check_owed=run.status == "failed")
            if run.status == "passed":
                break
            if run.status != "failed" or self._task.access == "read-only":
                raise TillerError(why_not_done(run))
            self._repair = repair_prompt(run)
            if stint.has_repaired:
                if not self._has_escalated:
                    self._has_escalated = True
                    receipt = await self._routing.after_failed_check(stint.offer)
                    if receipt or self._desk.approvals.unapproved:
                        return receipt
                raise TillerError(why_not_done(run))
            stint.has_repaired, self._ending = True, None
            self._desk.emit(Notice(f"{stint.offer.label} gets the output for one repair."))
            await stint.run(await self._opening(stint))
        return None

    async def _begin(self, stint: Stint) -> None:
        """An agent knows its own command only when nothing stands before it."""
        commands, provider = SlashCommands(self._services.memos), stint.offer.route.provider
        is_plain = self._repair or not self._needs_briefing(stint)
        if is_plain or not await commands.is_one(provider, self._task.workspace, self._prompt):
            untold = Untold(self._services.tasks, self._services.memos, self._task.id)
            await stint.run(untold.before(await self._opening(stint)))
            untold.mark_told()
            return
        self._desk.emit(Notice(COMMAND_ALONE))
        await stint.run(self._prompt, is_briefed=False)

    def _needs_briefing(self, stint: Stint) -> bool:
        return not stint.knows_conversation and (self._task.turns > 1 or self._has_moved)

    async def _opening(self, stint: Stint) -> str:
        if not self._needs_briefing(stint):
            return self._repair or self._prompt
        self._desk.journal.flush()
        events = in_context(event for _, event in self._services.tasks.events(self._task.id))
        text = briefing(self._prompt, events, await self._changes.task_diff(events))
        if text != self._prompt:
            self._desk.emit(
                Notice("This is a new session, so Tiller handed over the conversation.")
            )
        return f"{text}\n\n{self._repair}" if self._repair else text

    def _find_check(self) -> "TurnCheck | None":
        task, services = self._task, self._services
        standing = None if task.parent else services.checks.get(task.project)  # runs once merged
        if not (command := task.verify or standing):
            return None
        from tiller.turns.check import TurnCheck

        return TurnCheck(command, task, self._desk, self._changes, services.tasks)
