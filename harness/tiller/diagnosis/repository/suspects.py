"""Ranks functions by how likely they are to hold a failure's cause.

`packaging/benchmarks/ranking_fit.py` fits the weights.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from tiller.diagnosis.repository.history import Change, History
from tiller.diagnosis.repository.ranking import Clues, likelihoods, share
from tiller.diagnosis.repository.source import UNCOMMITTED, Symbol, words
from tiller.diagnosis.repository.tracing import Lines, NoResult, Sandboxed, Trace

FILES = 6  # whose functions are weighed where the test was not run
SHORTLIST = 8  # functions whose history is read
TRIALS = 8  # earlier versions that the test is run with
VERSIONS = 2  # of one function

READ_WEIGHTS = {
    "file": 2.6,
    "frame": 4.5,
    "name": 1.3,
    "titled": 0.6,
    "class titled": 1.8,
    "title": 1.7,
    "text": 2.7,
    "size": 2.7,
    "elsewhere": 6.4,
    "uncommitted": 4.0,
}
RUN_WEIGHTS = {
    "fit": 1.9,
    "rare": 0.5,
    "usual": -0.4,
    "all failing": 0.5,
    "lines": 0.9,
    "latest": -0.1,
    "direct": 0.8,
    "file": 2.3,
    "frame": 2.8,
    "name": 0.3,
    "titled": 0.5,
    "class titled": 1.3,
    "title": 1.3,
    "text": 1.5,
    "size": 1.2,
    "elsewhere": 5.7,
    "uncommitted": 4.0,
}
ELSEWHERE = "elsewhere"  # the weight of a cause in no function, such as a table or a pattern
PROOF = 6.0  # added where the test passes with the function as it was

Signs = dict[str, float]


class Coverage(Struct):
    """How the tests of the failing test's file ran through one function."""

    lines: list[int]  # that the failing test ran
    rarest: int  # the one of those that fits the failures best
    failing: int  # tests that run that line
    passing: int
    fit: float  # Ochiai's measure of that line
    signs: Signs


class Suspect(Struct):
    symbol: Symbol
    signs: Signs
    coverage: Coverage | None = None
    changes: list[Change] = []
    cured_by: Change | None = None  # the test passes with this change undone in the function
    chance: float = 0


def read_suspects(clues: Clues) -> list[Suspect]:
    """From the log, the source and the history. The likeliest first."""
    return _ranked(clues, candidates(clues, []), READ_WEIGHTS)


def run_suspects(clues: Clues, sandboxed: Sandboxed) -> list[Suspect]:
    """Only functions that the failing test runs. Raises NoResult."""
    history, traces = History(clues.source), sandboxed.trace(clues.failure)
    suspects = _ranked(clues, candidates(clues, traces), RUN_WEIGHTS, history)
    if not suspects:
        raise NoResult("The test runs no function of this repository outside the tests.")
    trials = [(s, c) for n in range(VERSIONS) for s in suspects for c in s.changes[n : n + 1]]
    trials = [(suspect, change) for suspect, change in trials if change.before]
    trials = sorted(trials, key=lambda trial: trial[1].title != UNCOMMITTED)[:TRIALS]
    variants = [{s.symbol.path: history.undone(s.symbol, change)} for s, change in trials]
    for (suspect, change), passes in zip(trials, sandboxed.passes_with(variants), strict=True):
        if passes and not suspect.cured_by:
            suspect.cured_by = change
    return weighed(suspects, RUN_WEIGHTS)


def weighed(suspects: list[Suspect], weights: Signs) -> list[Suspect]:
    odds = [
        math.exp(sum(weights.get(k, 0) * v for k, v in s.signs.items()) + PROOF * bool(s.cured_by))
        for s in suspects
    ]
    total = sum(odds) + math.exp(weights.get(ELSEWHERE, 0))
    for suspect, own in zip(suspects, odds, strict=True):
        suspect.chance = own / total
    return sorted(suspects, key=lambda suspect: -suspect.chance)


