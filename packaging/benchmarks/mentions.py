"""`@` search over 100,000 files, key by key, by the call that the composer makes."""

import asyncio
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import Row

from tiller.turn.file_search import FileSearch

FILES = 100_000
TARGET_MS = 30
WORDS = (
    "api app auth billing cache client common components config core data events handlers "
    "internal invoice models orders parser render router server services session store test "
    "totals utils views widgets worker"
).split()
QUERIES = ["invoice_totals", "srvhandlers", "components/render", "tests", "eeeeee", "zzqx"]


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder).resolve()
        _fill(workspace)
        listing, keys = asyncio.run(_type(workspace))
    measured = f"median {statistics.median(keys):.1f} ms, slowest {max(keys):.1f} ms"
    what = f"`@` search over {FILES:,} files, {len(keys)} keys"
    yield Row(what, f"{TARGET_MS} ms a key", measured, max(keys) <= TARGET_MS)
    yield Row("listing those files, in the background", "", f"{listing:.0f} ms", None)


def _fill(workspace: Path) -> None:
    chance = random.Random(5)
    subprocess.run(["git", "init", "-q", workspace], check=True)
    for start in range(0, FILES, 25):
        folder = workspace.joinpath(*chance.choices(WORDS, k=chance.randint(2, 6)))
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(start, start + 25):
            (folder / f"{'_'.join(chance.sample(WORDS, 2))}_{number}.py").touch()


async def _type(workspace: Path) -> tuple[float, list[float]]:
    search, times = FileSearch(), []
    began = time.perf_counter()
    await search.refresh(workspace)
    listing = (time.perf_counter() - began) * 1000
    for query in QUERIES:
        for length in range(len(query) + 1):
            began = time.perf_counter()
            await search.search(workspace, query[:length])
            times.append((time.perf_counter() - began) * 1000)
    return listing, times
