"""Cards for permission requests, questions and forms. None takes the keyboard by itself."""

from functools import partial
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QAbstractButton, QCheckBox, QLineEdit, QRadioButton, QWidget

from tiller.base.formatting import clipped
from tiller.errors import UsageError
from tiller.model.events import Field, Permission, Question
from tiller.turn import forms
from tiller_app import wording
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import INDENT, marked
from tiller_app.window.chat.step_rows import with_edits
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.commands import keys_of
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import cut
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, literal, one_line, tooltip

LONGEST_LABEL = 4000  # characters
# A new card can appear under the pointer, and must not take the second half of a double click.
ARMING_MS = 400

ELSEWHERE = "Answer this in the terminal that runs the task."


class PermissionCard(Row):
    def __init__(self, entry: Entry[Permission], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions = entry, actions
        request, call = entry.event, entry.event.call
        sandbox = request.sandbox or ""
        ask = wording.permission_question(call)
        card = Card(
            row(
                Label(ask, "strong"),
                STRETCH,
                ElidedLabel(sandbox[:1].upper() + sandbox[1:], "small"),
            ),
            tone="warning",
        )
        column(card, on=self)
        self.setAccessibleName(f"{ask} {one_line(wording.call_subject(call))}")
        self._boxes: list[TextBox] = []
        self._describe(card)
        self._more = Label("There is more than fits here. Scroll to read all of it.", "warning")
        add(card.body, self._more)
        self._more.hide()
        if request.reason:
            add(card.body, Label(clipped(request.reason, LONGEST_LABEL), "small", wrap=True))
        if actions.is_read_only:
            add(card.body, Label(ELSEWHERE, "muted", wrap=True))
        else:
            if request.rule:
                kept = visible(wording.always_scope(request.rule))
                add(card.body, Label(kept, "small", wrap=True))
            add(card.body, self._choices(), self._denial())
            self._show_note(entry.draft is not None)
            self._buttons.setEnabled(entry.is_armed)
            QTimer.singleShot(ARMING_MS, self, self._arm)

    def allow(self, *, always: bool = False) -> None:
        if self._entry.is_armed and always and self._entry.event.offers_edits:
            self._actions.allow_edits.emit(self._entry.event.id)
        elif self._entry.is_armed and (not always or self._entry.event.rule):
            self._actions.reply.emit(self._entry.event.id, True, always, "")

    def begin_denial(self) -> None:
        self._show_note(True)
        self.note.setFocus()

    def _arm(self) -> None:
        self._entry.is_armed = True
        self._buttons.setEnabled(True)

    def _describe(self, card: Card) -> None:
        call = self._entry.event.call
        short = partial(self._actions.short_path, workspace=self._entry.event.workspace)
        paths = dict.fromkeys([*call.paths, *(diff.path for diff in call.diffs)])
        if call.command:
            lines = [call.command]
        else:
            lines = ["" if call.diffs else call.title, *map(short, paths), call.input]
        text = "\n".join(filter(None, lines))
        if call.diffs and len(text) < 80:
            add(card.body, Label(visible(text), "mono", wrap=True, selectable=True))
        elif text:
            add(card.body, self._box("What is asked"))
            self._boxes[-1].show_items(cut(text, "plain"))
        if call.cwd and short(call.cwd) != ".":
            add(card.body, Label(f"In {visible(short(call.cwd))}", "small", wrap=True))
        if call.diffs:
            add(card.body, box := self._box("The edit"))
            with_edits(
                self._entry,
                call.diffs,
                self._actions.bridge,
                self,
                lambda edits: box.show_items(edits.pieces),
            )

    def _box(self, name: str) -> TextBox:
        self._boxes.append(box := TextBox(name))
        box.laid_out.connect(self._tell_if_cut_off)
        return box

    def _tell_if_cut_off(self) -> None:
        self._more.setVisible(any(box.bar.maximum() for box in self._boxes))

    def _choices(self) -> QWidget:
        self._buttons = QWidget()
        buttons = row(once := Button("Allow once", self.allow, "primary"), on=self._buttons)
        once.setToolTip(keys_of("allow"))
        if self._entry.event.rule or self._entry.event.offers_edits:
            name = wording.ALLOW_EDITS if self._entry.event.offers_edits else "Always allow"
            always = Button(name, partial(self.allow, always=True))
            always.setToolTip(keys_of("always"))
            add(buttons, always)
        add(buttons, deny := Button("Deny…", self.begin_denial), STRETCH)
        deny.setToolTip(keys_of("deny"))
        return self._buttons

    def _denial(self) -> QWidget:
        self._note_line = QWidget()
        self.note = draft_box(self._entry, "Tell the agent why, or what to do instead (optional)")
        self.note.returnPressed.connect(self._deny)
        row(
            self.note,
            Button("Deny", self._deny, "danger"),
            Button("Back", partial(self._show_note, False)),
            on=self._note_line,
        )
        return self._note_line

    def _show_note(self, is_shown: bool) -> None:
        if self.isVisible() and (chat := self.parentWidget()):
            chat.setFocus()
        self._entry.draft = self.note.text() if is_shown else None
        self._buttons.setVisible(not is_shown)
        self._note_line.setVisible(is_shown)

    def _deny(self) -> None:
        self._actions.reply.emit(self._entry.event.id, False, False, self.note.text().strip())


class SettledRow(Row):
    def __init__(self, request: Permission, actions: ChatActions) -> None:
        super().__init__()
        marks = {"allowed": ("check", "good"), "denied": ("ban", "bad")}
        ruling = Label(wording.ruling(request), "muted")
        subject = ElidedLabel(visible(wording.call_subject(request.call)[:LONGEST_LABEL]), "code")
        head = marked(*marks.get(request.state, ("minus", "muted")), ruling, 3, subject, STRETCH)
        lines = column(head, on=self, spacing=3)
        reason = wording.ruling_reason(request)
        if request.state == "denied" and reason:
            add(lines, row(INDENT, Label(clipped(reason, LONGEST_LABEL), "small", wrap=True)))


class QuestionCard(Row):
    def __init__(self, entry: Entry[Question], actions: ChatActions) -> None:
        super().__init__()
        question = entry.event
        self._id, self._actions = question.id, actions
        words = Label(clipped(question.text, LONGEST_LABEL), "strong", wrap=True, selectable=True)
        card = Card(words, tone="warning" if question.state == "pending" else "neutral")
        column(card, on=self)
        if question.state != "pending":
            answer = wording.answer(question)
            add(card.body, Label(clipped(answer, LONGEST_LABEL), "muted", wrap=True))
        elif actions.is_read_only:
            add(card.body, Label(ELSEWHERE, "muted", wrap=True))
        else:
            for option in question.options:
                button = Button(one_line(option, 90), partial(self._answer, option))
                button.setToolTip(tooltip(option))
                button.setMinimumWidth(1)
                add(card.body, row(button, STRETCH))
            self.note = draft_box(
                entry, "Or answer in your own words" if question.options else "Your answer"
            )
            self.note.returnPressed.connect(self._answer_as_typed)
            add(card.body, row(self.note, Button("Answer", self._answer_as_typed, "primary")))

    def _answer_as_typed(self) -> None:
        if text := self.note.text().strip():
            self._answer(text)

    def _answer(self, text: str) -> None:
        self._actions.reply.emit(self._id, False, False, text)


def draft_box(entry: Entry[Any], hint: str) -> QLineEdit:
    """Keeps its text in the entry, since the row is destroyed when it scrolls out of view."""
    box = QLineEdit(entry.draft or "")
    box.setPlaceholderText(hint)
    box.setAccessibleName(hint)
    box.textChanged.connect(partial(setattr, entry, "draft"))
    return box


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
        title = clipped(field.title, LONGEST_LABEL) + (" (required)" if field.required else "")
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
