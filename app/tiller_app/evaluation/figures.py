"""The figures that every family reports."""

from statistics import fmean

from msgspec import Struct

from tiller.errors import TillerError
from tiller.model.receipt import Receipt
from tiller_selectors.scoring import calibration_error


class Judged(Struct):
    """One decision beside what would have been right."""

    right: bool  # the selector's pick, whether or not it passed the gate
    fallback_right: bool
    confidence: float | None  # None where the selector picked nothing
    selected: bool
    latency_ms: float | None


def judge(receipt: Receipt, truth: str, fallback: str | None) -> Judged:
    """`fallback` is the baseline that the selector has to beat."""
    selected = receipt.status == "selected"
    return Judged(
        receipt.choice == truth, fallback == truth, receipt.confidence, selected, receipt.latency_ms
    )


def figures(decisions: list[Judged]) -> dict[str, float]:
    """A figure that is undefined, as precision is when nothing was selected, is left out."""
    if not decisions:
        raise TillerError("The file holds no decision to score.")
    answered = [(d.confidence, d.right) for d in decisions if d.confidence is not None]
    selected = [d for d in decisions if d.selected]
    latencies = sorted(d.latency_ms for d in decisions if d.latency_ms is not None)
    result = {
        "decisions": len(decisions),
        "answered": len(answered) / len(decisions),
        "accuracy": fmean(d.right for d in decisions),
        "fallback_accuracy": fmean(d.fallback_right for d in decisions),
        "coverage": len(selected) / len(decisions),
    }
    if selected:
        result["precision"] = fmean(d.right for d in selected)
    if answered:
        result["calibration_error"] = calibration_error(answered)
    if latencies:
        result["latency_ms_median"] = latencies[len(latencies) // 2]
        result["latency_ms_p95"] = latencies[len(latencies) * 95 // 100]
    return result
