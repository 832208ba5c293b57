"""A scrolling list of items, of which only those in view have a widget."""

import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from PySide6.QtCore import QEvent, QMargins, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QScrollBar, QWidget

from tiller_app.window.rows.items import Item
from tiller_app.window.theme import colors, theme

FRAME_MS = 16
SLICE_SECONDS = 0.005
STEP = 24
BAR_WIDTH = 10
_Action = QScrollBar.SliderAction
_KEYS: dict[int, QScrollBar.SliderAction] = {
    Qt.Key.Key_Up: _Action.SliderSingleStepSub,
    Qt.Key.Key_Down: _Action.SliderSingleStepAdd,
    Qt.Key.Key_PageUp: _Action.SliderPageStepSub,
    Qt.Key.Key_PageDown: _Action.SliderPageStepAdd,
    Qt.Key.Key_Home: _Action.SliderToMinimum,
    Qt.Key.Key_End: _Action.SliderToMaximum,
}


class Row(QWidget):
    """The widget that an item has while it is in view."""

    def refresh(self) -> bool:
        """Shows a change of its item. Returns False if the row must be rebuilt instead."""
        return False


class Heights:
    """Where each row begins. A change recomputes only the rows after it, so appending is cheap."""

    def __init__(self) -> None:
        self._heights: list[int] = []
        self._tops = [0]  # as far as they are known

    def __len__(self) -> int:
        return len(self._heights)

    def extend(self, heights: list[int]) -> None:
        self._heights += heights

    def set(self, index: int, height: int) -> None:
        if height != self._heights[index]:
            self._heights[index] = height
            del self._tops[index + 1 :]

    def top(self, index: int) -> int:
        """Where a row begins. The index after the last row gives the total height."""
        if index >= (known := len(self._tops)):
            self._tops[-1:] = accumulate(self._heights[known - 1 :], initial=self._tops[-1])
        return self._tops[index]

    def find(self, y: int) -> tuple[int, int]:
        """The row at this height, and how far into it that is."""
        self.top(len(self))
        index = max(0, min(bisect_right(self._tops, y), len(self)) - 1)
        return index, y - self._tops[index]


