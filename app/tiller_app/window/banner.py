"""A message across the top of the window."""

from PySide6.QtWidgets import QWidget

from tiller.base.formatting import clipped
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import Card, column, row
from tiller_app.window.widgets.text import Label


class Banner(QWidget):
    """A standing problem goes when it is cured, and an error when it is dismissed."""

    def __init__(self) -> None:
        super().__init__()
        self._problem = self._error = ""
        self.words = Label(wrap=True, selectable=True)
        self._dismiss = Button("Dismiss", self.dismiss)
        column(Card(row(self.words, self._dismiss), tone="bad"), on=self, margins=(12, 10, 12, 2))
        self.setAccessibleName("Problem")
        self.hide()

    def show_problem(self, text: str) -> None:
        if self._error == self._problem:
            self._error = ""
        self._problem = text
        self._show()

    def show_error(self, text: str) -> None:
        self._error = text
        self._show()

    def dismiss(self) -> None:
        self.show_error("")

    def _show(self) -> None:
        messages = dict.fromkeys(filter(None, [self._problem, self._error]))
        self.words.setText(clipped("\n".join(messages), 1500))
        self._dismiss.setVisible(self._error not in ("", self._problem))
        self.setVisible(bool(messages))
