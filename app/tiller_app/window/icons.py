"""Lucide's icons, by the names at lucide.dev/icons, in the theme's colours."""

import os
import sqlite3
from contextlib import closing
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote  # `Path.as_uri` would import all of urllib and email

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QIcon, QIconEngine, QPainter, QPixmap

from tiller_app.window.theme import colors

_BY_NAME = """select svg from icons
    where name in (:name, (select name from icon_aliases where alias = :name))"""


def icon(name: str, ink: str = "muted") -> QIcon:
    """`ink` names one of the theme's colours. The icon's `paint` draws it anywhere."""
    return QIcon(_Engine(name, ink))


class _Engine(QIconEngine):
    """Takes its colour each time that it is drawn, so an icon follows the theme."""

    def __init__(self, name: str, ink: str) -> None:
        super().__init__()
        self._name, self._ink = name, ink

    def clone(self) -> QIconEngine:
        return _Engine(self._name, self._ink)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        return self.scaledPixmap(size, mode, state, 1)

    def scaledPixmap(
        self, size: QSize, mode: QIcon.Mode, state: QIcon.State, scale: float
    ) -> QPixmap:
        color = getattr(colors(), "faint" if mode == QIcon.Mode.Disabled else self._ink)
        return _drawn(self._name, color, size.width(), size.height(), scale)

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        scale = painter.device().devicePixelRatioF()
        painter.drawPixmap(rect.topLeft(), self.scaledPixmap(rect.size(), mode, state, scale))


@cache
def _drawn(name: str, color: str, width: int, height: int, scale: float) -> QPixmap:
    """At the left of its room."""
    from PySide6.QtSvg import QSvgRenderer

    made, side = QPixmap(QSize(width, height) * scale), min(width, height) * scale
    made.fill(Qt.GlobalColor.transparent)
    with QPainter(made) as painter:
        renderer = QSvgRenderer(_svg(name).replace("currentColor", color).encode())
        renderer.render(painter, QRectF(0, 0, side, side))
    made.setDevicePixelRatio(scale)
    return made


@cache
def _svg(name: str) -> str:
    """Reads the package's database, since to import it would delay the first screen by 35 ms."""
    package = find_spec("lucide")
    assert package and package.origin
    file = Path(package.origin).parent / "data/lucide-icons.db"
    with closing(
        sqlite3.connect(f"file:{quote(os.fsencode(file))}?immutable=1", uri=True)
    ) as database:
        found = database.execute(_BY_NAME, {"name": name}).fetchone()
    if not found:
        raise LookupError(f"Lucide has no icon named {name}.")
    return str(found[0])
