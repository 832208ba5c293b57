"""Worktrees, search, the palette and notifications, as the user meets them."""

import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit

from support.folders import plant
from support.terminal import TILLER, configure, flood_entry
from support.window import NORMAL_MODE, opened, pause, store_task, wait_for
from tiller.base.ids import now
from tiller.model.events import Prompt, Text
from tiller.model.task import Message, NewTask
from tiller_app.window import desktop
from tiller_app.window.palette import Palette

pytestmark = pytest.mark.qt_log_ignore("This plugin does not support", extend=True)  # offscreen


@pytest.fixture
def ui(qapp, home, project):
    others = flood_entry("slow", "--hang"), flood_entry("asks", "--ask", "make")
    configure(home, 'default_route = "flood"', NORMAL_MODE, flood_entry(), *others)
    with opened(project) as driver:
        yield driver


def dialog(ui, kind=QDialog):
    return wait_for(lambda: [d for d in ui.window.findChildren(kind) if d.isVisible()])[0]


def listed(ui):
    return {line.title: line for line in ui.window.sidebar.tasks.lines if line.task}


def test_a_worktree_from_the_tick_to_the_clean_up(ui, project):
    ui.click("In a worktree")
    ui.click("Set-up command")
    field = dialog(ui).findChild(QLineEdit)
    field.setText("echo 1 > made.txt")
    QTest.keyClick(field, Qt.Key.Key_Return)
    ui.see("Set-up: echo 1")
    copy = Path(ui.run("Page the orders").workspace)
    assert ui.window.index.tasks[listed(ui)["Page the orders"].task].has_worktree
    assert not (project / "made.txt").exists()

    ui.click("Apply")
    ui.see("1 file will change", dialog(ui))
    assert not (project / "made.txt").exists()
    ui.click("Apply", dialog(ui))
    ui.see("Applied 1 file", ui.chat)
    assert (project / "made.txt").read_text() == "1\n"
    ui.window.run("apply")
    ui.click("Undo the last apply", dialog(ui))
    ui.see("deleted", dialog(ui))
    ui.click("Undo", dialog(ui))
    ui.see("Took back the apply", ui.chat)
    assert not (project / "made.txt").exists()

    plant(copy, {"<b>late.txt": ""})
    ui.window.run("delete")
    ui.click("Delete", dialog(ui))
    ui.see("<b>late.txt (new)")
    ui.click("Discard the work")
    wait_for(lambda: not listed(ui))
    assert not copy.exists()


def test_a_writer_in_another_process_brings_the_offer(ui, project):
    command = [TILLER, "run", "Elsewhere", "--route", "slow", "--cwd", project]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as other:
        try:
            wait_for(lambda: any(line.detail.startswith("slow · ") for line in listed(ui).values()))
            ui.type("Mine")
            ui.click("Send")
            ui.see("“Elsewhere” is at work here")
            ui.click("Cancel", dialog(ui))
            assert ui.composer.box.toPlainText() == "Mine" and len(listed(ui)) == 1
            ui.click("Send")
            ui.click("Use a worktree")
            assert wait_for(lambda: ui.page.task).has_worktree and ui.result().status == "done"
        finally:
            other.terminate()


def test_only_a_task_out_of_view_calls_for_the_user(ui, project):
    attention, heard = ui.window.attention, []
    attention.announced.connect(lambda *words: heard.append(words))
    wait_for(ui.window.isActiveWindow)
    ui.run("Watched")
    id = ui.core(
        lambda core: core.host.turns.create_task(NewTask(project), Message("Unwatched"))
    ).id
    ui.window.bridge.call(ui.window.bridge.host.turns.send, id, Message("go", route="asks"))
    wait_for(lambda: heard and "Unwatched" in listed(ui) and listed(ui)["Unwatched"].is_unread)
    assert heard == [("A task needs you", "Unwatched", id)] and attention.badge == 1

    wait_for(lambda: ui.window.index.tasks[id].status == "waiting")
    ui.open_task(id)
    assert not listed(ui)["Unwatched"].is_unread and attention.badge == 1  # it still waits
    ui.click("Allow once")
    ui.window.run("settings")
    wait_for(lambda: len(heard) == 2)
    assert heard[1] == ("A task is done", "Unwatched", id) and attention.unread == {id}
    ui.open_task(id)
    wait_for(lambda: attention.badge == 0)


