"""Exports the record as CSV, JSON lines or a self-contained HTML report, in constant memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from html import escape
from string import Template
from typing import Any, Literal

import msgspec

from tiller.base.formatting import duration, money, sentence_case
from tiller.base.ids import now
from tiller.decide import receipt_text
from tiller.model.receipt import Kind, Receipt, ReceiptFilter
from tiller.record.policy.history import Change
from tiller.store import chain
from tiller.store.chain import ChainReport
from tiller.store.export import Selection
from tiller.store.receipts import ReceiptStore
from tiller_resources import FOLDER

Format = Literal["csv", "jsonl", "html"]

_CONTROLS = bytes({*range(32), 127} - {*b"\t\r\n"})
_DESCRIBED = (
    "family status source mode stage reason choice applied outcome policy candidates excluded"
).split()
_text = lru_cache(maxsize=4096)(lambda value: escape("–" if value is None else str(value)))


def export(
    store: ReceiptStore,
    format: Format,
    write: Callable[[bytes], object],
    wanted: ReceiptFilter,
    kind: Kind = "receipt",
) -> ChainReport:
    """Returns a quick check of the chain, with its head at that moment. HTML has every kind."""
    failure: OSError | None = None
    with store.database.snapshot() as connection:
        report, selection = chain.check(connection, quick=True), Selection(store.database, wanted)
        report.head = chain.head(connection)[1]
        if format == "html":
            chunks: Iterator[bytes] = (text.encode() for text in _html(selection, report))
        else:
            chunks = selection.csv(kind) if format == "csv" else selection.json_lines(kind)
        try:
            for chunk in chunks:
                write(chunk.translate(None, _CONTROLS))
        except OSError as error:  # raised inside the snapshot, it would be blamed on the database
            failure = error
    if failure:
        raise failure
    return report


def _html(selection: Selection, report: ChainReport) -> Iterator[str]:
    scope = ", ".join(f"{name} {value}" for name, value in selection.wanted.given().items())
    yield Template((FOLDER / "report/opening.html").read_text("utf-8")).substitute(
        time=_time(now()),
        scope=escape(f"Only entries with: {scope}." if scope else "This is the whole record."),
        tone="broken" if report.problem else "",
        check=escape(f"The hash chain was checked. {report.in_words()}"),
        head=escape(report.head or "none"),
    )
    counts = Counter[tuple[str, ...]]()
    yield from _table(
        "Decisions",
        ("Time", "Receipt and task", "Decision", "What happened", "Outcome", "Confidence"),
        _receipts(selection, counts),
    )
    yield from _table(
        "Approvals",
        ("Time", "Task", "Kind of call", "Why", "Who", "Answer", "Wait"),
        _approvals(selection),
    )
    yield from _table(
        "Turns",
        ("Time", "Task", "Turn", "Route", "Ending", "Working time", "Worker cost", "Selector cost"),
        _turns(selection),
    )
    yield from _table(
        "Changes of policy",
        ("Time", "Act", "By", "What changed", "Version in force"),
        _policy_changes(selection),
    )
    yield from _table(
        "Prunings",
        ("Time", "Days kept", "Removed what was before", "Receipts removed"),
        (
            _row([_time(row["time"]), row["retention_days"], row["cutoff"][:10], row["receipts"]])
            for row in selection.all_of("prunings")
        ),
    )
    yield from _table(  # counted on the way, and put first by the style sheet
        "Summary",
        ("Decision", "Status", "Who decided", "Count"),
        (
            _row([*map(sentence_case, group), f"{count:,}"])
            for group, count in sorted(counts.items())
        ),
    )
    yield "</body></html>\n"


def _table(title: str, headings: Iterable[str], rows: Iterable[str]) -> Iterator[str]:
    yield f'<section id="{title.lower().replace(" ", "-")}"><h2>{title}</h2>\n'
    opening = f"<table><tr>{''.join(f'<th>{heading}</th>' for heading in headings)}</tr>\n"
    for row in rows:
        yield opening + row
        opening = ""
    yield "<p>None.</p></section>\n" if opening else "</table></section>\n"


def _time(stored: object) -> str:
    return str(stored)[:19].replace("T", " ")


def _row(cells: Iterable[object]) -> str:
    return f"<tr><td>{'</td><td>'.join(map(_text, cells))}</td></tr>\n"


def _receipts(selection: Selection, counts: Counter[tuple[str, ...]]) -> Iterator[str]:
    for batch in selection.batches("receipt", ["time", "id", "task", "confidence", *_DESCRIBED]):
        counts.update([row[4:7] for row in batch])
        yield "".join(
            [
                f"<tr><td>{escape(_time(row[0]))}</td><td>{escape(row[1])}<br>"
                f"<small>{_text(row[2])}</small></td>{_description(row[4:])}"
                f"<td>{'–' if row[3] is None else f'{row[3]:.0%}'}</td></tr>\n"
                for row in batch
            ]
        )


@lru_cache(maxsize=4096)
def _description(values: tuple[Any, ...]) -> str:
    """Cached, since most receipts have the same description as an earlier one."""
    fields = dict(zip(_DESCRIBED, values, strict=True), id="", time="")
    try:
        fields |= {name: msgspec.json.decode(fields[name]) for name in ("candidates", "excluded")}
        receipt = msgspec.convert(fields, Receipt)
    except msgspec.DecodeError:
        return '<td colspan="3" class="broken">This receipt is damaged.</td>'
    offered = ", ".join(each.label or each.id for each in receipt.candidates) or "nothing"
    off = "; ".join(receipt_text.off_the_menu(receipt))
    off = f" Off the menu – {off}." if off else ""
    return (
        f"<td>{escape(sentence_case(receipt.family))}<br>"
        f"<small>{sentence_case(receipt.status)}</small></td>"
        f"<td>{escape(receipt_text.story(receipt))}<br>"
        f"<small>{escape(f'Offered: {offered}.{off} Policy {receipt.policy}.')}</small></td>"
        f"<td>{escape(receipt_text.outcome(receipt))}</td>"
    )


def _approvals(selection: Selection) -> Iterator[str]:
    columns = ["time", "task", "kind", "reason", "approver", "answer", "wait_seconds"]
    for batch in selection.batches("approval", columns):
        yield "".join(
            _row(
                [
                    _time(time),
                    *what,
                    receipt_text.who(by),
                    receipt_text.ANSWERS.get(answer),
                    duration(wait, "–"),
                ]
            )
            for time, *what, by, answer, wait in batch
        )


def _turns(selection: Selection) -> Iterator[str]:
    columns = ["time", "task", "turn", "route", "status", "seconds", "cost", "selector_cost"]
    columns.append("cost_estimated")
    for batch in selection.batches("turn", columns):
        yield "".join(
            _row([_time(time), *what, duration(seconds), money(cost, estimated=guess), money(own)])
            for time, *what, seconds, cost, own, guess in batch
        )


def _policy_changes(selection: Selection) -> Iterator[str]:
    for row in selection.all_of("policy_history"):
        try:
            changes = msgspec.json.decode(row["changes"], type=list[Change])
            lines = [change.in_words() for change in changes]
        except msgspec.DecodeError:
            lines = ["This entry is damaged."]
        what = "<br>".join(_text(line) for line in (row["note"], *lines) if line)
        yield (
            f"<tr><td>{_text(_time(row['time']))}</td><td>{_text(sentence_case(row['act']))}<br>"
            f"<small>{_text(row['proposal'] or '')}</small></td><td>{_text(row['actor'])}</td>"
            f"<td>{what}</td><td>{_text(row['version'])}</td></tr>\n"
        )
