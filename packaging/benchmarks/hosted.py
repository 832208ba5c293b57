"""The hosted selector against a server on loopback, and `tiller selector serve`."""

import asyncio
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from measure import MODELS, ROOT, Row

from tiller.decide.policy import shipped_policy
from tiller.decide.service import DecisionContext, DecisionService
from tiller.model.receipt import Receipt
from tiller.settings.schema import HostedSettings
from tiller.store.receipts import ReceiptStore
from tiller_app.callers_menu import CallersMenu
from tiller_selectors.hosted.selector import HostedSelector

sys.path.append(str(ROOT / "tests"))
system_one = importlib.import_module("support.system_one")

BIN = Path(sys.executable).parent
DECISIONS = 200
ROUTES = [{"id": f"r{n}", "summary": f"Agent {n}. Strong tier. No turns yet."} for n in range(6)]
TASK = "Fix the failing test in src/parser/tokens.py, then explain the cause. " * 4


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["TILLER_HOME"] = home
        MODELS.mkdir(parents=True, exist_ok=True)
        Path(home, "models").symlink_to(MODELS)
        yield _conformance(Path(home, "report.json"))
        yield from asyncio.run(_overhead())
        yield asyncio.run(_outage())


def _conformance(report: Path) -> Row:
    command = [str(BIN / "tiller"), "selector", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            address = server.stdout.readline().split()[-1]
            test = [str(BIN / "jevcompat"), "test", address, "--json", str(report)]
            subprocess.run(test, capture_output=True)
        finally:
            server.terminate()
    results = json.loads(report.read_text())["results"]
    # The rest are for a server that asks for a key.
    applicable = [r for r in results if r["status"] != "skip" or not r["id"].startswith("auth.")]
    passed = {
        level: [r["status"] == "pass" for r in applicable if r["level"] == level]
        for level in ("MUST", "SHOULD")
    }
    return Row(
        "jevcompat test against selector serve",
        "every MUST and SHOULD",
        ", ".join(f"{level} {sum(each)}/{len(each)}" for level, each in passed.items()),
        all(map(all, passed.values())),
    )


async def _overhead() -> list[Row]:
    with system_one.serving() as server:
        async with _service(server.url) as service:
            timed = [await _decide(service, n) for n in range(DECISIONS)]
    assert all(receipt.status == "selected" and not receipt.cached for receipt, _ in timed)
    # The server shares this process, so its own time cannot be told apart, and is counted too.
    added = [seconds * 1000 for _, seconds in timed]
    median, high = statistics.median(added), statistics.quantiles(added, n=20)[-1]
    is_warm = server.visits[0][0] == "HEAD" and len({port for _, port in server.visits}) == 1
    return [
        Row(
            "a hosted decision, with its receipt and an instant server",
            "5 ms",
            f"{median:.1f} ms median, {high:.1f} ms p95, {added[0]:.1f} ms the first",
            median <= 5,
        ),
        Row(
            "decisions on the connection warmed before",
            "all",
            "all" if is_warm else "not all",
            is_warm,
        ),
    ]


async def _outage() -> Row:
    deadline = shipped_policy().families["route"].bounds.deadline_seconds
    with system_one.serving(system_one.silent) as server:
        async with _service(server.url) as service:
            first, *rest = [(await _decide(service, n))[1] for n in range(50)]
    return Row(
        "50 decisions while the service never answers",
        f"one deadline ({deadline} s), then nothing",
        f"{first:.2f} s, then {statistics.median(rest) * 1000:.1f} ms each and "
        f"{len(server.posts) - 1} requests",
        first <= deadline + 0.05 and len(server.posts) == 1,
    )


@asynccontextmanager
async def _service(url: str) -> AsyncIterator[DecisionService]:
    selector, store = (
        HostedSelector(HostedSettings(service="loopback", base_url=url)),
        ReceiptStore(),
    )
    await selector.prepare()
    await asyncio.sleep(1)  # the user is typing
    try:
        yield DecisionService(
            shipped_policy(), lambda _: selector, lambda r, _: store.add(r), wait_for_selector=False
        )
    finally:
        await selector.close()


async def _decide(service: DecisionService, number: int) -> tuple[Receipt, float]:
    family = CallersMenu("route", {"state": {"task": f"{TASK}{number}"}, "candidates": ROUTES})
    started = time.perf_counter()
    receipt = await service.decide(family, DecisionContext("hosted"))
    return receipt, time.perf_counter() - started
