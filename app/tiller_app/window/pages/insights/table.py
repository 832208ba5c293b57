"""Figures as rows, each with a bar where there is room."""

from itertools import accumulate

from PySide6.QtCore import QRectF
from PySide6.QtGui import QFontMetrics, QPainter

from tiller.record.figures import Section
from tiller_app.window.pages.insights.chart import Align, Chart, box, write
from tiller_app.window.theme import colors, font

ROW, GAP = 26, 16
LEAST_WORDS, LEAST_BAR, MOST_BAR = 160, 60, 420


class Table(Chart):
    def show_section(self, section: Section) -> None:
        self._words = section.text_columns
        heading, cell = (QFontMetrics(font(size)).horizontalAdvance for size in (11, 13))
        self._needs = [
            GAP + max([heading(title), *(cell(f.cells[n]) for f in section.figures)])
            for n, title in enumerate(section.headings)
        ]
        self.setFixedHeight(ROW * (len(section.figures) + 1))
        super().show_section(section)

    def area(self, index: int) -> QRectF:
        return QRectF(0, ROW * (index + 1), self.width(), ROW)

    def draw(self, painter: QPainter) -> None:
        c, widths, last = colors(), list[float](self._needs), self._words - 1
        # A narrow table drops its last columns, which stay in the tooltip. No number is cut.
        spare = max(0, widths[last] - LEAST_WORDS)
        while len(widths) > last + 2 and sum(widths) - spare > self.width():
            widths.pop()
        slack = self.width() - sum(widths)
        bar = min(slack, MOST_BAR) if slack >= LEAST_BAR and len(self.figures) > 1 else 0
        # The last column of words takes what is left, or gives what is lacking.
        widths[last] = max(2 * GAP, widths[last] + slack)
        lefts = [0, *accumulate(widths)]
        largest = max(figure.size for figure in self.figures) or 1
        for index, figure in enumerate([None, *self.figures], -1):
            row = self.area(index)
            if figure:
                box(painter, QRectF(0, row.y(), row.width(), 1), c.border, 0)
            is_quiet = figure is None or figure.values.get("fired") == 0
            for n, text in enumerate((figure.cells if figure else self.headings)[: len(widths)]):
                room = widths[n] - GAP + 2 - (bar if n == last else 0)
                area = QRectF(lefts[n] + GAP / 2 - 1, row.y(), room, ROW)
                align = Align.AlignLeft if n <= last else Align.AlignRight
                write(
                    painter,
                    area,
                    text,
                    c.muted if is_quiet else c.text,
                    align,
                    13 if figure else 11,
                )
            if figure and figure.size and bar:
                length = max(3, (bar - GAP) * figure.size / largest)
                # The accent is the selector's alone, here as in the other charts.
                color = c.accent if figure.values.get("source") == "selector" else c.faint
                box(painter, QRectF(lefts[last + 1] - bar, row.y() + 9, length, 8), color)
