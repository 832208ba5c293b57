"""Turns scores into probabilities, and measures how well those are calibrated."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tiller.model.selector import Query

BINS = 10


def softmax(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def by_id(query: Query, shares: Sequence[float]) -> dict[str, float]:
    return {candidate.id: share for candidate, share in zip(query.candidates, shares, strict=True)}


def calibration_error(answers: list[tuple[float, bool]]) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    gaps: defaultdict[int, float] = defaultdict(float)
    for confidence, right in answers:
        gaps[min(int(confidence * BINS), BINS - 1)] += confidence - bool(right)
    return sum(map(abs, gaps.values())) / len(answers)
