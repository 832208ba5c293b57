"""The steps of a run: verify, observe, pick, permit, execute, store."""

import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from tiller.base.formatting import counted, first_few, words_in
from tiller.base.ids import new_id
from tiller.contracts import messages
from tiller.contracts.messages import Halt
from tiller.contracts.process import R, TaskProcess
from tiller.contracts.runs import Move, RunRecord
from tiller.decide.families.reading import MAX_PAIRS, ReadingFamily
from tiller.decide.families.task_step import STOP, Offered, RunState, TaskStepFamily
from tiller.model.events import Notice, ToolCall
from tiller.model.receipt import Outcome, Receipt
from tiller.turn.context import TurnContext

ListOptions = Callable[[str, list[str]], Awaitable[list[messages.Option]]]
Decide = Callable[[TaskStepFamily], Awaitable[Receipt]]

SHORTLIST = 100

UNSURE_STATUSES = ("abstained", "below_threshold", "rejected", "unavailable")
FINDINGS: dict[str, messages.Finding] = {
    "It took effect: go on without it": "happened",
    "It did not: it may run again": "did-not-happen",
}


class Picker:
    """Asks the selector for one step's choices: the tool, then each parameter."""

    def __init__(
        self, assessment: messages.Assessment, standing: RunState, record: RunRecord, decide: Decide
    ) -> None:
        self.receipts: list[Receipt] = []
        self._assessment = assessment
        self._standing = standing
        self._record = record
        self._decide = decide

    async def pick(
        self, tools: list[messages.ToolOutline], list_options: ListOptions
    ) -> tuple[Move, bool]:
        """The move, and whether it has an effect."""
        assessment = self._assessment
        tool = await self._pick_tool([tool for tool in tools if tool.name in assessment.tools])
        picked: list[str] = []
        labels: list[str] = []
        for parameter in tool.parameters:
            options = (
                await list_options(tool.name, picked) if picked else assessment.tools[tool.name]
            )
            if not options:
                detail = f"`{tool.name}.{parameter}` has no candidate after {', '.join(labels)}."
                raise Halt("blocked", "empty_domain", detail)
            choosing = " ".join([f"{tool.description}:", *labels, f"which {parameter}?"])
            option = await self._pick_option(options, choosing, tool.name, picked)
            picked.append(option.key)
            labels.append(option.text)
        title = " → ".join(labels) or tool.name
        if title.split()[:1] != [tool.name]:  # unless the labels already begin with it
            title = f"{tool.name}: {title}"
        move = Move(tool.name, picked, title, assessment.fingerprint, self._record.admitted)
        return move, tool.effect

    async def _pick_tool(self, tools: list[messages.ToolOutline]) -> messages.ToolOutline:
        assessment = self._assessment
        if not tools:
            empty = (
                f" No candidate for: {first_few(assessment.empty, 5)}." if assessment.empty else ""
            )
            raise Halt(
                "unresolved", "empty_domain", f"No tool can run.{empty} {assessment.verdict}"
            )
        offered = []
        for tool in tools:
            options = assessment.tools[tool.name]
            hints = [option.hint for option in options if option.hint is not None]
            tries = [self._tried(tool.name, option.key) for option in options]
            tried = min(tries, default=self._tried(tool.name))
            offered.append(Offered(tool.description, max(hints, default=None), tried))
        if (id := await self._ask(TaskStepFamily(self._standing, offered))) == STOP:
            detail = f"The selector saw no way on. {assessment.verdict}"
            raise Halt("unresolved", "selector_stopped", detail)
        return tools[int(id) - 1]

    async def _pick_option(
        self, options: list[messages.Option], choosing: str, tool: str, picked: list[str]
    ) -> messages.Option:
        offered = [Offered(o.text, o.hint, self._tried(tool, *picked, o.key)) for o in options]
        places = self._shortlist(offered)
        left_off = len(options) - len(places)
        family = TaskStepFamily(self._standing, [offered[n] for n in places], choosing, left_off)
        return options[places[int(await self._ask(family)) - 1]]

    def _shortlist(self, offered: list[Offered]) -> list[int]:
        """The indexes of the most promising options, in the author's order."""
        places = list(range(len(offered)))
        if len(places) <= SHORTLIST:
            return places
        sought = set(words_in(" ".join([self._standing.goal, *self._standing.wanted])))

        def rank(place: int) -> tuple[int, float, int]:
            offer = offered[place]
            return offer.tried, -(offer.hint or 0), -len(sought.intersection(words_in(offer.text)))

        return sorted(sorted(places, key=rank)[:SHORTLIST])

    def _tried(self, *action: str) -> int:
        return self._record.tried[self._assessment.fingerprint, *action]

    async def _ask(self, family: TaskStepFamily) -> str:
        self.receipts.append(receipt := await self._decide(family))
        assert receipt.applied
        return receipt.applied


