"""How long the host waits on decisions in a task of 50 steps, with every family active.

The wait is all the time inside the decision path: menu, state, the local selector, gate, re-check
and record. The task has two routes, 12 skills and an MCP server. It repeats itself, nears its
budget and fills its context, so that each family of a single turn is met. The host settles
model-routing and task-strategy unasked here.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil
from measure import KIT, ROOT, Row
from selector_rig import scratch_home

from tiller.model.task import Message, NewTask

sys.path.append(str(KIT))

from model_server import Call, Run, Say, ScriptedModel, Write
from tiller.decide.policy import shipped_policy
from tiller_app.wiring import build_host

STEPS = 50
RUNS = 3
PROMPT = (
    "The totals of an invoice are off by a cent when a discount applies. Find the cause in the "
    "billing modules, fix the rounding in each of them, and check that the report still adds up."
)
SKILLS = {
    "changelog": "Write release notes from the commits since the last tag",
    "migrations": "Create and review database schema migrations",
    "money": "Round, format and convert amounts of money without losing cents",
    "pdf": "Extract text and tables from PDF files, and fill in their forms",
    "profiling": "Find where a slow program spends its time",
    "deploy": "Build the container image and roll it out to staging",
    "translations": "Add and update the strings of each supported language",
    "accessibility": "Audit pages for contrast, labels and keyboard use",
    "api-docs": "Regenerate the reference of the public HTTP interface",
    "flaky-tests": "Reproduce and fix tests that fail only now and then",
    "dependencies": "Upgrade libraries and resolve conflicts between versions",
    "incident": "Write up an outage from logs, alerts and the timeline",
}


def script(run: int) -> list[Any]:
    """No two runs ask the same questions, so the selector's cache answers none."""
    steps: list[Any] = []
    for n in range(run * 100, run * 100 + 12):
        source = "".join(f"total_{line} = round({n} * {line} / 7, 2)\n" for line in range(40))
        steps += [
            Write(f"billing_{n}.py", source),
            Call("read", {"path": f"billing_{n}.py"}),
            Run(f"python3 billing_{n}.py"),
            Run(f"grep -c round billing_{n}.py") if n % 3 else Run(f"cp billing_{n}.py {n}.bak"),
        ]
    steps[20:20] = [steps[19]] * (STEPS - len(steps))
    return [*steps, Say("The rounding is fixed in each billing module.")]


def configure(home: Path, url: str) -> None:
    server = [sys.executable, "-S", str(ROOT / "tests/support/mcp_server.py"), str(home)]
    lines = ["[families]", *(f'{name} = "active"' for name in shipped_policy().families)]
    lines += [f"[budget]\nsteps = {STEPS + 5}", f"[mcp.notes]\ncommand = {json.dumps(server)}"]
    for tier in ("cheap", "strong"):
        entry = f'model = "{tier}"\ntier = "{tier}"\nbase_url = "{url}/v1"\ncontext = 14000'
        lines.append(f"[models.{tier}]\n{entry}")
    (home / "config.toml").write_text("\n".join(lines))


@dataclass
class Timing:
    waits: Counter[str] = field(default_factory=Counter)  # seconds, by family
    answers: Counter[str] = field(default_factory=Counter)
    processor: float = 0  # seconds, the host's and the selector's

    def __str__(self) -> str:
        return (
            f"{self.waits.total():.2f} s for {self.answers.total()} answers; "
            f"{self.processor:.2f} s of CPU time"
        )

    def by_family(self) -> str:
        waits = self.waits.most_common()
        return ", ".join(f"{name} {s * 1000:.0f} ms ({self.answers[name]})" for name, s in waits)


def selector_seconds() -> float:
    workers = [p for p in psutil.Process().children(True) if "tiller_selectors" in str(p.cmdline())]
    return sum(sum(worker.cpu_times()[:2]) for worker in workers)


async def play(home: Path) -> list[Timing]:
    for name, description in SKILLS.items():
        (folder := home / "skills" / name).mkdir(parents=True)
        text = f"{description}. Use it whenever the user asks for that, or the work calls for it."
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {text}\n---\nSteps.")
    host, timings = build_host(attended=False, wait_for_selector=True), []
    decide = host.turns.decisions.decide

    async def timed(family: Any, *rest: Any) -> Any:
        if family.name == "focus":
            family.skip = None  # a script ignores its focus, and one miss would end the asking
        timing, started, used = timings[-1], time.perf_counter(), time.thread_time()
        receipt = await decide(family, *rest)
        timing.waits[family.name] += time.perf_counter() - started
        timing.processor += time.thread_time() - used
        timing.answers[family.name] += bool(receipt.probabilities) and not receipt.cached
        assert timing is timings[0] or receipt.status != "unavailable", receipt.reason
        return receipt

    host.turns.decisions.decide = timed
    try:
        for run in range(RUNS + 1):
            timings.append(Timing(processor=-selector_seconds()))
            with TemporaryDirectory() as work, ScriptedModel(script(run)) as model:
                subprocess.run(["git", "init", "-q", work], check=True)
                configure(home, model.url)
                prompt = f"{PROMPT} It is ticket {run}."
                task = await host.turns.create_task(
                    NewTask(Path(work)), Message(prompt, access="full")
                )
                result = await host.turns.send(task.id, prompt)
                made = sum(not request.side for request in model.requests)
                assert result.status == "done" and made > STEPS, (result.error, made)
            timings[-1].processor += selector_seconds()
    finally:
        await host.close()
    return timings


def run() -> Iterator[Row]:
    with scratch_home() as home, patch.dict(os.environ, TILLER_SHARED_SKILLS=""):
        cold, *warm = asyncio.run(play(home))
    middle = sorted(warm, key=lambda timing: timing.waits.total())[RUNS // 2]
    what = f"waiting on decisions in {STEPS} steps, all families active"
    for name, timing in [(what, middle), ("the same in a first task, which loads the model", cold)]:
        yield Row(name, "at most 1 s", str(timing), timing.waits.total() <= 1)
        yield Row("by family (answers)", "", timing.by_family(), None)
