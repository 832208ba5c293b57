"""How fast and how small the default selector is."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from statistics import median

from measure import Row
from selector_rig import scratch_home, started

from tiller.decide.families.route import RouteFamily
from tiller.decide.policy import shipped_policy
from tiller.decide.routes.catalog import Listing
from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.menu import Candidate
from tiller.model.route import Offer, Route
from tiller.model.selector import Query
from tiller_selectors.backends import encoder

REQUEST = "The export drops the last row when the file has no final newline. Fix it, with a test. "
PROMPTS = {"a one-line task": REQUEST, "a long task": REQUEST * 14}
MODELS = ["claude-opus-4-8", "gpt-5.5", "gemini-3-flash", "minimax-m3"]
RUNS = 30


def run() -> Iterator[Row]:
    size = encoder.WEIGHTS.size / 1e6
    yield Row("the default selector's download", "at most 100 MB", f"{size:.0f} MB", size <= 100)
    with scratch_home():
        yield from asyncio.run(_measure())


async def _measure() -> list[Row]:
    async with started("encoder") as selector:
        service = scoring_service(selector)

        async def decide(prompt: str, run: int) -> None:
            # A new prompt each time, since the service keeps recent answers.
            await service.decide(_family(f"{prompt}{run}"), DecisionContext("local"))

        async def choose(query: Query, _run: int) -> None:
            await selector.choose(query)

        ours = {name: await _median_ms(partial(decide, text)) for name, text in PROMPTS.items()}
        few, many = [await _median_ms(partial(choose, _open_menu(size))) for size in (2, 255)]
    cold = await _median_ms(_first_answer, runs=5)
    return [
        *(
            Row(f"a warm route decision, {name}", "", f"{ms:.1f} ms", None)
            for name, ms in ours.items()
        ),
        Row(
            "an open menu of 255 cached candidates",
            "at most 1.5 times the time for 2",
            f"{many / few:.2f} times: {many:.1f} ms, {few:.1f} ms",
            many <= 1.5 * few,
        ),
        Row("starting the selector, one answer, and closing it", "", f"{cold:.0f} ms", None),
    ]


async def _first_answer(_run: int) -> None:
    async with started("encoder") as selector:
        await selector.choose(_query(REQUEST))


async def _median_ms(work: Callable[[int], Awaitable[object]], runs: int = RUNS) -> float:
    times = []
    for run in range(runs + 1):
        start = time.perf_counter()
        await work(run)
        times.append((time.perf_counter() - start) * 1000)
    return median(times[1:])


def _family(prompt: str) -> RouteFamily:
    offers = [Offer(route=Route("agent", model), label=model, tier="strong") for model in MODELS]
    return RouteFamily(prompt, lambda: [Listing(o, True, None, None) for o in offers], dict, "best")


def _query(prompt: str) -> Query:
    family = _family(prompt)
    offered = [
        Candidate(f"c{number}", candidate.summary, candidate.label, candidate.facts)
        for number, candidate in enumerate(family.menu().candidates, 1)
    ]
    return Query("route", shipped_policy().families["route"].question, family.state(), offered)


def _open_menu(size: int) -> Query:
    menu = [Candidate(f"c{n}", f"Open report number {n} in the archive.") for n in range(size)]
    return Query("choice", "Pick a link.", {"task": REQUEST}, menu)
