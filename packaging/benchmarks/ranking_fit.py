"""Fits the weights of repository diagnosis on the failures that are not held out, and prints them.

It is a conditional logit over the suspects and "elsewhere", drawn towards a plain first guess.
"""

import numpy as np
from real_failures import PYTHON, Failure, drawn

from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import Clues
from tiller.diagnosis.repository.source import Revision, Source
from tiller.diagnosis.repository.suspects import ELSEWHERE, candidates
from tiller.diagnosis.repository.tracing import NoResult, Sandboxed

# Published fixes are the subtle ones, and none is uncommitted. These stand for everyday failures.
GUESS = {"frame": 3, "uncommitted": 4, "fit": 2, "usual": -1, "direct": 0, ELSEWHERE: 4}
PULL, RATE, ROUNDS = 0.01, 1.0, 600

Case = list[tuple[dict[str, float], bool]]  # each suspect's signs, and whether the fix changed it


def case_of(failure: Failure, *, runs: bool) -> Case:
    source = Source(Revision(failure.repository, None))
    clues = Clues(source, failures_in(failure.output.read_text(), source.files)[0])
    try:
        traces = Sandboxed(source, clues.test, str(PYTHON)).trace(clues.failure) if runs else []
    except NoResult:
        return []
    found = candidates(clues, traces)
    rows = [(each.signs, (each.symbol.path, each.symbol.name) in failure.fixed) for each in found]
    return [*rows, ({ELSEWHERE: 1}, not any(is_fixed for _, is_fixed in rows))]


def fit(cases: list[Case]) -> dict[str, float]:
    kinds = [
        *dict.fromkeys([*(kind for case in cases for s, _ in case for kind in s), "uncommitted"])
    ]
    tables = [
        (np.array([[s.get(k, 0) for k in kinds] for s, _ in case], float), [y for _, y in case])
        for case in cases
        if case
    ]
    weights = guess = np.array([GUESS.get(kind, 1) for kind in kinds], float)
    for _ in range(ROUNDS):
        slopes = []
        for signs, fixed in tables:
            odds = np.exp(signs @ weights)
            slopes.append((odds * fixed / (odds @ fixed) - odds / odds.sum()) @ signs)
        weights = weights + RATE * (np.mean(slopes, axis=0) - PULL * (weights - guess))
    return dict(zip(kinds, weights.round(1).tolist(), strict=True))


if __name__ == "__main__":
    for name, runs in (("READ_WEIGHTS", False), ("RUN_WEIGHTS", True)):
        print(name, "=", fit([case_of(failure, runs=runs) for failure in drawn(held_out=False)]))
