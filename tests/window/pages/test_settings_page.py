from itertools import pairwise

import pytest
from PySide6.QtCore import QEvent, QObject, Qt, QUrl, Slot
from PySide6.QtGui import QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

from support import hub
from support.pages import fill, setting, toggle
from support.terminal import flood_entry
from support.window import wait_for
from tiller_app.window.pages.sections.controls import Member
from tiller_app.window.pages.settings import SECTIONS
from tiller_app.window.theme import colors


def test_a_change_is_saved_and_applied_at_once(machine):
    ui, section = machine.open_settings("appearance")
    ui.click("Dark", section)
    wait_for(lambda: colors().name == "dark")
    assert machine.settings.theme == "dark"

    section = ui.window.settings.show_section("selector")
    ui.click("Lowest cost", section)
    ui.click("Observe", setting(section, "families.focus"))
    ui.choose(setting(section, "selector.backend").control, "Laya")
    wait_for(lambda: machine.settings.selector.backend == "laya")
    assert machine.settings.selector.preference == "cheap"
    assert machine.settings.families == {"focus": "observe"}

    section = ui.window.settings.show_section("permissions")
    toggle(setting(section, "permissions.network").tick)
    wait_for(lambda: machine.settings.permissions.network)


def test_a_tick_shares_one_familys_excerpts_and_a_second_takes_it_back(machine):
    _, section = machine.open_settings("selector")
    (row,) = [r for r in section.findChildren(Member) if "Tool review" in r.tick.accessibleName()]
    toggle(row.tick)
    wait_for(lambda: machine.settings.selector.share_excerpts == ["tool-review"])
    toggle(row.tick)
    wait_for(lambda: machine.settings.selector.share_excerpts == [])


def test_the_backend_shows_its_size_and_why_its_download_failed(machine, monkeypatch):
    with hub.serving({}, "a" * 40) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        ui, section = machine.open_settings("selector")
        ui.see("all-MiniLM-L6-v2 · 91 MB", section)
        ui.see("Not downloaded", section.status)
        ui.click("Download", section.status)
        ui.see("Cannot run", section.status)
        ui.see("404", section.status)
        assert ui.buttons("Try again", section.status)


def test_a_wrong_number_says_what_to_type_and_changes_nothing(machine):
    ui, section = machine.open_settings("budgets")
    steps = setting(section, "budget.steps")
    for text in ("0", "-3", "2.5", "many", "inf", "nan", ""):
        steps.note.say("")
        fill(steps.field, text, enter=True)
        ui.see("Type a whole number", steps)
        assert steps.field.text() == "500"
    fill(setting(section, "budget.dollars").field, "$2.50", enter=True)
    wait_for(lambda: machine.settings.budget.dollars == 2.5)
    assert machine.settings.budget.steps == 500


def test_an_edit_of_the_file_shows_and_takes_away_no_typing(machine):
    _, section = machine.open_settings("budgets")
    fill(minutes := setting(section, "budget.minutes").field, "4")
    machine.configure("[budget]\nsteps = 7")
    wait_for(lambda: setting(section, "budget.steps").field.text() == "7")
    assert minutes.text() == "4"


def test_rules_are_added_and_a_projects_rule_is_revoked(machine, workspace):
    ui, section = machine.open_settings("permissions")
    allow = setting(section, "permissions.allow")
    fill(allow.field, "make test | tee log", enter=True)
    ui.see("start of one command", allow)
    fill(allow.field, " make test ", enter=True)
    fill(setting(section, "permissions.deny").field, "git push", enter=True)
    wait_for(lambda: machine.settings.permissions.deny == ["git push"])
    assert machine.settings.permissions.allow == ["make test"]

    ui.core(lambda core: core.host.stores.grants.add(str(workspace), "pytest"))
    ui.see(f"project\n{workspace}\npytest", section.grants)
    ui.click("Revoke", section)
    ui.see("None yet", section)
    assert ui.core(lambda core: core.host.stores.grants.all()) == []


def test_a_broken_file_is_explained_opened_and_left_alone(machine):
    class Editor(QObject):
        files = []

        @Slot(QUrl)
        def open(self, url):
            self.files.append(url.toLocalFile())

    (file := machine.home / "config.toml").write_text("[budgit]\n")
    ui, section = machine.open_settings("budgets")
    ui.see("Did you mean `budget`?", ui.window.settings)
    assert not section.isEnabled()
    QDesktopServices.setUrlHandler("file", editor := Editor(), "open")
    try:
        ui.click("Open config.toml", ui.window.settings)
        assert wait_for(lambda: editor.files) == [str(file)]
    finally:
        QDesktopServices.unsetUrlHandler("file")
    assert file.read_text() == "[budgit]\n"
    machine.configure("[budget]\nsteps = 7")
    wait_for(section.isEnabled)
    assert setting(section, "budget.steps").field.text() == "7"


def test_building_a_section_opens_no_stray_window(machine):
    class Watcher(QObject):
        windows = []

        def eventFilter(self, watched, event):
            if event.type() == QEvent.Type.Show and watched.isWidgetType() and watched.isWindow():
                self.windows.append(type(watched).__name__)
            return False

    machine.configure(flood_entry())
    ui = machine.open()
    QApplication.instance().installEventFilter(watcher := Watcher())
    ui.window.show_settings()
    ui.see("flood", ui.window.settings)
    for name in SECTIONS:
        ui.window.show_settings(name)
    ui.core(lambda core: None)
    QApplication.instance().removeEventFilter(watcher)
    assert watcher.windows == []


@pytest.mark.parametrize("name", SECTIONS)
def test_tab_reaches_every_control_from_the_top_down_and_each_has_a_name(machine, name):
    machine.configure(flood_entry(), '[permissions]\nallow = ["ls"]')
    ui, section = machine.open_settings(name)
    ui.see({"agents": "flood", "selector": "no keychain"}.get(name, ""), section)
    ui.window.settings.tabs.buttons[SECTIONS[-1]].setFocus()
    reached = []
    QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
    while section.isAncestorOf(stop := QApplication.focusWidget()) and stop not in reached:
        reached.append(stop)
        QTest.keyClick(stop, Qt.Key.Key_Tab)
    widgets = [each for each in section.findChildren(QWidget) if each.isVisible()]
    controls = [w for w in widgets if w.isEnabled() and w.focusPolicy() & Qt.FocusPolicy.TabFocus]
    assert set(reached) == set(controls) != set()
    rows = [stop.mapTo(section, stop.rect().center()).y() for stop in reached]
    assert all(later > earlier - 20 for earlier, later in pairwise(rows))
    for stop in reached:
        assert stop.accessibleName() or (isinstance(stop, QAbstractButton) and stop.text())
