"""Shows a text of any size. Only the lines in view are laid out, and of a long one only a part."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import (
    QColor,
    QFontMetricsF,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextLayout,
    QTextOption,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QFrame

from tiller_app.window.files.colouring import Run
from tiller_app.window.files.text import Text
from tiller_app.window.rows.documents import HIDDEN, text_range, units
from tiller_app.window.theme import colors, font

LINE_HEIGHT = 19
STRIDE = 400  # characters; a long line is laid out from a multiple of this
TAB = 4


class _Line(NamedTuple):
    start: int  # in the text, of what is laid out
    words: str
    layout: QTextLayout
    left: float


class TextView(QAbstractScrollArea):
    def __init__(self) -> None:
        super().__init__()
        self.text = Text("")
        self.colours: Callable[[int], list[Run]] = lambda line: []
        self.marked = range(0)  # the lines that a link named
        self.selection = (0, 0)  # where it began, and where it ends
        self._matches: list[int] = []
        self._match_length = 0
        self._font = font(12, mono=True)
        self._column = QFontMetricsF(self._font).horizontalAdvance("0")
        self.setAccessibleName("File's text")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setCursor(Qt.CursorShape.IBeamCursor)
        self.horizontalScrollBar().setSingleStep(3)

    @property
    def top_line(self) -> int:
        return self.verticalScrollBar().value()

    def show_text(self, text: Text, *, keep_place: bool) -> None:
        self.text, self.selection, self._matches = text, (0, 0), []
        self._set_range()
        if not keep_place:
            self.marked = range(0)
            self.verticalScrollBar().setValue(0)
            self.horizontalScrollBar().setRange(0, 0)
        self.viewport().update()

    def mark(self, first: int, last: int) -> None:
        """These count from 1."""
        self.marked = range(first - 1, last)
        self.verticalScrollBar().setValue(first - 1 - self._lines_in_view // 3)
        self.horizontalScrollBar().setValue(0)
        self.viewport().update()

    def show_matches(self, starts: list[int], length: int) -> None:
        self._matches, self._match_length = starts, length
        self.viewport().update()

    def select(self, start: int, end: int) -> None:
        """And bring it into view."""
        self.selection, line = (start, end), self.text.line_of(start)
        if not 0 <= line - self.top_line < self._lines_in_view:
            self.verticalScrollBar().setValue(line - self._lines_in_view // 3)
        bar, begin = self.horizontalScrollBar(), self.text.start_of(line)
        skipped = (end - begin) // STRIDE * STRIDE
        column = skipped + len(self.text.text[begin + skipped : end].expandtabs(TAB))
        if not bar.value() + end - start <= column < bar.value() + self._columns_in_view:
            wanted = 0 if column < self._columns_in_view else column + 12 - self._columns_in_view
            bar.setMaximum(max(bar.maximum(), wanted))
            bar.setValue(wanted)
        self.viewport().update()

    def selected_text(self) -> str:
        return self.text.text[min(self.selection) : max(self.selection)]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._set_range()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        bar, keys = self.verticalScrollBar(), QKeySequence.StandardKey
        if event.matches(keys.Copy) and self.selected_text():
            QApplication.clipboard().setText(self.selected_text())
        elif event.matches(keys.SelectAll):
            self.selection = (0, len(self.text.text))
            self.viewport().update()
        elif event.key() == Qt.Key.Key_Home or event.matches(keys.MoveToStartOfDocument):
            bar.setValue(0)
        elif event.key() == Qt.Key.Key_End or event.matches(keys.MoveToEndOfDocument):
            bar.setValue(bar.maximum())
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            at = self._position_at(event.position().toPoint())
            extends = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            self.selection = (self.selection[0] if extends else at, at)
            self.viewport().update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            point, size = event.position().toPoint(), self.viewport().size()
            for bar, at, room in (
                (self.verticalScrollBar(), point.y(), size.height()),
                (self.horizontalScrollBar(), point.x(), size.width()),
            ):
                bar.setValue(bar.value() + bar.singleStep() * ((at > room) - (at < 0)))
            self.selection = (self.selection[0], self._position_at(point))
            self.viewport().update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        at = self._position_at(event.position().toPoint())
        for word in re.compile(r"\w+").finditer(self.text.text, max(0, at - STRIDE), at + STRIDE):
            if word.start() <= at <= word.end():
                self.selection = word.span()
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        c, width, gutter, widest = colors(), self.viewport().width(), self._gutter, 0
        last = min(self.text.line_count, self.top_line + self._lines_in_view + 1)
        with QPainter(self.viewport()) as painter:
            painter.setFont(font(11, mono=True))
            for number in range(self.top_line, last):
                box = QRect(0, (number - self.top_line) * LINE_HEIGHT, width, LINE_HEIGHT)
                paper = QColor(c.accent_soft if number in self.marked else c.base)
                painter.fillRect(box, paper)
                line, (begin, end) = self._lay_out(number), self.text.span_of(number)
                painter.setPen(QColor(c.text))
                marks = list(self._marks(number, line, begin))
                line.layout.draw(painter, QPointF(line.left, box.y() + 1), marks)
                laid_out = line.layout.lineAt(0).naturalTextWidth() / self._column
                widest = max(widest, end - begin - len(line.words) + round(laid_out))
                box.setWidth(gutter - 2)
                painter.fillRect(box, paper)
                painter.setPen(QColor(c.muted))
                side = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                painter.drawText(box.adjusted(0, 0, -12, 0), side, str(number + 1))
        bar = self.horizontalScrollBar()
        bar.setMaximum(max(bar.maximum(), widest + 2 - self._columns_in_view))

    @property
    def _gutter(self) -> int:
        return round(max(3, len(str(self.text.line_count))) * self._column) + 24

    @property
    def _lines_in_view(self) -> int:
        return max(1, self.viewport().height() // LINE_HEIGHT)

    @property
    def _columns_in_view(self) -> int:
        return max(1, int((self.viewport().width() - self._gutter) / self._column))

    def _set_range(self) -> None:
        self.verticalScrollBar().setRange(0, max(0, self.text.line_count - self._lines_in_view))
        self.verticalScrollBar().setPageStep(self._lines_in_view)
        self.horizontalScrollBar().setPageStep(self._columns_in_view)

    def _lay_out(self, number: int) -> _Line:
        (begin, end), scrolled = self.text.span_of(number), self.horizontalScrollBar().value()
        skipped = min(scrolled, end - begin) // STRIDE * STRIDE
        start = begin + skipped
        words = self.text.text[start : min(end, start + STRIDE + self._columns_in_view + 2)]
        layout, option = QTextLayout(HIDDEN.sub("\ufffd", words), self._font), QTextOption()
        option.setWrapMode(QTextOption.WrapMode.NoWrap)
        option.setTextDirection(Qt.LayoutDirection.LeftToRight)
        option.setTabStopDistance(TAB * self._column)
        layout.setTextOption(option)
        layout.beginLayout()
        layout.createLine()
        layout.endLayout()
        return _Line(start, words, layout, self._gutter - (scrolled - skipped) * self._column)

    def _marks(self, number: int, line: _Line, begin: int) -> Iterator[QTextLayout.FormatRange]:
        def within(start: int, end: int) -> tuple[int, int]:
            first, last = (units(line.words[: max(0, at - line.start)]) for at in (start, end))
            return first, last

        c, length = colors(), self._match_length
        for start, end, color in self.colours(number):
            yield text_range(*within(begin + start, begin + end), ink=QColor(getattr(c, color)))
        ends = (line.start - length + 1, line.start + len(line.words))
        first, last = (bisect_left(self._matches, at) for at in ends)
        for start in self._matches[first:last]:
            yield text_range(*within(start, start + length), paper=QColor(c.warning_soft))
        start, end = sorted(self.selection)
        is_match = start in self._matches[first:last] and end - start == length
        paper = QColor(c.attention_border if is_match else c.selection)
        yield text_range(*within(start, end), paper=paper)

    def _position_at(self, point: QPoint) -> int:
        number = self.top_line + point.y() // LINE_HEIGHT
        if not 0 <= number < self.text.line_count:
            return self.text.start_of(number)
        line = self._lay_out(number)
        at = line.layout.lineAt(0).xToCursor(point.x() - line.left)
        before = line.words.encode("utf-16-le")[: 2 * at].decode("utf-16-le", "ignore")
        return line.start + len(before)
