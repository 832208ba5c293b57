"""The selected receipt: plain words, and beside them its raw form."""

import msgspec
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from tiller.base.formatting import sentence_case
from tiller_app.window import statuses
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.parts import Scroller, TextBox
from tiller_app.window.pages.policy.keep import KeepButton
from tiller_app.window.pages.receipts.plain_words import plain_words
from tiller_app.window.pages.receipts.reading import Detail
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Divider, Header, column, row
from tiller_app.window.widgets.text import Label, Pill

WIDTH_OF_ONE_ROW = 520


class ReceiptPane(QWidget):
    task_requested = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.detail: Detail | None = None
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
        copy = Button("Copy JSON", self._copy)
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

    def show_detail(self, detail: Detail) -> None:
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
        self.words.setWidget(plain_words(detail))
        self.raw.setPlainText(msgspec.json.format(msgspec.json.encode(receipt)).decode())
        for bar, place in zip(bars, places, strict=True):
            bar.setValue(place)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.raw.toPlainText())

    def _request_task(self) -> None:
        if self.detail:
            self.task_requested.emit(self.detail.receipt.task)
