"""A dialog that stays open until its fields are saved, and parsers for what is typed in them."""

import math
import shlex
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QScrollArea, QWidget

from tiller.errors import UsageError
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Note, order_tabs
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, one_line

TIERS = {"strong": "Strong", "cheap": "Cheap"}
WIDTH = 560
MAX_NUMBER = 10**9


class _Scrolling(QScrollArea):
    """As tall as its fields, while the screen has room."""

    def __init__(self, fields: QFormLayout) -> None:
        super().__init__(widgetResizable=True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._fields = fields
        fields.setContentsMargins(0, 0, 0, 0)
        (content := QWidget()).setLayout(fields)
        self.setWidget(content)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            wanted = max(
                self._fields.heightForWidth(WIDTH - 40), self._fields.minimumSize().height()
            )
            self.setFixedHeight(min(wanted, self.screen().availableSize().height() - 220))
        return super().eventFilter(watched, event)


class Form(QDialog):
    def __init__(
        self, bridge: Bridge, parent: QWidget, title: str, verb: str, *, scrolls: bool = False
    ) -> None:
        """`scrolls` is for any number of fields."""
        super().__init__(parent.window())
        self.bridge = bridge
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(one_line(title))
        self.fields = QFormLayout(horizontalSpacing=14, verticalSpacing=5)
        self.note = Note()
        self.save_button = Button(verb, self._save, "primary")
        self.save_button.setDefault(True)
        cancel = Button("Cancel", self.reject)
        cancel.setAutoDefault(False)
        self.buttons = row(STRETCH, cancel, self.save_button)
        self.heading = column(Label(title, "title", wrap=True), spacing=4)
        fields = _Scrolling(self.fields) if scrolls else self.fields
        column(
            self.heading, fields, self.note, STRETCH, self.buttons, on=self, spacing=14, margins=20
        )

    def add(self, name: str, field: QWidget, hint: str = "") -> None:
        label = ElidedLabel(name)
        label.setBuddy(field)
        label.setFixedHeight(29 if name else 1)
        label.setMinimumWidth(96)
        label.setMaximumWidth(180)
        self.fields.addRow(label, field)
        if not self.focusWidget() and field.isEnabled():
            field.setFocus()
        if hint:
            self.add_hint(Label(hint, "small", wrap=True))

    def add_hint(self, hint: Label) -> None:
        hint.setContentsMargins(0, 0, 0, 7)  # nearer to its own field than to the next
        self.fields.addRow(Label(), hint)

    def submit(self) -> Call[Any]:
        """Start saving the fields as they are. Raises UsageError for one that cannot be read."""
        raise NotImplementedError

    def saved(self, outcome: Any) -> None:
        """With what the call returned."""
        self.accept()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Polish):
            self.resize(WIDTH, self.heightForWidth(WIDTH))  # rows and notes come and go
        return super().event(event)

    def focusNextPrevChild(self, forward: bool) -> bool:
        order_tabs(self)
        return super().focusNextPrevChild(forward)

    def _save(self) -> None:
        try:
            call = self.submit()
        except UsageError as error:
            self.note.fail(error)
            return
        self.save_button.setEnabled(False)
        self.note.attempt(call, self.saved, lambda: self.save_button.setEnabled(True))


def parse_number(text: str, *, whole: bool) -> float:
    try:
        value = float(text.strip().removeprefix("$"))
    except ValueError:
        value = math.nan
    if not 0 < value <= MAX_NUMBER or (whole and not value.is_integer()):
        kind = "a whole number, such as 200," if whole else "a number, such as 2.5,"
        raise UsageError(f"Type {kind} above 0 and at most {MAX_NUMBER:,}.")
    return int(value) if value.is_integer() else value


def parse_command(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"The command cannot be read: {str(error).lower()}.") from error


def parse_environment(text: str) -> dict[str, str]:
    variables = {}
    for line in filter(str.strip, text.splitlines()):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not (equals and name.isidentifier()):
            raise UsageError("Write each variable as NAME=value, one a line.")
        variables[name] = value
    return variables


def parse_variable_name(text: str) -> str | None:
    if (name := text.strip().removeprefix("$")) and not name.isidentifier():
        raise UsageError("Give the variable's name, such as MY_KEY, and not the key itself.")
    return name or None


def keychain_advice(problem: str, variable: str | None) -> str:
    return f"{problem.partition('. ')[0]}. Set {variable} in your environment, then restart Tiller."
