"""The `route` and `model-routing` families: which agent does a new task, on which model."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from tiller.decide.family import Family
from tiller.decide.routes import ladder, reasons, value
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import PRIORS_FILE, Evidence, evidence_of
from tiller.model.enums import CheckState, Level, Preference
from tiller.model.menu import Candidate, Excluded, Menu
from tiller.model.receipt import Receipt
from tiller.model.route import Offer, Route, RouteRecord

HELD = "kept for a later attempt, since the failing check will judge the first"
BEATEN = "another route solves more for less"


class RouteFamily(Family):
    name = "route"
    keeps_order = False  # the first listing is the fallback, as it is with `skip`

    def __init__(
        self,
        prompt: str,
        listings: Callable[[], list[Listing]],
        records: Callable[[], dict[str, RouteRecord]],
        preference: Preference,
        pin: str | None = None,
        *,
        check: CheckState = "none",
    ) -> None:
        self.pin = pin
        self._prompt = prompt
        self._listings = listings
        self._records = cache(records)  # the re-check builds the menu again, but needs only ids
        self._preference: Preference = preference
        self._is_red = check == "red"
        self._starts_low = False
        # As the latest menu saw them.
        self._offers: dict[str, Offer] = {}
        self._evidence: dict[str, Evidence] = {}
        self._default: str | None = None

    def menu(self) -> Menu:
        listings, head = self._listings(), self.policy.heads.get(PRIORS_FILE)
        usable = {row.offer.route.id: row for row in listings if not row.reason}
        weighed = [evidence_of(row.offer, self._records(), head) for row in usable.values()]
        for evidence, outlook in zip(weighed, value.expected(weighed), strict=True):
            evidence.expected = outlook
        self._offers = {row.offer.route.id: row.offer for row in listings}
        self._evidence = dict(zip(usable, weighed, strict=True))
        self._default = next((id for id, row in usable.items() if row.is_default), None)
        held = self._hold_back(usable)
        kept = self._worth_offering(usable)
        menu = Menu([self._candidate(id) for id in usable if id in kept], [])
        told = set()
        for row in listings:
            route, label = row.offer.route, row.offer.label
            if row.is_variant:  # dozens would drown the rest, so an agent gives each reason once
                if not row.reason or (route.provider, row.reason) in told:
                    continue
                told.add((route.provider, row.reason))
                label = label.removesuffix(f" · {route.reasoning}")
                route = Route(route.provider, route.model) if row.rule else route
            if row.reason or route.id not in kept:
                menu.excluded.append(
                    Excluded(
                        route.id,
                        label,
                        row.reason or (HELD if route.id in held else BEATEN),
                        row.rule,
                    )
                )
        return menu

    def state(self) -> dict[str, Any]:
        return {"task": self._prompt, "preference": self._preference}

    def fallback(self, menu: Menu) -> str | None:
        if self.keeps_order or self.skip or not menu.ids:
            return next(iter(menu.ids), None)
        return self._default if self._default in menu.ids else self._pick(menu.ids, "ordinary")

    def explain(self, receipt: Receipt) -> str | None:
        taken, by_selector = receipt.applied, receipt.source == "selector"
        if self._starts_low and taken in self._evidence and taken != self._default:
            return (
                f"{self._offers[taken].label}: the failing check will judge it, so Auto starts low."
            )
        if self.keeps_order or self.skip or len(self._evidence) < 2 or taken not in self._evidence:
            return None
        if taken == self._default and not by_selector:
            return f"{self._offers[taken].label}: your default route."
        routes = [(self._offers[id], evidence) for id, evidence in self._evidence.items()]
        place = list(self._evidence).index(taken)
        return reasons.sentence(routes, place, self._preference, by_selector=by_selector)

    def worker(self, applied: str | None) -> str | None:
        offer = self._offers.get(applied or "")
        return offer.worker if offer else None

    def _pick(self, ids: list[str], level: Level) -> str:
        return ids[value.best([self._evidence[id] for id in ids], level, self._preference)]

    def _hold_back(self, usable: dict[str, Listing]) -> list[str]:
        """On a red check, takes the dearer routes out of `usable`. The user's default stays."""
        if not (self._is_red and usable) or self.pin or self.skip:
            return []
        held = ladder.held_back(self._evidence, self._preference)
        held = [id for id in held if id != self._default]
        self._starts_low = self._pick(list(usable), "ordinary") in held
        for id in held:
            del usable[id], self._evidence[id]
        return held

    def _worth_offering(self, usable: dict[str, Listing]) -> set[str]:
        """The rule's picks, and the routes that no other beats on both counts."""
        if self.keeps_order or self.skip or not usable:
            return set(usable)
        kept = {self._pick(list(usable), level) for level in value.LEVELS}
        outlooks = {id: each.expected for id, each in self._evidence.items() if each.expected}
        weakest, seen = min(outlooks[id].solved for id in kept), set()
        distinct = set(outlooks.values())
        for id, own in outlooks.items():
            row = usable[id]
            twin = (row.offer.route.provider, own)  # as an older model of the same line is
            if row.is_default or id == self.pin:
                kept.add(id)
            elif row.is_variant and (own.solved < weakest or twin in seen):
                continue
            elif not any(other.solved > own.solved and other.cost < own.cost for other in distinct):
                kept.add(id)
            seen.add(twin)
        return kept

    def _candidate(self, id: str) -> Candidate:
        label, evidence = self._offers[id].label, self._evidence[id]
        return Candidate(
            id, f"{label}. {evidence.in_words()}", label, msgspec.to_builtins(evidence)
        )


