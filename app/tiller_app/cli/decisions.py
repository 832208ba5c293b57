"""`tiller decisions`, for single receipts."""

from typing import Annotated

from cyclopts import Parameter, validators

from tiller.base.formatting import local_time, money, sentence_case
from tiller.decide import receipt_text
from tiller.model.enums import DecisionStatus
from tiller.model.receipt import Receipt, ReceiptFilter
from tiller_app.cli.output import JsonFlag, say, say_json, say_table
from tiller_app.wiring import build_host

Limit = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**63))]
TABLE_ROWS = 50


def list_decisions(
    *,
    task: str | None = None,
    family: str | None = None,
    status: DecisionStatus | None = None,
    limit: Limit = None,
    json: JsonFlag = False,
) -> None:
    """List receipts, the latest first.

    Args:
        task: Only this task's.
        family: Only this kind of decision, such as route or focus.
        status: Only those with this status.
        limit: At most this many. By default the table has 50 and --json has all.
    """
    record = build_host().record
    wanted = ReceiptFilter(task=task, family=family and family.lower(), status=status)
    if json:
        say_json(record.receipts(wanted, limit))
        return
    rows = (
        (
            r.id,
            local_time(r.time),
            r.family,
            r.status,
            receipt_text.action(r),
            receipt_text.outcome(r),
        )
        for r in record.receipts(wanted, TABLE_ROWS if limit is None else limit)
    )
    header = ("id", "time", "family", "status", "what the host did", "outcome")
    say_table(header, rows, empty="No receipt matches.")


def show(id: str, /, *, json: JsonFlag = False) -> None:
    """Print one receipt.

    Args:
        id: The receipt, as `tiller decisions list` shows it.
    """
    from tiller.decide.family import EXCERPTS_KEY  # a listing starts faster without

    record = build_host().record
    receipt = record.receipt(id)
    if json:
        say_json([receipt])
    else:
        say("\n".join(_lines(receipt, (record.selector_state(id) or {}).get(EXCERPTS_KEY, {}))))


def _lines(receipt: Receipt, excerpts: dict[str, str]) -> list[str]:
    lines = [
        f"{sentence_case(receipt.family)} · {receipt.status} · {receipt.id}",
        receipt_text.story(receipt),
        "",
    ]
    for candidate in receipt.candidates:
        probability = receipt.probabilities.get(candidate.id)
        share = "" if probability is None else f"{probability:.0%}"
        about = " ".join([candidate.summary, *excerpts.get(candidate.id, "").split()])
        lines.append(f"Offered  {share:>4} {candidate.id}: {about}")
    lines += [f"Off the menu  {entry.id}: {entry.reason}" for entry in receipt.excluded]
    lines += [f"Checked     {'✓' if c.passed else '✗'} {c.text}" for c in receipt.checks]
    facts = {
        "Applied": receipt_text.action(receipt),
        "Outcome": receipt_text.outcome(receipt),
        "Worker": receipt.worker,
        "Selector": receipt.model
        and f"{receipt.model}, {receipt_text.latency(receipt)}, cost {money(receipt.cost)}",
        "Policy": receipt.policy,
        "Task": receipt.task,
        "Time": local_time(receipt.time),
    }
    return lines + [f"{name:14}{value}" for name, value in facts.items() if value]
