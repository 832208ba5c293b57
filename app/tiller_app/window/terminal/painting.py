"""Draws a terminal's lines on a grid of cells."""

from functools import lru_cache
from itertools import groupby

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter
from pyte.screens import Char

from tiller_app.window.theme import Colors, colors, font

MARGIN_LEFT, MARGIN_TOP = 16, 2
_NAMES = "black red green brown blue magenta cyan white".split()
_PALETTES = {
    "light": "24292f cf222e 1a7f37 8a6100 0a5cc2 8250df 0b7285 8c959f "
    "57606a a40e26 168a3a 9a6700 1f78e0 9a5cf0 14889c a8b1ba",
    "dark": "484f58 ff7b72 56c271 d9a934 6cb0ff c59cff 4cc4d4 c3cad2 "
    "7d8590 ffa198 6fdd8b e8c35a 8fc7ff d8b9ff 6fdbe8 ffffff",
}


class Grid:
    def __init__(self) -> None:
        metrics = QFontMetricsF(_font(False, False, False, False))
        self.width, self.height = metrics.horizontalAdvance("M"), round(metrics.height()) + 2
        self._baseline = round(metrics.ascent()) + 1

    def area(self, y: int, x: int, cells: int = 1) -> QRectF:
        left = MARGIN_LEFT + x * self.width
        return QRectF(left, MARGIN_TOP + y * self.height, cells * self.width, self.height)

    def paint(self, painter: QPainter, y: int, cells: tuple[Char, ...], x: int = 0) -> None:
        """Text beyond ASCII is placed cell by cell, since its glyphs may have other widths."""
        for _, group in groupby(cells, lambda cell: cell[1:]):
            run = list(group)
            style, area = run[0], self.area(y, x, len(run))
            ink, paper = _inks(style.fg, style.bg, style.reverse, style.blink, colors())
            if paper is not None:
                painter.fillRect(area, paper)
            painter.setPen(ink)
            painter.setFont(_font(style.bold, style.italics, style.underscore, style.strikethrough))
            text, base = "".join([cell.data for cell in run]), area.top() + self._baseline
            if text.isascii() and len(text) == len(run):
                painter.drawText(QPointF(area.left(), base), text)
            else:
                for offset, cell in enumerate(run):
                    if cell.data.strip():
                        painter.drawText(
                            QPointF(area.left() + offset * self.width, base), cell.data
                        )
            x += len(run)


@lru_cache
def _font(bold: bool, italic: bool, underline: bool, struck: bool) -> QFont:
    made = font(12, bold=bold, mono=True)
    made.setItalic(italic)
    made.setUnderline(underline)
    made.setStrikeOut(struck)
    made.setKerning(False)
    made.setFeature(QFont.Tag("liga"), 0)
    return made


@lru_cache(maxsize=1024)
def _inks(
    fore: str, back: str, reverse: bool, faint: bool, theme: Colors
) -> tuple[QColor, QColor | None]:
    ink, paper = _colour(fore, theme.text, theme), _colour(back, theme.base, theme)
    if reverse:
        ink, paper = paper, ink
    if faint:
        ink.setAlphaF(0.6)
    return ink, paper if reverse or back != "default" else None


def _colour(name: str, default: str, theme: Colors) -> QColor:
    if name == "default":
        return QColor(default)
    plain = name.removeprefix("bright").removeprefix("bfight")  # pyte misspells one
    if plain in _NAMES:
        name = _PALETTES[theme.name].split()[_NAMES.index(plain) + 8 * (plain != name)]
    return QColor(f"#{name}")
