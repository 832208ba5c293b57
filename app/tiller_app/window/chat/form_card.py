"""An agent's questions as a form. What is entered survives scrolling away."""

from functools import partial

from PySide6.QtWidgets import QAbstractButton, QCheckBox, QLineEdit, QRadioButton, QWidget

from tiller.base.phrases import clipped
from tiller.errors import UsageError
from tiller.model.events import Field, Question
from tiller.turn.conversation import forms
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.request_cards import LONGEST_LABEL
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.row import Row
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.frames import Card
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import Label, literal, tooltip


class FormCard(Row):
    def __init__(self, entry: Entry[Question], actions: ChatActions) -> None:
        super().__init__()
        self._question, self._actions = entry.event, actions
        fields = entry.event.fields
        entry.entered = self._entered = entry.entered or {f.id: f.default for f in fields}
        self._problem = Label(role="bad", wrap=True)
        card = Card(
            Label(clipped(entry.event.text, LONGEST_LABEL), "strong", wrap=True, selectable=True),
            *map(self._part, fields),
            row(
                Button("Answer", self._answer, "primary"),
                Button("Decline", partial(actions.fill.emit, entry.event.id, None)),
                self._problem,
                STRETCH,
            ),
            tone="warning",
        )
        column(card, on=self)
        self._problem.setMinimumWidth(180)
        if first := self.findChild(QAbstractButton if fields[0].options else QLineEdit):
            self.setFocusProxy(first)

    def _part(self, field: Field) -> QWidget:
        part = QWidget()
        title = clipped(field.title, LONGEST_LABEL) + " (required)" * field.required
        lines = column(Label(title, wrap=True), on=part, spacing=4, margins=(0, 2, 0, 2))
        if field.description:
            add(lines, Label(clipped(field.description, LONGEST_LABEL), "small", wrap=True))
        if not field.options:
            add(lines, self._box(field))
        for option in field.options:
            kind = QCheckBox if field.kind == "several" else QRadioButton
            button = kind(literal(option.label), part)
            button.setAutoExclusive(False)  # so that a second click takes the answer back
            button.setMinimumWidth(1)
            button.setToolTip(tooltip(option.label))
            button.setChecked(option.value in self._entered[field.id])
            button.toggled.connect(partial(self._pick, field, part, button))
            add(lines, button)
            if option.description:
                about = Label(clipped(option.description, LONGEST_LABEL), "small", wrap=True)
                about.setContentsMargins(24, 0, 0, 0)
                add(lines, about)
        return part

    def _box(self, field: Field) -> QLineEdit:
        box = QLineEdit("".join(self._entered[field.id]))
        box.setAccessibleName(field.title)
        if field.is_secret:
            box.setEchoMode(QLineEdit.EchoMode.Password)
        box.textChanged.connect(lambda text: self._entered.update({field.id: [text]}))
        box.returnPressed.connect(self._answer)
        return box

    def _pick(self, field: Field, part: QWidget, button: QAbstractButton, is_on: bool) -> None:
        buttons = list(part.findChildren(QAbstractButton))
        if is_on and field.kind != "several":
            for other in (other for other in buttons if other is not button):
                other.setChecked(False)
        pairs = zip(field.options, buttons, strict=True)
        self._entered[field.id] = [option.value for option, each in pairs if each.isChecked()]

    def _answer(self) -> None:
        try:
            values = forms.read_all(self._question.fields, self._entered)
        except UsageError as error:
            self._problem.setText(clipped(str(error), 200))
            return
        self._actions.fill.emit(self._question.id, values)
