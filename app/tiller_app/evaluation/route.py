"""Plays recorded tasks in order as one user's, each through the real route decision."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

from msgspec import Meta, Struct

from tiller.decide.families.route import RouteFamily
from tiller.decide.routes import ladder
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import PRIORS_FILE, Prior, prior_of
from tiller.decide.routes.value import WORTH
from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.enums import CheckState, Mode, Preference, Tier
from tiller.model.receipt import Receipt
from tiller.model.route import Offer, Route, RouteRecord
from tiller.model.selector import Selector
from tiller.settings.file import SettingsFile
from tiller_app.evaluation.scores import figures, judge, prediction_writer
from tiller_selectors.rows import Attempt, model_of, read_rows

# Rows name no tier, and nothing says that an unmeasured model is strong.
UNMEASURED_TIER: Tier = "cheap"
# The share of wrong patches that a check is taken to catch. Catching all is a ceiling.
CATCHES: dict[CheckState, dict[str, float]] = {
    "none": {"": 0},
    "green": {"": 0.15},
    "red": {"": 0.5, "ceiling_": 1},
}


class Row(Struct):
    """A route may have several recorded runs."""

    id: str | int
    task: str
    outcomes: Annotated[dict[str, Attempt | list[Attempt]], Meta(min_length=1)]

    def runs(self, route: str) -> list[Attempt]:
        recorded = self.outcomes[route]
        return (recorded if isinstance(recorded, list) else [recorded]) or [Attempt()]


class Player:
    """One user, who sees only the first recorded run of the route that was applied."""

    def __init__(
        self, selector: Selector, preference: Preference, check: CheckState, mode: Mode = "local"
    ) -> None:
        self._preference, self._check, self._mode = preference, check, mode
        self._records: defaultdict[str, RouteRecord] = defaultdict(RouteRecord)
        self._service = scoring_service(selector)

    async def play(self, row: Row) -> tuple[Receipt, list[str]]:
        """The decision, and the ladder that starts with it."""
        listings = _listings(row)
        family = RouteFamily(
            row.task, lambda: listings, lambda: self._records, self._preference, check=self._check
        )
        receipt = await self._service.decide(family, DecisionContext(self._mode))
        assert receipt.applied
        head = family.policy.heads.get(PRIORS_FILE)
        rungs = ladder.planned(receipt.applied, listings, self._records, head)
        _count(self._records[receipt.applied], row.runs(receipt.applied)[0])
        return receipt, rungs


async def evaluate(
    file: Path, selector: Selector, predictions: Path | None, check: CheckState = "none"
) -> dict[str, float]:
    """The right pick is the route on the menu with the best value over the whole file."""
    rows = list(read_rows(file, Row))
    preference = SettingsFile().current.selector.preference
    player, rule = (Player(selector, preference, check, mode) for mode in ("local", "normal"))
    values, judged = route_values(rows, WORTH[preference]), []
    scores: defaultdict[str, list[float]] = defaultdict(list)
    with prediction_writer(predictions) as write:
        for row in rows:
            receipt, rungs = await player.play(row)
            write({"id": row.id, "applied": receipt.applied, "ladder": rungs})
            judged.append(
                judge(receipt, max(row.outcomes, key=values.__getitem__), receipt.fallback)
            )
            strongest = max(row.outcomes, key=lambda route: _prior(route).comparable.solved)
            ladders = {
                "": rungs,
                "fallback_": (await rule.play(row))[1],
                "strongest_": ladder.planned(strongest, _listings(row), {}, None),
            }
            for policy, routes in ladders.items():
                for name, catches in CATCHES[check].items():
                    resolved, cost = replayed(row, routes, catches)
                    scores[f"{name}{policy}resolved"].append(resolved)
                    scores[f"{name}{policy}cost"] += [] if cost is None else [cost]
    return {name: fmean(each) for name, each in scores.items() if each} | figures(judged)


def replayed(
    row: Row, routes: Sequence[str], catches: float, used: frozenset[tuple[str, int]] = frozenset()
) -> tuple[float, float | None]:
    """The chance that a ladder resolves the task, and its mean cost where that is known.

    A retry is another recorded run, if there is one. Rows hold no repairs.
    """
    route, runs = routes[0], list(enumerate(row.runs(routes[0])))
    chances, costs = [], []
    for number, run in [each for each in runs if (route, each[0]) not in used] or runs:
        later: tuple[float, float | None] = (0, 0)
        if not run.resolved and catches and routes[1:]:
            later = replayed(row, routes[1:], catches, used | {(route, number)})
        chances.append(1 if run.resolved else catches * later[0])
        if run.cost is not None and later[1] is not None:
            costs.append(run.cost + catches * later[1])
    return fmean(chances), fmean(costs) if costs else None


def _listings(row: Row) -> list[Listing]:
    return [Listing(_offer(route), True, None, None) for route in row.outcomes]


def _offer(id: str) -> Offer:
    # All but the effort is the provider's name, so that the id comes back exactly as written.
    name, _, effort = id.partition("#")
    route = Route(name, None, effort) if effort else Route(id)
    return Offer(route=route, label=id, tier=UNMEASURED_TIER, model=model_of(name))


def _prior(route: str) -> Prior:
    return prior_of(_offer(route), None)


def _count(record: RouteRecord, attempt: Attempt) -> None:
    """A row says whether the task was really resolved, whatever its check would have shown."""
    record.passed += attempt.resolved is True
    record.failed += attempt.resolved is False
    record.unknown += attempt.resolved is None
    if attempt.cost is not None:
        total = (record.mean_cost or 0) * record.costed + attempt.cost
        record.costed += 1
        record.mean_cost = total / record.costed


def route_values(rows: Sequence[Row], worth: float) -> dict[str, float]:
    """An unchecked task is not resolved. An unknown cost is left out, not counted as zero."""
    runs: defaultdict[str, list[Attempt]] = defaultdict(list)
    for row in rows:
        for route in row.outcomes:
            runs[route] += row.runs(route)
    values = {}
    for route, made in runs.items():
        costs = [run.cost for run in made if run.cost is not None] or [_prior(route).cost]
        values[route] = worth * fmean(run.resolved is True for run in made) - fmean(costs)
    return values
