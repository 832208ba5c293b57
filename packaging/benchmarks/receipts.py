"""The viewer, Insights, export and verify on a large record.

TILLER_BENCH_RECEIPTS sets its size. TILLER_BENCH_RECORD names a folder to keep it in between runs.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from measure import Row
from msgspec.structs import asdict, replace

from tiller.base.ids import new_id
from tiller.decide.families.focus import SUMMARIES
from tiller.model.menu import Candidate, Excluded
from tiller.model.receipt import (
    Approval,
    Check,
    Outcome,
    Receipt,
    ReceiptFilter,
    TurnRecord,
    project_id,
)
from tiller.store import chain, index
from tiller.store.receipts import ReceiptStore, row_of

RECEIPTS = int(os.environ.get("TILLER_BENCH_RECEIPTS", 1_000_000))
DAYS, PROJECTS, STEPS = 365, 20, 24  # a turn is one route decision and this many of focus
ROUTES = ["claude", "claude/haiku", "codex", "gemini", "builtin/small"]
REASONS = {
    "selected": "The pick passed every check.",
    "below_threshold": "The selector was not sure enough.",
    "abstained": "The selector could not choose.",
    "unavailable": "The selector gave no answer in 1.5 s.",
    "rejected": "The menu or the state changed meanwhile.",
    "skipped": "The menu had only one candidate.",
}
FOCUSES = [Candidate(id, text, id.title(), {"focus": id}) for id, text in SUMMARIES.items()]


def fill(store: ReceiptStore, receipts: int) -> None:
    """A year of made-up turns. Each receipt has an outcome, and every fourth an approval."""
    chance, turns = random.Random(1), receipts // (STEPS + 1)
    began = datetime.now(UTC) - timedelta(DAYS)
    store.database.execute("PRAGMA cache_size = -400000")
    for batch in range(0, turns, 1000):
        with store.database.transaction() as connection:
            for turn in range(batch, min(batch + 1000, turns)):
                start = began + timedelta(DAYS * turn / turns)
                for kind, entry, outcome in _turn(chance, turn, start):
                    seq = chain.append(connection, f"{kind}s", row_of(entry))
                    if outcome:
                        seen = asdict(outcome) | {"receipt": entry.id, "time": entry.time}
                        chain.append(connection, "outcomes", seen)
                    index.add(connection, kind, seq)
    store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _turn(
    chance: random.Random, number: int, start: datetime
) -> Iterator[tuple[index.Kind, Receipt | Approval | TurnRecord, Outcome | None]]:
    task = random.Random(number // 2)
    place = {
        "task": f"t_{task.getrandbits(48):012x}",
        "turn": number % 2 + 1,
        "project": project_id(f"/project{int(PROJECTS * task.random() ** 2)}"),
        "mode": task.choices(["local", "hosted"], [9, 1])[0],
    }
    cost, route = chance.choice([None, round(chance.random(), 4)]), chance.choice(ROUTES)
    for step in range(STEPS + 1):
        when = {"time": (start + timedelta(seconds=step)).isoformat(timespec="milliseconds")}
        receipt = _receipt(chance, step, place | when)
        if step:
            ran = chance.choices(["tools_ran", "tool_failed", "replied"], [20, 3, 1])[0]
            is_right = chance.random() < (receipt.confidence or 0)
            outcome = Outcome(outcome=ran, observed=receipt.choice if is_right else "answer")
        else:
            verdict = chance.choice([None, "passed", "passed", "failed"])
            ending = f"check {verdict}" if verdict else "done"
            outcome = Outcome(outcome=ending, verdict=verdict, worker_cost=cost, worker_seconds=60)
        yield "receipt", receipt, outcome
        if step % 4 == 3:
            is_asked = chance.random() < 0.2
            approval = Approval(
                id=new_id("a"),
                **place | when,
                access="ask",
                kind="execute",
                reason="No rule allows this command." if is_asked else "A rule allows it.",
                approver="user" if is_asked else None,
                answer=chance.choice(["allowed"] * 5 + ["denied"]) if is_asked else "allowed",
                wait_seconds=round(chance.expovariate(0.1), 3) if is_asked else None,
            )
            yield "approval", approval, None
    turn = TurnRecord(id=new_id("n"), **place | when, access="ask", route=route, status="done")
    numbers = {"selector_seconds": 0.1, "selector_cost": 0, "requests": 1, "wait_seconds": 9}
    yield "turn", replace(turn, seconds=60, input_tokens=9000, cost=cost, **numbers), None


def _receipt(chance: random.Random, step: int, place: dict[str, object]) -> Receipt:
    status = chance.choices(list(REASONS), [300, 600, 30, 10, 1, 60])[0]
    if step:
        menu = FOCUSES[: chance.choice([3, 4, 4])]
        off = [Excluded("answer", "Answer", "the work is unfinished")] * (4 - len(menu))
    else:
        menu = [Candidate(id, f"{id}. Turns here: {chance.randrange(99)}.", id) for id in ROUTES]
        off = [Excluded("opencode", "OpenCode", "not signed in")]
    fallback = None if step else ROUTES[0]
    receipt = Receipt(
        id=new_id("d"),
        **place,
        family="focus" if step else "route",
        stage="active",
        policy="5c1f09aa72be",
        candidates=menu,
        excluded=off,
        status=status,
        reason=REASONS[status],
        fallback=fallback,
        applied=fallback,
        worker="builtin 0.1.0 (small)",
        tools="9f2c41d07be3",
    )
    if status != "skipped":
        receipt.backend, receipt.latency_ms = "encoder", round(chance.lognormvariate(1.2, 0.8), 2)
    if status in ("selected", "below_threshold", "rejected"):
        receipt.model, receipt.choice = "all-MiniLM-L6-v2", chance.choice(menu).id
        receipt.cost = 0 if receipt.mode == "local" else None
        receipt.confidence = top = round(chance.uniform(0.3, 1), 4)
        rest = round((1 - top) / (len(menu) - 1), 4)
        receipt.probabilities = {c.id: top if c.id == receipt.choice else rest for c in menu}
        receipt.checks = [Check("On the menu", True), Check(f"Probability {top:.2f} ≥ 0.30", True)]
    if status == "selected":
        receipt.applied, receipt.source = receipt.choice, "selector"
    return receipt


def _ms(work: Callable[[ReceiptStore], object]) -> float:
    """On a fresh connection, as the window reads. By CPU time, the median of five."""
    times = []
    for _ in range(5):
        began = time.process_time()
        store = ReceiptStore()
        with closing(store.database):
            work(store)
        times.append((time.process_time() - began) * 1000)
    return median(times)


def _reading(task: str) -> Iterator[Row]:
    from tiller.record.insights import insights

    now, rare = datetime.now(UTC), project_id(f"/project{PROJECTS - 1}")
    month = str(now.date() - timedelta(29))
    day = (now - timedelta(1)).isoformat(timespec="milliseconds")
    filters = {
        "no filter": ReceiptFilter(),
        "a rare status": ReceiptFilter(status="rejected"),
        "a project, family and mode": ReceiptFilter(project=rare, family="route", mode="hosted"),
        "30 days": ReceiptFilter(since=month),
        "24 hours": ReceiptFilter(since=day),
        "a search": ReceiptFilter(search="haiku"),
        "a search that finds nothing": ReceiptFilter(search="zebra"),
        "a task's id": ReceiptFilter(search=task),
        "a figure of Insights": ReceiptFilter(family="focus", confidence_band=7),
    }
    for name, wanted in filters.items():
        ms = _ms(lambda store, w=wanted: (list(store.find(w, 201)), store.tallies(w)))
        yield Row(f"Viewer, a page and its counts: {name}", "50 ms", f"{ms:.0f} ms", ms <= 50)
    for name in ("no filter", "30 days", "a project, family and mode"):
        ms = _ms(lambda store, w=filters[name]: insights(store, w, {}, tasks=50))
        yield Row(f"Insights: {name}", "500 ms", f"{ms:.0f} ms", ms <= 500)
    ms = _ms(lambda store: store.verify(quick=True))
    yield Row("The quick check, for doctor and the viewer", "", f"{ms:.0f} ms", None)


def _without_totals() -> Iterator[Row]:
    """What the viewer's counts would cost in plain SQL, which is why the store keeps totals."""
    by = "family, status, source, latency_ms NOT NULL"
    sql = f"SELECT {by}, count(*), sum(latency_ms), sum(cost), count(cost) FROM {{}} GROUP BY {by}"
    ms = _ms(lambda store: list(store.database.rows(sql.format("decisions"))))
    yield Row("Plain SQL, the counts: from the decisions view", "", f"{ms:.0f} ms", None)
    with closing(ReceiptStore().database) as database:
        database.execute("CREATE TEMP TABLE flat AS SELECT * FROM decisions")
        database.execute(f"CREATE INDEX temp.covering ON flat ({by}, latency_ms, cost)")
        times = []
        for _ in range(5):
            began = time.process_time()
            list(database.rows(sql.format("flat")))
            times.append((time.process_time() - began) * 1000)
    yield Row("Plain SQL, the counts: from a covering index", "", f"{median(times):.0f} ms", None)


def _command(count: int, *words: str) -> Row:
    command = [str(Path(sys.executable).with_name("tiller")), "decisions", *words]
    # Through a fresh Python, since a child's peak memory starts at its parent's.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", measure, *command], capture_output=True, check=True
    )
    seconds, peak = map(float, done.stdout.split())
    rate, megabytes = count / seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
    measured = f"{rate:,.0f} a CPU second, {megabytes:.0f} MB"
    return Row(f"tiller decisions {' '.join(words)}", "50,000 a second", measured, rate >= 50_000)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TILLER_HOME"] = os.environ.get("TILLER_BENCH_RECORD", scratch)
        store = ReceiptStore()
        with closing(store.database):
            if not store.database.row("SELECT 1 FROM chain"):
                fill(store, RECEIPTS)
            count, task = next(store.database.rows("SELECT count(*), max(task) FROM receipts"))
        size = (Path(os.environ["TILLER_HOME"]) / "receipts.db").stat().st_size
        yield Row("The record", "", f"{count:,} receipts, {size / 2**20:,.0f} MB", None)
        yield from _reading(task)
        yield from _without_totals()
        yield _command(count, "verify")
        for format in ("jsonl", "csv", "html"):
            yield _command(count, "export", "--format", format)
