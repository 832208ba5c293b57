"""The focus head's quality on recorded turns, and the time of one decision."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from measure import DATA, MODELS, Row

from tiller.base.ids import new_id, now
from tiller.decide.families.focus import FocusFamily, Step
from tiller.decide.policy import shipped_policy
from tiller.decide.service import DecisionContext, DecisionService
from tiller.model.receipt import Receipt
from tiller.model.selector import Selector
from tiller.model.task import Task
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller_app.cli.selector import prepared_selector
from tiller_app.evaluation.focus import evaluate

DEV = DATA / "focus/dev.jsonl.gz"
TASK = "Fix the rounding bug in prices.py and make the tests pass. " * 10
DECISIONS = 200


def run() -> Iterator[Row]:
    MODELS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, TILLER_HOME=home):
        os.symlink(MODELS, f"{home}/models")
        rows = asyncio.run(_measure())
    yield from rows


async def _measure() -> list[Row]:
    async with prepared_selector("local", None) as selector:
        return [*await _quality(selector), *[await _latency(selector, n) for n in (0, 10_000)]]


async def _quality(selector: Selector) -> list[Row]:
    if not DEV.exists():
        return [Row("next focus, on dev", "accuracy ≥ 0.66", "no rows in TILLER_DATA_DIR", None)]
    figures = await evaluate(DEV, selector, None)
    accuracy, error = figures["accuracy"], figures["calibration_error"]
    narrowed, refused = figures["coverage"], figures["refused"]
    return [
        Row("next focus, on dev: accuracy", "≥ 0.66", f"{accuracy:.3f}", accuracy >= 0.66),
        Row("next focus, on dev: calibration error", "≤ 0.03", f"{error:.3f}", error <= 0.03),
        Row("focus gate, on dev: steps narrowed", "≥ 20%", f"{narrowed:.1%}", narrowed >= 0.2),
        Row("focus gate, on dev: steps refused", "≤ 1.5%", f"{refused:.2%}", refused <= 0.015),
    ]


async def _latency(selector: Selector, earlier: int) -> Row:
    """From a new step to a stored state and receipt, through the selector's own process."""
    tasks, receipts = TaskStore(), ReceiptStore()
    tasks.add(
        task := Task(
            id=new_id("t"),
            title="",
            workspace="/",
            created=now(),
            updated=now(),
            access="ask",
            mode="local",
        )
    )

    def record(receipt: Receipt, state: dict[str, Any] | None) -> None:
        assert state and receipt.choice and not receipt.cached, receipt.reason
        tasks.keep_state(receipt.id, task.id, state)
        receipts.add(receipt)

    service = DecisionService(shipped_policy(), lambda _: selector, record, wait_for_selector=True)
    occasion, steps = DecisionContext("local"), [_step(number) for number in range(earlier)]
    times = []
    for _ in range(DECISIONS):
        steps.append(_step(len(steps)))
        started = time.perf_counter()
        await service.decide(FocusFamily(TASK, steps, "edit", str, "benchmark"), occasion)
        times.append((time.perf_counter() - started) * 1000)
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    what = f"a warm focus decision with its receipt, steps {earlier + 1:,} to {len(steps):,}"
    return Row(what, "5 ms", f"{median:.1f} ms (p95 {p95:.1f})", median <= 5)


def _step(number: int) -> Step:
    """No two are alike, so each decision has a step that no cache has seen."""
    path, code = f"src/prices_{number // 4}.py", f"{number}\tdef round_price(amount):\n" * 500
    return [
        Step("inspect", "grep", f"price_{number}", True, f"{path}:{number}:def round_price():"),
        Step("inspect", "read", path, True, code),
        Step("implement", "edit", f"{path}\n{code[:200]}", True, f"Changed {path}."),
        Step("verify", "shell", f"pytest -q -k {number}", False, f"{code}1 failed, 4 passed"),
    ][number % 4]
