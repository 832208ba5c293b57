"""The ladder on SWE-bench's dev rows, replayed through the real route decisions."""

import asyncio
from collections.abc import Iterator

from ladder import beside, evaluated
from measure import DATA, Row
from selector_rig import menus_of_four, route_rows, saved, scratch_home

WHAT = "a red check on dev, menus of four"
MENUS_A_TASK = 20  # the draw of menus alone moves a figure by about a point
# Three points more than the strongest route with no check, at 75% of its cost.
LEAST_SOLVED, MOST_COST = 0.85, 0.74


def run() -> Iterator[Row]:
    if not (DATA / "route").is_dir():
        yield Row(WHAT, "", "no rows: set TILLER_DATA_DIR", None)
        return
    with scratch_home() as home:
        file = saved(menus_of_four(route_rows("dev"), MENUS_A_TASK), home / "menus.jsonl")
        (figures,) = asyncio.run(evaluated([(file, "red")]))
    yield Row(f"{WHAT}, catches half", "", beside(figures, ""), None)
    holds = figures["ceiling_resolved"] >= LEAST_SOLVED and figures["ceiling_cost"] <= MOST_COST
    target = f"{LEAST_SOLVED:.1%} at ${MOST_COST:.2f}"
    yield Row(f"{WHAT}, catches all", target, beside(figures, "ceiling_"), holds)
