"""Plays recorded tasks in order as one user's, each through the real route decision."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from tiller.decide.families.route import RouteFamily
from tiller.decide.routes import alternatives
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import prior_for
from tiller.decide.routes.value import WORTH
from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.enums import Preference, Tier
from tiller.model.receipt import Receipt
from tiller.model.route import Offer, Route, RouteRecord
from tiller.model.selector import Selector
from tiller.settings.file import SettingsFile
from tiller_app.evaluation.scores import figures, judge, prediction_writer
from tiller_selectors.rows import Attempt, RouteRow, model_of, read_rows

# Rows name no tier, and nothing says that an unmeasured model is strong.
UNMEASURED_TIER: Tier = "cheap"


class Player:
    """One user, who sees only the outcome of the route that was applied."""

    def __init__(self, selector: Selector, preference: Preference) -> None:
        self._preference = preference
        self._records: defaultdict[str, RouteRecord] = defaultdict(RouteRecord)
        self._service = scoring_service(selector)

    async def play(self, row: RouteRow) -> Receipt:
        return await self._attempt(row, [_listing(route) for route in row.outcomes], checked=False)

    async def play_with_a_check(self, row: RouteRow) -> list[Attempt]:
        """The check catches every failure. Rows hold no repairs, so a failure escalates at once."""
        listings = {route: _listing(route) for route in row.outcomes}
        first = (await self._attempt(row, list(listings.values()), checked=True)).applied or ""
        if row.outcomes[first].resolved:
            return [row.outcomes[first]]
        others = alternatives.untried(list(listings.values()), [first])
        stronger = alternatives.stronger(others, listings[first].offer, self._records)
        second = await self._attempt(row, stronger, checked=True, skip="Next rung.")
        return [row.outcomes[first], row.outcomes[second.applied or ""]]

    async def _attempt(
        self, row: RouteRow, listings: list[Listing], *, checked: bool, skip: str | None = None
    ) -> Receipt:
        family = RouteFamily(
            row.task, lambda: listings, lambda: self._records, self._preference, checked=checked
        )
        family.skip = skip
        receipt = await self._service.decide(family, DecisionContext("local"))
        assert receipt.applied
        record, attempt = self._records[receipt.applied], row.outcomes[receipt.applied]
        _count(record, attempt, escalated=skip is not None)
        return receipt


async def evaluate(file: Path, selector: Selector, predictions: Path | None) -> dict[str, float]:
    """The right pick is the route on the menu with the best value over the whole file."""
    rows = list(read_rows(file, RouteRow))
    preference = SettingsFile().current.selector.preference
    player, values = Player(selector, preference), route_values(rows, WORTH[preference])
    judged = []
    attempts: defaultdict[str, list[Attempt]] = defaultdict(list)
    with prediction_writer(predictions) as write:
        for row in rows:
            receipt = await player.play(row)
            write({"id": row.id, "applied": receipt.applied})
            judged.append(
                judge(receipt, max(row.outcomes, key=values.__getitem__), receipt.fallback)
            )
            strongest = max(row.outcomes, key=lambda r: prior_for(r, UNMEASURED_TIER).solved)
            picks = {"": receipt.applied, "fallback_": receipt.fallback, "strongest_": strongest}
            for prefix, route in picks.items():
                attempts[prefix].append(row.outcomes[route or ""])
    result = {
        prefix + name: mean
        for prefix, made in attempts.items()
        for name, mean in _means(made).items()
    }
    return result | figures(judged)


def _listing(route: str) -> Listing:
    # The whole key is the provider's name, so that the id comes back exactly as it was written.
    offer = Offer(route=Route(route), label=route, tier=UNMEASURED_TIER, model=model_of(route))
    return Listing(offer, True, None, None)


def _count(record: RouteRecord, attempt: Attempt, *, escalated: bool) -> None:
    resolved = attempt.resolved
    verdict = None if resolved is None else alternatives.verdict(resolved, escalated=escalated)
    record.passed += verdict == "passed"
    record.failed += verdict == "failed"
    record.unknown += verdict is None
    if attempt.cost is not None:
        total = (record.mean_cost or 0) * record.costed + attempt.cost
        record.costed += 1
        record.mean_cost = total / record.costed


def route_values(rows: list[RouteRow], worth: float) -> dict[str, float]:
    attempts: defaultdict[str, list[Attempt]] = defaultdict(list)
    for row in rows:
        for route, attempt in row.outcomes.items():
            attempts[route].append(attempt)
    means = {route: _means(made) for route, made in attempts.items()}
    return {
        route: worth * mean["resolved"] - mean.get("cost", prior_for(route, UNMEASURED_TIER).cost)
        for route, mean in means.items()
    }


def _means(attempts: list[Attempt]) -> dict[str, float]:
    """An unchecked task is not resolved. An unknown cost is left out, not counted as zero."""
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    resolved = {"resolved": fmean(attempt.resolved is True for attempt in attempts)}
    return resolved | ({"cost": fmean(costs)} if costs else {})
