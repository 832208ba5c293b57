"""A lane's state as text, for the leader, the window and the terminal."""

from tiller.base.formatting import first_few
from tiller.model.events import Chooser, Lane

FINISHED = ("done", "merged")
CHOOSERS: dict[Chooser, str] = {
    "selector": "the selector",
    "chat": "the chat model",
    "keywords": "keyword matching",
}
_STATES = {
    "queued": "is queued",
    "running": "is working",
    "waiting": "is waiting for you",
    "done": "is done",
    "merged": "is merged",
    "conflict": "is not merged, because of a conflict",
    "failed": "failed",
    "hung": "hung",
    "needs_approval": "needed an approval",
    "budget_exceeded": "ran out of budget",
    "cancelled": "was stopped",
}


def outcome(lane: Lane) -> str:
    """The rest of a sentence that begins with the lane's title."""
    files = f": {first_few(lane.files, 10)}" if lane.files else ""
    parts = [f"{_STATES[lane.status]}{files if lane.status in ('merged', 'conflict') else ''}."]
    if lane.error:
        parts.append(lane.error)
    if lane.has_worktree and not lane.is_active and lane.status not in FINISHED:
        marks = " --marks" if lane.status == "conflict" else ""
        parts.append(f"Its worktree keeps its work: `tiller tasks apply {lane.id}{marks}`.")
    elif lane.status == "done" and lane.files:
        parts.append(f"Its changes wait in the worktree of task {lane.id} until they are merged.")
    return " ".join(parts)
