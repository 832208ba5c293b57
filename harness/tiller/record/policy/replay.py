"""Runs each scenario through the decision service under two policies, and records nothing."""

import asyncio
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from tiller import __version__
from tiller.base.formatting import sentence_case
from tiller.decide.family import answering_mode
from tiller.decide.policy import Policy
from tiller.decide.service import DecisionContext, DecisionService, SelectorFor
from tiller.errors import TillerError
from tiller.model.enums import DecisionStatus
from tiller.model.receipt import Receipt
from tiller.model.selector import (
    ABSTAIN,
    Answer,
    NotReady,
    Query,
    ReadsAhead,
    Selector,
    SelectorError,
)
from tiller.record.policy.scenarios import Recorded, Scenario, ScenarioFamily, fingerprint
from tiller.settings.schema import Settings

PATIENCE_SECONDS = 120  # so that a busy machine changes no result
AHEAD = 32  # scenarios whose questions a local model reads together
Verdict = Literal["regression", "improvement", "changed", "not_replayed"]


class Decided(Struct):
    status: DecisionStatus
    choice: str | None
    applied: str | None
    by_selector: bool
    why: str

    def is_like(self, other: "Decided") -> bool:
        mine, theirs = ((each.status, each.choice, each.applied) for each in (self, other))
        return mine == theirs and self.by_selector == other.by_selector

    def meets(self, expect: str) -> bool:
        return not self.by_selector if expect == ABSTAIN else self.applied == expect


class Finding(Struct):
    """A scenario that did not come out the same."""

    scenario: str
    family: str
    verdict: Verdict
    expect: str | None
    old: Decided | None = None
    new: Decided | None = None
    reason: str = ""  # why it was not replayed


def finding_lines(finding: Finding, scenario: Scenario) -> list[str]:
    if not (finding.old and finding.new):
        return [finding.reason]
    expected = [f"Expected: {scenario.label(finding.expect)}"] if finding.expect else []
    sides = {"Before": finding.old, "After": finding.new}
    return [*expected, *(f"{when}: {_describe(side, scenario)}" for when, side in sides.items())]


def _describe(decided: Decided, scenario: Scenario) -> str:
    applied = scenario.label(decided.applied)
    if decided.by_selector:
        return f"{applied}, by the selector"
    if decided.status == "selected":
        return (
            f"{applied}, the fallback. The pick, {scenario.label(decided.choice)}, is only observed"
        )
    return f"{applied}, the fallback. {sentence_case(decided.status)}: {decided.why}"


class _Unanswered(Exception):
    pass


