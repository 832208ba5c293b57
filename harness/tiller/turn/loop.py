"""The turn loop: route, run, check, repair, and climb the ladder when a route cannot finish."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from tiller.changes.overlap import warning_for
from tiller.errors import StoreError, TillerError
from tiller.model.enums import CheckState
from tiller.model.events import CheckRun, Result
from tiller.model.receipt import Receipt
from tiller.model.route import Route
from tiller.turn.attempt import Attempt, session_for
from tiller.turn.context import TurnContext
from tiller.turn.guardrail import Guardrail
from tiller.turn.provider import UsageLimit
from tiller.turn.rollback import BestState
from tiller.turn.routing import Routing
from tiller.turn.suggestions import suggest
from tiller.turn.verification import TurnCheck, repair_prompt, why_not_done

# Work that comes before the agent's, once the route is known. It gives the agent's prompt.
Prelude = Callable[[str], AbstractAsyncContextManager[str]]


class AgentLoop:
    def __init__(self, turn: TurnContext, prompt: str, prelude: Prelude | None = None) -> None:
        self._turn = turn
        self._prompt = prompt
        self._prelude = prelude
        self._check = None if turn.prompt.plan else TurnCheck.of(turn)
        self._routing = Routing(turn)
        self._guardrail = Guardrail(turn)
        self._route = turn.pin or turn.task.route
        self._attempt: Attempt | None = None
        self._repair: str | None = None  # tells the agent of the check's last failure
        self._failed: CheckRun | None = None  # that the attempt is being replaced for

    async def run(self) -> None:
        turn = self._turn
        keeps_route = self._route is not None and self._route == turn.task.route
        await self._prepare()
        turn.changes.begin()
        try:
            if self._check:
                self._check.begin()
            await turn.services.routes.prepare()
            if keeps_route and self._route:
                decision = await self._routing.raise_effort(self._route)
            else:
                decision = await self._first_decision()
            if self._check:
                await self._check.before_prompt()
            attempt = self._next_attempt(decision)
            prelude = self._prelude(attempt.route) if self._prelude else nullcontext(self._prompt)
            async with prelude as prompt:
                has_lanes_work = self._prelude and self._check
                best = BestState(turn, await turn.changes.mark() if has_lanes_work else None)
                while decision := await self._try(attempt, prompt):
                    await attempt.release(keep=False)
                    attempt.conclude("failed")
                    label, attempt = attempt.offer.label, self._next_attempt(decision)
                    await self._start_afresh(best, label)
        finally:
            if self._attempt:
                await self._attempt.release(keep=True)
            if self._check:
                await self._check.close()

    async def _first_decision(self) -> Receipt:
        if not self._turn.pin:
            await self._turn.services.routes.meet(self._turn.access)
        state: CheckState = "green" if self._check else "none"
        if self._check and self._routing.has_choice():
            state = await self._check.state()
        return await self._routing.first(bool(self._prelude), state)

    async def _start_afresh(self, best: BestState, label: str) -> None:
        """After a failed check, the next rung gets a new session and the best files so far."""
        run, self._failed = self._failed, None
        if run and self._check:
            self._turn.services.tasks.update(self._turn.task, session=None)
            number = len(self._routing.failed)
            self._repair = await best.settle(number, label, run, self._check.before)

    async def _try(self, attempt: Attempt, prompt: str) -> Receipt | None:
        """Returns the decision that moves the task to another route, or None at the turn's end."""
        approvals = self._turn.approvals
        try:
            await attempt.start(prompt, self._repair)
            if self._turn.prompt.plan:
                await self._turn.planning.conclude(attempt.send)
                return None
            while not (decision := await self._check_and_repair(attempt, prompt)):
                may_revise = attempt.knows_conversation and not approvals.unapproved
                if not (revision := await self._guardrail.review(may_revise=may_revise)):
                    break
                await attempt.send(revision)
            return decision
        except UsageLimit as limit:
            attempt.note_limit()
            decision = await self._routing.after_limit(attempt.offer, limit)
            if decision or approvals.unapproved:
                return decision
            raise

    async def _check_and_repair(self, attempt: Attempt, prompt: str) -> Receipt | None:
        """Each rung of the ladder gets one repair."""
        turn = self._turn
        while self._check and not turn.approvals.unapproved and (run := await self._check.run()):
            attempt.note_check(run, was_red=self._check.was_red, is_first=not self._routing.failed)
            if run.status == "passed":
                break
            may_ask = run.status == "failed_before" and attempt.knows_conversation
            if may_ask and await self._check.is_taken_up(run, attempt.send):
                attempt.has_repaired = True
                continue
            if run.status != "failed" or turn.access == "read-only":
                raise TillerError(why_not_done(run))
            self._repair = repair_prompt(run)
            if attempt.has_repaired:
                decision = await self._routing.after_failed_check(attempt.offer)
                if decision or turn.approvals.unapproved:
                    self._failed = run
                    return decision
                raise TillerError(why_not_done(run))
            await attempt.repair(prompt, self._repair)
        return None

    async def finish(self, result: Result) -> None:
        result.route = self._route
        result.limited = bool(self._attempt and self._attempt.is_limited)
        if result.status == "done" and not self._turn.task.parent:
            with suppress(StoreError):  # the result is stored next, and reports it
                result.suggestion = await suggest(self._turn, self._guardrail.answer.text, result)
        if self._attempt:
            self._attempt.conclude(result.status)

    async def _prepare(self) -> None:
        turn, task, tasks = self._turn, self._turn.task, self._turn.services.tasks
        if turn.pin:
            # It holds even if the route fails to start: the code must not go elsewhere instead.
            session = session_for(task, Route.parse(turn.pin))
            tasks.update(task, route=turn.pin, pinned=True, session=session)
        if warning := warning_for(tasks, task):
            turn.emit(warning)
        turn.approvals.check_rules()
        if task.has_worktree:
            from tiller.changes.worktrees.setup import set_up

            await set_up(tasks, task, turn.emit)

    def _next_attempt(self, decision: Receipt | None) -> Attempt:
        is_first, self._attempt = self._attempt is None, None
        self._route = decision.applied if decision else self._route
        assert self._route
        self._attempt = Attempt(self._turn, self._route, decision, is_first=is_first)
        return self._attempt
