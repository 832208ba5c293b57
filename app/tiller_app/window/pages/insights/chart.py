"""What every chart shares: its figures can be pointed at, reached by key, and opened."""

from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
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
