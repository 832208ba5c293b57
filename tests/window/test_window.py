"""Tasks, restarts, other processes and bad input."""

import asyncio
import gc
import signal
import subprocess
import threading
import time

import psutil
import pytest
from PySide6.QtCore import QObject, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog

from support import terminal
from support.terminal import TILLER, configure, flood_entry
from support.window import DIALOGS, NORMAL_MODE, opened, pause, store_task, wait_for
from tiller.decide.policy import shipped_policy
from tiller_app.window.commands import COMMANDS

pytestmark = DIALOGS


def titles(ui):
    return [line.title for line in ui.window.sidebar.tasks.lines]


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_window_reopens_as_it_was_left(qapp, home, workspace):
    configure(home, flood_entry(), NORMAL_MODE)
    subprocess.run(["git", "init", "-qb", "trunk"], cwd=workspace, check=True)
    with opened(workspace, prompt="Fix it", size=(760, 560)) as ui:
        wait_for(lambda: ui.page.task)
        ui.result()
        wait_for(lambda: ui.page.header.place.text() == "trunk")
        before = ui.words(ui.chat)
    with opened(size=None) as ui:
        wait_for(lambda: ui.page.task)
        wait_for(lambda: sorted(ui.words(ui.chat).split()) == sorted(before.split()))
        assert titles(ui) == ["project", "Fix it"]
        assert ui.window.size().toTuple() == (760, 560)


def test_tasks_are_grouped_searched_and_deleted(ui_with, workspace):
    for folder, title in (("a", "Fix totals"), ("b", "Fix login"), ("a", "Add paging")):
        store_task(workspace / folder, [], title)
        pause(2)
    ui = ui_with()
    wait_for(lambda: titles(ui) == ["a", "Add paging", "Fix totals", "b", "Fix login"])
    ui.window.run("search")
    QTest.keyClicks(ui.window.sidebar.search, "LOGIN fix")
    wait_for(lambda: titles(ui) == ["b", "Fix login"])
    ui.press(Qt.Key.Key_Return)
    assert ui.page.task.title == "Fix login"
    ui.window.sidebar.search.clear()
    for answer in ("Cancel", "Delete"):
        assert len(ui.core(lambda core: core.host.stores.tasks.all())) == 3
        ui.window.run("delete")
        ui.click(answer, ui.window.findChildren(QDialog)[-1])
    wait_for(lambda: titles(ui) == ["a", "Add paging", "Fix totals"])
    assert ui.page.task is None


def test_a_turns_changes_are_read_from_the_disk(flooded, workspace):
    (workspace / "a.txt").write_text("keep\nold\n")
    ui = flooded("--write", "a.txt", "keep\nnew\nmore\n")
    ui.send("go")
    ui.see("old\nnew\nmore")
    ui.click("Allow once")
    ui.result()
    pane = ui.page.conversation.pane
    ui.see("a.txt +2 −1", pane)
    ui.see("keep\nold\nnew\nmore", pane)
    ui.window.resize(800, 600)
    wait_for(lambda: not pane.isVisible())
    ui.click("1 file", ui.chat)
    ui.see("keep\nold\nnew\nmore", pane)
    ui.click("Hide")
    assert ui.composer.isVisible()


def test_go_on_after_the_budget_is_used_up(ui_with):
    ui = ui_with(flood_entry("flood", "--tool-every", "1"), "[budget]\nsteps = 2\n")
    assert ui.run("go").status == "budget_exceeded"
    ui.type("my draft")
    ui.click("Go on")
    ui.result(turn=2)
    assert len(ui.buttons("Go on")) == 1
    assert ui.composer.box.toPlainText() == "my draft"


@pytest.mark.parametrize(
    ("options", "words"), [(["--crash-after", 3], "3"), (["--quota"], "limit")]
)
def test_a_failed_turn_says_why(flooded, options, words):
    ui = flooded(*options)
    result = ui.run("go")
    assert result.status == "failed" and words in result.error
    ui.see(result.error)


