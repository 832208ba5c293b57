"""The steps of a run: verify, observe, pick, permit, execute, store."""

import time

from msgspec.structs import replace

from tiller.contracts import wire
from tiller.contracts.effects import permit, settle_intent
from tiller.contracts.halt import Halt
from tiller.contracts.picking import Picker
from tiller.contracts.process import R, TaskProcess
from tiller.contracts.record import Move, RunRecord
from tiller.decisions.families.task_step import Standing, TaskStepFamily
from tiller.events import Notice, ToolCall
from tiller.ids import new_id
from tiller.model.receipt import Outcome, Receipt
from tiller.phrases import counted
from tiller.turns.context import TurnContext


class Runner:
    def __init__(self, process: TaskProcess, record: RunRecord, turn: TurnContext) -> None:
        self._process = process
        self._budget = process.outline.budget
        self._record = record
        self._turn = turn
        self._waited = 0.0  # for the selector to download and load, which is no part of the budget
        self._has_warned = self._has_checkpoint = False

    async def run(self, folder: str) -> wire.Scene:
        """The scene that passed. Raises Halt for every other end."""
        record, assignment = self._record, self._record.assignment
        begin = wire.Begin(
            assignment.goal, assignment.inputs, folder, record.state, record.evidence
        )
        await self._call(begin, wire.Fine, "`open`")
        before = None
        while not (scene := await self._look()).passed:
            if record.progress.intent:
                await settle_intent(record, self._turn)
                continue
            progress, now = record.progress, (scene.fingerprint, len(record.evidence))
            progress.idle_steps, before = progress.idle_steps + 1 if now == before else 0, now
            if (left := self._budget.steps - progress.steps) <= 0:
                raise _spent("steps", counted(self._budget.steps, "step"), scene.verdict)
            standing = Standing(
                assignment.goal,
                scene.summary,
                scene.wanted,
                record.results,
                progress.idle_steps,
                left,
            )
            await self._step(Picker(scene, standing, record, self._decide))
        return scene

    async def _look(self) -> wire.Scene:
        return await self._call(wire.Look(), wire.Scene, "`verify`, `observe` or a list of options")

    async def _step(self, picker: Picker) -> None:
        move, has_effect = await picker.pick(self._process.outline.tools, self._narrow)
        if self._record.is_repeat(move):
            detail = f"“{move.title}” was picked again with nothing changed, so it did not run."
            raise Halt("blocked", "repeated_action_state", detail)
        step, receipt_id = len(self._record.moves) + 1, picker.receipts[-1].id
        call = ToolCall(new_id("c"), move.title, receipt=receipt_id, step=step)
        if has_effect:
            call = await permit(call, move, picker.receipts, self._process.outline, self._turn)
            await self._prepare_effect(move)
        await self._execute(move, call)
        for receipt in picker.receipts:
            self._turn.conclude(receipt, Outcome(outcome="executed"))

    async def _prepare_effect(self, move: Move) -> None:
        if not self._has_checkpoint:  # so that what it does to the workspace can be undone
            self._has_checkpoint = True
            self._turn.changes.begin()
            await self._turn.changes.ready()
        await self._call(wire.Recheck(move.tool, move.picked), wire.Fine, "`observe`")
        self._record.intend(move)

    async def _execute(self, move: Move, call: ToolCall) -> None:
        self._turn.emit(replace(call, status="in_progress"))
        try:
            acted = await self._call(wire.Act(move.tool, move.picked), wire.Acted, f"`{move.tool}`")
        except Halt as halt:
            self._turn.emit(replace(call, status="failed", output=str(halt)))
            raise
        self._record.complete(replace(move, summary=acted.summary), acted.state)
        self._turn.emit(replace(call, status="completed", output=acted.summary))

    async def _narrow(self, tool: str, picked: list[str]) -> list[wire.Option]:
        what = f"Listing the options of `{tool}`"
        return (await self._call(wire.Narrow(tool, picked), wire.Options, what)).options

    async def _decide(self, family: TaskStepFamily) -> Receipt:
        progress, limit = self._record.progress, self._budget.selector_calls
        if progress.selector_calls >= limit and family.has_a_choice:
            raise _spent("selector_calls", counted(limit, "selector call"))
        asked = time.monotonic()
        receipt = await self._turn.decide(family)
        if receipt.latency_ms is not None:
            self._waited += time.monotonic() - asked - receipt.latency_ms / 1000
        progress.selector_calls += receipt.status != "skipped"
        if receipt.status == "unavailable" and not self._has_warned:
            self._has_warned = True
            text = f"{receipt.reason} Without it, steps follow the task's own order and hints."
            self._turn.emit(Notice(text, "warning"))
        return receipt

    async def _call(self, request: wire.Request, kind: type[R], what: str) -> R:
        budget = self._budget
        left = budget.seconds + self._waited - self._turn.working_seconds
        try:
            if left > 0:
                return await self._process.call(request, kind, what, min(left, budget.call_seconds))
        except Halt as halt:
            if halt.reason != "timed_out" or left > budget.call_seconds:
                raise
        raise _spent("seconds", f"{budget.seconds:g} s")


def _spent(reason: str, amount: str, verdict: str = "") -> Halt:
    return Halt(
        "budget_exceeded", reason, f"The run used its budget of {amount}. {verdict}".strip()
    )