def test_search_rename_export_and_archive(ui, project, tmp_path):
    task = store_task(project, [Prompt("go", now()), Text("the <i>round"), Text("ing bug")], "One")
    pause(2)
    store_task(project, [Prompt("other", now())], "Two")
    sidebar = ui.window.sidebar
    wait_for(lambda: len(listed(ui)) == 2)
    QTest.keyClicks(sidebar.search, "rounding")
    QTest.keyClick(sidebar.search, Qt.Key.Key_Return)
    assert wait_for(lambda: ui.page.task).id == task.id
    assert [line.detail for line in listed(ui).values()] == ["the <i>rounding bug"]
    QTest.keyClick(sidebar.search, Qt.Key.Key_Escape)

    ui.window.run("rename")
    dialog(ui).findChild(QLineEdit).setText("Cents")
    ui.click("Rename", dialog(ui))
    wait_for(lambda: list(listed(ui)) == ["Two", "Cents"])

    ui.window.run("export")
    picker = dialog(ui, QFileDialog)
    picker.findChild(QLineEdit).setText(str(tmp_path / "out.md"))
    picker.accept()
    wait_for((tmp_path / "out.md").exists)
    assert (tmp_path / "out.md").read_text().startswith("# Cents\n")

    ui.window.run("archive")
    wait_for(lambda: list(listed(ui)) == ["Two"])
    ui.click("Archived (1)")
    assert list(listed(ui)) == ["Cents"]
    ui.window.run("unarchive")
    wait_for(lambda: list(listed(ui)) == ["Two", "Cents"])


def test_the_palette_runs_commands_and_opens_tasks(ui, project):
    task = store_task(project, [Prompt("go", now())], "Upgrade the router")
    wait_for(lambda: listed(ui))

    def pick(typed, *keys):
        ui.window.run("palette")
        palette = dialog(ui, Palette)
        QTest.keyClicks(palette.box, typed)
        titles = [entry.title for entry in palette.shown]
        for key in keys:
            QTest.keyClick(palette.box, key)
        return titles

    assert pick("rename", Qt.Key.Key_Return, Qt.Key.Key_Escape) == []  # no task is open
    assert pick("router up", Qt.Key.Key_Return) == ["Upgrade the router"]
    assert ui.page.task.id == task.id
    assert pick("new t", Qt.Key.Key_Down, Qt.Key.Key_Return)[1] == "New Task in a Worktree"
    assert ui.page.task is None and ui.page.start.worktree.box.isChecked()


@pytest.mark.skipif(sys.platform != "linux", reason="A Mac opens an application by name")
def test_the_terminal_opens_in_the_task_s_folder(ui, project):
    def choose(command):
        ui.core(lambda core: core.host.settings.update({("terminal",): command}))
        wait_for(lambda: ui.window.bridge.settings.terminal == command)
        ui.window.run("terminal")

    choose("sh -c 'touch opened'")
    wait_for((project / "opened").exists)
    choose("no-such-terminal")
    ui.see("Cannot start no-such-terminal")


def test_a_second_call_spares_what_was_being_typed(ui, project):
    ui.type("half a thought")
    ui.window.take_request(project, "From outside", "flood")
    assert wait_for(lambda: ui.page.task).title == "From outside" and ui.result().status == "done"
    ui.window.run("new_task")
    assert ui.composer.box.toPlainText() == "half a thought"


def test_the_terminal_is_the_users_own():
    mac = lambda chosen, **env: desktop.terminal_command("/a b", chosen, env, "darwin")  # noqa: E731
    assert mac(None) == ["/usr/bin/open", "-a", "Terminal", "/a b"]
    assert (mac(None, TERM_PROGRAM="iTerm.app")[2], mac("kitty")[2]) == ("iTerm", "kitty")
