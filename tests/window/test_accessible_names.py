"""Walks every screen, and reads each control's name as a screen reader would."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QLineEdit,
    QTableView,
    QWidget,
)

from support.acp_rig import ANSWERED, END, request
from support.conversation import FORM, Agent
from support.folders import repository
from support.pages import bare_machine, dialog
from support.teams import HANG, agent, say
from support.terminal import flood_entry
from support.window import opened, settle, wait_for
from tiller_app.window.pages.settings import SECTIONS

pytestmark = pytest.mark.qt_log_ignore("This plugin does not support", extend=True)  # offscreen


class Walk:
    def __init__(self):
        self.names, self.unnamed, self.dialogs = set(), set(), set()

    def look(self, screen):
        settle()
        for widget in filter(is_control, QApplication.allWidgets()):
            name = QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
            self.names.add(name)
            if not any(map(str.isalnum, name)):
                self.unnamed.add(f"{screen}: {type(widget).__name__} {name!r} in {widget.parent()}")

    def look_at_dialog(self, screen):
        shown = wait_for(
            lambda: QApplication.activeModalWidget() or QApplication.activePopupWidget()
        )
        self.dialogs.add(type(shown).__name__)
        self.look(screen)
        shown.reject() if isinstance(shown, QDialog) else shown.close()
        wait_for(lambda: not (QApplication.activeModalWidget() or QApplication.activePopupWidget()))


def is_control(widget: QWidget):
    takes_input = widget.focusPolicy() & Qt.FocusPolicy.TabFocus or isinstance(
        widget, QAbstractButton
    )
    is_qts_own = isinstance(widget.parent(), QAbstractSpinBox | QComboBox | QTableView)
    is_qts_own |= isinstance(widget.window(), QFileDialog)
    return bool(takes_input) and widget.isVisible() and not widget.focusProxy() and not is_qts_own


@pytest.fixture
def machine(qapp, home, workspace, monkeypatch):
    with bare_machine(home, workspace, monkeypatch) as machine:
        yield machine


def test_every_control_on_every_screen_has_a_name(machine, workspace):
    repository(workspace, {"a.txt": "old\n"})
    walk, ui = Walk(), machine.open()
    wait_for(lambda: ui.page.start.setup)
    walk.look("first run")

    machine.configure(flood_entry("flood", "--write", "a.txt", "new\n", "--tool-every", "2"))
    wait_for(lambda: ui.window.bridge.settings.providers)
    ui.send("go")
    wait_for(lambda: ui.buttons("Allow once"))
    ui.type("a queued message")
    ui.click("Queue")
    ui.see("a queued message", ui.composer.queue)
    walk.look("a request")
    ui.click("Allow once")
    wait_for(lambda: ui.transcript.prompts == 2 and ui.buttons("Allow once"))
    wait_for(ui.window.commands["stop"].isEnabled)
    ui.window.run("stop")
    ui.result(2)
    pane = ui.page.conversation.pane
    pane.show_changes(ui.transcript.results[0], "a.txt")
    for tab in reversed(pane.tabs.buttons.values()):
        tab.click()
        walk.look(f"side pane, {tab.text()}")
    for command in ("undo", "commit", "rename", "delete", "palette", "about"):
        wait_for(ui.window.commands[command].isEnabled)
        ui.window.run(command)
        walk.look_at_dialog(command)

    ui.window.show_receipt(ui.transcript.decisions[0].event.id)
    wait_for(lambda: ui.window.decisions.table.ids)
    for command in ("decisions", "insights", "policy"):
        ui.window.run(command)
        walk.look(command)
        for tab in [b for b in ui.buttons("", ui.window.shown) if b.property("kind") == "segment"]:
            tab.click()
            walk.look(f"{command}, {tab.text()}")
    for section in SECTIONS:
        ui.window.show_settings(section)
        walk.look(section)
        adders = ui.buttons("Add", ui.window.settings)
        for words in [b.text() for b in adders if b.text().endswith("…") and not b.menu()]:
            ui.click(words, ui.window.settings)
            walk.look_at_dialog(f"{section}, {words}")
    ui.window.resize(720, 480)
    walk.look("narrow settings")
    ui.window.run("prompt")
    walk.look("narrow task")

    assert sorted(walk.unnamed) == []
    assert {"AgentForm", "ModelForm", "ServerForm", "UndoDialog", "LandingDialog"} <= walk.dialogs
    assert len(walk.names) > 100


def test_so_has_every_control_of_teams_authored_tasks_and_consent(machine, workspace):
    repository(workspace, {"a.txt": "a"})
    machine.configure(agent(alpha=[say("Done.")], beta=[say("Reading on"), HANG]))
    walk, ui = Walk(), machine.open()
    ui.choose(ui.composer.more, "Collaborative")
    ui.send("Fix these:\n- alpha\n- beta")
    ui.see("Reading on")
    walk.look("lanes")
    ui.click("Open", ui.chat)
    wait_for(lambda: ui.buttons("Back to the team"))
    walk.look("a lane")

    ui.window.run("authored_task")
    wait_for(lambda: ui.buttons("Run", dialog()))
    walk.look("an authored task's form")
    ui.click("Run", dialog())
    wait_for(ui.page.run_bar.isVisible)
    walk.look("an authored run")

    ui.window.new_task()
    ui.choose(ui.composer.mode, "Hosted")
    walk.look_at_dialog("consent")
    assert sorted(walk.unnamed) == [] and "ConsentDialog" in walk.dialogs


def test_so_has_every_field_of_an_agents_form(qapp, home, workspace):
    asks = request("elicitation/create", mode="form", message="Tell me.", requestedSchema=FORM)
    Agent(home, [asks, ANSWERED, END])
    with opened(workspace) as ui:
        ui.send("go")
        wait_for(lambda: ui.buttons("Answer"))
        (walk := Walk()).look("a form")
    assert sorted(walk.unnamed) == [] and any("Red" in name for name in walk.names)


def test_the_walk_finds_a_control_with_no_name(qtbot):
    qtbot.addWidget(field := QLineEdit())
    field.show()
    (walk := Walk()).look("a field")
    assert walk.unnamed == {"a field: QLineEdit '' in None"}
