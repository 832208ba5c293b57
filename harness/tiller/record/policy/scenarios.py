"""Scenarios: past decisions that are kept, so that a proposed policy can be tried on them."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.ids import new_id, now
from tiller.decide.family import EXCERPTS_KEY, Family, preview_query
from tiller.decide.routes.evidence import PRIORS_FILE, Evidence, prior_for
from tiller.decide.state import redact_text
from tiller.errors import UsageError
from tiller.model.events import Prompt
from tiller.model.menu import Candidate, Menu
from tiller.model.receipt import Receipt
from tiller.model.selector import ABSTAIN, Query
from tiller.model.task import by_turn
from tiller.record.policy.history import PolicyHistory, Snapshot
from tiller.settings.documents import known
from tiller.store.policy import ScenarioTable
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore

TITLE_LENGTH = 80
READS_NO_QUESTION = "encoder"  # it ignores the question when the state has a task


class Recorded(Struct):
    """What the selector answered when the decision was live."""

    question: str  # the fingerprint of all that it was asked
    hosted: str | None  # the service; None for a local backend
    choice: str | None
    probabilities: dict[str, float]
    latency_ms: float


class Scenario(Struct, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: new_id("s"))
    time: str = msgspec.field(default_factory=now)
    family: str
    title: str
    task: str | None = None
    receipt: str | None = None
    expect: str | None = None  # a candidate's id, or ABSTAIN for "leave it to the fallback"
    state: dict[str, Any] | None  # None where it was never kept, as for `tiller decide`
    candidates: list[Candidate]
    fallback: str | None
    priors: str | None  # the hash of those in the candidates' facts
    recorded: Recorded | None = None

    def __post_init__(self) -> None:
        self.title = " ".join(self.title.split())[:TITLE_LENGTH]
        if self.expect is not None:
            ids = [ABSTAIN, *(candidate.id for candidate in self.candidates)]
            self.expect = self.expect if self.expect in ids else known(self.expect, ids, "pick")

    def label(self, id: str | None) -> str:
        labels = {each.id: each.label for each in self.candidates} | {ABSTAIN: "no pick"}
        return labels.get(id or "") or id or f"no {self.family}"


class ScenarioFamily(Family):
    """A scenario as the decision service sees it."""

    def __init__(self, scenario: Scenario) -> None:
        self.name, self._scenario = scenario.family, scenario

    def menu(self) -> Menu:
        candidates, priors = self._scenario.candidates, self.policy.heads.get(PRIORS_FILE)
        if priors == self._scenario.priors:
            return Menu(candidates)
        return Menu(
            [_with_priors(priors, each) if "prior" in each.facts else each for each in candidates]
        )

    def state(self) -> dict[str, Any]:
        return self._scenario.state or {}

    def excerpts(self) -> dict[str, str]:
        return dict(self.state().get(EXCERPTS_KEY, {}))

    def fallback(self, menu: Menu) -> str | None:
        fallback = self._scenario.fallback
        return fallback if fallback in (None, *menu.ids) else next(iter(menu.ids), None)


class Scenarios(ScenarioTable):
    def all(self) -> list[Scenario]:
        return [msgspec.json.decode(body, type=Scenario) for body in self.bodies()]

    def add(self, scenarios: Iterable[Scenario]) -> None:
        """Store all or none. A scenario replaces an earlier one with the same id."""
        self.put([(each.id, each.task, msgspec.json.encode(each).decode()) for each in scenarios])

    def remove(self, id: str) -> None:
        if not self.has(id):
            raise UsageError(f"There is no scenario {id!r}. `tiller policy scenarios` lists them.")
        self.delete(id)


def scenario_id(receipt: str) -> str:
    return f"s_{receipt.partition('_')[2]}"


def fingerprint(query: Query, fields: list[str], backend: str, release: str | None) -> str:
    """Equal for two queries that must get the same answer. `release` is None if hosted."""
    asked = query if release else replace(query, head=None)
    if backend == READS_NO_QUESTION and query.state.get("task"):
        asked = replace(asked, instructions="")
    return hashlib.sha256(msgspec.json.encode([asked, fields, backend, release])).hexdigest()


def _with_priors(priors: str | None, candidate: Candidate) -> Candidate:
    old = msgspec.convert(candidate.facts, Evidence)
    prior = prior_for(old.prior.model or candidate.id, old.tier, priors, old.prior.effort)
    new = replace(old, prior=prior, expected=None)
    summary = candidate.summary.replace(old.in_words(), new.in_words())
    return replace(candidate, summary=summary, facts=msgspec.to_builtins(new))


def keep(tasks: TaskStore, receipts: ReceiptStore, id: str, expect: str | None) -> Scenario:
    """Store a receipt as a scenario. Doing so again changes its expected pick."""
    receipt = receipts.get(id)
    if len(receipt.candidates) < 2:
        raise UsageError("This decision had nothing to choose between, so no policy can change it.")
    task = tasks.find(receipt.task or "")
    then = PolicyHistory(receipts.database).snapshot(receipt.policy)
    state = tasks.state(id) or (_from_prompt(tasks, receipt, then) if task else None)
    try:
        scenario = Scenario(
            id=scenario_id(id),
            family=receipt.family,
            title=task.title if task else f"Receipt {id}",
            task=receipt.task if task else None,
            receipt=id,
            expect=expect,
            state=state,
            candidates=receipt.candidates,
            fallback=receipt.fallback,
            priors=then.rules.heads.get(PRIORS_FILE) if then else None,
        )
    except ValueError as error:
        raise UsageError(f"Nothing was kept: {error}.") from error
    if then and receipt.probabilities:
        scenario.recorded = _recorded(scenario, receipt, then)
    elif state is None:
        raise UsageError(
            "No selector answered this decision and its state was not kept, so it cannot be "
            "replayed. Keep one that a selector answered."
        )
    Scenarios(tasks.database).add([scenario])
    return scenario


def _recorded(scenario: Scenario, receipt: Receipt, then: Snapshot) -> Recorded:
    backend, is_hosted = receipt.backend or "", receipt.mode == "hosted"
    query = preview_query(ScenarioFamily(scenario), then.policy())
    fields = then.rules.families[receipt.family].state_fields
    return Recorded(
        fingerprint(query, fields, backend, None if is_hosted else then.release),
        backend if is_hosted else None,
        receipt.choice,
        receipt.probabilities,
        receipt.latency_ms or 0,
    )


def _from_prompt(
    tasks: TaskStore, receipt: Receipt, then: Snapshot | None
) -> dict[str, Any] | None:
    """Rebuild the state of a route decision that asked no selector, such as a pinned one."""
    turns = by_turn(event for _, event in tasks.events(receipt.task or ""))
    opening = [turn[0] for turn in turns[(receipt.turn or 1) - 1 :][:1]]
    if receipt.family != "route" or not (then and opening and isinstance(opening[0], Prompt)):
        return None
    preference = then.settings["selector"]["preference"]
    return {"task": redact_text(opening[0].text), "preference": preference}
