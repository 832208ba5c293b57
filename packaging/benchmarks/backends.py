"""Each local backend on a sample of dev: accuracy, latency and bias for a place on the menu."""

import asyncio
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from measure import DATA, Row
from selector_rig import menus_of_four, route_rows, saved, scratch_home

from tiller.decide.routes.value import WORTH
from tiller.model.selector import Answer, Query, SelectorError
from tiller_app.evaluation import focus, route
from tiller_selectors import weights
from tiller_selectors.backend import Model, all_backends
from tiller_selectors.backends import llama_cpp
from tiller_selectors.prompts import LabelScorer
from tiller_selectors.rows import FocusRow, read_rows

ROUTE_ROWS = 12
FOCUS_TURNS, FOCUS_STEPS = 6, 5
SHUFFLED = 4  # of the queries of each family


class InProcess:
    """A Selector around a model of this process, which keeps the queries."""

    max_candidates = 4

    def __init__(self, backend: str, model: Model) -> None:
        self.backend = backend
        self.model = model
        self.answered: list[tuple[Query, str]] = []

    def pick(self, query: Query) -> Answer:
        shares = self.model.probabilities(query)
        return Answer(max(shares, key=shares.__getitem__), shares, self.backend, 0)

    async def choose(self, query: Query) -> Answer:
        answer = self.pick(query)
        self.answered.append((query, answer.choice or ""))
        return answer

    async def prepare(self) -> None:
        pass

    async def close(self) -> None:
        pass


def run() -> Iterator[Row]:
    if not DATA.is_dir():
        yield Row("local backends", "", "no rows: set TILLER_DATA_DIR", None)
        return
    with scratch_home() as home:
        routes = saved(menus_of_four(route_rows("dev")[:ROUTE_ROWS], 1), home / "route.jsonl")
        turns = saved(_focus_sample(), home / "focus.jsonl")
        for name, model in _models():
            if isinstance(model, str):
                yield Row(f"backend {name}", "", f"not run: {model}", None)
                continue
            for family, file in ((route, routes), (focus, turns)):
                selector = InProcess(name.split()[0], model)
                figures = asyncio.run(family.evaluate(file, selector, None))
                if family is route:
                    figures |= _route_accuracy(selector)
                what = f"backend {name}, {file.stem}"
                yield Row(what, "", _in_words(figures) + _bias(selector), None)


def _models() -> Iterator[tuple[str, Model | str]]:
    for backend in all_backends():
        if backend.problem or not (backend.load and backend.weights):
            yield backend.id, backend.problem or "it is not one of Tiller's"
            continue
        try:
            folder: Path = weights.ensure(backend.weights, lambda done, total: None)
        except SelectorError as error:
            yield backend.id, str(error)
            if backend is llama_cpp.BACKEND:
                from support.gguf import smollm2_gguf

                yield "llama-cpp (135M stand-in)", LabelScorer(llama_cpp.GgufModel(smollm2_gguf()))
            continue
        yield backend.id, backend.load(folder)


def _focus_sample() -> list[object]:
    rows = read_rows(DATA / "focus/dev.jsonl.gz", FocusRow)
    sample = random.Random(0).sample([r for r in rows if len(r.steps) >= FOCUS_STEPS], FOCUS_TURNS)
    for row in sample:
        del row.steps[FOCUS_STEPS:]
    return list(sample)


def _route_accuracy(selector: InProcess) -> dict[str, float]:
    """A sample is too small to tell which route is best, so all of dev does."""
    values = route.route_values(
        [route.Row(row.id, row.task, dict(row.outcomes)) for row in route_rows("dev")],
        WORTH["best"],
    )
    best = [
        (max(query.candidates, key=lambda candidate: values[candidate.label]).id, choice)
        for query, choice in selector.answered
    ]
    return {
        "accuracy": fmean(id == choice for id, choice in best),
        "fallback_accuracy": fmean(id == "c1" for id, _ in best),
    }


def _in_words(figures: dict[str, float]) -> str:
    return (
        "{decisions} decisions, accuracy {accuracy:.2f} (fallback {fallback_accuracy:.2f}), "
        "coverage {coverage:.2f}, {latency_ms_median:,.1f} ms"
    ).format(**figures)


def _bias(selector: InProcess) -> str:
    """The shuffle test. Averaging over rotations cannot hide what a reversed menu shows."""
    kept, first_letter = [], []
    for query, choice in selector.answered[-SHUFFLED:]:
        turned = Query(query.family, query.instructions, query.state, query.candidates[::-1])
        kept.append(selector.pick(turned).choice == choice)
    if isinstance(selector.model, LabelScorer):
        first_letter = [shares[0] for shares in selector.model.rotations(turned)]
    favoured = f"; letter A gets {fmean(first_letter):.2f}" if first_letter else ""
    return f"; same pick in {sum(kept)} of {len(kept)} reversed menus{favoured}"
