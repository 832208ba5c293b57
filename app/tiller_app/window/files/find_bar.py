"""Finds words in the open file."""

from bisect import bisect_left
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from tiller_app.window.bridge import Bridge
from tiller_app.window.files.text import MAX_MATCHES, Text
from tiller_app.window.files.text_view import TextView
from tiller_app.window.widgets.buttons import IconButton
from tiller_app.window.widgets.layouts import row
from tiller_app.window.widgets.text import Label


class FindBar(QFrame):
    def __init__(self, bridge: Bridge, view: TextView) -> None:
        super().__init__()
        self._bridge, self._view = bridge, view
        self._matches: list[int] = []
        self._index = 0
        self._is_busy = False
        self.setProperty("part", "header")
        self.box = QLineEdit(placeholderText="Find")
        self.box.setAccessibleName("Find in the file")
        self._count = Label(role="small")
        row(
            *(self.box, 6, self._count),
            IconButton("chevron-up", "Previous match", partial(self.step, -1)),
            IconButton("chevron-down", "Next match", partial(self.step, 1)),
            IconButton("x", "Close Find", self._end),
            on=self,
            spacing=2,
            margins=(10, 5, 10, 6),
        )
        self.box.textChanged.connect(lambda: self.search(goes_there=True))
        self.hide()

    def begin(self) -> None:
        self.show()
        selected = self._view.selected_text()
        if 0 < len(selected) < 200 and "\n" not in selected:
            self.box.setText(selected)
        self.search(goes_there=True)
        self.box.selectAll()
        self.box.setFocus()

    def search(self, *, goes_there: bool) -> None:
        def found(text: Text, words: str, matches: list[int]) -> None:
            self._is_busy = False
            view = self._view
            if (text, words) != (view.text, self.box.text()):
                self.search(goes_there=True if words != self.box.text() else goes_there)
            elif not self.isHidden():
                at = min(view.selection) or text.start_of(view.top_line)
                self._matches, self._index = matches, bisect_left(matches, at)
                view.show_matches(matches, len(words))
                self.step(0, goes_there=goes_there)

        if not (self._is_busy or self.isHidden()):
            self._is_busy, text, words = True, self._view.text, self.box.text()
            self._bridge.in_thread(text.find, words).then(partial(found, text, words), owner=self)

    def step(self, by: int, *, goes_there: bool = True) -> None:
        if not (count := len(self._matches)):
            self._count.setText("No match" if self.box.text() else "")
            return
        self._index = (self._index + by) % count
        self._count.setText(f"{self._index + 1:,} of {count:,}{'+' * (count == MAX_MATCHES)}")
        if goes_there:
            start = self._matches[self._index]
            self._view.select(start, start + len(self.box.text()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        elif event.key() == Qt.Key.Key_Escape:
            self._end()
        else:
            super().keyPressEvent(event)

    def _end(self) -> None:
        self._view.setFocus()
        self._view.show_matches([], 0)
        self.hide()
