"""The ladder on SWE-bench's dev rows, replayed through the real route decisions."""

import asyncio
from collections.abc import Iterator

from ladder import beside, evaluated
from measure import DATA, Row
from selector_rig import menus_of_four, route_rows, saved, scratch_home

WHAT = "a red check on dev, menus of four"
MENUS_A_TASK = 20  # the draw of menus alone moves a figure by about a point


def run() -> Iterator[Row]:
    if not (DATA / "route").is_dir():
        yield Row(WHAT, "", "no rows: set TILLER_DATA_DIR", None)
        return
    with scratch_home() as home:
        file = saved(menus_of_four(route_rows("dev"), MENUS_A_TASK), home / "menus.jsonl")
        (figures,) = asyncio.run(evaluated([(file, "red")]))
    yield Row(f"{WHAT}, catches half", "", beside(figures, ""), None)
    yield Row(f"{WHAT}, catches all", "", beside(figures, "ceiling_"), None)
