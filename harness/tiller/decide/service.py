"""Makes every decision, in these steps: fallback, menu, state, ask, gate, re-check, record."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec.structs import replace

from tiller.base import redaction
from tiller.base.ids import new_id, now
from tiller.decide.client import SelectorClient
from tiller.decide.family import (
    EXCERPTS_KEY,
    Content,
    Family,
    allowed_menu,
    answering_mode,
    query_for,
)
from tiller.decide.gate import gate
from tiller.decide.policy import FamilyPolicy, Policy
from tiller.model.enums import Mode, Stage
from tiller.model.menu import Menu
from tiller.model.receipt import Check, Receipt
from tiller.model.selector import (
    Answer,
    HasReaders,
    Loadable,
    Malformed,
    NotReady,
    Selector,
    SelectorError,
)
from tiller.settings.schema import Settings

LOAD_AFTER_SECONDS = 1.0  # so that a short command loads no model just for observing
CLOSING_SECONDS = 1.0


class Observer:
    def __init__(self) -> None:
        self._pending: dict[str, asyncio.Task[None]] = {}  # by receipt
        self._holding_off: set[asyncio.Task[Any] | None] = set()
        self._one_at_a_time = asyncio.Lock()
        self._awaited = 0
        self._nobody_waits = asyncio.Event()
        self._nobody_waits.set()

    def start(self, receipt: str, deciding: Coroutine[Any, Any, None]) -> None:
        self._pending[receipt] = task = asyncio.create_task(deciding)
        task.add_done_callback(lambda _: self._forget(receipt))

    def is_pending(self, receipt: str) -> bool:
        return receipt in self._pending

    def after(self, receipt: str, then: Callable[[], None]) -> None:
        """Call `then` once the receipt is on record, which is now unless it is being observed."""
        if task := self._pending.get(receipt):
            task.add_done_callback(lambda _: _quietly(then))
        else:
            then()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold observed decisions back while one that the host waits for is being made."""
        self._awaited += 1
        self._nobody_waits.clear()
        try:
            yield
        finally:
            self._awaited -= 1
            if not self._awaited:
                self._nobody_waits.set()

    @asynccontextmanager
    async def wait_for_turn(self, selector: Selector, *, is_wanted: bool) -> AsyncIterator[None]:
        """Wait until a local model is free. `is_wanted` means that the user set this stage."""
        if not isinstance(selector, Loadable):
            yield
            return
        if not is_wanted:
            await self._hold_off(selector)
        if selector.readiness == "on_disk":
            await selector.prepare()
        async with self._one_at_a_time:
            await self._nobody_waits.wait()
            yield

    async def close(self) -> None:
        """Give running decisions a moment to finish, and record the rest as unanswered."""
        await asyncio.sleep(0)  # a task that is cancelled before its first step records nothing
        tasks = list(self._pending.values())
        if under_way := [task for task in tasks if task not in self._holding_off]:
            await asyncio.wait(under_way, timeout=CLOSING_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _hold_off(self, selector: Loadable) -> None:
        if selector.readiness == "absent":
            raise NotReady("The local selector's model is not there yet.")
        if selector.readiness == "on_disk":
            self._holding_off.add(task := asyncio.current_task())
            try:
                await asyncio.sleep(LOAD_AFTER_SECONDS)
            finally:
                self._holding_off.discard(task)

    def _forget(self, receipt: str) -> None:
        if not (task := self._pending.pop(receipt)).cancelled():
            _quietly(task.result)


def _keep_promise(family: Family, receipt: Receipt) -> None:
    """The selector may have woken, or the prompt grown, since the user was shown a pick."""
    if family.pin or family.promised in (None, receipt.applied):
        return
    if family.promised in allowed_menu(family).ids:
        receipt.applied = receipt.fallback = family.promised
        receipt.source, receipt.reason = "fallback", "You were shown another pick as you sent it."
        receipt.status = "rejected" if receipt.status == "selected" else receipt.status


def _quietly(call: Callable[[], None]) -> None:
    """An observed decision must never fail a turn, so its errors are only logged."""
    try:
        call()
    except Exception:
        logging.getLogger(__name__).debug("An observed decision was not recorded", exc_info=True)


SelectorFor = Callable[[Mode], Selector]  # raises SelectorError where that mode is not set up
Record = Callable[[Receipt, dict[str, Any] | None], None]  # with the state that was shown


@dataclass
class DecisionContext:
    """The turn in which decisions are made, and what they have spent in it."""

    mode: Mode
    task: str | None = None
    turn: int | None = None
    project: str | None = None
    stages: dict[str, Stage] = field(default_factory=dict)  # the user's overrides
    sharing: Collection[str] = ()  # families whose excerpts may go to a hosted selector
    calls: Counter[str] = field(default_factory=Counter)
    cost: float = 0


@dataclass
class _Decision:
    family: Family
    context: DecisionContext
    rules: FamilyPolicy
    menu: Menu
    receipt: Receipt
    content: Content | None = None  # None where nothing is to be asked
    shown: Content | None = None
    started: float = field(default_factory=time.monotonic)


class DecisionService:
    def __init__(
        self,
        policy: Policy | Callable[[], Policy],
        selector_for: SelectorFor,
        record: Record,
        *,
        wait_for_selector: bool,
        stand_in: Callable[[], Selector] | None = None,
    ) -> None:
        """With `wait_for_selector`, a decision waits for a download instead of falling back.

        `stand_in` gives the local selector, for excerpts that may not go to a hosted one.
        """
        self.client = SelectorClient()
        self.observer = Observer()
        self.policy = policy if callable(policy) else lambda: policy
        self._observer_client = SelectorClient()  # its failures must not open the main breaker
        self._selector_for = selector_for
        self._stand_in = stand_in or (lambda: selector_for("local"))
        self._record = record
        self._wait_for_selector = wait_for_selector
        self._waited_for: set[Selector] = set()

    def unrecorded(self) -> "DecisionService":
        """The same decisions with no receipts. Their failures do not open this one's breaker."""
        return DecisionService(
            self.policy,
            self._selector_for,
            lambda *_: None,
            wait_for_selector=self._wait_for_selector,
            stand_in=self._stand_in,
        )

    async def decide(
        self,
        family: Family,
        context: DecisionContext,
        observed: Callable[[Receipt], None] | None = None,
    ) -> Receipt:
        """The caller acts on `applied` at once: it has just been re-checked and recorded.

        With `observed`, a family in `observe` is not waited for. Only its fallback comes back,
        and `observed` gets the receipt once that is on record.
        """
        decision = self._begin(family, context)
        receipt = decision.receipt
        if decision.content and observed and self._should_only_observe(decision):
            receipt.stage = "observe"
        if decision.content and observed and receipt.stage == "observe":
            receipt.worker = family.worker(receipt.applied)
            self.observer.start(receipt.id, self._observe(decision, observed))
            return replace(receipt)
        if decision.content:
            try:
                with self.observer.paused():
                    await self._consult(decision)
            except asyncio.CancelledError:  # the question may have left the machine all the same
                receipt.applied = None
                self._record_unanswered(decision)
                raise
            self._recheck(decision)
        _keep_promise(family, receipt)
        receipt.worker = family.worker(receipt.applied)
        return self._finish(decision)

    def _begin(self, family: Family, context: DecisionContext) -> _Decision:
        family.policy = policy = self.policy()
        rules, menu = policy.families[family.name], allowed_menu(family)
        fallback = family.fallback(menu)
        receipt = Receipt(
            id=new_id("d"),
            time=now(),
            task=context.task,
            turn=context.turn,
            project=context.project,
            family=family.name,
            mode=answering_mode(policy.managed.mode(context.mode), family.name, context.sharing),
            stage=context.stages.get(family.name, rules.stage),
            policy=policy.version,
            candidates=menu.candidates,
            excluded=menu.excluded,
            fallback=fallback,
            fallback_by=family.fallback_by,
            applied=fallback,
            tools=family.tools(),
        )
        decision = _Decision(family, context, rules, menu, receipt)
        if family.pin:
            receipt.applied, receipt.source = family.pin, "user"
            receipt.reason = "The user pinned it."
        elif reason := _reason_not_to_ask(receipt, family) or family.skip:
            receipt.reason = reason
        else:
            decision.content = Content.of(family)
        return decision

    async def _consult(self, decision: _Decision) -> None:
        try:
            selector = self._selector(decision)
            waits = self._wait_for_selector or decision.family.waits_for_download
            if waits and selector not in self._waited_for:
                self._waited_for.add(selector)  # once: a failed download would fail again
                await selector.prepare()
            await self._ask(self.client, selector, decision)
        except SelectorError as error:
            _note_failure(decision.receipt, error)
        _note_latency(decision)

    async def _observe(self, decision: _Decision, observed: Callable[[Receipt], None]) -> None:
        """Ask and record only. There is no re-check, since the pick is never acted on."""
        is_wanted = decision.family.name in decision.context.stages
        try:
            selector = self._selector(decision)
            async with self.observer.wait_for_turn(selector, is_wanted=is_wanted):
                await self._ask(self._observer_client, selector, decision)
        except SelectorError as error:
            _note_failure(decision.receipt, error)
        except asyncio.CancelledError:
            self._record_unanswered(decision)
            raise
        _note_latency(decision)
        observed(self._finish(decision))

    def _selector(self, decision: _Decision) -> Selector:
        assert decision.content
        decision.shown = decision.content.redacted(decision.rules.state_fields)
        selector = self._answering(decision)
        decision.receipt.backend = selector.backend
        return selector

    def _answering(self, decision: _Decision) -> Selector:
        wanted = decision.family.policy.managed.mode(decision.context.mode)
        mode, reader = decision.receipt.mode, decision.family.reader
        selector = self._selector_for(wanted) if mode == wanted else self._stand_in()
        if reader and mode == "local" and isinstance(selector, HasReaders):
            return selector.reader(reader)
        return selector

    def _should_only_observe(self, decision: _Decision) -> bool:
        """Whether an optional family would delay the task just to load the local model."""
        if decision.family.waits_for_model or decision.family.name in decision.context.stages:
            return False
        try:
            selector = self._answering(decision)
        except SelectorError:
            return False
        return isinstance(selector, Loadable) and selector.readiness != "loaded"

    async def _ask(self, client: SelectorClient, selector: Selector, decision: _Decision) -> None:
        assert decision.shown
        decision.started = time.monotonic()
        receipt, rules, context = decision.receipt, decision.rules, decision.context
        bounds = rules.bounds
        limit = min(bounds.max_candidates, selector.max_candidates)
        menu = decision.menu.shortlist(limit, receipt.fallback)
        receipt.candidates, receipt.excluded = menu.candidates, menu.excluded
        query = query_for(decision.family, decision.shown, menu)
        ids = {offered.id: id for offered, id in zip(query.candidates, menu.ids, strict=True)}
        if answer := client.cached(selector, query):
            receipt.cached = True
        else:
            if context.calls[receipt.family] >= bounds.calls_per_turn:
                raise NotReady(f"This turn has spent its {bounds.calls_per_turn} selector calls.")
            context.calls[receipt.family] += 1
            answer = await client.ask(selector, query, bounds)
        _note_usage(receipt, answer)
        context.cost += answer.cost or 0

        gated = gate(answer, ids, rules.thresholds_for(selector.backend), rules.bundles)
        receipt.status, receipt.reason, receipt.checks = gated.status, gated.reason, gated.checks
        receipt.choice, receipt.probabilities = gated.choice, gated.probabilities
        receipt.confidence = gated.probabilities[gated.choice] if gated.choice else None
        if answer.readings and gated.status != "rejected" and receipt.stage == "active":
            decision.family.note_readings({ids[id]: answer.readings[id] for id in ids})
        if not receipt.cached and gated.status != "rejected":
            client.keep(selector, query, answer, bounds)

    def _recheck(self, decision: _Decision) -> None:
        family, receipt, offered = decision.family, decision.receipt, decision.menu.ids
        menu = allowed_menu(family)
        if receipt.fallback in offered and receipt.fallback not in menu.ids:
            receipt.applied = receipt.fallback = family.fallback(menu)
            receipt.fallback_by = family.fallback_by
        if receipt.status != "selected":
            return
        expired = time.monotonic() - decision.started > decision.rules.bounds.lifetime_seconds
        present = (menu.ids, Content.of(family), family.tools())
        changed = present != (offered, decision.content, receipt.tools)
        receipt.checks += [
            Check("Not expired", not expired),
            Check("The menu and the state are as they were offered", not changed),
        ]
        if expired:
            receipt.status, receipt.reason = "rejected", "The pick expired before it could be used."
        elif changed:
            receipt.status, receipt.reason = "rejected", "The menu or the state changed meanwhile."
        elif receipt.stage == "active":
            receipt.applied, receipt.source = receipt.choice, "selector"

    def _finish(self, decision: _Decision) -> Receipt:
        receipt, shown = decision.receipt, decision.shown
        if receipt.source != "user" and (why := decision.family.explain(receipt)):
            receipt.reason = why if receipt.source == "selector" else f"{why} {receipt.reason}"
        receipt.reason = f"{decision.family.reason_prefix} {receipt.reason}".strip()
        receipt = redaction.masked(receipt)
        state = shown.state if shown else None
        if shown and shown.excerpts:
            state = shown.state | {EXCERPTS_KEY: shown.excerpts}
        self._record(receipt, state)
        return receipt

    def _record_unanswered(self, decision: _Decision) -> None:
        receipt = decision.receipt
        receipt.status = "unavailable"
        receipt.reason = "It was stopped before the selector answered."
        _note_latency(decision)
        self._record(redaction.masked(receipt), None)


def _reason_not_to_ask(receipt: Receipt, family: Family) -> str | None:
    if not receipt.candidates:
        return "There was nothing to choose from."
    if receipt.mode == "normal":
        return "Normal mode asks no selector."
    if receipt.stage == "off":
        return "This kind of decision is switched off."
    if len(receipt.candidates) == 1 and not family.reader:  # which can reject even that one
        return "The menu had only one candidate."
    return None


def _note_usage(receipt: Receipt, answer: Answer) -> None:
    receipt.model, receipt.cost, receipt.request_id = answer.model, answer.cost, answer.request_id
    receipt.input_tokens, receipt.output_tokens = answer.input_tokens, answer.output_tokens


def _note_failure(receipt: Receipt, error: SelectorError) -> None:
    receipt.status = "rejected" if isinstance(error, Malformed) else "unavailable"
    receipt.reason = str(error)


def _note_latency(decision: _Decision) -> None:
    decision.receipt.latency_ms = round((time.monotonic() - decision.started) * 1000, 2)


class SelectorSource(Protocol):
    def local(self, settings: Settings) -> Selector: ...

    def get(self, mode: Mode, settings: Settings) -> Selector:
        """Raises SelectorError where that mode is not set up."""

    async def close(self) -> None: ...
