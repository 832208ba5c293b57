"""What a decision offered, each with the probability that the selector gave it."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from tiller.decide import receipt_text
from tiller.model.receipt import Receipt
from tiller.model.selector import ABSTAIN
from tiller_app.window.theme import colors
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip


class ProbabilityBars(QWidget):
    """`beside` maps a candidate's id to an optional widget for the end of its line."""

    def __init__(
        self, receipt: Receipt, beside: Callable[[str], QWidget | None] | None = None
    ) -> None:
        super().__init__()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(3)
        grid.setColumnMinimumWidth(0, 120)
        grid.setColumnStretch(4, 1)
        shares = receipt.probabilities
        summaries = {candidate.id: candidate.summary for candidate in receipt.candidates}
        ids = sorted(summaries, key=lambda id: -shares.get(id, 0))
        if shares.get(ABSTAIN) and ABSTAIN not in summaries:
            ids.append(ABSTAIN)
        for line, id in enumerate(ids):
            is_lead = id == (receipt.choice or receipt.applied)
            text = receipt_text.label(receipt, id) if id in summaries else "None of these"
            grid.addWidget(name := ElidedLabel(text, "strong" if is_lead else ""), line, 0)
            name.setToolTip(tooltip(summaries.get(id, "")))
            if id in shares:
                grid.addWidget(_Bar(shares[id], is_lead), line, 1)
                grid.addWidget(Label(f"{shares[id]:.0%}", "small"), line, 2)
            if beside and id in summaries and (widget := beside(id)):
                grid.addWidget(widget, line, 3)


class _Bar(QWidget):
    def __init__(self, share: float, is_lead: bool) -> None:
        super().__init__()
        self._share, self._is_lead = share, is_lead
        self.setMinimumWidth(40)

    def sizeHint(self) -> QSize:
        return QSize(150, 6)

    def paintEvent(self, event: QPaintEvent) -> None:
        c = colors()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for share, color in (
                (1.0, c.neutral_soft),
                (self._share, c.accent if self._is_lead else c.faint),
            ):
                painter.setBrush(QColor(color))
                painter.drawRoundedRect(
                    QRectF(0, self.height() / 2 - 3, self.width() * share, 6), 3, 3
                )