class EffortFamily(RouteFamily):
    """A later prompt. The first listing is the task's route, and the others are steps up."""

    keeps_order = True

    def may_raise(self) -> bool:
        ids = self.menu().ids
        return any(self._pick(ids, level) != ids[0] for level in value.LEVELS)

    def explain(self, receipt: Receipt) -> str | None:
        if not (offer := self._offers.get(receipt.applied or "")):
            return None
        if receipt.applied == receipt.fallback:
            return f"{offer.label}: nothing in this prompt calls for more effort."
        return f"{offer.label}: this prompt calls for more effort, in the same session."


LONG_TASK = 400  # characters
_DEMANDING = re.compile(
    r"\b(refactor|redesign|rewrit|migrat|architect|debug|deadlock|race\b|concurren|leak|secur"
    r"|vulnerab|optimi[sz]|performance|root cause|flaky|intermittent|algorithm|implement)",
    re.IGNORECASE,
)


class ModelRoutingFamily(RouteFamily):
    name = "model-routing"
    keeps_order = True

    def __init__(
        self,
        prompt: str,
        listings: Callable[[], list[Listing]],
        records: Callable[[], dict[str, RouteRecord]],
        preference: Preference,
        dollars: float = 25,
    ) -> None:
        """The first listing is the configured model. `dollars` is the turn's budget."""
        super().__init__(prompt, listings, records, preference)
        self._dollars = dollars

    def menu(self) -> Menu:
        menu = super().menu()
        for other in menu.candidates[1:]:
            pair = msgspec.convert([menu.candidates[0].facts, other.facts], list[Evidence])
            if reason := self._cost_guard(*pair):
                menu.candidates.remove(other)
                menu.excluded.append(Excluded(other.id, other.label, f"the cost guard: {reason}"))
        return menu

    def _cost_guard(self, configured: Evidence, other: Evidence) -> str | None:
        """The reason not to move to the costlier model, if there is one."""
        is_measured = configured.mean_cost is not None and other.mean_cost is not None
        now, then = (
            (e.mean_cost or 0) if is_measured else e.prior.comparable.cost
            for e in (configured, other)
        )
        if then <= now and (configured.tier, other.tier) != ("cheap", "strong"):
            return None
        if self._preference == "cheap":
            return "you prefer cheap"
        if then > self._dollars:
            return "it would likely pass the turn's budget"
        if configured.failed > max(configured.passed, 1):
            return None
        if other.prior.comparable.solved <= configured.prior.comparable.solved:
            return "it costs more and is not known to be stronger"
        if len(self._prompt) < LONG_TASK and not _DEMANDING.search(self._prompt):
            return "nothing in the task calls for a costlier model"
        return None
