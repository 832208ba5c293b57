"""The selected receipt: plain words, and beside them its raw form."""

import json
from collections.abc import Iterator, Mapping
from functools import partial

import msgspec
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QFormLayout, QMenu, QWidget

from tiller.base.formatting import local_time, money, sentence_case
from tiller.decide import receipt_text
from tiller.decide.family import EXCERPTS_KEY
from tiller.host.record import ReceiptDetail
from tiller.model.family import about
from tiller.model.receipt import Receipt
from tiller.model.selector import ABSTAIN
from tiller_app.window import statuses
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Scroller, TextBox
from tiller_app.window.pages.receipts.table import tokens
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.bars import ProbabilityBars
from tiller_app.window.widgets.buttons import Button, MenuButton, add_action
from tiller_app.window.widgets.layouts import STRETCH, Divider, Header, Part, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill, Role, one_line

WIDTH_OF_ONE_ROW = 520
KEEP, KEPT = "Keep as scenario", "Kept as scenario"
MARGINS = (20, 13, 20, 13)
STATE_HEIGHT = 150
VERDICTS = {"passed": "The work passed its check.", "failed": "It counts as a failure."}


class ReceiptPane(QWidget):
    task_requested = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.detail: ReceiptDetail | None = None
        self._family, self._status = Label("", "title"), Pill()
        self._id = Label("", "code", selectable=True)
        self.words = Scroller("The receipt in plain words")
        self.words.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.raw = TextBox("The receipt as JSON")
        self.raw.setProperty("part", "raw")
        self.raw.hide()
        self._open = Button("Open task", self._request_task)
        self.raw_switch = Button("Raw JSON")
        self.raw_switch.setCheckable(True)
        self.raw_switch.toggled.connect(self.raw.setVisible)
        sides = row(spacing=0)
        sides.addWidget(self.words, 1)
        sides.addWidget(self.raw, 1)
        copy = Button("Copy JSON", self._copy, picture="copy")
        self.keep = KeepButton(bridge)
        self._actions = row(
            row(self.keep, self._open, STRETCH),
            row(copy, self.raw_switch, STRETCH),
            margins=(20, 12, 20, 12),
        )
        self._actions.setStretch(0, 1)
        self.setMinimumWidth(1)  # or one row of buttons could never give way to two
        column(
            Header(self._family, self._status, STRETCH, self._id),
            sides,
            Divider(),
            self._actions,
            on=self,
            spacing=0,
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        way = QBoxLayout.Direction
        is_wide = self.width() >= WIDTH_OF_ONE_ROW
        self._actions.setDirection(way.LeftToRight if is_wide else way.TopToBottom)

    def show_detail(self, detail: ReceiptDetail) -> None:
        receipt = detail.receipt
        is_same = self.detail is not None and self.detail.receipt.id == receipt.id
        bars = [self.words.verticalScrollBar(), self.raw.verticalScrollBar()]
        places = [bar.value() if is_same else 0 for bar in bars]
        self.detail = detail
        self._family.setText(sentence_case(receipt.family))
        self._status.set(*statuses.of_decision(receipt))
        self._id.setText(receipt.id)
        self._open.setEnabled(detail.task_title is not None)
        self.keep.show_receipt(receipt, is_kept=detail.is_scenario)
        self.words.setWidget(receipt_view(detail))
        self.raw.setPlainText(msgspec.json.format(msgspec.json.encode(receipt)).decode())
        for bar, place in zip(bars, places, strict=True):
            bar.setValue(place)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.raw.toPlainText())

    def _request_task(self) -> None:
        if self.detail:
            self.task_requested.emit(self.detail.receipt.task)


class KeepButton(MenuButton):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__(KEEP, self._list)
        self._bridge = bridge
        self._receipt: Receipt | None = None
        self.setToolTip("Every change to the policy is then replayed on this decision.")

    def show_receipt(self, receipt: Receipt, *, is_kept: bool) -> None:
        self._receipt = receipt
        self.setText(KEPT if is_kept else KEEP)
        self.setEnabled(len(receipt.candidates) > 1)

    def _list(self, menu: QMenu) -> None:
        if not (receipt := self._receipt):
            return
        for id in sorted((c.id for c in receipt.candidates), key=lambda id: id != receipt.applied):
            as_it_was = ", as it was" if id == receipt.applied else ""
            text = f"Expect {receipt_text.label(receipt, id)}{as_it_was}"
            add_action(menu, text, partial(self._keep, receipt.id, id))
        menu.addSeparator()
        add_action(
            menu, "Expect the fallback, with no pick", partial(self._keep, receipt.id, ABSTAIN)
        )
        add_action(menu, "With no expected pick", partial(self._keep, receipt.id, None))

    def _keep(self, receipt: str, expect: str | None) -> None:
        def done(_: object) -> None:
            if self._receipt and self._receipt.id == receipt:
                self.setText(KEPT)

        keep = self._bridge.host.policy.keep_scenario
        self._bridge.call(keep, receipt, expect).then(done, owner=self)


def receipt_view(detail: ReceiptDetail) -> QWidget:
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


def _offered(detail: ReceiptDetail) -> Iterator[Part]:
    """A receipt only numbers what is the user's own. Its words are kept with the task."""
    receipt, excerpts = detail.receipt, (detail.state or {}).get(EXCERPTS_KEY, {})
    if not receipt.candidates:
        yield _text("There was nothing to choose from.", "muted")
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


def _outcome(detail: ReceiptDetail) -> Iterator[Part]:
    yield _text(receipt_text.outcome(detail.receipt))
    if detail.verdict in VERDICTS:
        yield _text(VERDICTS[detail.verdict], "small")
    if detail.worker_seconds is not None:
        cost = money(detail.worker_cost, estimated=detail.cost_estimated)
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


def _state(detail: ReceiptDetail) -> Iterator[Part]:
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


def _record(detail: ReceiptDetail) -> Iterator[Part]:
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
