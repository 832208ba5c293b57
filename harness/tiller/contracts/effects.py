"""A tool that changes something outside the run: its permission, and a result that is unknown."""

from msgspec.structs import replace

from tiller.contracts import wire
from tiller.contracts.halt import Halt
from tiller.contracts.record import Move, RunRecord
from tiller.events import ToolCall
from tiller.model.receipt import Receipt
from tiller.turns.context import TurnContext

UNSURE = ("abstained", "below_threshold", "rejected", "unavailable")
FINDINGS: dict[str, wire.Finding] = {
    "It took effect: go on without it": "happened",
    "It did not: it may run again": "did-not-happen",
}


async def permit(
    call: ToolCall, move: Move, receipts: list[Receipt], outline: wire.Outline, turn: TurnContext
) -> ToolCall:
    """The call with its whole values, as it was approved. Raises Halt."""
    if unsure := [r for r in receipts if r.status in UNSURE and r.stage == "active"]:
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
    """Only the user can say what became of it. Raises Halt while they have not."""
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
