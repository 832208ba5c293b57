"""The sidebar's words, the Dock and notifications. The Mac's own tools are stand-ins here."""

import plistlib
import subprocess
import sys

from support.acp_rig import update
from support.terminal import configure, flood_entry
from support.window import DIALOGS, NORMAL_MODE, store_task, wait_for
from tiller.base.ids import now
from tiller.model.events import CheckRun, FileChange, Prompt, ProposedPlan, Result, Undone
from tiller_app.window import notifications

pytestmark = DIALOGS
IN_THE_DOCK = """
import sys
from pathlib import Path
from PySide6.QtCore import Qt, QTimer
from support.window import Driver, wait_for
from tiller_app.window import launch

app = launch.Application()
window = launch.open_window(Path(sys.argv[1]), prompt=None, route=None)
app.keep_in_dock(window)

def use():
    ui = Driver(window)
    ui.send("Go")
    ui.see("Allow once")
    window.close()
    print("closed", window.isVisible(), len(window.index.running_here))
    app.applicationStateChanged.emit(Qt.ApplicationState.ApplicationActive)
    print("back", window.isVisible())
    window.close()
    app.quit()
    ui.see("Quit while a task is running?")
    print("asked", window.isVisible())
    ui.click("Stop and quit")

QTimer.singleShot(0, use)
app.exec()
window.bridge.close()
"""


def test_a_closed_window_keeps_its_tasks_and_quit_asks(home, workspace, request):
    configure(home, flood_entry("flood", "--ask", "make"), NORMAL_MODE)
    done = subprocess.run(
        [sys.executable, "-c", IN_THE_DOCK, workspace],
        cwd=request.config.rootpath / "tests",
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.stdout.splitlines() == ["closed False 1", "back True", "asked True"], done.stderr


def test_an_applet_named_tiller_posts_and_a_click_names_the_task(ui_with, tmp_path, monkeypatch):
    (tmp_path / "Info.plist").write_bytes(plistlib.dumps({}))
    for name, script in {
        "osacompile": f'mkdir -p "$2/Contents"; cp "{tmp_path}/Info.plist" "$2/Contents"',
        "codesign": "",
        "open": f'mv "$4" "{tmp_path}/posted"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(notifications, "TOOLS", tmp_path)
    window, clicked = ui_with().window, []
    notifier = notifications.Notifier(window.bridge, window, "darwin")
    notifier.clicked.connect(clicked.append)
    notifier.notify("A task is done", 'Say "$(é)"\nnow', "t_1")
    wait_for((tmp_path / "posted").exists)
    assert (tmp_path / "posted").read_text() == 'A task is done\nSay "$(é)" now'
    applet = notifications.data_folder("notifier") / "Tiller.app"
    assert plistlib.loads((applet / "Contents/Info.plist").read_bytes())["CFBundleName"] == "Tiller"
    (applet.parent / "clicks/click").touch()
    assert wait_for(lambda: clicked) == ["t_1"]


def test_the_sidebar_sums_up_each_task_and_hides(ui_with, workspace):
    prompt, changes = Prompt("go", now()), [FileChange("a", "modified", 31, 6)]
    work = [
        prompt,
        CheckRun("c", "pytest", "passed"),
        Result(None, "done", None, "", changes=changes),
    ]
    store_task(workspace, work, "Fixed")
    store_task(workspace, [*work, Undone("u", now(), "undo", ["a"], ("", ""))], "Undone")
    store_task(
        workspace, [prompt, ProposedPlan("p", "1. Do"), Result(None, "done", None, "")], "Plan"
    )
    ui = ui_with()
    expected = {
        "Fixed": "Tests pass · +31 −6",
        "Undone": "flood · just now",
        "Plan": "A plan waits for you",
    }
    sidebar = ui.window.sidebar
    wait_for(lambda: {x.title: x.detail for x in sidebar.tasks.lines if x.task} == expected)
    for is_visible in (False, True):
        ui.click("Show or hide the sidebar")
        assert sidebar.isVisible() == is_visible


def test_a_task_takes_its_agents_title_until_the_user_renames_it(scripted):
    def named(title):
        return update("session_info_update", title=title)

    ui = scripted(
        named("Round totals"), named("Totals are…"), {"result": {"stopReason": "end_turn"}}
    )
    id = ui.run("Totals are a cent off").task
    wait_for(lambda: ui.window.index.tasks[id].title == "Round totals")
    ui.core(lambda core: core.host.tasks.rename(id, "Mine"))
    ui.run("Again")
    assert ui.core(lambda core: core.host.tasks.get(id)).title == "Mine"


def test_the_first_screen_imports_nothing_slow():
    code = "import sys, tiller_app.window.launch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"asyncio", "urllib.request", "tomllib", "tiller.store.database"}.isdisjoint(loaded)
