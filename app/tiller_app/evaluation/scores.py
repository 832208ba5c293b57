"""The figures that every family reports, and the file of predictions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from msgspec import Struct

from tiller.base.files import write_atomically
from tiller.errors import TillerError, UsageError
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


@contextmanager
def prediction_writer(path: Path | None) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Takes one line a decision. A run that fails leaves an earlier file as it was."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise UsageError(f"Cannot write {path}. Name a file in a folder that exists.")
    lines: list[dict[str, Any]] = []
    yield lines.append
    if path is None:
        return
    content = msgspec.json.Encoder().encode_lines(lines)
    try:
        if path.exists() and not path.is_file():  # a pipe or /dev/stdout
            path.write_bytes(content)
        else:
            write_atomically(path, content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