class Runner:
    def __init__(self, process: TaskProcess, record: RunRecord, turn: TurnContext) -> None:
        self._process = process
        self._budget = process.outline.budget
        self._record = record
        self._turn = turn
        self._waited = 0.0  # seconds spent loading the selector, which the budget leaves out
        self._has_warned = self._has_checkpoint = False

    async def run(self, folder: str) -> messages.Assessment:
        """Run until `verify` passes, and return that assessment. Raises Halt for any other end."""
        record, assignment = self._record, self._record.assignment
        begin = messages.Begin(
            assignment.goal, assignment.inputs, folder, record.state, record.evidence
        )
        await self._call(begin, messages.Ok, "`open`")
        before = None
        while not (assessment := await self._observe()).passed:
            if record.progress.intent:
                await settle_intent(record, self._turn)
                continue
            progress, now = record.progress, (assessment.fingerprint, len(record.evidence))
            progress.idle_steps, before = progress.idle_steps + 1 if now == before else 0, now
            if (left := self._budget.steps - progress.steps) <= 0:
                raise _spent("steps", counted(self._budget.steps, "step"), assessment.verdict)
            standing = RunState(
                assignment.goal,
                assessment.summary,
                assessment.wanted,
                record.results,
                progress.idle_steps,
                left,
            )
            await self._step(Picker(assessment, standing, record, self._decide))
        return assessment

    async def read(self, request: messages.Read) -> messages.Readings:
        readings = []
        for start in range(0, len(request.pairs), MAX_PAIRS):
            if self._seconds_left() <= 0:
                raise _spent("seconds", f"{self._budget.seconds:g} s")
            family = ReadingFamily(request.reader, request.pairs[start : start + MAX_PAIRS])
            receipt = await self._ask(family)
            if family.readings is None:
                is_idle = receipt.stage == "observe" and receipt.mode != "normal"
                reason = "Reading is set only to observe." if is_idle else receipt.reason
                return messages.Readings(None, reason)
            self._turn.conclude(receipt, Outcome(outcome="returned"))
            readings += family.readings
        return messages.Readings(readings)

    async def _observe(self) -> messages.Assessment:
        return await self._call(
            messages.Observe(), messages.Assessment, "`verify`, `observe` or a list of options"
        )

    async def _step(self, picker: Picker) -> None:
        move, has_effect = await picker.pick(self._process.outline.tools, self._list_options)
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
        await self._call(messages.Recheck(move.tool, move.picked), messages.Ok, "`observe`")
        self._record.intend(move)

    async def _execute(self, move: Move, call: ToolCall) -> None:
        self._turn.emit(replace(call, status="in_progress"))
        try:
            acted = await self._call(
                messages.Act(move.tool, move.picked), messages.Acted, f"`{move.tool}`"
            )
        except Halt as halt:
            self._turn.emit(replace(call, status="failed", output=str(halt)))
            raise
        self._record.complete(replace(move, summary=acted.summary), acted.state)
        self._turn.emit(replace(call, status="completed", output=acted.summary))

    async def _list_options(self, tool: str, picked: list[str]) -> list[messages.Option]:
        what = f"Listing the options of `{tool}`"
        return (
            await self._call(messages.ListOptions(tool, picked), messages.Options, what)
        ).options

    async def _decide(self, family: TaskStepFamily) -> Receipt:
        progress, limit = self._record.progress, self._budget.selector_calls
        if progress.selector_calls >= limit and family.has_a_choice:
            raise _spent("selector_calls", counted(limit, "selector call"))
        receipt = await self._ask(family)
        progress.selector_calls += receipt.status != "skipped"
        if receipt.status == "unavailable" and not self._has_warned:
            self._has_warned = True
            text = f"{receipt.reason} Without it, steps follow the task's own order and hints."
            self._turn.emit(Notice(text, "warning"))
        return receipt

    async def _ask(self, family: TaskStepFamily | ReadingFamily) -> Receipt:
        asked = time.monotonic()
        receipt = await self._turn.decide(family)
        if receipt.latency_ms is not None:
            self._waited += time.monotonic() - asked - receipt.latency_ms / 1000
        return receipt

    def _seconds_left(self) -> float:
        return self._budget.seconds + self._waited - self._turn.working_seconds

    async def _call(self, request: messages.Request, kind: type[R], what: str) -> R:
        budget, left = self._budget, self._seconds_left()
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


async def permit(
    call: ToolCall,
    move: Move,
    receipts: list[Receipt],
    outline: messages.Outline,
    turn: TurnContext,
) -> ToolCall:
    """Get approval for a tool with an effect. Returns the call with its values. Raises Halt."""
    if unsure := [r for r in receipts if r.status in UNSURE_STATUSES and r.stage == "active"]:
        detail = f"{unsure[0].reason} “{move.title}” has an effect, so it did not run on a guess."
        raise Halt("needs_review", "effect_not_picked", detail)
    tool = next(tool for tool in outline.tools if tool.name == move.tool)
    values = [f"{name} = {key}" for name, key in zip(tool.parameters, move.picked, strict=True)]
    call = replace(call, input="\n".join([tool.description, *values]))
    answer = await turn.permit(call)
    if answer.allowed:
        return call
    if turn.approvals.unapproved:
        detail = f"“{move.title}” has an effect, and nobody was there to approve it."
        raise Halt("needs_confirmation", "approval_needed", detail)
    raise Halt("blocked", "denied", f"“{move.title}” did not run. {answer.reason}")


async def settle_intent(record: RunRecord, turn: TurnContext) -> None:
    """Ask the user whether an interrupted effect happened. Raises Halt if they do not know."""
    move, finding = record.progress.intent, record.progress.finding
    assert move
    if finding is None:
        answer = await turn.ask(f"{uncertainty(move)} Check, and say.", [*FINDINGS, "I don't know"])
        finding = FINDINGS.get(answer or "")
    if finding is None:
        raise Halt("execution_uncertain", "effect_unknown", uncertainty(move))
    if finding == "happened":
        record.complete(replace(move, summary="It took effect.", is_barred=True), None)
    else:
        record.intend(None)


def uncertainty(move: Move) -> str:
    return f"“{move.title}” began, and whether it took effect is not known."
