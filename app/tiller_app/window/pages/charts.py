"""The charts and tables of Insights. A figure can be pointed at, reached by key, and opened."""

import math
from datetime import date
from itertools import accumulate

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QFontMetrics,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
)
from PySide6.QtWidgets import QWidget

from tiller.record.figures import Figure, Section
from tiller_app.window.theme import colors, font
from tiller_app.window.widgets.text import one_line, tooltip

Align = Qt.AlignmentFlag
_STEPS: dict[int, int] = {
    Qt.Key.Key_Up: -1,
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Down: 1,
    Qt.Key.Key_Right: 1,
}
HEIGHT, LEFT, TOP, BOTTOM = 170, 46, 22, 20
LABEL_WIDTH = 52
ROW, GAP = 26, 16
LEAST_WORDS, LEAST_BAR, MOST_BAR = 160, 60, 420


class Chart(QWidget):
    opened = Signal(object)  # a Figure

    def __init__(self) -> None:
        super().__init__()
        self.headings: tuple[str, ...] = ()
        self.figures: list[Figure] = []
        self._current: int | None = None
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def show_section(self, section: Section) -> None:
        self.headings, self.figures = section.headings, section.figures
        self.setAccessibleName(section.title)
        self._point_at(self._current if (self._current or 0) < len(self.figures) else None)

    def area(self, index: int) -> QRectF:
        raise NotImplementedError

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self._current is not None:
                ground = colors().selected if self.hasFocus() else colors().hover
                box(painter, self.area(self._current), ground, 4)
            if self.figures:
                self.draw(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._point_at(self._under(event))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._open(self._under(event))

    def leaveEvent(self, event: QEvent) -> None:
        if not self.hasFocus():
            self._point_at(None)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._point_at((self._current or 0) if self.figures else None)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._point_at(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _STEPS and self.figures:
            self._point_at(((self._current or 0) + _STEPS[event.key()]) % len(self.figures))
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self._open(self._current)
        else:
            super().keyPressEvent(event)

    def _under(self, event: QMouseEvent) -> int | None:
        found = (n for n in range(len(self.figures)) if self.area(n).contains(event.position()))
        return next(found, None)

    def _open(self, index: int | None) -> None:
        if index is not None:
            self.opened.emit(self.figures[index])

    def _point_at(self, index: int | None) -> None:
        self._current = index
        cells = [] if index is None else self.figures[index].cells
        said = "\n".join(map("{}: {}".format, self.headings, cells))
        self.setToolTip(tooltip(said))
        self.setAccessibleDescription(said)
        self.setCursor(Qt.CursorShape.PointingHandCursor if cells else Qt.CursorShape.ArrowCursor)
        self.update()


def box(painter: QPainter, area: QRectF, color: str, radius: float = 2) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(color))
    painter.drawRoundedRect(area, radius, radius)


def write(
    painter: QPainter, area: QRectF, text: str, color: str, align: Align, size: int = 11
) -> None:
    painter.setFont(font(size))
    painter.setPen(QColor(color))
    way, width = Qt.TextElideMode.ElideRight, int(area.width()) + 1
    shown = painter.fontMetrics().elidedText(one_line(text), way, width)
    painter.drawText(area, align | Align.AlignVCenter | Qt.TextFlag.TextDontClip, shown)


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
