"""Figures as columns, and calibration as points beside the ideal line."""

import math
from datetime import date

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from tiller.record.figures import Figure
from tiller_app.window.pages.insights.chart import Align, Chart, box, write
from tiller_app.window.theme import colors

HEIGHT, LEFT, TOP, BOTTOM = 170, 46, 22, 20
LABEL_WIDTH = 52


class Plot(Chart):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(HEIGHT)

    @property
    def frame(self) -> QRectF:
        return QRectF(LEFT, TOP, self.width() - LEFT - 12, self.height() - TOP - BOTTOM)

    def draw_axis(self, painter: QPainter, labels: list[str]) -> None:
        frame = self.frame
        for step, label in enumerate(labels):
            y = round(frame.bottom() - frame.height() * step / (len(labels) - 1))
            box(painter, QRectF(frame.x(), y, frame.width(), 1), colors().border, 0)
            write(painter, QRectF(0, y - 8, LEFT - 6, 16), label, colors().muted, Align.AlignRight)

    def draw_label(self, painter: QPainter, x: float, text: str) -> None:
        area = QRectF(x - LABEL_WIDTH / 2, self.height() - BOTTOM + 2, LABEL_WIDTH, BOTTOM - 2)
        write(painter, area, text, colors().muted, Align.AlignHCenter)

    def draw_key(self, painter: QPainter, key: dict[str, str]) -> None:
        x = LEFT
        for name, color in key.items():
            box(painter, QRectF(x, 3, 8, 8), color)
            write(painter, QRectF(x + 12, 0, 200, 14), name, colors().muted, Align.AlignLeft)
            x += painter.fontMetrics().horizontalAdvance(name) + 26


class Columns(Plot):
    def place(self, index: int) -> int:
        return index

    def area(self, index: int) -> QRectF:
        frame = self.frame
        width = min(64, frame.width() / (self.place(len(self.figures) - 1) + 1))
        return QRectF(frame.x() + width * self.place(index), frame.y(), width, frame.height())

    def label(self, index: int) -> tuple[float, str]:
        raise NotImplementedError

    def draw(self, painter: QPainter) -> None:
        largest = max(2, *(figure.size for figure in self.figures))
        unit = 2 * 10 ** max(0, math.floor(math.log10(largest / 4)))
        top, c, free = math.ceil(largest / unit) * unit, colors(), 0.0
        self.draw_axis(painter, [_short(top * step // 2) for step in range(3)])
        for index, figure in enumerate(self.figures):
            area = self.area(index)
            gap = min(4, area.width() / 8)
            for count, color in (
                (figure.size, c.faint),
                (figure.values.get("by_selector"), c.accent),
            ):
                if count:
                    rest = area.height() - max(2, area.height() * count / top)
                    box(painter, area.adjusted(gap, rest, -gap, 0), color, 1.5)
            x, text = self.label(index)
            if x >= free:
                self.draw_label(painter, x, text)
                free = x + LABEL_WIDTH


class Days(Columns):
    def place(self, index: int) -> int:
        """A day without decisions keeps its room."""
        return (self._day(index) - self._day(0)).days

    def label(self, index: int) -> tuple[float, str]:
        day = self._day(index)
        return self.area(index).center().x(), f"{day:%b} {day.day}"

    def draw(self, painter: QPainter) -> None:
        super().draw(painter)
        self.draw_key(painter, {"Selector": colors().accent, "Fallback or pinned": colors().faint})

    def _day(self, index: int) -> date:
        return date.fromisoformat(self.figures[index].values["day"])


class Latency(Columns):
    def label(self, index: int) -> tuple[float, str]:
        ms = self.figures[index].values["from_ms"]
        return self.area(index).left(), f"{ms} ms" if ms < 1000 else f"{ms // 1000} s"


class Calibration(Plot):
    """A point on the line was borne out as often as the selector expected."""

    def area(self, index: int) -> QRectF:
        centre = self._centre(self.figures[index])
        return QRectF(centre.x() - 10, centre.y() - 10, 20, 20)

    def draw(self, painter: QPainter) -> None:
        c, frame = colors(), self.frame
        self.draw_axis(painter, ["0%", "50%", "100%"])
        for share in (0, 0.5, 0.98):
            self.draw_label(painter, frame.x() + frame.width() * share, f"{round(share, 1):.0%}")
        painter.setPen(QPen(QColor(c.faint), 1, Qt.PenStyle.DashLine))
        painter.drawLine(frame.bottomLeft(), frame.topRight())
        families = dict.fromkeys(figure.cells[0] for figure in self.figures)
        inks = (c.accent, c.number, c.keyword, c.good, c.function, c.bad)
        key = {family: inks[n % len(inks)] for n, family in enumerate(families)}
        self.draw_key(painter, key)
        for figure in self.figures:
            ink = QColor(key[figure.cells[0]])
            painter.setPen(QPen(ink, 1.5))
            painter.setBrush(ink if figure.values["enough"] else Qt.BrushStyle.NoBrush)
            painter.drawEllipse(self._centre(figure), 4, 4)

    def _centre(self, figure: Figure) -> QPointF:
        frame, values = self.frame, figure.values
        return QPointF(
            frame.x() + frame.width() * values["mean_confidence"],
            frame.bottom() - frame.height() * values["borne_out"] / values["judged"],
        )


def _short(count: float) -> str:
    return f"{count / 1000:g}k" if count >= 10_000 else f"{count:,}"
