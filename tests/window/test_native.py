"""What makes the window at home on a desktop: menus, keys, its state, and drops on its icon."""

import subprocess
import sys
from importlib.metadata import version

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from support.terminal import configure, flood_entry
from support.window import DIALOGS, NORMAL_MODE, opened, store_task, wait_for
from tiller_app.window.task.folding_split import PANE_WIDTH

pytestmark = DIALOGS
CONTROL = Qt.KeyboardModifier.ControlModifier
# Sends what macOS sends for a drop, to the real `tiller` command.
DROPPING = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtGui import QFileOpenEvent
from tiller_app.cli.main import main
from tiller_app.window import launch

def open_and_drop(*args, open_window=launch.open_window, **options):
    window, app = open_window(*args, **options), launch.QApplication.instance()
    def drop():
        for path in paths:
            app.sendEvent(app, QFileOpenEvent(path))
            print(window.page.workspace)
        app.quit()
    QTimer.singleShot(0, drop)
    return window

paths, sys.argv[2:], launch.open_window = sys.argv[2:], [], open_and_drop
sys.exit(main())
"""


def menus(ui):
    return {title.text(): title.menu().actions() for title in ui.window.menuBar().actions()}


def test_the_menus_are_a_macs(ui_with):
    ui = ui_with()
    assert list(menus(ui)) == ["&File", "&Edit", "&Task", "&View", "&Window", "&Help"]
    role, commands = QAction.MenuRole, ui.window.commands
    moved = {id: each.menuRole() for id, each in commands.items() if each.menuRole() != role.NoRole}
    assert moved == {
        "about": role.AboutRole,
        "settings": role.PreferencesRole,
        "quit": role.QuitRole,
    }
    keys = [a.shortcut().toString() for actions in menus(ui).values() for a in actions]
    keys = [each for each in keys if each]
    the_systems = {"Ctrl+H", "Ctrl+Alt+H", "Ctrl+`", "Ctrl+Space", "Ctrl+Alt+D", "Ctrl+Shift+Q"}
    assert len(keys) == len(set(keys)) and the_systems.isdisjoint(keys)
    ui.window.run("about")
    ui.see(f"Tiller {version('tiller-harness')}")
    ui.click("Close")


def test_the_edit_menu_and_its_keys_act_once_on_what_has_the_keyboard(ui_with):
    ui = ui_with()
    edit = {action.text(): action for action in menus(ui)["&Edit"]}
    ui.type("word")
    wait_for(ui.composer.box.hasFocus)
    for title in ("Select All", "Cut", "Paste", "Paste", "Paste", "Undo"):
        edit[title].trigger()
    assert ui.composer.box.toPlainText() == "wordword"
    ui.window.run("search")
    QTest.keyClick(ui.window.windowHandle(), Qt.Key.Key_V, CONTROL)
    edit["Paste"].trigger()
    assert ui.window.sidebar.search.text() == "wordword"
    QApplication.clipboard().clear()


def test_the_side_pane_and_a_zoomed_window_come_back(qapp, home, workspace):
    configure(home, flood_entry(), NORMAL_MODE)
    task = store_task(workspace, [])

    def pane_of(ui):
        wait_for(lambda: task.id in ui.window.index.tasks)
        ui.window.open_task(task.id)
        return ui.page.conversation.pane

    with opened() as ui:
        wait_for(lambda: pane_of(ui).width() == PANE_WIDTH)
        ui.page.moveSplitter(ui.page.width() - 520, 1)
        width = pane_of(ui).width()
    with opened() as ui:
        wait_for(lambda: abs(pane_of(ui).width() - width) <= 1 and width > 500)
        ui.window.run("side_pane")
    with opened() as ui:
        assert not pane_of(ui).isVisible()
        ui.window.run("zoom")
    with opened(size=None) as ui:
        assert ui.window.isMaximized()


def test_a_folder_dropped_on_the_icon_opens_and_a_file_does_not(home, workspace):
    configure(home, NORMAL_MODE)
    (dropped := workspace / "déjà 100% #1").mkdir()
    paths = [workspace, home / "config.toml", f"{dropped}/"]
    done = subprocess.run([sys.executable, "-c", DROPPING, *paths], capture_output=True, text=True)
    assert done.stdout.splitlines() == [str(workspace), str(dropped)], done.stderr
