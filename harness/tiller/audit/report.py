"""The export for people: one HTML page in plain words, which loads nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import escape
from string import Template
from typing import Any

import msgspec

from tiller.audit.export import Selection
from tiller.decisions import receipt_text
from tiller.ids import now
from tiller.model.receipt import Receipt
from tiller.phrases import duration, money, sentence_case
from tiller.policy.changes import Change
from tiller.store.chain import ChainReport
from tiller_resources import FOLDER

_TOLD = (
    "family, status, source, mode, stage, reason, choice, applied, outcome, policy, "
    "candidates, excluded"
)
_TIME = "replace(substr(time, 1, 19), 'T', ' ')"
_text = lru_cache(maxsize=4096)(lambda value: escape("–" if value is None else str(value)))


def html(selection: Selection, report: ChainReport) -> Iterator[str]:
    scope = ", ".join(f"{name} {value}" for name, value in selection.wanted.given().items())
    yield Template((FOLDER / "report/opening.html").read_text("utf-8")).substitute(
        time=now()[:19].replace("T", " "),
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
    rows = selection.connection.execute
    yield from _table(
        "Changes of policy",
        ("Time", "Act", "By", "What changed", "Version in force"),
        _policy_changes(selection),
    )
    yield from _table(
        "Prunings",
        ("Time", "Days kept", "Removed what was before", "Receipts removed"),
        map(_row, rows(f"SELECT {_TIME}, retention_days, date(cutoff), receipts FROM prunings")),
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


def _row(cells: Iterable[object]) -> str:
    return f"<tr><td>{'</td><td>'.join(map(_text, cells))}</td></tr>\n"


def _receipts(selection: Selection, counts: Counter[tuple[str, ...]]) -> Iterator[str]:
    for batch in selection.batches("receipt", f"{_TIME}, id, task, confidence, {_TOLD}"):
        counts.update([row[4:7] for row in batch])
        yield "".join(
            [
                f"<tr><td>{escape(row[0])}</td><td>{escape(row[1])}<br>"
                f"<small>{_text(row[2])}</small></td>{_told(row[4:])}"
                f"<td>{'–' if row[3] is None else f'{row[3]:.0%}'}</td></tr>\n"
                for row in batch
            ]
        )


@lru_cache(maxsize=4096)
def _told(values: tuple[Any, ...]) -> str:
    """Most receipts read like an earlier one."""
    fields = dict(zip(_TOLD.split(", "), values, strict=True), id="", time="")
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
    columns = f"{_TIME}, task, kind, reason, approver, answer, wait_seconds"
    for batch in selection.batches("approval", columns):
        yield "".join(
            _row(
                [*what, receipt_text.who(by), receipt_text.ANSWERS.get(answer), duration(wait, "–")]
            )
            for *what, by, answer, wait in batch
        )


def _turns(selection: Selection) -> Iterator[str]:
    columns = f"{_TIME}, task, turn, route, status, seconds, cost, selector_cost"
    for batch in selection.batches("turn", columns):
        yield "".join(
            _row([*what, duration(seconds), money(cost), money(selector_cost)])
            for *what, seconds, cost, selector_cost in batch
        )


def _policy_changes(selection: Selection) -> Iterator[str]:
    sql = f"SELECT {_TIME}, act, proposal, actor, note, changes, version FROM policy_history"
    for time, act, proposal, actor, note, changes, version in selection.connection.execute(sql):
        try:
            lines = [each.in_words() for each in msgspec.json.decode(changes, type=list[Change])]
        except msgspec.DecodeError:
            lines = ["This entry is damaged."]
        what = "<br>".join(_text(line) for line in (note, *lines) if line)
        yield (
            f"<tr><td>{_text(time)}</td><td>{_text(sentence_case(act))}<br>"
            f"<small>{_text(proposal or '')}</small></td><td>{_text(actor)}</td>"
            f"<td>{what}</td><td>{_text(version)}</td></tr>\n"
        )
