"""What the selector's benchmarks share."""

import os
import random
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from unittest.mock import patch

import msgspec
from measure import DATA, MODELS, ROOT

from tiller_selectors.backend import find_backend
from tiller_selectors.local import LocalSelector
from tiller_selectors.rows import RouteRow, read_rows

sys.path.append(str(ROOT / "tests"))  # for the stand-in models of tests/support


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Default settings, and weights that outlive the run."""
    MODELS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, TILLER_HOME=home):
        (Path(home) / "models").symlink_to(MODELS)
        yield Path(home)


@asynccontextmanager
async def started(backend: str) -> AsyncIterator[LocalSelector]:
    selector = LocalSelector(find_backend(backend))
    try:
        await selector.prepare()
        yield selector
    finally:
        await selector.close()


def route_rows(split: str) -> list[RouteRow]:
    return list(read_rows(DATA / f"route/{split}.jsonl.gz", RouteRow))


def menus_of_four(rows: list[RouteRow], repeats: int, seed: int = 0) -> list[RouteRow]:
    """Every task `repeats` times, each time with four of the routes of one scaffold."""
    chance = random.Random(seed)
    routes = sorted(route for route in rows[0].outcomes if route.startswith("openhands/"))
    return [
        RouteRow(row.id, row.task, {r: row.outcomes[r] for r in chance.sample(routes, 4)})
        for _ in range(repeats)
        for row in rows
    ]


def saved(rows: list[RouteRow] | list[object], file: Path) -> Path:
    file.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    return file
