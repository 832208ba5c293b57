"""Whether each family beats its own fallback, and so has earned the stage that it ships with."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from labelled_sets import PUBLIC_DEV, has_public_data, reviewed, written
from measure import Row
from selector_rig import saved, scratch_home, started

from tiller.decide.policy import shipped_rules
from tiller_app.evaluation.labelled import evaluate
from tiller_selectors.labelled_rows import FAMILIES

PUBLIC, WRITTEN, PLAIN = "public", "model-labelled", "plain"
FIGURES = (
    "{decisions} rows: {score:.3f}, fallback {fallback_score:.3f}, gain {gain:+.3f} "
    "({gain_low:+.3f} to {gain_high:+.3f}), median {latency_ms_median:.0f} ms"
)

Scored = dict[str, dict[str, float]]  # by the kind of set


def run() -> Iterator[Row]:
    is_whole = has_public_data()
    if not is_whole:
        yield Row("public rows", "", "none: set TILLER_DATA_DIR and TILLER_CLONES_DIR", None)
    for family in FAMILIES:
        sets = {WRITTEN: written(family, "dev"), PLAIN: written(family, "plain")}
        if family == "tool-review":
            sets = {kind: reviewed(rows) for kind, rows in sets.items()}
        if is_whole and family in PUBLIC_DEV:
            sets[PUBLIC] = list(PUBLIC_DEV[family]())
        with scratch_home() as home:
            scored = asyncio.run(_score(family, sets, home))
        for kind, figures in scored.items():
            yield Row(f"{family}, {kind}", "", FIGURES.format(**figures), None)
        if is_whole:
            stage = shipped_rules().families[family].stage
            judged = [figures for kind, figures in scored.items() if kind != PLAIN]
            lost = any(figures["gain_high"] < 0 for figures in judged)
            won = not lost and any(figures["gain_low"] > 0 for figures in judged)
            measured = f"{'wins' if won else 'no win'}, ships {stage}"
            yield Row(family, "active only if it wins", measured, won or stage != "active")


async def _score(family: str, sets: dict[str, list[dict]], home: Path) -> Scored:
    async with started("encoder") as selector:
        return {
            kind: await evaluate(family, saved(rows, home / "rows.jsonl"), selector, None)
            for kind, rows in sets.items()
            if rows
        }
