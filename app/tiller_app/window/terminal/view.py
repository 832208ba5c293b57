"""Shows a terminal's screen and scrollback, and takes its keys, mouse and selection."""

import re
from typing import Any

from PySide6.QtCore import QEvent, QPointF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QFocusEvent,
    QInputMethodEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QFrame, QMenu
from pyte.screens import Char
from wcwidth import wcwidth

from tiller_app.window.terminal import keys
from tiller_app.window.terminal.emulator import Emulator
from tiller_app.window.terminal.keys import Key, Modifier
from tiller_app.window.terminal.painting import MARGIN_LEFT, MARGIN_TOP, Grid
from tiller_app.window.theme import colors
from tiller_app.window.widgets.buttons import add_action

FRAME_MILLISECONDS = 16
RESIZE_MILLISECONDS = 40
# xterm's private modes.
APPLICATION_CURSOR, CLICKS, DRAGS, MOVES, SGR_MOUSE, BRACKETS = 1, 1000, 1002, 1003, 1006, 2004
Place = tuple[int, int]  # a line's number, and a column


class TerminalView(QAbstractScrollArea):
    sent = Signal(bytes)  # for the program
    resized = Signal()
    selected = Signal()
    quote_pressed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Terminal")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # a steady width
        self.viewport().setCursor(Qt.CursorShape.IBeamCursor)
        self.emulator = Emulator(self._send)
        self.model = self.emulator.screen
        self._grid = Grid()
        self._anchor: Place = (0, 0)
        self._reach: Place = (0, 0)
        self._composing = ""
        self._wheel = 0.0
        self._frame = QTimer(self, singleShot=True, interval=FRAME_MILLISECONDS)
        self._frame.timeout.connect(self._show_output)
        self._settle = QTimer(self, singleShot=True, interval=RESIZE_MILLISECONDS)
        self._settle.timeout.connect(self.fit)
        self.verticalScrollBar().setRange(0, 0)

    @property
    def has_selection(self) -> bool:
        return self._anchor != self._reach

    @property
    def selection(self) -> str:
        return self.model.text(*sorted((self._anchor, self._reach))) if self.has_selection else ""

    def feed(self, output: bytes) -> None:
        was_alternate = self.model.is_alternate
        self.emulator.feed(output)
        if self.model.is_alternate != was_alternate:
            self.select((0, 0), (0, 0))
        if not self._frame.isActive():
            self._frame.start()

    def fit(self) -> None:
        lines = max(2, (self.viewport().height() - 2 * MARGIN_TOP) // self._grid.height)
        columns = max(10, int((self.viewport().width() - MARGIN_LEFT) / self._grid.width))
        if self.isVisible() and (lines, columns) != (self.model.lines, self.model.columns):
            self.model.resize(lines, columns)
            self.select((0, 0), (0, 0))
            self._show_output()
            self.resized.emit()

    def select(self, anchor: Place, reach: Place) -> None:
        self._anchor, self._reach = anchor, reach
        self.viewport().update()
        self.selected.emit()

    def select_all(self) -> None:
        model = self.model
        self.select((model.first, 0), (model.scrolled + model.lines - 1, model.columns))

    def copy(self) -> None:
        if text := self.selection:
            QApplication.clipboard().setText(text)

    def paste(self) -> None:
        self._type(keys.pasted(QApplication.clipboard().text(), bracketed=self.model.has(BRACKETS)))

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent):
            if event.type() == QEvent.Type.ShortcutOverride:
                if keys.sent_by(event) or self._edit_key(event):
                    event.accept()
                    return True
            elif event.type() == QEvent.Type.KeyPress:  # Qt would move the focus at Tab
                self.keyPressEvent(event)
                return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        bar, is_shifted = self.verticalScrollBar(), event.modifiers() == Modifier.ShiftModifier
        if edit := self._edit_key(event):
            {"C": self.copy, "V": self.paste, "A": self.select_all}[edit]()
        elif is_shifted and event.key() in (Key.Key_PageUp, Key.Key_PageDown):
            step = -bar.pageStep() if event.key() == Key.Key_PageUp else bar.pageStep()
            bar.setValue(bar.value() + step)
        elif event.spontaneous():  # the Edit menu's Undo must not suspend a program
            self._type(keys.sent_by(event, application_cursor=self.model.has(APPLICATION_CURSOR)))

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = event.preeditString()
        self._type(event.commitString())
        self.viewport().update()

    def inputMethodQuery(self, query: Qt.InputMethodQuery) -> Any:
        if query == Qt.InputMethodQuery.ImCursorRectangle:
            return self._grid.area(self.model.cursor.y, self.model.cursor.x)
        return super().inputMethodQuery(query)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and not self._report(event, 0):
            place = self._place(event.position())
            extends = event.modifiers() & Modifier.ShiftModifier and self.has_selection
            self.select(self._anchor if extends else place, place)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton and not self._report(event, 32):
            y, bar = event.position().y(), self.verticalScrollBar()
            bar.setValue(bar.value() + (y > self.viewport().height()) - (y < 0))
            self.select(self._anchor, self._place(event.position()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._report(event, 0, "m")

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._report(event, 0):
            number, x = self._place(event.position())
            letters = "".join(cell.data[:1] or "w" for cell in self.model.line(number).cells)
            for word in re.finditer(r"[^\s\"'()\[\]{}<>,;|]+", letters):
                if word.start() <= x <= word.end():
                    self.select((number, word.start()), (number, word.end()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._wheel += event.pixelDelta().y() / self._grid.height or event.angleDelta().y() / 40
        lines = int(self._wheel)
        self._wheel -= lines
        for _ in range(abs(lines)):
            if self._report(event, 64 + (lines < 0)):
                continue
            if self.model.is_alternate:
                start = "\x1bO" if self.model.has(APPLICATION_CURSOR) else "\x1b["
                self._send(start + "AB"[lines < 0])
            else:
                bar = self.verticalScrollBar()
                bar.setValue(bar.value() + (1 if lines < 0 else -1))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        add_action(menu, "Add to Prompt", self.quote_pressed.emit).setEnabled(self.has_selection)
        add_action(menu, "Copy", self.copy).setEnabled(self.has_selection)
        add_action(menu, "Paste", self.paste)
        add_action(menu, "Select All", self.select_all)
        menu.popup(event.globalPos())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._settle.start()

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        model, grid, top = self.model, self._grid, self._top
        start, end = sorted((self._anchor, self._reach))
        (tint := QColor(colors().accent)).setAlphaF(0.25)
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), QColor(colors().base))
            for y in range(model.lines):
                grid.paint(painter, y, model.line(number := top + y).cells)
                if start != end and start[0] <= number <= end[0]:
                    left = start[1] if number == start[0] else 0
                    right = end[1] if number == end[0] else model.columns
                    painter.fillRect(grid.area(y, left, right - left), tint)
            self._paint_cursor(painter, model.scrolled + model.cursor.y - top)

    @property
    def _top(self) -> int:
        """The bar counts from the oldest line, which in a flood is newer at each frame."""
        bar = self.verticalScrollBar()
        return self.model.scrolled if bar.value() == bar.maximum() else bar.value()

    def _paint_cursor(self, painter: QPainter, y: int) -> None:
        x = min(self.model.cursor.x, self.model.columns - 1)
        if self._composing:
            texts = [t for char in self._composing for t in (char, "")[: max(wcwidth(char), 1)]]
            self._grid.paint(painter, y, tuple(Char(text, reverse=True) for text in texts), x)
        elif not self.model.cursor.hidden and y < self.model.lines:
            area = self._grid.area(y, x).adjusted(0, 1, 0, -1)
            if not self.model.is_alternate:
                area.setWidth(2)
            ink = QColor(colors().text if self.hasFocus() else colors().faint)
            ink.setAlphaF(0.45 if self.model.is_alternate else 1)
            painter.fillRect(area, ink)

    def _show_output(self) -> None:
        bar = self.verticalScrollBar()
        follows = bar.value() == bar.maximum()
        bar.setRange(self.model.first, self.model.scrolled)
        bar.setPageStep(self.model.lines)
        if follows:
            bar.setValue(bar.maximum())
        self.viewport().update()

    def _edit_key(self, event: QKeyEvent) -> str:
        """C, V or A, if it copies, pastes or selects all."""
        standard = QKeySequence.StandardKey
        for letter, key in {
            "C": standard.Copy,
            "V": standard.Paste,
            "A": standard.SelectAll,
        }.items():
            is_from_menu = event.type() == QEvent.Type.KeyPress and not event.spontaneous()
            if is_from_menu and event.matches(key):
                return letter
        chord = Modifier.ControlModifier
        if not keys.IS_MAC:
            chord |= Modifier.ShiftModifier
        is_edit = event.modifiers() == chord and event.key() in map(ord, "CVA")
        return chr(event.key()) if is_edit else ""

    def _type(self, text: str) -> None:
        if text:
            self.select((0, 0), (0, 0))
            self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())
            self._send(text)

    def _send(self, text: str) -> None:
        self.sent.emit(text.encode(errors="replace"))

    def _place(self, point: QPointF) -> Place:
        """The nearest gap between two cells."""
        y = min(max(int(point.y() - MARGIN_TOP) // self._grid.height, 0), self.model.lines - 1)
        x = round((point.x() - MARGIN_LEFT) / self._grid.width)
        return self._top + y, min(max(x, 0), self.model.columns)

    def _report(self, event: QMouseEvent | QWheelEvent, button: int, end: str = "M") -> bool:
        """Whether the program takes the mouse. Shift keeps it for selecting."""
        has = self.model.has
        is_wanted = has(SGR_MOUSE) and any(map(has, (CLICKS, DRAGS, MOVES)))
        if not is_wanted or event.modifiers() & Modifier.ShiftModifier:
            return False
        if button != 32 or has(DRAGS) or has(MOVES):
            number, x = self._place(event.position() - QPointF(self._grid.width / 2, 0))
            self._send(f"\x1b[<{button};{x + 1};{number - self._top + 1}{end}")
        return True
