"""The words and the tone of each status, the same on every screen."""

from typing import TYPE_CHECKING

from tiller.base.formatting import sentence_case
from tiller.model.enums import AGREED
from tiller_app import wording
from tiller_app.window.theme import Tone

if TYPE_CHECKING:
    from tiller.model.receipt import Receipt

Look = tuple[str, Tone]

_WORK_TONES: dict[str, Tone] = {
    **dict.fromkeys(["new", "queued", "cancelled"], "neutral"),
    **dict.fromkeys(["done", "merged"], "good"),
    **dict.fromkeys(["failed", "hung", "blocked", "execution_uncertain"], "bad"),
    "running": "accent",
}
OF_WORK: dict[str, Look] = {  # a task, a turn or a lane
    status: (label, _WORK_TONES.get(status, "warning"))
    for status, label in wording.STATUSES.items()
}
_DECISION_TONES: dict[str, Tone] = {
    "selected": "accent",
    "abstained": "warning",
    "below_threshold": "warning",
    "rejected": "bad",
    "unavailable": "bad",
    "skipped": "neutral",
}


def kind_of_decision(status: str, source: str) -> str:
    """The status, with the user's pins and the picks that changed nothing told apart."""
    if status == "skipped" and source == "user":
        return "pinned"
    if status == "selected" and source != "selector":
        return AGREED if source == AGREED else "observed"
    return status


def of_decision(receipt: "Receipt") -> Look:
    """One that was only observed changed nothing, so it gets no colour."""
    kind = kind_of_decision(receipt.status, AGREED if receipt.has_agreed else receipt.source)
    tone = "neutral" if receipt.stage == "observe" else _DECISION_TONES.get(kind, "neutral")
    return sentence_case(kind), tone
