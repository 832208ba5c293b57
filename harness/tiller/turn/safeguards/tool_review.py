"""A second look at a higher-risk call that permission has allowed. It can only add an approval."""

from tiller.decide.families.tool_review import CONCERNING, ToolReviewFamily
from tiller.model.events import ToolCall
from tiller.model.receipt import Receipt
from tiller.turn.provider import TurnHost


def is_higher_risk(call: ToolCall) -> bool:
    """False for reads, and for edits of named files, which a checkpoint can take back."""
    if call.command is not None:
        from tiller.permissions.commands import classify

        return classify(call.command) != "read"
    if call.kind == "edit":
        return not (call.paths or call.diffs)
    return call.kind not in ("read", "search", "think")


async def concern(turn: TurnHost, call: ToolCall) -> Receipt | None:
    """The decision, if it found the call concerning."""
    words = call.command or " ".join(filter(None, [call.title, *call.paths[:20], call.input]))
    receipt = await turn.decide(ToolReviewFamily(words, turn.request, call.kind))
    return receipt if receipt.applied == CONCERNING else None
