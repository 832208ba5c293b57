"""The Policy page: the rules in force, the scenarios and the history."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from tiller.base.formatting import local_time, sentence_case
from tiller.errors import UsageError
from tiller.host.policy import Entry, PolicyOverview, Scenario, Thresholds, value_text
from tiller.model.family import about, families
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import (
    Field,
    Line,
    LongList,
    Note,
    Ordered,
    Rows,
    Scroller,
    Section,
    TextBox,
)
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.proposals import ReviewTab
from tiller_app.window.widgets.buttons import Button, Segmented
from tiller_app.window.widgets.dialogs import ask_for_text
from tiller_app.window.widgets.layouts import STRETCH, Header, add, column, row
from tiller_app.window.widgets.text import Label

TABS = {"review": "Review", "rules": "In force", "scenarios": "Scenarios", "history": "History"}
WIDTH_WITH_VERSION = 560
EDITOR_HEIGHT = 380


class PolicyPage(Ordered):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._tabs: list[ReviewTab | RulesTab | ScenariosTab | HistoryTab] = []
        self.tabs, self._stack = Segmented("Section", TABS), QStackedWidget()
        self.tabs.chosen.connect(self.show_tab)
        self.version = Label("", "code", selectable=True)
        self.version.setToolTip(
            "The version in force. Each receipt names the one that it was made under."
        )
        header = Header(Label("Policy", "title"), self.version, STRETCH, self.tabs)
        column(header, self._stack, on=self, spacing=0)
        ask = partial(bridge.call, bridge.host.policy.overview)
        live = LiveQuery(self, bridge, ask, self._show, unsignalled=True)
        bridge.policy_changed.connect(live.soon)
        bridge.memos_changed.connect(live.soon)  # a replay's result
        bridge.settings_changed.connect(live.soon)  # the backend and the approver

    def show_tab(self, name: str) -> None:
        self.tabs.set_value(name)
        self._stack.setCurrentIndex(list(TABS).index(name))

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.setFocus()  # or the first tab would get it, and look chosen

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.version.setVisible(self.width() >= WIDTH_WITH_VERSION)

    def _show(self, now: PolicyOverview) -> None:
        if not self._tabs:
            bridge = self._bridge
            rules = RulesTab(bridge, now, lambda: self.show_tab("review"))
            self._tabs = [ReviewTab(bridge), rules, ScenariosTab(bridge), HistoryTab(bridge)]
            for title, tab in zip(TABS.values(), self._tabs, strict=True):
                self._stack.addWidget(Scroller(title, tab))
            self.show_tab(self.tabs.value)
        self.version.setText(now.version)
        for tab in self._tabs:
            tab.show_overview(now)


class ScenariosTab(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        hint = "Open a receipt in Decisions, and choose Keep as scenario."
        self._list = LongList(self._line, ("No scenarios yet", hint))
        about = "The decisions that every proposal is replayed on. Deleting a task deletes its own."
        self.group("Scenarios", about, self._list)

    def show_overview(self, overview: PolicyOverview) -> None:
        self._list.show_items(overview.scenarios[::-1])

    def _line(self, scenario: Scenario) -> QWidget:
        expected = scenario.label(scenario.expect) if scenario.expect else "nothing in particular"
        hint = f"{sentence_case(scenario.family)} · expects {expected} · {scenario.id}"
        return Line(
            scenario.title, hint, Button("Remove", partial(self._remove, scenario.id), "link")
        )

    def _remove(self, id: str) -> None:
        self._bridge.call(self._bridge.host.policy.remove_scenario, id)


class HistoryTab(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._list, self._note = LongList(_entry_line), Note()
        self._approver = ""
        self._back = Button("Roll back…", self._ask_to_roll_back)
        self._latest = Label("", "muted", wrap=True)
        about = "The latest first. It is part of the receipts' hash chain."
        top = row(self._latest, self._back)
        top.setStretch(0, 1)
        self.group("History", about, top, self._note, self._list)

    def show_overview(self, overview: PolicyOverview) -> None:
        id, self._approver = overview.latest_approval, overview.approver
        self._list.show_items(overview.history[::-1])
        self._back.setEnabled(id is not None)
        self._latest.setText(f"The latest approval is of {id}." if id else "No approval stands.")

    def _ask_to_roll_back(self) -> None:
        def roll_back(name: str) -> None:
            self._note.attempt(self._bridge.call(self._bridge.host.policy.rollback, name))

        detail = (
            "The rules from before it apply to the next decision. It is recorded under this name."
        )
        ask_for_text(
            self, "Roll back the latest approval?", detail, self._approver, "Roll back", roll_back
        )


def _entry_line(entry: Entry) -> QWidget:
    lines = [f"{local_time(entry.time)} · {entry.actor}. {entry.note}".strip()]
    lines += [change.in_words() for change in entry.changes]
    return Line(entry.headline, "\n".join(lines), Label(entry.version, "code", selectable=True))


class RulesTab(Section):
    def __init__(
        self, bridge: Bridge, overview: PolicyOverview, proposed: Callable[[], object]
    ) -> None:
        super().__init__()
        self._bridge, self._proposed = bridge, proposed
        self._overview = overview
        self._backend = overview.backend  # that the form shows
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

    def show_overview(self, overview: PolicyOverview) -> None:
        """A new version does not take away typing."""
        earlier, self._overview = self._overview, overview
        if earlier.version != overview.version:
            if not self.editor.document().isModified():
                self._reset_text()
            if not any(field.isModified() for field in self._fields.values()):
                self._reset_form()

    def _reset_text(self) -> None:
        self.editor.setPlainText(self._overview.toml)
        self._text_note.say("")

    def _reset_form(self) -> None:
        overview = self._overview
        self._backend, self._fields = overview.backend, {}
        self._about.setText(
            f"For {overview.backend}, from 0 to 1. A pick below them gives way to the fallback."
        )
        known = overview.thresholds
        names = [name for name in dict.fromkeys([*families(), *known]) if name in known]
        self._thresholds.set_rows([self._line(name, known[name]) for name in names])

    def _line(self, family: str, thresholds: Thresholds) -> QWidget:
        line = Line(sentence_case(family))
        line.title.setToolTip(about(family).purpose)
        keys = ("fit", "probability", "margin") if thresholds.fit else ("probability", "margin")
        for key in keys:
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
        propose = self._bridge.host.policy.propose
        note.attempt(self._bridge.call(propose, content, "The edit", "From the window."), done)
