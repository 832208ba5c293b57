"""Plays labelled rows through any family's real decision, as if that family were active."""

from pathlib import Path
from statistics import fmean

import numpy as np

from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.selector import Selector
from tiller_app.evaluation.scores import Judged, figures, prediction_writer
from tiller_selectors.labelled_rows import read_labelled

RESAMPLES = 2000


async def evaluate(
    name: str, file: Path, selector: Selector, predictions: Path | None
) -> dict[str, float]:
    """What the host would apply, gate and fallback included, beside the fallback alone."""
    rows, service = read_labelled(name, file), scoring_service(selector)
    judged, applied_right, scores, fallback_scores = [], [], [], []
    with prediction_writer(predictions) as write:
        for row in rows:
            receipt = await service.decide(
                row.family, DecisionContext("local", stages={name: "active"})
            )
            shares = {row.name_of(id): share for id, share in receipt.probabilities.items()}
            write(
                {
                    "id": row.id,
                    "choice": receipt.choice and row.name_of(receipt.choice),
                    "probabilities": shares,
                    "fallback": row.name_of(receipt.fallback),
                    "applied": row.name_of(receipt.applied),
                }
            )
            judged.append(
                Judged(
                    receipt.choice is not None and row.is_right(receipt.choice),
                    row.is_right(receipt.fallback),
                    receipt.confidence,
                    receipt.status == "selected",
                    receipt.latency_ms,
                )
            )
            applied_right.append(row.is_right(receipt.applied))
            scores.append(row.score(receipt.applied))
            fallback_scores.append(row.score(receipt.fallback))
    gains = [ours - theirs for ours, theirs in zip(scores, fallback_scores, strict=True)]
    result = {"score": fmean(scores), "fallback_score": fmean(fallback_scores)}
    result |= paired_interval(gains, [str(row.group) for row in rows])
    pairs = list(zip(judged, applied_right, strict=True))
    if mended := [right for each, right in pairs if not each.fallback_right]:
        result["mended"] = fmean(mended)
    if spoiled := [not right for each, right in pairs if each.fallback_right]:
        result["spoiled"] = fmean(spoiled)
    return result | figures(judged)


def paired_interval(gains: list[float], groups: list[str]) -> dict[str, float]:
    """The mean gain and its 95% interval, by resampling whole groups. One group gives none."""
    names, group_of = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return {"gain": fmean(gains)}
    sums, sizes = np.bincount(group_of, gains), np.bincount(group_of)
    random = np.random.default_rng(0)
    draws = (random.integers(len(names), size=len(names)) for _ in range(RESAMPLES))
    low, high = np.percentile([sums[d].sum() / sizes[d].sum() for d in draws], [2.5, 97.5])
    return {"gain": fmean(gains), "gain_low": float(low), "gain_high": float(high)}
