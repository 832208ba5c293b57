"""The policy in force. An edit here only ever makes a proposal."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from tiller.base.formatting import sentence_case
from tiller.decide.policy import Thresholds
from tiller.errors import UsageError
from tiller.model.family import about, families
from tiller.record.policy.document import propose_text
from tiller.record.policy.history import value_text
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.parts import Field, Line, Note, Rows, TextBox
from tiller_app.window.pages.policy.reading import Standing, review_of
from tiller_app.window.pages.sections.section import Section
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, add, row
from tiller_app.window.widgets.text import Label

EDITOR_HEIGHT = 380


class RulesTab(Section):
    def __init__(self, bridge: Bridge, standing: Standing, proposed: Callable[[], object]) -> None:
        super().__init__()
        self._bridge, self._proposed = bridge, proposed
        self._standing = standing
        self._backend = standing.backend  # that the form shows
        self._fields: dict[tuple[str, str], Field] = {}  # by family and key
        self._thresholds, self._about = Rows(), Label("", "muted", wrap=True)
        self._form_note, self._text_note = Note(), Note()
        propose = Button("Propose these thresholds", self._propose_thresholds)
        self.group(
            "Thresholds", "", self._about, self._thresholds, self._form_note, row(STRETCH, propose)
        )
        self.editor = TextBox("The policy as TOML", editable=True)
        self.editor.setFixedHeight(EDITOR_HEIGHT)
        propose = Button("Propose this text", self._propose_text)
        self.group(
            "The whole policy",
            "Questions, bounds, bundles and heads too. The mode, the backend, the stages and the "
            "refusal list are in Settings, where they apply at once.",
            self.editor,
            self._text_note,
            row(STRETCH, Button("Discard edits", self._reset_text), propose),
        )
        self._reset_text()
        self._reset_form()

    def show_standing(self, standing: Standing) -> None:
        """A new version does not take away typing."""
        earlier, self._standing = self._standing, standing
        if earlier.version != standing.version:
            if not self.editor.document().isModified():
                self._reset_text()
            if not any(field.isModified() for field in self._fields.values()):
                self._reset_form()

    def _reset_text(self) -> None:
        self.editor.setPlainText(self._standing.toml)
        self._text_note.say("")

    def _reset_form(self) -> None:
        standing = self._standing
        self._backend, self._fields = standing.backend, {}
        self._about.setText(
            f"For {standing.backend}, from 0 to 1. A pick below them gives way to the fallback."
        )
        known = standing.thresholds
        names = [name for name in dict.fromkeys([*families(), *known]) if name in known]
        self._thresholds.set_rows([self._line(name, known[name]) for name in names])

    def _line(self, family: str, thresholds: Thresholds) -> QWidget:
        line = Line(sentence_case(family))
        line.title.setToolTip(about(family).purpose)
        for key in ["fit"] * bool(thresholds.fit) + ["probability", "margin"]:
            field = self._fields[family, key] = Field(
                f"{family} {key}", f"{getattr(thresholds, key)}"
            )
            field.setFixedWidth(56)
            field.setAlignment(Qt.AlignmentFlag.AlignRight)
            field.returnPressed.connect(self._propose_thresholds)
            add(line.top, Label(key.capitalize(), "small"), field)
        return line

    def _propose_thresholds(self) -> None:
        lines = []
        for (family, key), field in self._fields.items():
            if field.isModified():
                try:
                    value = float(field.text().replace(",", "."))
                except ValueError:
                    self._form_note.fail(
                        UsageError(f"The {family} {key} must be a number from 0 to 1.")
                    )
                    return
                lines.append(
                    f"families.{family}.thresholds.{value_text(self._backend)}.{key} = {value}"
                )
        if lines:
            self._propose("\n".join(lines), self._form_note, self._reset_form)
        else:
            self._form_note.say("Change a number first.")

    def _propose_text(self) -> None:
        self._propose(self.editor.toPlainText(), self._text_note, self._reset_text)

    def _propose(self, text: str, note: Note, reset: Callable[[], None]) -> None:
        def done(_: object) -> None:
            reset()
            self._proposed()

        content = text.encode(errors="replace")
        note.attempt(
            self._bridge,
            lambda core: propose_text(review_of(core), content, "The edit", "From the window."),
            done,
        )
