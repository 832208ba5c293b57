"""Paints the lines of a diff, in one column or with the old side facing the new."""

from bisect import bisect_right
from collections.abc import Callable
from math import ceil

from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QTextLayout

from tiller_app.window.review.items import Lines
from tiller_app.window.rows.documents import text_range, units
from tiller_app.window.rows.text_row import TextRow
from tiller_app.window.theme import colors, font

GUTTER = 58
WORD_ALPHA = 60
LEADING = 3


class LinesRow(TextRow):
    """Each line is a block of its document, drawn where the row's columns put it."""

    piece: Lines

    def __init__(
        self, lines: Lines, is_split: bool, is_commented: Callable[[str, str, int], bool]
    ) -> None:
        self.selected_side = 0  # when split, a selection keeps to the side where it began
        self._is_split, self._is_commented = is_split, is_commented
        self._tops = [0]
        self._rows: list[list[int | None]] = []  # the line in each column
        index = 0
        while index < len(lines.marks):
            sign, is_pair = lines.marks[index][0], is_split and lines.faces_next(index)
            sides = [None if sign == "+" else index, None if sign == "-" else index]
            self._rows.append([index, index + 1] if is_pair else sides if is_split else [index])
            index += 1 + is_pair
        super().__init__(lines)

    def heightForWidth(self, width: int) -> int:
        if width != self._width:
            self._width = self._box_width = width
            self.document.setTextWidth(max(20, self._column_width - GUTTER - 10))
            self.document.size()  # which lays it out
            self._tops = [0]
            for row in self._rows:
                layouts = (self._layout(index) for index in row if index is not None)
                tallest = max(layout.boundingRect().height() for layout in layouts)
                self._tops.append(self._tops[-1] + ceil(tallest) + LEADING)
        return self._tops[-1]

    def side_at(self, point: QPoint) -> int:
        return int(self._is_split and point.x() >= self._column_width)

    def is_gutter(self, point: QPoint) -> bool:
        return point.x() % self._column_width < GUTTER

    def line_at(self, point: QPoint) -> int:
        return self._hit(point, self.side_at(point))[0]

    def position_at(self, point: QPoint) -> int:
        index, top = self._hit(point, self.selected_side)
        layout = self._layout(index)
        lines = [layout.lineAt(number) for number in range(layout.lineCount())]
        line = next((each for each in lines if each.rect().bottom() > point.y() - top), lines[-1])
        x = point.x() - GUTTER - self.selected_side * self._column_width
        return self.document.findBlockByNumber(index).position() + line.xToCursor(x)

    def link_at(self, point: QPoint) -> str:
        return ""

    def paintEvent(self, event: QPaintEvent) -> None:
        self.heightForWidth(self.width())
        with QPainter(self) as painter:
            for row, top, bottom in zip(self._rows, self._tops, self._tops[1:], strict=False):
                for side, index in enumerate(row):
                    box = QRect(side * self._column_width, top, self._column_width, bottom - top)
                    if index is None:
                        painter.fillRect(box, QColor(colors().code))
                    elif box.intersects(event.rect()):
                        self._paint_line(painter, box, index, side)
            if self._is_split:
                painter.fillRect(self._column_width, 0, 1, self.height(), QColor(colors().border))

    @property
    def _column_width(self) -> int:
        return max(1, ceil(self._width / 2) if self._is_split else self._width)

    def _layout(self, index: int) -> QTextLayout:
        return self.document.findBlockByNumber(index).layout()

    def _hit(self, point: QPoint, side: int) -> tuple[int, int]:
        """The line there, or the one that faces an empty side; and its top."""
        self.heightForWidth(self.width())
        at = max(0, min(bisect_right(self._tops, point.y()), len(self._rows)) - 1)
        row = self._rows[at]
        return next(index for index in (row[side], *row) if index is not None), self._tops[at]

    def _paint_line(self, painter: QPainter, box: QRect, index: int, side: int) -> None:
        c, (sign, number) = colors(), self.piece.marks[index]
        tones = {"+": (c.good, c.good_soft), "-": (c.bad, c.bad_soft), "@": (c.muted, c.code)}
        ink, paper = tones.get(sign, (c.muted, c.base))
        painter.fillRect(box, QColor(paper))
        if number and self._is_commented(self.piece.path, sign, int(number)):
            painter.fillRect(box.x(), box.y(), 3, box.height(), QColor(c.accent))
        if number and self._is_split and not side:
            number = str(self.piece.old_lines_before(index) + 1)
        painter.setFont(font(11, mono=True))
        painter.setPen(QColor(ink))
        mark = {"+": "+", "-": "−"}.get(sign, "\u00a0")
        gutter = QRect(box.x(), box.y() + 2, GUTTER - 6, 18)
        painter.drawText(gutter, Qt.AlignmentFlag.AlignRight, f"{number} {mark}")
        block, tint = self.document.findBlockByNumber(index), QColor(ink)
        tint.setAlpha(WORD_ALPHA)
        marks = [
            text_range(*(units(block.text()[:at]) for at in stretch), paper=tint)
            for stretch in self.piece.words[index]
        ]
        start, end = (at - block.position() for at in self._selection)
        if side == self.selected_side and max(start, 0) < end:
            marks.append(text_range(max(start, 0), end, paper=QColor(c.selection)))
        painter.setPen(QColor(c.text))
        corner = QPointF(box.x() + GUTTER, box.y() + 1) - block.layout().position()
        block.layout().draw(painter, corner, marks)
