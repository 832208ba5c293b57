"""Labels, pills and tooltips that show text literally. Qt's own would read markup in it."""

from collections.abc import Callable
from html import escape
from typing import Literal

from PySide6.QtCore import QEvent, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QLabel, QSizePolicy, QWidget

from tiller.base.formatting import clipped
from tiller_app.window.theme import Tone, font, tone_colors

Role = Literal[
    "",
    "muted",
    "small",
    "section",
    "strong",
    "lead",
    "title",
    "big",
    "mono",
    "code",
    "good",
    "warning",
    "bad",
]

LINE_LIMIT = 500  # characters; more never fits on one line
TOOLTIP_LIMIT = 2000
PILL_HEIGHT = 19


def literal(text: str) -> str:
    """Text for a button, a menu or a tab, where `&` or a tab character would mark a shortcut."""
    return one_line(text).replace("&", "&&")


def one_line(text: str, limit: int = LINE_LIMIT) -> str:
    return clipped(" ".join(text[: limit * 4].split()), limit)


def tooltip(text: str) -> str:
    """What to give `setToolTip`."""
    shown = escape(clipped(text, TOOLTIP_LIMIT))
    wrap = "pre-wrap" if len(text) > 60 else "pre"
    return f'<p style="white-space: {wrap}">{shown}</p>' if text else ""


def restyle(widget: QWidget, name: str, value: object) -> None:
    """Change a property that the stylesheet reads."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.update()


class Label(QLabel):
    def __init__(
        self, text: str = "", role: Role = "", *, wrap: bool = False, selectable: bool = False
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wrap)
        self.setText(text)
        if wrap:  # a long word must not widen the window
            self.setMinimumWidth(1)
        if selectable:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)

    def set_role(self, role: Role) -> None:
        restyle(self, "role", role)


class ElidedLabel(Label):
    """One line that is elided when it does not fit, with the whole text in its tooltip."""

    def __init__(self, text: str = "", role: Role = "") -> None:
        super().__init__(text, role)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)

    def setText(self, text: str) -> None:
        super().setText(one_line(text))
        self.setToolTip("")

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and self.sizeHint().width() > self.width():
            self.setToolTip(self.toolTip() or tooltip(self.text()))
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        shown = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideRight, area.width() + 1
        )
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), shown)


def pill_width(text: str) -> int:
    return QFontMetrics(font(11)).horizontalAdvance(text) + 16


def paint_pill(
    painter: QPainter, area: QRect, text: str, tone: Tone, *, ring: bool = False
) -> None:
    """Paints a pill at the left of `area`. Item delegates use it too."""
    ink, paper = tone_colors(tone)
    shape = QRectF(
        area.x(), area.y() + (area.height() - PILL_HEIGHT) // 2, pill_width(text), PILL_HEIGHT
    )
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(ink if ring else paper)
    painter.setBrush(paper)
    painter.drawRoundedRect(shape.adjusted(0.5, 0.5, -0.5, -0.5), PILL_HEIGHT / 2, PILL_HEIGHT / 2)
    painter.setPen(ink)
    painter.setFont(font(11))
    painter.drawText(shape, Qt.AlignmentFlag.AlignCenter, text)
    painter.restore()


class Pill(QAbstractButton):
    """A word on a coloured background. With `on_click` it is a link."""

    def __init__(
        self, text: str = "", tone: Tone = "neutral", on_click: Callable[[], object] | None = None
    ) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus if on_click else Qt.FocusPolicy.NoFocus)
        if on_click:
            self.setCursor(Qt.CursorShape.PointingHandCursor)
            self.clicked.connect(lambda: on_click())
        self.set(text, tone)

    def set(self, text: str, tone: Tone) -> None:
        self._text, self._tone = text, tone
        self.setText(text.replace("&", "&&"))
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(pill_width(self._text), PILL_HEIGHT)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_pill(painter, self.rect(), self._text, self._tone, ring=self.hasFocus())
