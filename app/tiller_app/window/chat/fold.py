"""Rows that open to show more."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QBoxLayout, QSizePolicy, QWidget

from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.transcript import Entry, Thinking
from tiller_app.window.icons import icon
from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.mentions import Mention
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.theme import colors, font, zoomed
from tiller_app.window.widgets.layouts import Part, column, row
from tiller_app.window.widgets.text import literal, one_line

Note = tuple[str, str]  # words, and the name of their colour

HEIGHT = 26
ICON = 14
INDENT = 22  # of the words after an icon
_CENTRED = Qt.AlignmentFlag.AlignVCenter


def line_counts(added: int | None, removed: int | None) -> list[Note]:
    counts = (("+", added, "good"), ("−", removed, "bad"))
    return [(f"{sign}{count:,}", ink) for sign, count, ink in counts if count]


class Mark(QWidget):
    """An icon at the start of a line of words."""

    def __init__(self, name: str, ink: str) -> None:
        super().__init__()
        self._icon = icon(name, ink)
        self.setFixedWidth(zoomed(INDENT) - 5)
        self.setMinimumHeight(zoomed(16))

    def paintEvent(self, event: QPaintEvent) -> None:
        side = zoomed(ICON)
        top = (min(self.height(), zoomed(20)) - side) // 2  # beside the first line
        with QPainter(self) as painter:
            self._icon.paint(painter, QRect(1, top, side, side))


def marked(name: str, ink: str, *parts: Part) -> QBoxLayout:
    return row(Mark(name, ink), *parts, spacing=5)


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
        self.picture: tuple[str, str] | None = None  # an icon and its ink, in the arrow's place
        self._subject_box, self._remark = QRect(), ""

    def describe(
        self, words: str, subject: str = "", *, ink: str = "text", remark: str = ""
    ) -> None:
        self._remark = remark
        self._words, self._subject, self._ink = one_line(words), one_line(subject), ink
        self.set_notes(self._notes)

    def set_notes(self, notes: list[Note]) -> None:
        self._notes = notes
        said = [self._words, self._subject, self._remark, *(text for text, _ in notes)]
        self.setText(literal(" ".join(said)))
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(60, zoomed(HEIGHT))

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
            arrow = "chevron-down" if self.is_open else "chevron-right"
            picture = self.picture or (None if self.is_open is None else (arrow, "muted"))
            area = self.rect().adjusted(zoomed(INDENT) if picture else 6, 0, -6, 0)
            if picture:
                side = zoomed(ICON)
                icon(*picture).paint(painter, QRect(1, (self.height() - side) // 2, side, side))
            plain, mono = font(zoomed(13)), font(zoomed(12), mono=True)
            painter.setFont(font(zoomed(12)))
            for text, ink in reversed(self._notes):
                painter.setPen(QColor(getattr(c, ink)))
                drawn = painter.drawText(area, _CENTRED | Qt.AlignmentFlag.AlignRight, text)
                area.setRight(drawn.left() - 8)
            subject_ink = "accent" if self.file else "muted" if self._words else self._ink
            remark = QFontMetrics(plain).horizontalAdvance(self._remark) + 9 * bool(self._remark)
            kept = min(remark, area.width() * 2 // 3)
            for (
                text,
                ink,
                face,
                cut,
                spare,
            ) in (  # a path needs its end too
                (self._words, self._ink, plain, Qt.TextElideMode.ElideRight, 0),
                (self._subject, subject_ink, mono, Qt.TextElideMode.ElideMiddle, kept),
                (self._remark, "muted", plain, Qt.TextElideMode.ElideRight, 0),
            ):
                if text and area.width() > 0:
                    painter.setFont(face)
                    painter.setPen(QColor(getattr(c, ink)))
                    shown = QFontMetrics(face).elidedText(text, cut, area.width() - spare)
                    drawn = painter.drawText(area, _CENTRED, shown)
                    self._subject_box = drawn if text is self._subject else QRect()
                    area.setLeft(drawn.right() + 9)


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
