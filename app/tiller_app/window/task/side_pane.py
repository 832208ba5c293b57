"""The pane beside the chat: a task's changes, files and decisions, and a terminal below."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QMargins, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from tiller.base.formatting import sentence_case
from tiller.decide import receipt_text
from tiller.model.events import Plan, PlanEntry, Result
from tiller.model.receipt import Receipt
from tiller_app.window import statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.authored_rows import EvidenceRow
from tiller_app.window.chat.fold import FoldLine
from tiller_app.window.chat.step_rows import PlanLine
from tiller_app.window.chat.transcript import Entry, Transcript
from tiller_app.window.commands import keys_of
from tiller_app.window.review.pane import ChangesPane
from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.items import Item
from tiller_app.window.rows.mentions import Mention
from tiller_app.window.rows.row_list import Row, RowList
from tiller_app.window.widgets.buttons import IconButton, Segmented
from tiller_app.window.widgets.layouts import STRETCH, Header, column, row
from tiller_app.window.widgets.text import Label, Pill, tooltip

if TYPE_CHECKING:
    from tiller_app.window.files.pane import FilesPane

_ICONS_WIDTH = 96  # with the margins of the header
_NOTHING_YET = {
    "changes": "",
    "files": "",
    "decisions": "Each decision in this task appears here, with its receipt.",
    "plan": "The agent has made no plan.",
    "evidence": "What the task captures appears here.",
}


class _Step(Item):
    entry: PlanEntry


class SidePane(QWidget):
    close_pressed = Signal()
    widen_pressed = Signal()
    needed = Signal()  # it has something to show

    def __init__(self, actions: ChatActions) -> None:
        super().__init__()
        self.setMinimumWidth(340)
        self._actions = actions
        self._transcript = Transcript()
        self._seen: tuple[int, ...] = ()
        self._plan: Plan | None = None
        self.tabs = Segmented("Side pane", {tab: tab.capitalize() for tab in _NOTHING_YET})
        self.tabs.setProperty("part", "tabs")
        self.tabs.buttons["evidence"].hide()
        self.tabs.chosen.connect(self._show_tab)
        self.changes = ChangesPane(actions.bridge)
        self.changes.counted.connect(self._show_tab)
        self.decisions = RowList("Decisions of this task", self._decision_row, follows=True)
        self.plan = RowList("Plan", lambda step: PlanLine(step.entry))
        self.evidence = RowList("Evidence", partial(EvidenceRow, actions=actions, in_chat=False))
        self.evidence.padding = QMargins(10, 10, 14, 10)
        self.decisions.padding, self.plan.padding = (
            QMargins(10, 10, 14, 10),
            QMargins(18, 16, 18, 16),
        )
        self._nothing = Label(role="muted", wrap=True)
        self._nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._nothing.setMargin(40)
        self._views = QStackedWidget()
        self._files: FilesPane | None = None
        self._workspace: Path | None = None
        self._are_names_stale = False
        self.changes.file_opened.connect(lambda path, n: self.files.show_file(Mention(path, n, n)))
        file_links().opened.connect(self._open_mention)
        file_links().wanted.connect(self._locate)
        for view in (self._nothing, self.changes, self.decisions, self.plan, self.evidence):
            self._views.addWidget(view)
        self._widen = IconButton("maximize-2", "Fill the window", self.widen_pressed.emit)
        close = IconButton("panel-right-close", "Hide", self.close_pressed.emit)
        close.setToolTip(f"Hide ({keys_of('side_pane')})")
        self._buttons = QWidget()
        self._button_row = row(STRETCH, on=self._buttons)
        self._header = Header(self.tabs, STRETCH, self._buttons, 6, self._widen, close)
        self._header.body.setContentsMargins(12, 0, 10, 0)
        self._header.body.setSpacing(2)
        self._second_line = Header()
        self._second_line.setFixedHeight(42)
        self._second_line.body.setContentsMargins(12, 0, 12, 0)
        self._second_line.hide()
        self._split = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        self._split.addWidget(self._views)
        parts = self._header, self._second_line, self._split
        column(*parts, on=self, spacing=0).setStretch(2, 1)

    @property
    def files(self) -> "FilesPane":
        from tiller_app.window.files.pane import FilesPane

        if not self._files:
            self._files = FilesPane(self._actions.bridge)
            self._views.addWidget(self._files)
            self._files.start_over(self._workspace)
            self._files.needed.connect(self._show_files)
        return self._files

    def add_button(self, button: QWidget, *, first: bool = False) -> None:
        """At the right of the tabs, or on a line below them where they leave no room."""
        self._button_row.insertWidget(1 if first else -1, button)
        self._place_buttons()

    def add_terminal(self, terminal: QWidget) -> None:
        """Below the tabs' views. It sets its own height."""
        self._split.addWidget(terminal)
        self._split.setStretchFactor(0, 1)

    def show_as_wide(self, is_wide: bool) -> None:
        if is_wide:
            self._widen.set("minimize-2", "Back beside the chat")
        else:
            self._widen.set("maximize-2", "Fill the window")

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place_buttons()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self._place_buttons()
        return super().event(event)

    def _place_buttons(self) -> None:
        wanted = self._buttons.sizeHint().width()
        fits = not wanted or self.tabs.sizeHint().width() + wanted + _ICONS_WIDTH <= self.width()
        if fits != (self._buttons.parent() is self._header):
            line = self._header if fits else self._second_line
            line.body.insertWidget(2 if fits else 0, self._buttons)
            self._second_line.setVisible(not fits)

    def show_transcript(self, transcript: Transcript) -> None:
        self._transcript = transcript
        workspace = Path(self._actions.workspace) if self._actions.workspace else None
        if workspace != self._workspace:
            self._workspace = workspace
            file_links().doubt(forget=True)
            if self._files:
                self._files.start_over(workspace)
        self.decisions.set_items(transcript.decisions)
        self.evidence.set_items(transcript.evidence)
        is_authored, evidence = self._actions.is_authored, self.tabs.buttons["evidence"]
        if is_authored and evidence.isHidden():
            self.tabs.set_value("evidence")
        elif self.tabs.value == ("plan" if is_authored else "evidence"):
            self.tabs.set_value("changes")
        evidence.setVisible(is_authored)
        self.refresh()

    def refresh(self) -> None:
        transcript = self._transcript
        if (seen := (transcript.prompts, len(transcript.results), transcript.undos)) != self._seen:
            self._seen = seen
            self.changes.source.load()
            self._are_names_stale = True
            file_links().doubt()
            if self._files:
                self._files.refresh()
        if transcript.plan is not self._plan:
            self._plan = transcript.plan
            self.plan.set_items(
                [_Step(entry, gap=8) for entry in self._plan.entries] if self._plan else []
            )
        self.decisions.changed()
        self.evidence.changed()
        self._show_tab()

    def show_changes(self, result: Result, path: str) -> None:
        self.tabs.set_value("changes")
        self.changes.show_result(result, path)
        self._show_tab()

    def go_to_changes(self) -> None:
        self.tabs.set_value("changes")
        self._show_tab()
        changes = self.changes
        target = changes.list if changes.list.items else changes.scope
        target.setFocus(Qt.FocusReason.ShortcutFocusReason)

    def _show_files(self) -> None:
        self.tabs.choose("files")
        self.needed.emit()

    def _open_mention(self, mention: Mention) -> None:
        self.files.open(mention)

    def _locate(self, names: list[str]) -> None:
        def found(paths: dict[str, list[str]]) -> None:
            if workspace == self._workspace:
                file_links().learn(paths)

        if workspace := self._workspace:
            bridge, afresh = self._actions.bridge, self._are_names_stale
            self._are_names_stale = False
            bridge.call(bridge.host.files.locate, workspace, names, afresh=afresh).then(
                found, owner=self
            )

    def _show_tab(self) -> None:
        tabs = {
            "changes": (self.changes, len(self.changes.list.files)),
            "files": (self.files if self.tabs.value == "files" else self._nothing, 0),
            "decisions": (self.decisions, len(self.decisions.items)),
            "plan": (self.plan, len(self.plan.items)),
            "evidence": (self.evidence, len(self.evidence.items)),
        }
        for tab, (_, count) in tabs.items():
            self.tabs.buttons[tab].setText(f"{tab.capitalize()} {count or ''}")
        self.tabs.buttons["plan"].setVisible(bool(self.plan.items) or self.tabs.value == "plan")
        view, count = tabs[self.tabs.value]
        self._nothing.setText(_NOTHING_YET[self.tabs.value])
        self._views.setCurrentWidget(view if count or not self._nothing.text() else self._nothing)

    def _decision_row(self, entry: Entry[Receipt]) -> Row:
        receipt = entry.event
        line = FoldLine(partial(self._actions.show_receipt.emit, receipt.id))
        line.is_open = None
        is_observed = receipt_text.is_only_observed(receipt)
        what = (
            receipt_text.label(receipt, receipt.choice)
            if is_observed
            else receipt_text.action(receipt)
        )
        line.describe(f"{sentence_case(receipt.family)} · {what}")
        line.setToolTip(tooltip(receipt_text.story(receipt)))
        row(
            line,
            Pill(*statuses.of_decision(receipt)),
            on=(made := Row()),
            spacing=2,
            margins=(0, 1, 0, 1),
        )
        return made
