"""The words and the tone of each status, the same on every screen."""

from typing import TYPE_CHECKING

from tiller.base.formatting import sentence_case
from tiller_app.window.theme import Tone

if TYPE_CHECKING:
    from tiller.model.receipt import Receipt

Look = tuple[str, Tone]

OF_WORK: dict[str, Look] = {  # a task, a turn or a lane
    "new": ("Not started", "neutral"),
    "queued": ("Queued", "neutral"),
    "running": ("Working…", "accent"),
    "waiting": ("Needs your answer", "warning"),
    "done": ("Done", "good"),
    "merged": ("Merged", "good"),
    "conflict": ("Conflict", "warning"),
    "cancelled": ("Stopped", "neutral"),
    "limited": ("Usage limit", "warning"),
    "failed": ("Failed", "bad"),
    "hung": ("Hung", "bad"),
    "budget_exceeded": ("Budget used up", "warning"),
    "needs_approval": ("Needed approval", "warning"),
    "unresolved": ("Unresolved", "warning"),
    "needs_review": ("Needs review", "warning"),
    "needs_confirmation": ("Needed approval", "warning"),
    "blocked": ("Blocked", "bad"),
    "stale": ("Stale", "warning"),
    "execution_uncertain": ("Effect unknown", "bad"),
}
_DECISION_TONES: dict[str, Tone] = {
    "selected": "accent",
    "abstained": "warning",
    "below_threshold": "warning",
    "rejected": "bad",
    "unavailable": "bad",
    "skipped": "neutral",
}


def of_decision(receipt: "Receipt") -> Look:
    """One that was only observed changed nothing, so it gets no colour."""
    if receipt.source == "user":
        return "Pinned", "neutral"
    if receipt.status == "selected" and receipt.source != "selector":
        return "Observed", "neutral"
    tone = "neutral" if receipt.stage == "observe" else _DECISION_TONES[receipt.status]
    return sentence_case(receipt.status), tone
