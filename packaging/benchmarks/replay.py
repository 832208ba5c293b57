"""Replays of 1,000 local scenarios, each from a real decision, and the policy's cost to one."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from measure import Row
from selector_rig import scratch_home

from tiller.decide.service import DecisionContext
from tiller.model.task import Task
from tiller.record.policy.proposals import Replay
from tiller.record.policy.scenarios import keep
from tiller_app.callers_menu import CallersMenu
from tiller_app.wiring import build_host

SCENARIOS = 1000
TARGET_SECONDS = 10
PROPOSALS = {
    "unchanged": "",
    "a changed threshold": "families.route.thresholds.encoder.probability = 0.5",
    "a changed question": 'families.route.question = "Pick an agent."',
    "changed state fields, which ask the model": 'families.route.state_fields = ["task"]',
}
ROUTES = [
    {"id": id, "summary": id, "tier": tier}
    for id, tier in {
        "a/haiku": "cheap",
        "b/mini": "cheap",
        "c/opus": "strong",
        "d": "strong",
    }.items()
]
OPENINGS = ("Fix the race in", "What is the purpose of", "Add tests for", "Explain")


def run() -> Iterator[Row]:
    with scratch_home() as home:
        microseconds = asyncio.run(_fill(home))
        yield Row("look up the policy for a decision", "", f"{microseconds:.0f} µs", None)
        for what, text in PROPOSALS.items():
            (file := home / "new.toml").write_text(text)
            id = msgspec.json.decode(_tiller("propose", str(file)))["id"]
            started = time.monotonic()
            replay = msgspec.json.decode(_tiller("replay", id), type=Replay)
            seconds = time.monotonic() - started
            yield Row(
                f"tiller policy replay, {replay.scenarios:,} route scenarios, {what}",
                f"{TARGET_SECONDS} s",
                f"{seconds:.1f} s; {replay.identical} identical, {replay.asked} asked",
                seconds <= TARGET_SECONDS and (bool(text) or replay.identical == SCENARIOS),
            )


async def _fill(home: Path) -> float:
    host = build_host(attended=False, wait_for_selector=True)
    task = Task(
        id="t", title="", workspace=str(home), created="", updated="", access="ask", mode="local"
    )
    host.stores.tasks.add(task)
    try:
        for number in range(SCENARIOS):
            prompt = f"{OPENINGS[number % 4]} the scheduler of module {number}, as the notes say."
            family = CallersMenu("route", {"state": {"task": prompt}, "candidates": ROUTES})
            receipt = await host.turns.decisions.decide(family, DecisionContext("local", task.id))
            keep(host.stores.tasks, host.stores.receipts, receipt.id, receipt.applied)
        started = time.process_time()
        for _ in range(SCENARIOS):
            host.policy.in_force.current()
        return (time.process_time() - started) / SCENARIOS * 1e6
    finally:
        await host.close()


def _tiller(*words: str) -> bytes:
    command = [str(Path(sys.executable).with_name("tiller")), "policy", *words, "--json"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
