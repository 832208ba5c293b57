"""How much of each agent's plan is left."""

from collections.abc import Mapping

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from tiller.base.formatting import near_time
from tiller.model.quota import Quota, QuotaWindow
from tiller_app.window.bridge import Bridge
from tiller_app.window.theme import colors
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip

LOW = 0.8  # of a window: from here on its meter is a warning


class Meters(QWidget):
    """One line for each agent that reports a quota, with its fullest window."""

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._quotas: list[Quota] = []
        self._names: Mapping[str, str] = {}
        self._column = column(on=self, spacing=7, margins=(7, 8, 6, 6))
        self.lines: list[Meter] = []
        self.hide()
        bridge.quotas_changed.connect(self._heard)

    def name_routes(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._heard(self._quotas)

    def _heard(self, quotas: list[Quota]) -> None:
        self._quotas = quotas
        shown = [(quota, window) for quota in quotas if (window := quota.tightest())]
        while len(self.lines) < len(shown):
            self.lines.append(line := Meter())
            self._column.addWidget(line)
        for number, line in enumerate(self.lines):
            line.setVisible(number < len(shown))
        for line, (quota, window) in zip(self.lines, shown, strict=False):
            line.show_quota(self._names.get(quota.agent, quota.agent), quota, window)
        self.setVisible(bool(shown))


class Meter(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name, self._bar, self.left = ElidedLabel("", "small"), _Bar(), Label(role="small")
        self.left.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.name.setFixedWidth(76)
        self.left.setMinimumWidth(56)
        row(self.name, self._bar, self.left, on=self, spacing=6).setStretch(1, 1)

    def show_quota(self, name: str, quota: Quota, window: QuotaWindow) -> None:
        self.name.setText(name)
        resets = window.resets if window.is_spent else None
        self.left.setText(f"until {near_time(resets)}" if resets else _left(window))
        self._bar.show_used(window.used or 0)
        lines = [
            f"{each.label}: {_left(each)}"
            + (f", resets {near_time(each.resets)}" if each.resets else "")
            for each in quota.windows
        ]
        text = "\n".join([name, *lines, f"As of {near_time(quota.read)}"])
        self.setAccessibleName(text)
        for part in (self, self.name):
            part.setToolTip(tooltip(text))


class _Bar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._used = 0.0

    def show_used(self, used: float) -> None:
        self._used = used
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        c, used = colors(), self._used
        ink = c.bad if used >= 1 else c.attention_dot if used >= LOW else c.accent
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for color, share in ((c.border, 1.0), (ink, used)):
                painter.setBrush(QColor(color))
                area = QRectF(0, self.height() / 2 - 2.5, self.width() * share, 5)
                painter.drawRoundedRect(area, 2.5, 2.5)


def _left(window: QuotaWindow) -> str:
    if window.used is None:
        return "use unknown"
    return f"{max(1 - window.used, 0 if window.is_spent else 0.01):.0%} left"