def _ranked(
    clues: Clues, found: list[Suspect], weights: Signs, history: History | None = None
) -> list[Suspect]:
    history, edited = history or History(clues.source), clues.source.revision.uncommitted
    for place, suspect in enumerate(weighed(found, weights)):
        if place < SHORTLIST or suspect.symbol.path in edited:
            suspect.changes = history.changes(suspect.symbol)
            suspect.signs["uncommitted"] = any(c.title == UNCOMMITTED for c in suspect.changes)
    return weighed(found, weights)


def candidates(clues: Clues, traces: list[Trace]) -> list[Suspect]:
    source, files = clues.source, likelihoods(clues)
    if traces:
        found = [Suspect(s, dict(c.signs), c) for s, c in _covered(clues, traces)]
    else:
        paths = dict.fromkeys([*[*files][:FILES], *(frame.path for frame in clues.frames)])
        found = [Suspect(symbol, {}) for path in paths for symbol in source.functions(path)]
    used = [{*words(source.text(suspect.symbol))} for suspect in found]
    holders = Counter(word for each in used for word in each)
    rarity = {word: math.log((1 + len(used)) / count) for word, count in holders.items()}
    told = {*words(f"{clues.test_text} {clues.failure.error}")}
    for suspect, own in zip(found, used, strict=True):
        symbol, length = suspect.symbol, math.sqrt(len(own) + 10)
        depths = [n for n, frame in enumerate(clues.frames) if symbol.holds(frame.path, frame.line)]
        suspect.signs |= {
            "file": math.sqrt(files[symbol.path]),
            "frame": 0.5 ** depths[0] if depths else 0,
            "name": min(clues.names.get(symbol.own_name, 0), 1),
            "titled": share(symbol.own_name, clues.title_words),
            "class titled": share(symbol.name.rpartition(".")[0], clues.title_words),
            "title": sum(rarity[word] for word in own & clues.title_words),
            "text": sum(rarity[word] for word in own & told) / length,
            "size": math.log(
                1 + len(re.findall(r"\b(?:if|for|while|try)\b", _code(clues, symbol)))
            ),
        }
    for kind in ("title", "text", "size"):
        best = max((suspect.signs[kind] for suspect in found), default=0) or 1
        for suspect in found:
            suspect.signs[kind] /= best
    return found


def _code(clues: Clues, symbol: Symbol) -> str:
    return re.sub(r'(?s:""".*?""")|#.*', "", clues.source.text(symbol))


def _covered(clues: Clues, traces: list[Trace]) -> Iterator[tuple[Symbol, Coverage]]:
    sought = traces[0]
    failed = [trace.lines for trace in traces if trace.outcome == "failed"]
    passed = [trace.lines for trace in traces if trace.outcome == "passed"]
    for path in filter(sought.lines.get, clues.paths):
        failing, passing = (
            Counter(line for lines in runs for line in lines.get(path, ()))
            for runs in (failed, passed)
        )
        for symbol in clues.source.functions(path):
            if not (lines := _within(symbol, sought.lines)):
                continue
            fits = {
                n: failing[n] / math.sqrt(len(failed) * (failing[n] + passing[n])) for n in lines
            }
            rarest = max(lines, key=lambda line: fits[line])
            signs = {
                "fit": fits[rarest],
                "rare": 1 / (1 + passing[rarest]),
                "usual": passing[rarest] / (len(passed) + 1),
                "all failing": max(failing[line] for line in lines) / len(failed),
                "lines": math.log(len(lines)) / 3,
                "latest": bool(_within(symbol, sought.latest)),
                "direct": bool(_within(symbol, sought.direct)),
            }
            yield (
                symbol,
                Coverage(lines, rarest, failing[rarest], passing[rarest], fits[rarest], signs),
            )


def _within(symbol: Symbol, lines: Lines) -> list[int]:
    """A function's first line also runs when it is only defined."""
    start = symbol.first + (symbol.last > symbol.first)
    return sorted(n for n in lines.get(symbol.path, ()) if start <= n <= symbol.last)
