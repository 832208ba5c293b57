"""What a comparison's runs add up to, with an interval for each difference."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.host.review import ReviewService
from tiller.model.enums import Mode
from tiller_app.compare.ledger import Figures, Ledger, Run, Slot

SAME = "no measurable difference"
MEASURES = Figures.__struct_fields__
HEADLINE = {"passed": "pass rate", "total_seconds": "total time", "cost": "cost"}
Verdict = Literal["higher", "lower", "no measurable difference", "unknown"]
Pair = tuple[Run, Run]  # one repeat of one task, with the selector off and on
TAIL = 0.025
FEWEST_PAIRS = 6  # with five, even all of one sign has a chance of 1 in 16
_ALL_SUBSETS_UP_TO = 12  # beyond it, as many subsets are drawn at random


class Summary(Struct):
    """One measure in one mode."""

    median: float | None  # of the runs where it is known
    total: float | None  # None if any is unknown
    unknown: int


class Arm(Struct):
    runs: int
    passed: int
    pass_rate: float
    measures: dict[str, Summary]
    decisions: dict[str, dict[str, int]]  # by family and status


class Difference(Struct):
    """On less off: the mean over tasks."""

    tasks: int
    mean: float | None
    interval: tuple[float, float] | None
    verdict: Verdict


class Scores(Struct):
    tasks: int
    modes: dict[Mode, Arm]
    differences: dict[str, Difference]
    verdict: str


class Report(Struct, tag="comparison", kw_only=True):
    suite: str
    started: str
    mode: Mode
    planned_runs: int
    missing_runs: int
    budget: dict[str, float]
    spent: dict[str, float]  # dollars as far as reported
    plumbing_only: bool
    caveats: list[str]
    tasks: Scores | None
    held_out: Scores | None
    runs: list[Run]


def build(ledger: Ledger, review: ReviewService) -> Report:
    runs = [
        replace(run, figures=replace(run.figures, review_seconds=review.seconds_in_view(run.id)))
        for run in ledger.runs
    ]
    scored = {run.slot: run for run in runs if run.is_scored}
    pairs = [
        (off, scored[Slot(task, repeat, ledger.mode)])
        for (task, repeat, mode), off in scored.items()
        if mode == "normal" and (task, repeat, ledger.mode) in scored
    ]
    unproven = sorted({route for run in runs for route in run.unproven})
    return Report(
        suite=ledger.suite,
        started=ledger.started,
        mode=ledger.mode,
        planned_runs=len(ledger.schedule),
        missing_runs=len(ledger.pending),
        budget={"dollars": ledger.dollars, "minutes": ledger.minutes},
        spent={"dollars": tidy(ledger.spent_dollars), "minutes": round(ledger.spent_minutes, 2)},
        plumbing_only=bool(unproven),
        caveats=_caveats(ledger, pairs, unproven),
        tasks=_scores([pair for pair in pairs if not ledger.held_out[pair[0].task]]),
        held_out=_scores([pair for pair in pairs if ledger.held_out[pair[0].task]]),
        runs=runs,
    )


def _scores(pairs: list[Pair]) -> Scores | None:
    if not pairs:
        return None
    differences = {measure: _difference(pairs, measure) for measure in MEASURES}
    tasks = len({off.task for off, _ in pairs})
    modes = {runs[0].mode: _arm(list(runs)) for runs in zip(*pairs, strict=True)}
    return Scores(tasks, modes, differences, _headline(differences, tasks))


def _arm(runs: list[Run]) -> Arm:
    decisions: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        for family, counts in run.decisions.items():
            decisions[family].update(counts)
    passed = sum(run.figures.passed for run in runs)
    measures = {name: _summary(runs, name) for name in MEASURES if name != "passed"}
    return Arm(len(runs), passed, passed / len(runs), measures, msgspec.to_builtins(decisions))


def _summary(runs: list[Run], measure: str) -> Summary:
    known = [value for run in runs if (value := getattr(run.figures, measure)) is not None]
    unknown = len(runs) - len(known)
    return Summary(median(known) if known else None, None if unknown else tidy(sum(known)), unknown)


def _difference(pairs: list[Pair], measure: str) -> Difference:
    """Repeats of a task are not independent, so each task gives one difference."""
    by_task: dict[str, list[float]] = defaultdict(list)
    for off, on in pairs:
        before, after = getattr(off.figures, measure), getattr(on.figures, measure)
        if before is not None and after is not None:
            by_task[off.task].append(after - before)
        elif measure != "review_seconds":
            # Whether a cost is known depends on the route, which is the very thing compared.
            return Difference(0, None, None, "unknown")
    if not (differences := [fmean(values) for values in by_task.values()]):
        return Difference(0, None, None, "unknown")
    low, high = (bounds := interval(differences)) or (0, 0)
    verdict: Verdict = "higher" if low > 0 else "lower" if high < 0 else "no measurable difference"
    return Difference(len(differences), tidy(fmean(differences)), bounds, verdict)


def _headline(differences: dict[str, Difference], tasks: int) -> str:
    if tasks < FEWEST_PAIRS:
        return f"Too few tasks for an interval, which takes {FEWEST_PAIRS}: {SAME}."
    named: dict[str, list[str]] = defaultdict(list)
    for measure, name in HEADLINE.items():
        named[differences[measure].verdict].append(name)
    wordings = {"higher": "higher {}", "lower": "lower {}", SAME: SAME + " in {}"}
    parts = [
        wording.format(_listed(named[verdict], "or" if verdict == SAME else "and"))
        for verdict, wording in (wordings | {"unknown": "unknown {}"}).items()
        if named[verdict]
    ]
    return f"With the selector on: {'; '.join(parts)}."


def _listed(names: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _caveats(ledger: Ledger, pairs: list[Pair], unproven: list[str]) -> list[str]:
    caveats = []
    if unproven:
        caveats.append(
            f"Tiller cannot tell that a real model is behind {', '.join(unproven)}. "
            "On a scripted model this report proves plumbing only."
        )
    if missing := len(ledger.pending):
        caveats.append(
            f"Unfinished: {missing} of {len(ledger.schedule)} runs are missing. "
            "Only runs that have their partner in the other mode are scored."
        )
    if pairs and not any(on.applied_picks for _, on in pairs):
        caveats.append("The selector changed no decision, so both modes ran on the fallbacks.")
    if any(run.cost_estimated for pair in pairs for run in pair):
        caveats.append("Some routes reported no cost, so theirs is an estimate from their tokens.")
    if any(run.figures.approvals for pair in pairs for run in pair):
        caveats.append("Requests for approval were denied in both modes, since nobody was there.")
    return caveats


def interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """An exact 95% interval for the mean of paired differences. None where there are too few.

    If the modes are interchangeable, each difference is as likely to be positive as negative. The
    means of all non-empty subsets of n differences then cut the line into 2^n stretches, each
    equally likely to hold the true centre (Hartigan's typical values). That is the sign-flip test
    turned into an interval. It assumes no bell curve, and ties only make it more careful.
    """
    if (count := len(differences)) < FEWEST_PAIRS:
        return None
    subsets: Sequence[int] = range(1, 2 ** min(count, _ALL_SUBSETS_UP_TO))
    if count > _ALL_SUBSETS_UP_TO:
        chance = random.Random(0)
        subsets = [chance.randrange(1, 2**count) for _ in subsets]
    means = sorted(
        fmean([value for place, value in enumerate(differences) if subset >> place & 1])
        for subset in subsets
    )
    outside = int(TAIL * (len(means) + 1))
    return tidy(means[outside - 1]), tidy(means[-outside])


def tidy(value: float) -> float:
    """So that rounding in the last bit cannot lift an interval off zero."""
    return round(value, 9) + 0.0
