"""The box, the count and the buttons of a Find bar."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from tiller_app.window.widgets.buttons import IconButton
from tiller_app.window.widgets.layouts import row
from tiller_app.window.widgets.text import Label


class FindBox(QFrame):
    """A subclass says what is searched."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.box = QLineEdit(placeholderText="Find")
        self.box.setAccessibleName(name)
        self._count = Label(role="small")
        row(
            *(self.box, 6, self._count),
            IconButton("chevron-up", "Previous match", partial(self.step, -1)),
            IconButton("chevron-down", "Next match", partial(self.step, 1)),
            IconButton("x", "Close Find", self.end),
            on=self,
            spacing=2,
            margins=(10, 5, 10, 6),
        )
        self.box.textChanged.connect(lambda: self.search(goes_there=True))
        self.hide()

    def search(self, *, goes_there: bool) -> None:
        raise NotImplementedError

    def step(self, by: int) -> None:
        raise NotImplementedError

    def end(self) -> None:
        raise NotImplementedError

    def show_count(self, index: int, count: int, *, is_cut: bool = False) -> None:
        none = "No match" if self.box.text() else ""
        self._count.setText(f"{index + 1:,} of {count:,}{'+' * is_cut}" if count else none)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        elif event.key() == Qt.Key.Key_Escape:
            self.end()
        else:
            super().keyPressEvent(event)