class RowList(QWidget):
    """Items may be changed or appended, never removed. Call `changed` afterwards."""

    laying_out = Signal()
    laid_out = Signal()

    def __init__(self, name: str, make_row: Callable[[Any], Row], *, follows: bool = False) -> None:
        """With `follows`, a list that is scrolled to its end stays there as it grows."""
        super().__init__()
        self.items: Sequence[Item] = []
        self.rows: dict[int, Row] = {}
        self.padding = QMargins()
        self.widest_row = 10_000
        self.is_following = follows
        self._follows = follows
        self._make_row = make_row
        self._versions: dict[int, int] = {}
        self._ready: dict[Item, tuple[Row, int]] = {}  # not yet in view, each with its version
        self._heights = Heights()  # of the items that count: later ones wait for the next frame
        self._anchor = (0, 0)  # the top row, and how much of it is above the view
        self._bar_value = 0
        self._has_ring = False
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.bar = QScrollBar(Qt.Orientation.Vertical, self)
        self.bar.setSingleStep(STEP)
        self.bar.hide()
        self.bar.valueChanged.connect(self._scrolled)
        self._frame = QTimer(self, singleShot=True, interval=FRAME_MS)
        self._frame.timeout.connect(self._begin_frame)
        self._slice = QTimer(self, singleShot=True, interval=1)
        self._slice.timeout.connect(self._go_on_with_frame)
        self._rest = QTimer(self, singleShot=True, interval=100)
        self._rest.timeout.connect(self._order_tabs)
        theme().changed.connect(self.remake_rows)

    def set_items(self, items: Sequence[Item], *, keep_place: bool = False) -> None:
        """`keep_place` keeps the distance from the end, for when earlier items have come."""
        index, offset = self._anchor
        index = max(0, len(items) - len(self.items) + index)
        self._anchor = (index, offset) if keep_place else (0, 0)
        self.is_following = self.is_following if keep_place else self._follows
        self.items, self._heights = items, Heights()
        self.remake_rows()

    def rearrange(self, items: Sequence[Item]) -> None:
        """Some items have come or gone. Those that stay keep their rows, and the view its place."""
        places = {item: index for index, item in enumerate(items)}
        for index in [index for index in self.rows if self.items[index] not in places]:
            self._drop(index)
        self.rows = {places[self.items[index]]: row for index, row in self.rows.items()}
        self._versions = {places[self.items[index]]: seen for index, seen in self._versions.items()}
        top, offset = self._anchor
        self._anchor = (places.get(self.items[top], 0) if self.items else 0, offset)
        self.items, self._heights = items, Heights()
        self.lay_out()

    def changed(self) -> None:
        if not self._frame.isActive():
            self._frame.start()

    def remake_rows(self) -> None:
        self._drop_ready()
        for index in list(self.rows):
            self._drop(index)
        self.lay_out()

    def reveal(self, index: int, offset: int = 0) -> None:
        """Puts the row at the top of the view, or `offset` pixels above it."""
        self._anchor, self.is_following = (index, offset), False
        self.lay_out()

    def follow(self) -> None:
        self.is_following = True
        self.lay_out()

    def lay_out(self) -> None:
        self._frame.stop()
        if self.isVisible():
            self._count_new_items()
            self._arrange()

    def _begin_frame(self) -> None:
        if self._slice.isActive():
            self._frame.start()
        elif self.isVisible():
            self._count_new_items()
            self._go_on_with_frame()

    def _go_on_with_frame(self) -> None:
        """A flood replaces all rows in view at once, so they are made a slice at a time."""
        if not self.isVisible():
            return
        width = self._row_width(self.width())
        until, total = time.perf_counter() + SLICE_SECONDS, 0
        for index in reversed(range(len(self._heights) if self.is_following else 0)):
            item = self.items[index]
            if index not in self.rows and item not in self._ready:
                self._ready[item] = (row := self._new_row(item)), item.version
                item.height = _height_of(row, width)
                row.resize(width, item.height)
                if time.perf_counter() > until:
                    self._slice.start()
                    return
            if (total := total + item.gap + item.height) >= self.height():
                break
        self._arrange()

    def _arrange(self) -> None:
        self._slice.stop()
        self.laying_out.emit()
        placed = None if self.is_following else self._place(*self._anchor)
        if placed is None:
            self.is_following = self._follows
            placed = self._place(*self._anchor_at_end(), is_end=True) or {}
        for index in self.rows.keys() - placed.keys():
            self._drop(index)
        self._drop_ready()
        width = self._row_width(self.width())
        for index, (top, height) in placed.items():
            self.rows[index].setGeometry((self.width() - width) // 2, top, width, height)
            self.rows[index].show()
        self._set_bar()
        self._rest.start()
        self.laid_out.emit()

    def height_up_to(self, limit: int, width: int) -> int:
        self._count_new_items()
        total = 0
        for index in range(len(self.items)):
            if (total := total + self._measure(index, width)) >= limit:
                break
        return min(total, limit)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.changed()
        elif event.type() == QEvent.Type.Show:
            self.lay_out()
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.bar.setGeometry(self.width() - BAR_WIDTH, 0, BAR_WIDTH, self.height())
        if not (self.rows and (self._frame.isActive() or self._slice.isActive())):
            self.lay_out()
        elif not self._slice.isActive():
            self._arrange()  # what is new waits for its frame

    def wheelEvent(self, event: QWheelEvent) -> None:
        before = self.bar.value()
        pixels = event.pixelDelta().y() or event.angleDelta().y() * 3 * STEP // 120
        self.bar.setValue(before - pixels)
        event.setAccepted(self.bar.value() != before)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _KEYS and self.bar.maximum():
            self.bar.triggerAction(_KEYS[event.key()])
        else:
            super().keyPressEvent(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        by_key = (
            Qt.FocusReason.TabFocusReason,
            Qt.FocusReason.BacktabFocusReason,
            Qt.FocusReason.ShortcutFocusReason,
        )
        self._has_ring = event.reason() in by_key
        super().focusInEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._has_ring and self.hasFocus():
            with QPainter(self) as painter:
                painter.setPen(QColor(colors().accent))
                painter.drawRect(self.rect().adjusted(0, 0, -1, -1))

    def _count_new_items(self) -> None:
        self._heights.extend([item.gap + item.height for item in self.items[len(self._heights) :]])

    def _place(
        self, index: int, offset: int, *, is_end: bool = False
    ) -> dict[int, tuple[int, int]] | None:
        """Each row in view with its top and height. None if the rows end within the view."""
        while offset < 0 and index > 0:
            index -= 1
            offset += self._measure(index, self.width())
        placed: dict[int, tuple[int, int]] = {}
        y = -max(offset, 0)
        while y <= self.height() and index < len(self._heights):
            whole = self._measure(index, self.width())
            if y + whole > 0:
                if not placed:
                    self._anchor = (index, -y)
                placed[index] = (y + self._above(index), self.items[index].height)
            y, index = y + whole, index + 1
        return placed if is_end or y > self.height() else None

    def _anchor_at_end(self) -> tuple[int, int]:
        index, total = len(self._heights), 0
        while index > 0 and total < self.height():
            index -= 1
            total += self._measure(index, self.width())
        return index, max(0, total - self.height())

    def _measure(self, index: int, width: int) -> int:
        """The row's height with the room around it."""
        row, width = self._row(index), self._row_width(width)
        item = self.items[index]
        item.height = _height_of(row, width)
        below = self.padding.bottom() if index == len(self._heights) - 1 else 0
        self._heights.set(index, whole := self._above(index) + item.height + below)
        return whole

    def _above(self, index: int) -> int:
        return self.items[index].gap if index else self.padding.top()

    def _row_width(self, width: int) -> int:
        return max(60, min(self.widest_row, width - self.padding.left() - self.padding.right()))

    def _row(self, index: int) -> Row:
        item = self.items[index]
        if index not in self.rows and item in self._ready:
            self.rows[index], self._versions[index] = self._ready.pop(item)
        if (
            index in self.rows
            and self._versions[index] != item.version
            and not self.rows[index].refresh()
        ):
            self._drop(index)
        if index not in self.rows:
            self.rows[index] = self._new_row(item)
        self._versions[index] = item.version
        return self.rows[index]

    def _new_row(self, item: Item) -> Row:
        row = self._make_row(item)
        row.setParent(self)
        row.stackUnder(self.bar)
        row.ensurePolished()
        return row

    def _drop_ready(self) -> None:
        while self._ready:
            self._ready.popitem()[1][0].deleteLater()

    def _drop(self, index: int) -> None:
        row = self.rows.pop(index)
        del self._versions[index]
        if (focused := QApplication.focusWidget()) and row.isAncestorOf(focused):
            self.setFocus()  # or Qt would hand it to the next button, such as another's Allow
        row.hide()
        row.deleteLater()

    def _set_bar(self) -> None:
        index, offset = self._anchor if self.rows else (0, 0)
        most = max(0, self._heights.top(len(self._heights)) - self.height())
        self.bar.blockSignals(True)
        self.bar.setRange(0, most)
        self.bar.setPageStep(max(STEP, self.height() - STEP))
        self.bar.setValue(self._heights.top(index) + offset)
        self.bar.blockSignals(False)
        self.bar.setVisible(most > 0)
        self._bar_value = self.bar.value()

    def _scrolled(self, value: int) -> None:
        index, offset = self._anchor
        moved = value - self._bar_value
        is_near = value > 0 and abs(moved) <= self.height()
        # Rows out of view have guessed heights, so a short move counts from the top row.
        self._anchor = (index, offset + moved) if is_near else self._heights.find(value)
        self.is_following = value == self.bar.maximum()
        self.lay_out()

    def _order_tabs(self) -> None:
        """Sets the tab order top to bottom. Qt would use the order in which rows were made."""
        stops: list[QWidget] = [self]
        for _, row in sorted(self.rows.items()):
            stops += [
                w for w in row.findChildren(QWidget) if w.focusPolicy() & Qt.FocusPolicy.TabFocus
            ]
        for first, second in pairwise(stops):
            QWidget.setTabOrder(first, second)


def _height_of(row: Row, width: int) -> int:
    height = row.heightForWidth(width) if row.hasHeightForWidth() else row.sizeHint().height()
    return max(height, 0)  # an empty row has no size
