"""Runs an authored task on a real host, with the local selector or a baseline in its place."""

import json
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from tiller.contracts import catalog
from tiller.contracts.runs import create_run
from tiller.model.events import Event, Evidence, Result, Text, ToolCall
from tiller.model.receipt import Receipt
from tiller.model.selector import Answer, Query
from tiller.model.task import Message
from tiller_app.wiring import build_host
from tiller_selectors.registry import Selectors

PICKS = ("local", "hints", "random", "first")  # hints: the fallback alone, as in normal mode


class Baseline:
    """It never stops by choice, which would only count against it."""

    max_candidates = 255

    def __init__(self, backend: str, seed: int) -> None:
        self.backend = backend
        self._chance = random.Random(seed)

    async def prepare(self) -> None:
        pass

    async def choose(self, query: Query) -> Answer:
        ids = [candidate.id for candidate in query.candidates if candidate.label != "Stop"]
        pick = self._chance.choice(ids) if self.backend == "random" else ids[0]
        return Answer(pick, {c.id: float(c.id == pick) for c in query.candidates}, self.backend, 0)

    async def close(self) -> None:
        pass


class _Selectors(Selectors):
    baseline: Baseline | None = None

    def get(self, mode, settings):
        return self.baseline or super().get(mode, settings)


@dataclass
class Run:
    result: Result  # .status, .reason, .error, .steps, .cites, .artifacts
    events: list[Event]

    def of(self, kind: type) -> list:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def answer(self) -> str:
        return "".join(event.text for event in self.of(Text))

    @property
    def trace(self) -> list[str]:
        return list({call.id: call.title for call in self.of(ToolCall)}.values())

    @property
    def evidence(self) -> list[Evidence]:
        return self.of(Evidence)

    @property
    def receipts(self) -> list[Receipt]:
        return self.of(Receipt)


class Rig:
    """One run at a time. The local selector is loaded once, at its first decision."""

    def __init__(self, attended: bool) -> None:
        self._selectors = _Selectors()
        self.host = build_host(attended=attended, selectors=self._selectors, wait_for_selector=True)

    async def run(
        self, task, goal, inputs=None, *, pick="local", seed=0, workspace=None, access=None
    ) -> Run:
        """`task` is a name or a file. Effects need `access="full"`."""
        assert pick in PICKS
        self._selectors.baseline = Baseline(pick, seed) if pick in ("random", "first") else None
        file, given = catalog.find(str(task)), json.dumps(inputs or {})
        folder = Path(workspace or Path.cwd())
        id = (await create_run(self.host, file, folder, goal, given, access=access)).id
        result = await self.host.turns.send(
            id, Message(goal, mode="normal" if pick == "hints" else "local")
        )
        return self.run_of(result)

    def run_of(self, result: Result) -> Run:
        return Run(result, [event for _, event in self.host.stores.tasks.events(result.task)])


@asynccontextmanager
async def rig(*, attended: bool = False) -> AsyncIterator[Rig]:
    """In TILLER_HOME: use `selector_rig.scratch_home()`, or a test's `shared_models`."""
    made = Rig(attended)
    try:
        yield made
    finally:
        await made.host.close()
