"""The `route` and `model-routing` families: which agent does a new task, on which model."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from tiller.decide.family import Family
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import PRIORS_FILE, Evidence, prior_for
from tiller.model.enums import Preference
from tiller.model.menu import Candidate, Excluded, Menu
from tiller.model.route import Offer, RouteRecord


class RouteFamily(Family):
    name = "route"

    def __init__(
        self,
        prompt: str,
        listings: Callable[[], list[Listing]],
        records: Callable[[], dict[str, RouteRecord]],
        preference: Preference,
        pin: str | None = None,
        *,
        checked: bool = False,
    ) -> None:
        self.pin = pin
        self._prompt = prompt
        self._listings = listings
        self._records = cache(records)  # the re-check builds the menu again, but needs only ids
        # A check catches what a cheap route gets wrong, and the strongest then takes over.
        self._preference: Preference = "cheap" if checked else preference
        self._offers: dict[str, Offer] = {}  # as the latest menu saw them

    def menu(self) -> Menu:
        listings, records = self._listings(), self._records()
        self._offers = {listing.offer.route.id: listing.offer for listing in listings}
        menu, head = Menu([], []), self.policy.heads.get(PRIORS_FILE)
        for listing in listings:
            offer, id = listing.offer, listing.offer.route.id
            if listing.reason:
                menu.excluded.append(Excluded(id, offer.label, listing.reason, listing.rule))
            else:
                menu.candidates.append(_candidate(offer, records.get(id, RouteRecord()), head))
        return menu

    def state(self) -> dict[str, Any]:
        return {"task": self._prompt, "preference": self._preference}

    def fallback(self, menu: Menu) -> str | None:
        return next(iter(menu.ids), None)

    def worker(self, applied: str | None) -> str | None:
        offer = self._offers.get(applied or "")
        return offer.worker if offer else None


def _candidate(offer: Offer, record: RouteRecord, head: str | None) -> Candidate:
    prior = prior_for(offer.model or offer.route.model, offer.tier, head)
    evidence = Evidence(offer.tier, prior, **msgspec.structs.asdict(record))
    summary = f"{offer.label}. {evidence.in_words()}"
    return Candidate(offer.route.id, summary, offer.label, msgspec.to_builtins(evidence))


LONG_TASK = 400  # characters
_DEMANDING = re.compile(
    r"\b(refactor|redesign|rewrit|migrat|architect|debug|deadlock|race\b|concurren|leak|secur"
    r"|vulnerab|optimi[sz]|performance|root cause|flaky|intermittent|algorithm|implement)",
    re.IGNORECASE,
)


class ModelRoutingFamily(RouteFamily):
    name = "model-routing"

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
            (e.mean_cost or 0) if is_measured else e.prior.cost for e in (configured, other)
        )
        if then <= now and (configured.tier, other.tier) != ("cheap", "strong"):
            return None
        if self._preference == "cheap":
            return "you prefer cheap"
        if then > self._dollars:
            return "it would likely pass the turn's budget"
        if configured.failed > max(configured.passed, 1):
            return None
        if other.prior.solved <= configured.prior.solved:
            return "it costs more and is not known to be stronger"
        if len(self._prompt) < LONG_TASK and not _DEMANDING.search(self._prompt):
            return "nothing in the task calls for a costlier model"
        return None
