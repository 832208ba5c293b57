"""Turns scores into probabilities, and measures how well those are calibrated."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tiller.model.selector import ABSTAIN, Query, Reading

BINS = 10
SUREST = 1 - 1e-9


def softmax(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def by_id(query: Query, shares: Sequence[float]) -> dict[str, float]:
    return {candidate.id: share for candidate, share in zip(query.candidates, shares, strict=True)}


def shares_of(readings: dict[str, Reading]) -> dict[str, float]:
    """A menu's probabilities, by each one's odds. It abstains unless one is likelier than not."""
    scores = {id: min(reading.score, SUREST) for id, reading in readings.items()}
    odds = {id: score / (1 - score) for id, score in scores.items()} | {ABSTAIN: 1}
    total = math.fsum(odds.values())
    return {id: share / total for id, share in odds.items()}


def calibration_error(answers: list[tuple[float, bool]]) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    gaps: defaultdict[int, float] = defaultdict(float)
    for confidence, right in answers:
        gaps[min(int(confidence * BINS), BINS - 1)] += confidence - bool(right)
    return sum(map(abs, gaps.values())) / len(answers)