class Replayer:
    def __init__(self, selector_for: SelectorFor, settings: Settings, *, hosted: bool) -> None:
        """With `hosted`, the hosted service answers every scenario that may be sent to it."""
        self.asked = 0  # questions that a model had to answer
        self._selector = selector_for("hosted" if hosted else "local")
        self._settings, self._is_hosted = settings, hosted
        self._answers: dict[str, Answer] = {}  # by fingerprint

    async def compare(self, old: Policy, new: Policy, scenarios: list[Scenario]) -> list[Finding]:
        """The regressions come first."""
        findings = []
        for number, scenario in enumerate(scenarios):
            if self.asked and number % AHEAD == 0:
                await self._read_ahead(new, scenarios[number : number + AHEAD])
            finding = Finding(scenario.id, scenario.family, "not_replayed", scenario.expect)
            try:
                before, after = await self._decide(old, scenario), await self._decide(new, scenario)
            except _Unanswered as error:
                finding.reason = str(error)
                findings.append(finding)
            else:
                if not before.is_like(after):
                    finding.old, finding.new = before, after
                    finding.verdict = _verdict(before, after, scenario.expect)
                    findings.append(finding)
            await asyncio.sleep(0)  # running tasks share this loop
        return sorted(findings, key=lambda finding: finding.verdict != "regression")

    async def _read_ahead(self, policy: Policy, scenarios: list[Scenario]) -> None:
        if isinstance(self._selector, ReadsAhead):
            queries = []
            # Only an optimisation. Any error comes up again when the question is really asked.
            with suppress(_Unanswered, SelectorError, TimeoutError):
                for scenario in scenarios:
                    if unknown := (await self._attempt(policy, scenario))[1]:
                        queries.append(unknown[1])
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._selector.read_ahead(queries)

    async def _decide(self, policy: Policy, scenario: Scenario) -> Decided:
        """Decide from known answers. If one is missing, get it from the model and try again."""
        receipt, unknown = await self._attempt(policy, scenario)
        if unknown:
            key, query = unknown
            self._answers[key] = await self._ask(query)
            return await self._decide(policy, scenario)
        why = "; ".join(check.text for check in receipt.checks if not check.passed)
        by_selector = receipt.source == "selector"
        return Decided(
            receipt.status, receipt.choice, receipt.applied, by_selector, why or receipt.reason
        )

    async def _attempt(
        self, policy: Policy, scenario: Scenario
    ) -> tuple[Receipt, tuple[str, Query] | None]:
        """Returns the receipt, and the fingerprint and query of an answer that was missing."""
        if scenario.family not in policy.families:
            raise _Unanswered("Tiller no longer has this family.")
        sharing = self._settings.selector.share_excerpts
        if self._is_hosted and answering_mode("hosted", scenario.family, sharing) != "hosted":
            raise _Unanswered("Its excerpts may not go to a hosted selector.")
        recorded = None if self._is_hosted and scenario.state else scenario.recorded
        memory = _KnownAnswers(self._selector, policy, recorded, self._answers)
        decisions = DecisionService(policy, lambda _: memory, _forget, wait_for_selector=False)
        context = DecisionContext("local", stages=self._settings.families)
        receipt = await decisions.decide(ScenarioFamily(scenario), context)
        if memory.unknown:
            if recorded and recorded.hosted:
                raise _Unanswered("Its question has changed, and the hosted service was not asked.")
            if scenario.state is None:
                raise _Unanswered("Its question has changed, and its state was not kept.")
        return receipt, memory.unknown

    async def _ask(self, query: Query) -> Answer:
        """Ask the selector. A failure ends the replay, since it could hide every regression."""
        try:
            if not self.asked:
                await self._selector.prepare()
            self.asked += 1
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self._selector.choose(query)
        except (SelectorError, TimeoutError) as error:
            cause = str(error) or "The selector gave no answer."
            raise TillerError(f"The replay could not finish. {cause}") from error


class _KnownAnswers:
    """A selector that knows only the answers that have been given already."""

    def __init__(
        self,
        real: Selector,
        policy: Policy,
        recorded: Recorded | None,
        answers: dict[str, Answer],
    ) -> None:
        self.backend, self.max_candidates = real.backend, real.max_candidates
        self.unknown: tuple[str, Query] | None = None
        self._release: str | None = __version__
        if recorded and recorded.hosted:
            self.backend, self.max_candidates = recorded.hosted, len(recorded.probabilities)
            self._release = None
        self._policy, self._recorded, self._answers = policy, recorded, answers

    async def prepare(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def choose(self, query: Query) -> Answer:
        family, recorded = self._policy.families[query.family], self._recorded
        seconds = min(family.bounds.deadline_seconds, family.bounds.lifetime_seconds)
        if recorded and recorded.latency_ms > seconds * 1000:
            raise SelectorError(f"The answer took {recorded.latency_ms:.0f} ms, which is too long.")
        key = fingerprint(query, family.state_fields, self.backend, self._release)
        if recorded and recorded.question == key:
            return _answer(recorded, query)
        if key not in self._answers:
            self.unknown = key, query
            raise NotReady("")
        return self._answers[key]


def _answer(recorded: Recorded, query: Query) -> Answer:
    """Rebuild an answer from a receipt, which omits the probability of abstaining."""
    opaque = dict(zip(recorded.probabilities, (each.id for each in query.candidates), strict=True))
    shares = {opaque[id]: share for id, share in recorded.probabilities.items()}
    shares[ABSTAIN] = max(0, 1 - sum(shares.values()))
    return Answer(opaque.get(recorded.choice or ""), shares, "recorded")


def _verdict(old: Decided, new: Decided, expect: str | None) -> Verdict:
    if expect is None or old.meets(expect) == new.meets(expect):
        return "changed"
    return "regression" if old.meets(expect) else "improvement"


def _forget(*_: object) -> None:
    pass
