"""An undo in plain words, the same in the window and the terminal."""

from typing import TYPE_CHECKING

from tiller.base.formatting import first_few
from tiller.model.events import Undone

if TYPE_CHECKING:
    from tiller.changes.undo import Proposal
    from tiller.workspace.plans import Step

MAX_NAMED = 5
YOUR_EDITS = "Your own edits stay, unless you saved them while the agent ran a command."
ONLY_THE_WORKTREE = "This changes only the worktree. If you have applied it, apply it again."


def title(proposal: "Proposal") -> str:
    if proposal.action == "undo":
        return f"Undo turn {proposal.turn}"
    return f"Bring back turn {proposal.turn}" if proposal.turn else "Bring back what was reverted"


def remark(step: "Step", proposal: "Proposal") -> str:
    mark = proposal.marked.get(step.path)
    why = step.why or ("Later edits stay." if step.action == "merge" else "")
    if step.action == "move":
        why = f"From {step.source.decode(errors='backslashreplace')}."
    if mark and step.action != "keep":
        return f"{why} Marked: {mark}".strip()
    return f"Marked: {mark}" if mark else why


def done(event: Undone) -> str:
    if event.action == "redo":
        what = f"turn {event.turn}" if event.turn else "the reverted changes"
        words = f"Brought back {what} in"
    else:
        words = f"Undid turn {event.turn} in" if event.turn else "Reverted changes in"
    kept = f" Left alone: {first_few(event.kept, MAX_NAMED)}." if event.kept else ""
    return f"{words} {first_few(event.paths, MAX_NAMED)}.{kept}"
