"""A dialog that lists files before it acts on them, and stays open with the error if that fails."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QDialog, QWidget
from shiboken6 import isValid

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import cut
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import Label

WIDTH = 540
T = TypeVar("T")


class ListingDialog(QDialog):
    def __init__(
        self, bridge: Bridge, parent: QWidget, title: str, verb: str, make: Callable[[Any], Row]
    ) -> None:
        super().__init__(parent.window())
        self._bridge = bridge
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Tiller")
        self.heading = Label(title, "title")
        self.detail = Label("Looking at the files…", "muted", wrap=True)
        self.list = TextBox("Files", make_row=make)
        self._error, self._output = Label(role="bad", wrap=True), TextBox("Output")
        self.go = Button(verb, self._go, "primary")
        cancel = Button("Cancel", self.reject)
        for button in (self.go, cancel):
            button.setAutoDefault(False)
        self.body = column(
            *(self.heading, self.detail, self.list, self._error, self._output, STRETCH),
            row(STRETCH, cancel, self.go),
            on=self,
            spacing=10,
            margins=20,
        )
        self._say("")
        cancel.setFocus()

    def look(self) -> None:
        """List the files as they are now, and enable `go` if there is something to do."""
        raise NotImplementedError

    def act(self) -> Call[Any]:
        raise NotImplementedError

    def ask(self, call: Call[T], then: Callable[[T], object]) -> None:
        self.go.setEnabled(False)
        call.then(then, self._cannot_look, owner=self)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Polish):
            self.resize(WIDTH, self.heightForWidth(WIDTH))
        return super().event(event)

    def _go(self) -> None:
        self.go.setEnabled(False)
        self._say("")

        def failed(error: TillerError) -> None:
            if isValid(self) and self.isVisible():
                self._say(str(error))
                self.look()
            else:
                self._bridge.error.emit(str(error))

        self.act().then(self._done, failed)

    def _done(self, _: object) -> None:
        self.accept()

    def _cannot_look(self, error: TillerError) -> None:
        self.detail.setText("Nothing was changed.")
        self._say(str(error))

    def _say(self, error: str) -> None:
        first, _, output = error.partition("\n")
        self._error.setText(visible(first))
        self._error.setVisible(bool(first))
        self._output.show_items(cut(output, "plain"))
        self._output.setVisible(bool(output))
