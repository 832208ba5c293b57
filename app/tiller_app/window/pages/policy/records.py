"""The scenarios, and the history with its way back."""

from functools import partial

from PySide6.QtWidgets import QWidget

from tiller.base.formatting import local_time, sentence_case
from tiller.record.policy.history import Entry
from tiller.record.policy.scenarios import Scenario
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.parts import Line, Note
from tiller_app.window.pages.policy.long_list import LongList
from tiller_app.window.pages.policy.reading import Standing, review_of
from tiller_app.window.pages.sections.section import Section
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.dialogs import ask_for_text
from tiller_app.window.widgets.layouts import row
from tiller_app.window.widgets.text import Label


class ScenariosTab(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        hint = "Open a receipt in Decisions, and choose Keep as scenario."
        self._list = LongList(self._line, ("No scenarios yet", hint))
        about = "The decisions that every proposal is replayed on. Deleting a task deletes its own."
        self.group("Scenarios", about, self._list)

    def show_standing(self, standing: Standing) -> None:
        self._list.show_items(standing.scenarios[::-1])

    def _line(self, scenario: Scenario) -> QWidget:
        expected = scenario.label(scenario.expect) if scenario.expect else "nothing in particular"
        hint = f"{sentence_case(scenario.family)} · expects {expected} · {scenario.id}"
        return Line(
            scenario.title, hint, Button("Remove", partial(self._remove, scenario.id), "link")
        )

    def _remove(self, id: str) -> None:
        self._bridge.run(lambda core: review_of(core).scenarios.remove(id))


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

    def show_standing(self, standing: Standing) -> None:
        id, self._approver = standing.latest_approval, standing.approver
        self._list.show_items(standing.history[::-1])
        self._back.setEnabled(id is not None)
        self._latest.setText(f"The latest approval is of {id}." if id else "No approval stands.")

    def _ask_to_roll_back(self) -> None:
        def roll_back(name: str) -> None:
            self._note.attempt(self._bridge, lambda core: review_of(core).rollback(name))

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
