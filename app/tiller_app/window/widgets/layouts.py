"""Rows, columns, and the frames around them: cards, headers and dividers."""

from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QVBoxLayout, QWidget

from tiller_app.window.theme import Tone

COLUMN_WIDTH = 760  # of the chat and the composer
COLUMN_MARGIN = 28
STRETCH = None
Part = QWidget | QLayout | int | None  # an int is a gap of that many pixels
Margins = int | tuple[int, int, int, int]  # left, top, right, bottom
HEADER_HEIGHT = 52


def row(
    *parts: Part, on: QWidget | None = None, spacing: int = 8, margins: Margins = 0
) -> QBoxLayout:
    return _filled(QHBoxLayout(on) if on else QHBoxLayout(), parts, spacing, margins)


def column(
    *parts: Part, on: QWidget | None = None, spacing: int = 8, margins: Margins = 0
) -> QBoxLayout:
    return _filled(QVBoxLayout(on) if on else QVBoxLayout(), parts, spacing, margins)


def add(layout: QBoxLayout, *parts: Part) -> None:
    for part in parts:
        if part is STRETCH:
            layout.addStretch(1)
        elif isinstance(part, int):
            layout.addSpacing(part)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)


def _filled(
    layout: QBoxLayout, parts: tuple[Part, ...], spacing: int, margins: Margins
) -> QBoxLayout:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    add(layout, *parts)
    return layout


def centred(content: QWidget) -> QWidget:
    """Centres the content in a column as wide as the chat."""
    content.setMaximumWidth(COLUMN_WIDTH)
    holder = QWidget()
    line = row(
        STRETCH,
        content,
        STRETCH,
        on=holder,
        spacing=0,
        margins=(COLUMN_MARGIN, 0, COLUMN_MARGIN, 0),
    )
    line.setStretch(1, COLUMN_WIDTH)
    return holder


class Card(QFrame):
    """A framed box. Add parts to its column, `body`."""

    def __init__(self, *parts: Part, tone: Tone = "neutral") -> None:
        super().__init__()
        self.setProperty("part", "card")
        self.setProperty("tone", tone)
        self.body = column(*parts, on=self, margins=(14, 11, 14, 11))


class Header(QFrame):
    """The bar at the top of a page or a pane. Add parts to its row, `body`."""

    def __init__(self, *parts: Part) -> None:
        super().__init__()
        self.setProperty("part", "header")
        self.setFixedHeight(HEADER_HEIGHT)
        self.body = row(*parts, on=self, margins=(20, 0, 20, 0))


class Divider(QFrame):
    def __init__(self, *, vertical: bool = False) -> None:
        super().__init__()
        self.setProperty("part", "divider")
        (self.setFixedWidth if vertical else self.setFixedHeight)(1)
