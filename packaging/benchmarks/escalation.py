"""A perfect check with escalation, replayed on dev through the real route decisions."""

import asyncio
from collections.abc import Iterator
from statistics import fmean

from measure import DATA, Row
from selector_rig import menus_of_four, route_rows, scratch_home, started

from tiller.decide.routes.evidence import prior_for
from tiller_app.evaluation.route import Player
from tiller_selectors.rows import Attempt, RouteRow

WHAT = "check and escalate on dev, menus of four"
TARGET = "3 points more than the strongest route, at no more than 75% of its cost"
MENUS_A_TASK = 200  # with 20, the draw of menus alone moves the gap by about a point


def run() -> Iterator[Row]:
    if not (DATA / "route").is_dir():
        yield Row(WHAT, TARGET, "no rows: set TILLER_DATA_DIR", None)
        return
    rows = menus_of_four(route_rows("dev"), MENUS_A_TASK)
    with scratch_home():
        resolved, cost = _means(asyncio.run(_play(rows)))
    strongest = [max(row.outcomes, key=lambda r: prior_for(r, "cheap").solved) for row in rows]
    base, base_cost = _means([[row.outcomes[r]] for row, r in zip(rows, strongest, strict=True)])
    measured = (
        f"{(resolved - base) * 100:+.2f} points at {cost / base_cost:.0%} of the cost: "
        f"Tiller {resolved:.1%} at ${cost:.2f}, strongest {base:.1%} at ${base_cost:.2f}"
    )
    yield Row(WHAT, TARGET, measured, resolved - base >= 0.03 and cost <= 0.75 * base_cost)


async def _play(rows: list[RouteRow]) -> list[list[Attempt]]:
    async with started("encoder") as selector:
        player = Player(selector, "best")
        return [await player.play_with_a_check(row) for row in rows]


def _means(tasks: list[list[Attempt]]) -> tuple[float, float]:
    """A task with an unknown cost is left out of the mean cost."""
    costs = [[attempt.cost for attempt in task] for task in tasks]
    known = [sum(filter(None, parts)) for parts in costs if None not in parts]
    return fmean(task[-1].resolved is True for task in tasks), fmean(known)
