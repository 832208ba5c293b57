"""Records a turn's approvals, and at its end its time and cost, in the chain."""

from typing import Any

from tiller.base.ids import new_id, now
from tiller.model.events import Result, Usage
from tiller.model.receipt import Answer, Approval, Receipt, TurnRecord, project_id, rule_id
from tiller.model.task import Task
from tiller.permissions.verdicts import Ruling
from tiller.store.receipts import ReceiptStore


class TurnLog:
    def __init__(self, receipts: ReceiptStore, task: Task) -> None:
        self._receipts = receipts
        self._task = task
        self._waits: list[float] = []
        self._selector_ms = 0.0
        self._selector_cost: float | None = 0.0

    def note_decision(self, receipt: Receipt) -> None:
        self._selector_ms += receipt.latency_ms or 0
        if receipt.model and self._selector_cost is not None:
            known = receipt.cost is not None
            self._selector_cost = self._selector_cost + (receipt.cost or 0) if known else None

    def approval(
        self,
        kind: str,
        ruling: Ruling,
        answer: Answer,
        approver: str | None = None,
        wait_seconds: float = 0,
    ) -> None:
        if approver:
            self._waits.append(wait_seconds)
        self._receipts.record(
            Approval(
                **self._entry("a"),
                kind=kind,
                reason=ruling.unquoted,
                rules=[rule_id(rule) for rule in ruling.matched],
                approver=approver,
                answer=answer,
                wait_seconds=round(wait_seconds, 3) if approver else None,
            )
        )

    def end(self, result: Result, usage: Usage) -> None:
        self._receipts.record(
            TurnRecord(
                **self._entry("n"),
                route=result.route,
                status=result.status,
                seconds=result.seconds,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost=usage.cost,
                cost_estimated=usage.estimated or None,
                selector_seconds=round(self._selector_ms / 1000, 4),
                selector_cost=self._selector_cost,
                requests=len(self._waits),
                wait_seconds=round(sum(self._waits), 3),
            )
        )

    def end_unseen(self) -> None:
        """Record the end of a turn whose process died, unless it is recorded already."""
        if not self._receipts.has_turn(self._task.id, self._task.turns):
            entry = self._entry("n")
            self._receipts.record(TurnRecord(**entry, route=self._task.route, status="unknown"))

    def _entry(self, prefix: str) -> dict[str, Any]:
        task = self._task
        return {
            "id": new_id(prefix),
            "time": now(),
            "task": task.id,
            "turn": task.turns,
            "project": project_id(task.project),
            "mode": task.mode,
            "access": task.access,
        }
