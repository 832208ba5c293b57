"""Holds out some of a user's examples, to compare a head before and after it is adapted."""

import numpy as np
from numpy.typing import NDArray

from tiller.record.policy.examples import Example

ONE_IN = 4


def held_out(examples: list[Example]) -> NDArray[np.bool_]:
    """Which examples to hold out. It takes whole tasks, whose decisions are alike."""
    _, task_of = np.unique([example.task for example in examples], return_inverse=True)
    held: NDArray[np.bool_] = task_of % ONE_IN == 0
    return held


def log_loss(scores: NDArray[np.floating], labels: NDArray[np.int64]) -> float:
    truth = scores[np.arange(len(labels)), labels]
    return float((np.logaddexp.reduce(scores, axis=1) - truth).mean())


def before_and_after(
    before: NDArray[np.floating], after: NDArray[np.floating], labels: NDArray[np.int64]
) -> dict[str, float]:
    """Accuracy and log loss on held-out decisions, for the current and the adapted head."""
    figures: dict[str, float] = {"held_out": len(labels)}
    for when, scores in {"before": before, "after": after}.items():
        figures[f"accuracy_{when}"] = float((scores.argmax(axis=1) == labels).mean())
        figures[f"log_loss_{when}"] = log_loss(scores, labels)
    return figures
