"""Fits the weights of repository diagnosis on the failures that are not held out, and prints them.

It is a conditional logit over a repository's files, drawn towards a plain first guess.
"""

import numpy as np
from real_failures import Failure, drawn

from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import WEIGHTS, Clues, signs_of
from tiller.diagnosis.repository.source import Revision, Source

# Published fixes are the subtle ones. These stand for the plain failures of everyday work.
STRONG = {"lacking": 4, "frame": 3, "uncommitted": 3, "name": 2, "tied": 2, "aside": -3}
GUESS = np.array([STRONG.get(kind, 1) for kind in WEIGHTS], float)
PULL, RATE, ROUNDS = 0.03, 1.5, 200

Case = tuple[np.ndarray, np.ndarray]  # each file's signs, and whether the fix changed it


def case_of(failure: Failure) -> Case:
    source = Source(Revision(failure.repository, failure.revision))
    signs = signs_of(Clues(source, failures_in(failure.output.read_text(), source.files)[0]))
    rows = [[signs[kind].get(path, 0) for kind in WEIGHTS] for path in source.paths]
    return np.array(rows, float), np.isin(source.paths, failure.fixed)


def fit(cases: list[Case]) -> np.ndarray:
    weights = GUESS
    for _ in range(ROUNDS):
        slopes = []
        for signs, fixed in cases:
            odds = np.exp(signs @ weights)
            slopes.append((odds * fixed / (odds @ fixed) - odds / odds.sum()) @ signs)
        weights = weights + RATE * (np.mean(slopes, axis=0) - PULL * (weights - GUESS))
    return weights


if __name__ == "__main__":
    cases = [(failure.repository, case_of(failure)) for failure in drawn(held_out=False)]
    print(dict(zip(WEIGHTS, fit([case for _, case in cases]).round(1).tolist(), strict=True)))
    right = 0
    for project in {project for project, _ in cases}:
        weights = fit([case for other, case in cases if other != project])
        right += sum(y[(x @ weights).argmax()] for other, (x, y) in cases if other == project)
    print(f"With its own project left out of the fit: {right} of {len(cases)}")
