"""A whole receipt, section by section, for someone who has not read the docs."""

import json
from collections.abc import Iterator, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QWidget

from tiller.base.formatting import local_time, money
from tiller.decide import receipt_text
from tiller.decide.family import EXCERPTS_KEY
from tiller.model.family import about
from tiller.model.receipt import Receipt
from tiller_app.window.pages.parts import TextBox
from tiller_app.window.pages.receipts.columns import tokens
from tiller_app.window.pages.receipts.reading import Detail
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.bars import ProbabilityBars
from tiller_app.window.widgets.layouts import STRETCH, Divider, Part, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill, Role, one_line

MARGINS = (20, 13, 20, 13)
STATE_HEIGHT = 150
VERDICTS = {"passed": "The work passed its check.", "failed": "It counts as a failure."}


def plain_words(detail: Detail) -> QWidget:
    receipt, page = detail.receipt, QWidget()
    opening = column(_text(receipt_text.story(receipt)), spacing=5, margins=MARGINS)
    if purpose := about(receipt.family).purpose:
        add(opening, _text(f"To decide: {purpose[0].lower()}{purpose[1:]}", "small"))
    body = column(opening, on=page, spacing=0)
    for title, found in {
        "Offered": _offered(detail),
        "Off the menu": _excluded(receipt),
        "Chosen": _chosen(receipt),
        "Checked": _checked(receipt),
        "Applied": _applied(receipt),
        "Outcome": _outcome(detail),
        "Selector usage": _usage(receipt),
        "What the selector saw": _state(detail),
        "Record": _record(detail),
    }.items():
        if parts := list(found):
            heading = Label(title.upper(), "section")
            add(body, Divider(), column(heading, *parts, spacing=5, margins=MARGINS))
    add(body, STRETCH)
    return page


def _offered(detail: Detail) -> Iterator[Part]:
    """A receipt only numbers what is the user's own. Its words are kept with the task."""
    receipt, excerpts = detail.receipt, (detail.state or {}).get(EXCERPTS_KEY, {})
    if not receipt.candidates:
        yield _text("Nothing: the menu was empty.", "muted")
        return
    yield ProbabilityBars(receipt)
    yield 2
    for candidate in receipt.candidates:
        name = candidate.label or candidate.id
        summary = candidate.summary.removeprefix(f"{name}. ").removeprefix(f"{name}, ").rstrip(":")
        about = one_line(visible(excerpts.get(candidate.id) or summary))
        if about.rstrip(".") != name:
            yield _text(f"{name}: {about}", "small")


def _excluded(receipt: Receipt) -> Iterator[Part]:
    return (_text(line, "small") for line in receipt_text.off_the_menu(receipt))


def _chosen(receipt: Receipt) -> Iterator[Part]:
    if receipt.choice:
        by = f"by the {receipt.mode} selector, in {receipt_text.latency(receipt)}"
        yield row(
            ElidedLabel(receipt_text.label(receipt, receipt.choice)), Label(by, "small"), STRETCH
        )


def _checked(receipt: Receipt) -> Iterator[Part]:
    for check in receipt.checks:
        mark = Label("✓", "good") if check.passed else Label("✕", "bad")
        mark.setAccessibleName("Passed" if check.passed else "Failed")
        mark.setAlignment(Qt.AlignmentFlag.AlignTop)
        mark.setFixedWidth(13)
        yield row(mark, _text(check.text), spacing=5)


def _applied(receipt: Receipt) -> Iterator[Part]:
    source = {"selector": "selector", "fallback": "fallback", "user": "pinned"}[receipt.source]
    pill = Pill(source, "accent" if source == "selector" else "neutral")
    yield row(ElidedLabel(receipt_text.label(receipt, receipt.applied)), pill, STRETCH)
    if receipt.worker:
        yield _text(f"Worker: {receipt.worker}", "small")


def _outcome(detail: Detail) -> Iterator[Part]:
    yield _text(receipt_text.outcome(detail.receipt))
    if detail.verdict in VERDICTS:
        yield _text(VERDICTS[detail.verdict], "small")
    if detail.worker_seconds is not None:
        cost = money(detail.worker_cost)
        yield _text(f"The work took {detail.worker_seconds:,.1f} s. Its cost: {cost}.", "small")


def _usage(receipt: Receipt) -> Iterator[Part]:
    if receipt.latency_ms is not None:
        yield _facts(
            {
                "Backend": receipt.backend,
                "Model": receipt.model or "none answered",
                "Took": receipt_text.latency(receipt)
                + (", from the cache" if receipt.cached else ""),
                "Tokens": tokens(receipt),
                "Cost": money(receipt.cost),
                "Request id": receipt.request_id,
            }
        )


def _state(detail: Detail) -> Iterator[Part]:
    if detail.state is not None:
        box = TextBox(
            "What the selector saw", json.dumps(detail.state, ensure_ascii=False, indent=1)
        )
        box.setFixedHeight(STATE_HEIGHT)
        yield box
        yield _text("This is kept with the task, and is no part of the receipt.", "small")
    elif detail.receipt.latency_ms is not None:
        gone = "It was deleted with the task." if detail.receipt.task else "It was not kept."
        yield _text(gone, "muted")


def _record(detail: Detail) -> Iterator[Part]:
    receipt = detail.receipt
    yield _facts(
        {
            "Time": local_time(receipt.time),
            "Task": detail.task_title or (receipt.task and f"{receipt.task} (deleted)"),
            "Turn": receipt.turn and str(receipt.turn),
            "Mode": f"{receipt.mode}, stage {receipt.stage}",
            "Fallback": receipt_text.label(receipt, receipt.fallback),
            "Policy": receipt.policy,
            "Tools": receipt.tools,
        }
    )


def _facts(facts: Mapping[str, object]) -> QFormLayout:
    form = QFormLayout(verticalSpacing=4)
    for name, value in facts.items():
        if value:
            label = Label(name, "muted")
            label.setFixedWidth(72)
            form.addRow(label, ElidedLabel(str(value)))
    return form


def _text(text: str, role: Role = "") -> Label:
    return Label(text, role, wrap=True, selectable=True)
