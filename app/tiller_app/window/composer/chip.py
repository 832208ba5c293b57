"""The composer's borderless menu button."""

from collections.abc import Callable

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QMenu

from tiller_app.window.icons import icon
from tiller_app.window.theme import colors, font
from tiller_app.window.widgets.buttons import MenuButton

HEIGHT = 28
MARGIN = 6
ICON = 14
ARROW = 12
GAP = 5


class Chip(MenuButton):
    """An icon, words, a fainter detail and an arrow. With no words it is the icon alone."""

    def __init__(self, picture: str, name: str, fill: Callable[[QMenu], object]) -> None:
        super().__init__("", fill)
        self._picture, self._name = picture, name
        self._words = self._detail = ""
        self._font = font(13 if picture else 12)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setAccessibleName(name)

    def describe(self, words: str, detail: str = "") -> None:
        if (words, detail) == (self._words, self._detail):  # as after most keys
            return
        self._words, self._detail = words, detail
        self.setText(said := f"{words} {detail}".strip())
        self.setAccessibleName(f"{self._name}: {said}" if self._picture else said)
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        if not self._words:
            return QSize(ICON + 2 * MARGIN, HEIGHT)
        metrics = QFontMetrics(self._font)
        texts = [metrics.horizontalAdvance(t) + GAP + 1 for t in (self._words, self._detail) if t]
        return QSize(2 * MARGIN + (ICON + GAP) * bool(self._picture) + sum(texts) + ARROW, HEIGHT)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        c, area = colors(), self.rect().adjusted(MARGIN, 0, -MARGIN, 0)
        ink = "neutral" if self.isEnabled() else "faint"
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(c.accent) if self.hasFocus() else Qt.PenStyle.NoPen)
            is_lit = self.isEnabled() and (self.underMouse() or self.isDown())
            painter.setBrush(QColor(c.hover) if is_lit else Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
            if self._picture:
                icon(self._picture, ink).paint(painter, self._square(area.left(), ICON))
                area.setLeft(area.left() + ICON + GAP)
            if self._words:
                area.setRight(area.right() - ARROW)
                icon("chevron-down", ink).paint(painter, self._square(area.right(), ARROW))
            painter.setFont(self._font)
            for text, color in ((self._words, getattr(c, ink)), (self._detail, c.muted)):
                shown = painter.fontMetrics().elidedText(
                    text, Qt.TextElideMode.ElideRight, area.width()
                )
                painter.setPen(QColor(color))
                drawn = painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, shown)
                area.setLeft(drawn.right() + GAP)

    def _square(self, left: int, side: int) -> QRect:
        return QRect(left, (self.height() - side) // 2, side, side)
