"""The columns of each view: receipts, the selector's usage ledger, approvals and turns."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from tiller.base.formatting import duration, money, sentence_case
from tiller.decide import receipt_text
from tiller.model.receipt import Receipt, TurnRecord
from tiller_app.window import statuses


class Column(NamedTuple):
    title: str
    text: Callable[[Any], str]
    width: int = 0  # 0 shares what is left
    is_number: bool = False
    needs: int = 0  # the table's width below which it gives way


def tokens(receipt: Receipt | TurnRecord) -> str:
    counts = {"in": receipt.input_tokens, "out": receipt.output_tokens}
    known = [f"{count:,} {way}" for way, count in counts.items() if count is not None]
    return ", ".join(known) or "unknown"


def _time(receipt: Receipt) -> str:
    time = datetime.fromisoformat(receipt.time).astimezone()
    is_today = time.date() == datetime.now().date()
    return f"{time:%H:%M:%S}" if is_today else f"{time:%b} {time.day} {time:%H:%M}"


def _family(receipt: Receipt) -> str:
    return sentence_case(receipt.family)


def _model(receipt: Receipt) -> str:
    return (receipt.model or receipt.backend or "–") + (" (cached)" if receipt.cached else "")


TIME = Column("Time", _time, 102)
STATUS = Column("Status", lambda receipt: statuses.of_decision(receipt)[0], 120)

RECEIPTS = [
    TIME._replace(needs=500),
    Column("Decision", _family, 144),
    STATUS,
    Column("What the host did", receipt_text.action),
    Column("Outcome", receipt_text.outcome, needs=660),
    Column("Took", receipt_text.latency, 68, is_number=True, needs=740),
]
LEDGER = [
    TIME._replace(needs=560),
    Column("Purpose", _family, 144),
    Column("Model", _model),
    STATUS,
    Column("Took", receipt_text.latency, 62, is_number=True, needs=660),
    Column("Request id", lambda receipt: receipt.request_id or "–", needs=980),
    Column("Tokens", tokens, 108, is_number=True, needs=780),
    Column("Cost", lambda receipt: money(receipt.cost), 86, is_number=True),
]
APPROVALS = [
    TIME,
    Column("Call", lambda approval: sentence_case(approval.kind), 96),
    Column("Why", lambda approval: approval.reason),
    Column("Who", lambda approval: receipt_text.who(approval.approver), 120, needs=560),
    Column("Answer", lambda approval: receipt_text.ANSWERS[approval.answer], 150),
    Column("Wait", lambda approval: duration(approval.wait_seconds, "–"), 70, True, 640),
    Column("Task", lambda approval: approval.task, 128, needs=900),
]
TURNS = [
    TIME,
    Column("Route", lambda turn: turn.route or "–"),
    Column("Ending", lambda turn: sentence_case(turn.status), 124),
    Column("Took", lambda turn: duration(turn.seconds), 80, True, 500),
    Column("Tokens", tokens, 170, True, 720),
    Column("Cost", lambda turn: money(turn.cost), 86, True),
    Column("Task", lambda turn: turn.task, 128, needs=900),
]
