"""Lists whose text can be selected across rows and copied, and whose links can be opened."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from html import unescape
from typing import Any

from PySide6.QtCore import QEvent, QPoint, QSize, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QDesktopServices,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QTextCursor,
)
from PySide6.QtWidgets import QApplication, QMenu, QSizePolicy

from tiller_app.window.rows.documents import document_of
from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.items import Item, Piece
from tiller_app.window.rows.markdown import is_safe_link
from tiller_app.window.rows.mentions import SCHEME, Mention
from tiller_app.window.rows.row_list import Row, RowList
from tiller_app.window.rows.text_row import TextRow, span
from tiller_app.window.theme import colors
from tiller_app.window.widgets.buttons import add_action
from tiller_app.window.widgets.text import tooltip

Place = tuple[int, int]  # a row, and a position in its text

_END = 1 << 30
_NOTHING = ((0, 0), (0, 0))
_COPY_WHOLE = {"prose": "Copy as Markdown", "code": "Copy Code", "diff": "Copy Diff"}
TALLEST = 320


class TextList(RowList):
    def __init__(
        self, name: str, make_row: Callable[[Any], Row] = TextRow, *, follows: bool = False
    ) -> None:
        super().__init__(name, make_row, follows=follows)
        self._selection: tuple[Place, Place] = _NOTHING  # where it began, and where it ends
        self._selected_in: object = None  # the items that it refers to
        self._pressed_link = ""
        self._sought = ""
        self._current: tuple[Item | None, int] = (None, -1)
        self.setMouseTracking(True)
        self.laid_out.connect(self._show_selection)

    def selected_text(self) -> str:
        start, end = sorted(self._selection)
        parts = []
        for index in range(start[0], end[0] + 1 if start != end else 0):
            if isinstance(piece := self.items[index], Piece) and not piece.is_hidden:
                document = document_of(piece)
                first, last = (
                    min(at, document.characterCount() - 1) for at in self._selected_of(index)
                )
                parts.append(span(QTextCursor(document), first, last).selection().toPlainText())
        return "\n".join(parts)

    def mark(self, words: str, item: Item | None = None, number: int = -1) -> None:
        """Highlights the words, and more so that place of them in that item."""
        self._sought, self._current = words, (item, number)
        self._show_selection()

    def show_mark(self, index: int, number: int) -> None:
        self.reveal(index)
        row = self.rows.get(index)
        self.reveal(
            index, (row.top_of_mark(number) if isinstance(row, TextRow) else 0) - self.height() // 3
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton or not (place := self._place_at(point)):
            return
        row = self._text_row_at(point)
        if row and row.copy_button().contains(point - row.pos()):
            _copy("".join(row.piece.source))
            self._offer_copy(row, "Copied")
            return
        self._pressed_link = self._link_at(point)
        extends = (
            event.modifiers() & Qt.KeyboardModifier.ShiftModifier and self._selection != _NOTHING
        )
        self._select(self._selection[0] if extends else place, place)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if (row := self._text_row_at(point)) and (place := self._place_at(point)):
            cursor = QTextCursor(row.document)
            cursor.setPosition(place[1])
            cursor.select(QTextCursor.SelectionType.WordUnderCursor)
            self._select((place[0], cursor.selectionStart()), (place[0], cursor.selectionEnd()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if not event.buttons() & Qt.MouseButton.LeftButton:
            self._hover(point)
        elif self._selected_in is self.items:
            self.bar.setValue(
                self.bar.value() + min(point.y(), 0) + max(point.y() - self.height(), 0)
            )
            if place := self._place_at(point):
                self._select(self._selection[0], place)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        link, self._pressed_link = self._pressed_link, ""
        if link and self._selection[0] == self._selection[1]:
            _open(link)

    def leaveEvent(self, event: QEvent) -> None:
        self._hover(QPoint(-1, -1))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not event.matches(QKeySequence.StandardKey.Copy):
            super().keyPressEvent(event)
        elif text := self.selected_text():
            _copy(text)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        """Opened from the keyboard, the menu covers every row in view."""
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if text := self.selected_text():
            add_action(menu, "Copy", partial(_copy, text))
        by_mouse = event.reason() == QContextMenuEvent.Reason.Mouse
        rows = (
            [self._text_row_at(event.pos())]
            if by_mouse
            else [row for _, row in sorted(self.rows.items())]
        )
        pieces = [row.piece for row in rows if isinstance(row, TextRow)]
        for piece in {id(piece.source): piece for piece in pieces}.values():
            add_action(
                menu,
                _COPY_WHOLE.get(piece.style, "Copy All"),
                partial(_copy, "".join(piece.source)),
            )
        for link in filter(None, [self._link_at(event.pos())] if by_mouse else _links(pieces)):
            add_action(menu, f"Open {_target(link)}", partial(_open, link))
        if menu.isEmpty():
            menu.deleteLater()
        else:
            menu.popup(event.globalPos())

    def _hover(self, point: QPoint) -> None:
        under, link = self._text_row_at(point), self._link_at(point)
        for row in self.rows.values():
            if isinstance(row, TextRow) and row.piece.style == "code":
                self._offer_copy(row, (row.copy_label or "Copy") if row is under else "")
        is_button = link or (under and under.copy_button().contains(point - under.pos()))
        shape = Qt.CursorShape.IBeamCursor if under else Qt.CursorShape.ArrowCursor
        self.setCursor(Qt.CursorShape.PointingHandCursor if is_button else shape)
        self.setToolTip(tooltip(_target(link)))

    def _offer_copy(self, row: TextRow, label: str) -> None:
        if label != row.copy_label:
            row.copy_label = label
            row.update()

    def _text_row_at(self, point: QPoint) -> TextRow | None:
        rows = (row for row in self.rows.values() if isinstance(row, TextRow))
        return next((row for row in rows if row.geometry().contains(point)), None)

    def _link_at(self, point: QPoint) -> str:
        row = self._text_row_at(point)
        return row.link_at(point - row.pos()) if row else ""

    def _place_at(self, point: QPoint) -> Place | None:
        for index, row in sorted(self.rows.items()):
            if point.y() <= row.geometry().bottom():
                if isinstance(row, TextRow) and point.y() >= row.y():
                    return index, row.position_at(point - row.pos())
                return index, 0
        return (max(self.rows), _END) if self.rows else None

    def _select(self, start: Place, end: Place) -> None:
        self._selection, self._selected_in = (start, end), self.items
        self._show_selection()

    def _selected_of(self, index: int) -> tuple[int, int]:
        start, end = sorted(self._selection)
        if not start[0] <= index <= end[0]:
            return 0, 0
        return start[1] if index == start[0] else 0, end[1] if index == end[0] else _END

    def _show_selection(self) -> None:
        if self._selected_in is not self.items:
            self._selection, self._selected_in = _NOTHING, None
        for index, row in self.rows.items():
            if isinstance(row, TextRow):
                row.select(*self._selected_of(index))
                item, number = self._current
                row.mark(self._sought, number if item is row.piece else -1)


def _links(pieces: list[Piece]) -> list[str]:
    html = "".join(document_of(piece).toHtml() for piece in pieces)
    return [unescape(link) for link in dict.fromkeys(re.findall(r'<a href="([^"]*)"', html))]


def _copy(text: str) -> None:
    QApplication.clipboard().setText(text)


def _target(link: str) -> str:
    return str(Mention.of_link(link)) if link.startswith(SCHEME) else link


def _open(link: str) -> None:
    if link.startswith(SCHEME):
        file_links().opened.emit(Mention.of_link(link))
    elif is_safe_link(link):
        QDesktopServices.openUrl(QUrl(link))


class TextBox(TextList):
    """Text inside a row. It grows up to a limit, and then scrolls."""

    def __init__(
        self,
        name: str,
        items: Sequence[Item] = (),
        *,
        follows: bool = False,
        make_row: Callable[[Any], Row] = TextRow,
    ) -> None:
        super().__init__(name, make_row, follows=follows)
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.set_items(items)

    def show_items(self, items: Sequence[Item]) -> None:
        if items is self.items:
            self.changed()
        else:
            self.set_items(items, keep_place=bool(self.items))
        self.updateGeometry()

    def sizeHint(self) -> QSize:
        return QSize(100, 20)

    def heightForWidth(self, width: int) -> int:
        return self.height_up_to(TALLEST, width)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(colors().border))
            painter.setBrush(QColor(colors().code))
            painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        super().paintEvent(event)
