"""The small closed vocabularies that every part shares."""

from typing import Literal

Access = Literal["read-only", "ask", "edit", "full"]
Mode = Literal["normal", "local", "hosted"]
Stage = Literal["off", "observe", "active"]
Tier = Literal["cheap", "strong"]
Preference = Literal["best", "balanced", "cheap"]
CheckState = Literal["none", "green", "red"]  # how a task's check stands before a turn
Focus = Literal["inspect", "implement", "verify", "answer"]
Media = Literal["text", "image", "pdf"]
TurnStatus = Literal[
    "done",
    "failed",
    "needs_approval",
    "budget_exceeded",
    "cancelled",
    # Only an authored task ends in these.
    "unresolved",
    "needs_review",
    "needs_confirmation",
    "blocked",
    "stale",
    "execution_uncertain",
]
HANDED_OVER = "This is a new session, so Tiller handed over the conversation."
GO_ON = "Go on."  # the message that resumes a task
DecisionStatus = Literal[
    "selected", "abstained", "below_threshold", "rejected", "unavailable", "skipped"
]
Level = Literal["quick", "ordinary", "hard"]  # how hard a prompt is

AGREED = "agreed"  # in counts and filters, the source of a pick that was also the fallback
