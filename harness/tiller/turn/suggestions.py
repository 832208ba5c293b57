"""The desktop action that is offered after a turn, and its re-check when the user clicks."""

from pathlib import Path

from tiller.decide.families.desktop_action import NOTHING, DesktopActionFamily
from tiller.errors import TillerError
from tiller.model.events import Result, Suggestion
from tiller.model.receipt import Outcome
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.turn.context import TurnContext


async def suggest(turn: TurnContext, answer: str, result: Result) -> Suggestion | None:
    """Picks the action to offer. It runs only when the user clicks."""
    if not result.changes and DesktopActionFamily.name not in turn.settings.families:
        return None  # only a user who set its stage wants a receipt of an empty menu
    workspace = Path(result.workspace)
    new = [change.path for change in result.changes if change.change == "added"]
    added = [path for path in new[:50] if _may_reveal(workspace, path)]
    others = [change.path for change in result.changes if change.path not in added]
    family = DesktopActionFamily(turn.request, answer, added, others)
    receipt = await turn.decide(family)
    if receipt.applied in (None, NOTHING):
        return None
    turn.conclude(receipt, Outcome(outcome="offered"))
    return Suggestion(receipt.id, family.excerpts().get(receipt.applied or ""))


def accept(tasks: TaskStore, receipts: ReceiptStore, result: Result) -> Path | None:
    """The user has clicked. Returns the file to reveal, if any; raises if the pick is stale."""
    assert result.task and result.suggestion
    receipt, path = receipts.get(result.suggestion.receipt), result.suggestion.path
    task = tasks.get(result.task)
    workspace = Path(task.workspace)
    if task.turns != receipt.turn:
        stale = "The task has moved on since this was suggested."
    elif not workspace.is_dir():
        stale = "The task's folder is gone."
    elif path and not _may_reveal(workspace, path):
        stale = "That file is no longer in the workspace."
    else:
        receipts.conclude(receipt.id, Outcome(outcome="clicked"))
        return workspace / path if path else None
    receipts.conclude(receipt.id, Outcome(outcome="stale"))
    raise TillerError(stale)


def _may_reveal(workspace: Path, path: str) -> bool:
    from tiller.permissions.paths import inside, is_protected

    target = inside(workspace, path)
    return target is not None and target.is_file() and not is_protected(workspace, path)
