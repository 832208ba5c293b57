"""Rows that open to show more."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QSizePolicy

from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.transcript import Entry, Thinking
from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.mentions import Mention
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.theme import colors, font
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import literal, one_line

Note = tuple[str, str]  # words, and the name of their colour

HEIGHT = 26
_CENTRED = Qt.AlignmentFlag.AlignVCenter


def line_counts(added: int | None, removed: int | None) -> list[Note]:
    counts = (("+", added, "good"), ("−", removed, "bad"))
    return [(f"{sign}{count:,}", ink) for sign, count, ink in counts if count]


class FoldLine(QAbstractButton):
    """Words, a subject in the code font, and notes at the right. One widget, for speed."""

    def __init__(self, on_click: Callable[[], object]) -> None:
        super().__init__()
        self.is_open: bool | None = False  # None where it leads elsewhere, or nowhere
        self._words, self._subject, self._notes, self._ink = "", "", list[Note](), "text"
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.clicked.connect(lambda: on_click())
        self.file = ""  # that a click on the subject opens
        self._subject_box = QRect()

    def describe(self, words: str, subject: str = "", *, ink: str = "text") -> None:
        self._words, self._subject, self._ink = one_line(words), one_line(subject), ink
        self.set_notes(self._notes)

    def set_notes(self, notes: list[Note]) -> None:
        self._notes = notes
        self.setText(literal(" ".join([self._words, self._subject, *(text for text, _ in notes)])))
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(60, HEIGHT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_on_subject = self._subject_box.contains(event.position().toPoint())
        if self.file and is_on_subject and event.button() == Qt.MouseButton.LeftButton:
            file_links().opened.emit(Mention(self.file))
        else:
            super().mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        elif event.key() == Qt.Key.Key_Space:
            super().keyPressEvent(event)
        else:
            event.ignore()  # the arrows scroll the list

    def paintEvent(self, event: QPaintEvent) -> None:
        c = colors()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(c.accent) if self.hasFocus() else Qt.PenStyle.NoPen)
            painter.setBrush(QColor(c.hover) if self.underMouse() else Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)
            area = self.rect().adjusted(6 if self.is_open is None else 20, 0, -6, 0)
            if self.is_open is not None:
                self._paint_arrow(painter)
            painter.setFont(font(12))
            for text, ink in reversed(self._notes):
                painter.setPen(QColor(getattr(c, ink)))
                drawn = painter.drawText(area, _CENTRED | Qt.AlignmentFlag.AlignRight, text)
                area.setRight(drawn.left() - 8)
            subject_ink = "accent" if self.file else "muted" if self._words else self._ink
            for text, ink, face, cut in (  # a sentence needs its start, and a path its end too
                (self._words, self._ink, font(), Qt.TextElideMode.ElideRight),
                (self._subject, subject_ink, font(12, mono=True), Qt.TextElideMode.ElideMiddle),
            ):
                if text and area.width() > 0:
                    painter.setFont(face)
                    painter.setPen(QColor(getattr(c, ink)))
                    shown = QFontMetrics(face).elidedText(text, cut, area.width())
                    drawn = painter.drawText(area, _CENTRED, shown)
                    self._subject_box = drawn if text is self._subject else QRect()
                    area.setLeft(drawn.right() + 9)

    def _paint_arrow(self, painter: QPainter) -> None:
        corners = (
            [(-3, -1.5), (0, 1.5), (3, -1.5)] if self.is_open else [(-1.5, -3), (1.5, 0), (-1.5, 3)]
        )
        painter.setPen(QPen(QColor(colors().muted), 1.3))
        painter.drawPolyline([QPointF(10 + x, self.height() / 2 + y) for x, y in corners])


class Folded(Row):
    """A row whose line opens a box of details."""

    def __init__(self, item: Entry[Any] | Thinking, actions: ChatActions) -> None:
        super().__init__()
        self._item, self._actions = item, actions
        self._box: TextBox | None = None
        self.line = FoldLine(self._toggle)
        self._head = row(self.line, spacing=2)
        self._column = column(self._head, on=self, spacing=2)

    def _show(self, pieces: list[Piece], *, follows: bool = False) -> TextBox:
        if self._box is None:
            self._box = TextBox("Details", follows=follows)
            self._column.addWidget(self._box)
            self._column.setContentsMargins(0, 0, 0, 6)
            self._box.show()
        self._box.show_items(pieces)
        return self._box

    def _toggle(self) -> None:
        self._actions.hold_still.emit()
        self._item.is_open = not self._item.is_open
        if self._box:
            self._box.hide()
            self._box.deleteLater()
            self._box = None
            self._column.setContentsMargins(0, 0, 0, 0)
        self.refresh()