def test_another_processes_task_shows_live_and_ends_when_that_is_killed(flooded, workspace):
    ui = flooded("--hang", "-n", 100, "--delay", 5)
    with subprocess.Popen(
        [TILLER, "run", "go"], cwd=workspace, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as run:
        try:
            ui.open_task(next(iter(wait_for(lambda: ui.window.index.tasks))))
            wait_for(lambda: "Step 3" in ui.reply)
            ui.type("me too")
            assert ui.page.activity == "elsewhere"
            assert not ui.buttons("Send") and not ui.buttons("Stop")
        finally:
            run.kill()
    assert ui.result().status == "failed"
    ui.see("Tiller ended in mid-turn")
    assert ui.buttons("Send")


def test_a_broken_config_has_a_banner_until_it_is_cured(ui_with, home):
    ui = ui_with("thme = 1")
    ui.see("Did you mean `theme`?")
    ui.type("my words")
    ui.press(Qt.Key.Key_Return)
    wait_for(lambda: not ui.composer.draft.is_sending)
    configure(home, flood_entry(), NORMAL_MODE)
    wait_for(lambda: not ui.window.banner.isVisible())
    ui.run("")
    assert ui.page.task.title == "my words"


def test_an_unusable_data_folder_has_a_banner(qapp, home, workspace, monkeypatch):
    (home / "file").touch()
    monkeypatch.setenv("TILLER_HOME", str(home / "file/data"))
    with opened(workspace) as ui:
        ui.see("Cannot use the data folder")
        for page in ("decisions", "settings", "new_task"):
            ui.window.run(page)
        ui.type("my words")
        ui.click("Send")
        wait_for(lambda: not ui.composer.draft.is_sending)
        assert ui.composer.box.toPlainText() == "my words"


def test_a_selector_that_cannot_be_downloaded_offers_a_retry(ui_with, own_port, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", own_port)
    ui = ui_with(flood_entry("a"), flood_entry("b"), '[selector]\nmode = "local"\n')
    assert ui.run("go").route == "a"
    wait_for(lambda: "Local selector failed" in ui.words(), 100)
    states = []
    ui.window.bridge.selector_status.connect(lambda status: states.append(status.state))
    ui.click("Retry")
    wait_for(lambda: "downloading" in states)


def test_an_open_breaker_shows(shared_models, ui_with):
    ui = ui_with('[selector]\nmode = "local"\n')
    wait_for(lambda: "Local selector ready" in ui.words(), 200)

    def fail(core):
        bounds = shipped_policy().families["route"].bounds
        core.host.turns.decisions.client.breakers["encoder"].failed(bounds.deadline_seconds, bounds)

    ui.core(fail)
    ui.see("Local selector paused")


def test_closing_asks_first_while_a_task_runs(flooded):
    ui = flooded("--hang")
    ui.send("go")
    wait_for(lambda: ui.page.activity == "running")
    ui.window.run("quit")
    assert ui.window.isVisible()
    ui.click("Stop and quit")
    assert not ui.window.isVisible()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_ends_the_window_and_all_that_it_started(
    home, workspace, number, status, monkeypatch
):
    monkeypatch.setenv("TILLER_LOCAL_SERVERS", "")
    configure(
        home, flood_entry("flood", "--hang", "--orphan", str(file := home / "pid")), NORMAL_MODE
    )
    with subprocess.Popen(
        [TILLER, workspace, "--prompt", "go", "--route", "flood"], stderr=subprocess.PIPE
    ) as window:
        try:
            orphan = int(terminal.wait_for(lambda: file.exists() and file.read_text()))
            window.send_signal(number)
            assert window.wait(30) == status
        finally:
            window.kill()
        assert b"Traceback" not in window.stderr.read()
    terminal.wait_for(lambda: is_gone(orphan))
    assert terminal.json_lines("tasks", "list")[0]["status"] == "cancelled"


def test_tab_reaches_every_control_and_each_has_a_name(flooded):
    ui = flooded("--ask", "pytest")
    ui.send("go")
    wait_for(lambda: ui.buttons("Allow once"))
    visited = []
    while (widget := QApplication.focusWidget()) not in visited:
        visited.append(widget)
        ui.press(Qt.Key.Key_Tab)
    clickable = [
        b for b in ui.buttons("") if b.receivers("2clicked(bool)") or b.receivers("2clicked()")
    ]
    assert len(clickable) > 15 and set(clickable) <= set(visited)
    assert all(w.accessibleName() or (isinstance(w, QAbstractButton) and w.text()) for w in visited)
    order = [w.text()[:5] for w in visited if isinstance(w, QAbstractButton)]
    assert order[order.index("Allow") :][:3] == ["Allow", "Alway", "Deny…"]


def test_no_two_commands_share_their_keys():
    keys = [command.keys for command in COMMANDS.values() if command.keys]
    assert len(keys) == len(set(keys))


def test_an_answer_for_a_widget_that_is_gone_is_dropped(ui_with):
    ui, answers, owner = ui_with(), [], QObject()
    ui.window.bridge.in_thread(time.sleep, 0.05).then(answers.append, owner=owner)
    owner.deleteLater()
    ui.core(lambda core: asyncio.sleep(0.1))
    assert answers == []


def test_a_full_disk_is_told_and_loses_neither_the_reply_nor_the_prompt(flooded):
    ui = flooded("-n", 100_000, "--delay", 0.1)
    ui.send("go")
    ui.see("Step")
    ui.core(lambda core: core.host.stores.tasks.database.execute("PRAGMA max_page_count = 1"))
    wait_for(lambda: ui.transcript.results)
    assert ui.transcript.results[-1].status == "failed"
    ui.see("Free some disk space")
    assert "Step 1" in ui.reply
    wait_for(lambda: ui.page.activity == "idle")
    ui.type(words := "many words " * 2000)
    ui.click("Send")
    wait_for(lambda: not ui.composer.draft.is_sending)
    assert ui.composer.box.toPlainText() == words


def test_a_turn_whose_end_cannot_be_stored_ends_once_when_there_is_room(flooded):
    ui = flooded("-n", 100_000, "--delay", 0.1)
    ui.send("go")
    ui.see("Step")
    ui.core(lambda core: core.host.stores.tasks.database.execute("PRAGMA query_only = ON"))
    wait_for(lambda: ui.transcript.results and ui.window.banner.isVisible())
    ui.core(lambda core: core.host.stores.tasks.database.execute("PRAGMA query_only = OFF"))
    ui.see("Send a message to go on")
    assert len(ui.transcript.results) == 1
    wait_for(lambda: ui.page.activity == "idle" and not ui.window.banner.isVisible())


def test_garbage_is_collected_on_qts_thread_alone(flooded):
    ui, threads = flooded("-n", 3000, "--tool-every", 10), set()

    def note(_phase, _info):
        threads.add(threading.current_thread())

    gc.callbacks.append(note)
    try:
        ui.run("go")
    finally:
        gc.callbacks.remove(note)
    assert threads == {threading.main_thread()}
