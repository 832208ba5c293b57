"""The dialog that starts an authored task: which one, its goal, and its inputs."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from tiller.base.formatting import sentence_case
from tiller.contracts import catalog
from tiller.contracts.catalog import InputField, fields_of
from tiller.contracts.messages import Outline
from tiller.errors import UsageError
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Field, TextBox, Tick
from tiller_app.window.pages.form import Form
from tiller_app.window.widgets.buttons import ChoiceButton, MenuButton, add_action
from tiller_app.window.widgets.dialogs import choose
from tiller_app.window.widgets.text import Label

ABOUT = "It needs no agent: the selector picks each step, and code checks the result."
IMPORTING = "Importing a task runs it, as you and outside the sandbox. Open only a file you trust."
_HOW = {"lines": "One a line.", "pairs": "One name = value a line.", "JSON": "As JSON."}
_FIXED_ROWS = 3

Input = Field | TextBox | Tick | ChoiceButton


class StartForm(Form):
    def __init__(
        self, bridge: Bridge, parent: QWidget, workspace: str, then: Callable[[Task, str], object]
    ) -> None:
        """`then` gets the run and its goal."""
        super().__init__(bridge, parent, "Run an authored task", "Run", scrolls=True)
        self._workspace, self._then = Path(workspace or Path.home()), then
        self._entries: list[catalog.Entry] = []
        self._file = Path()
        self._example = ""
        self.inputs: dict[str, tuple[InputField, Input]] = {}
        self.task = MenuButton("", self._list)
        self.task.setAccessibleDescription("Task")
        self.about = Label(role="small", wrap=True)
        self.goal = Field("Goal", hint="What the run is for, in plain words")
        self.heading.addWidget(Label(ABOUT, "muted", wrap=True))
        self.add("Task", self.task)
        self.add_hint(self.about)
        self.add("Goal", self.goal)
        self.save_button.setEnabled(False)
        self.note.attempt(bridge.in_thread(catalog.entries), self._listed)
        self.open()

    def show_file(self, file: Path) -> None:
        self._file, self.inputs = file, {}
        self.task.setText(_label(catalog.name_of(file)))
        self.about.setText("Reading the task…")
        self.save_button.setEnabled(False)
        while self.fields.rowCount() > _FIXED_ROWS:
            self.fields.removeRow(_FIXED_ROWS)
        self.note.attempt(
            self.bridge.call(self.bridge.core.outline_of, file),
            partial(self._fill, file),
            self.about.clear,
        )

    def submit(self) -> Call[Any]:
        file, workspace, goal = self._file, self._workspace, self.goal.text().strip()
        if not goal:
            raise UsageError("Give the run a goal.")
        inputs = msgspec.json.encode(self._values()).decode()
        return self.bridge.call(self.bridge.core.create_run, file, workspace, goal, inputs)

    def saved(self, outcome: Any) -> None:
        self.accept()
        self._then(*outcome)

    def _values(self) -> dict[str, Any]:
        values = {}
        for name, (field, widget) in self.inputs.items():
            if isinstance(widget, Tick):
                values[name] = widget.isChecked()
            elif (typed := _typed(widget)).strip():
                values[name] = field.read(typed)
            elif field.required:
                raise UsageError(f"{_label(name)} is needed.")
        return values

    def _listed(self, entries: list[catalog.Entry]) -> None:
        self._entries = entries
        self.show_file(catalog.SHIPPED / "counter.py")

    def _list(self, menu: QMenu) -> None:
        for entry in self._entries:
            name, file = _label(entry.name), Path(entry.file)
            show = partial(self.show_file, file)
            add_action(menu, name, show, checked=file == self._file, tip=entry.description)
        menu.addSeparator()
        add_action(menu, "Open a Task File…", self._ask_for_file)

    def _ask_for_file(self) -> None:
        def warn(name: str) -> None:
            show = partial(self.show_file, file := Path(name))
            choose(self, f"Import {file.name}?", IMPORTING, ("Import", show, "primary"))

        dialog = QFileDialog(self, "Open a task file", str(self._workspace), "*.py")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.fileSelected.connect(warn)
        dialog.open()

    def _fill(self, file: Path, outline: Outline) -> None:
        if file != self._file or self.save_button.isEnabled():  # a later choice, or the same twice
            return
        self.about.setText(" ".join(outline.description.partition("\n\n")[0].split()))
        if self.goal.text() == self._example:
            self.goal.setText(outline.example_goal)
        self._example = outline.example_goal
        for field in fields_of(outline.inputs):
            self.inputs[field.name] = field, (widget := _widget(field))
            hint = f"{field.description} {_HOW.get(field.shape, '')}".strip()
            self.add("" if isinstance(widget, Tick) else _label(field.name), widget, hint)
        self.save_button.setEnabled(True)


def _widget(field: InputField) -> Input:
    name = _label(field.name)
    if field.shape == "true or false":
        return Tick(name, bool(field.default))
    if field.options:
        button = ChoiceButton(name, {option: option for option in field.options})
        button.set_value(field.default or field.options[0])
        return button
    if field.shape in _HOW:
        box = TextBox(name, "", editable=True)
        box.setFixedHeight(58)
        return box
    if field.default not in (None, ""):
        return Field(name, hint=str(field.default))
    return Field(name, hint="" if field.required else "Optional")


def _typed(widget: Field | TextBox | ChoiceButton) -> str:
    if isinstance(widget, ChoiceButton):
        return widget.value
    return widget.text() if isinstance(widget, Field) else widget.toPlainText()


def _label(name: str) -> str:
    return re.sub(r"(?i)\b(api|id|url)\b", lambda word: word[0].upper(), sentence_case(name))
