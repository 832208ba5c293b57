"""Carries out a proposal, and puts it on record."""

from tiller.errors import TillerError
from tiller.events import Undone
from tiller.ids import new_id, now
from tiller.model.receipt import Outcome
from tiller.model.task import Task
from tiller.review.history import History
from tiller.review.proposals import Proposal
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.tasks.ownership import TaskBusy, owning, recover
from tiller.turns.neighbours import writers_in
from tiller.workspace.applying import apply


async def carry_out(
    tasks: TaskStore, receipts: ReceiptStore, id: str, proposal: Proposal
) -> Undone:
    plan = proposal.plan
    recover(tasks, receipts)
    with owning(tasks, receipts, id) as task:
        refuse_if_written(tasks, task.workspace)
        if not (plan.writes or plan.conflicts):
            raise TillerError("There is nothing to take back.")
        event = Undone(
            new_id("u"),
            now(),
            proposal.action,
            paths=[step.path for step in plan.writes],
            checkpoints=("", ""),
            kept=[step.path for step in plan.steps if step.action in ("keep", "skip")],
            turn=proposal.turn,
            of=proposal.of.id if proposal.of else None,
            check_was_owed=task.check_owed,
            git_note=proposal.git_note,
        )

        def record(checkpoints: tuple[str, str]) -> None:
            event.checkpoints = checkpoints
            tasks.append(id, [event])

        await apply(plan, id, record)
        if proposal.turn:
            _judge(tasks, receipts, task, proposal.turn, proposal.of)
        return event


def refuse_if_written(tasks: TaskStore, workspace: str) -> None:
    """Raises while a turn may be writing in this folder."""
    for task in writers_in(tasks, workspace):
        if task.status != "queued":
            raise TaskBusy(
                f"Task {task.id} ({task.title}) is working in this folder. "
                "Stop it, or wait for its turn to end."
            )


def _judge(
    tasks: TaskStore, receipts: ReceiptStore, task: Task, turn: int, redone: Undone | None
) -> None:
    """An undone turn counts against its route, for as long as it stays undone."""
    history = History(tasks, task.id)
    route = history.results[turn - 1].route
    tasks.update(task, check_owed=bool(redone and (redone.check_was_owed or task.check_owed)))
    if redone is None:
        receipts.conclude_route(task.id, route, Outcome(outcome="undone", verdict="failed"))
    elif all(not u.turn or history.results[u.turn - 1].route != route for u in history.in_force):
        _restore_verdict(receipts, task.id, route)


def _restore_verdict(receipts: ReceiptStore, task: str, route: str | None) -> None:
    """Outcomes are only ever appended, so the one from before the undo is appended again."""
    for receipt in receipts.placements(task):
        is_undone = (receipt.applied, receipt.outcome) == (route, "undone")
        if is_undone and (earlier := receipts.outcome_before_undo(receipt.id)):
            receipts.conclude(receipt.id, earlier, whole=True)
