"""The task's terminal, with real shells and programs."""

import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit

from support.acp_rig import END, say, update
from support.terminal import tiller
from support.window import DIALOGS, wait_for
from tiller_app.window.terminal import keys

CONTROL = Qt.KeyboardModifier.MetaModifier if keys.IS_MAC else Qt.KeyboardModifier.ControlModifier


@pytest.fixture(autouse=True)
def bash(monkeypatch, tmp_path):
    """Without the start-up files of whoever runs the tests."""
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SHELL", "/bin/bash")


class Shell:
    def __init__(self, ui):
        ui.page.terminal.new_shell()
        self.view = ui.page.terminal.current.view
        self.enter("PS1='> '; echo up$((1+1))")
        self.see("up2")

    def enter(self, line):
        QTest.keyClicks(self.view, line)
        QTest.keyClick(self.view, Qt.Key.Key_Return)

    def see(self, text):
        try:
            wait_for(lambda: text in self.view.model.text())
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.view.model.text()[-2000:]}") from None


@pytest.fixture
def ui(scripted):
    ui = scripted(say("Done."), END)
    ui.run("go")
    return ui


def pid_in(file):
    return psutil.Process(int(wait_for(lambda: file.exists() and file.read_text())))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_shell_in_the_folder_takes_keys_and_gives_output_to_the_prompt(
    ui, workspace, monkeypatch
):
    monkeypatch.setenv("SELECTOR_API_KEY", "only-for-tiller")
    shell = Shell(ui)
    shell.enter('echo "[$SELECTOR_API_KEY]" $PWD $(stty size)')
    model = shell.view.model
    shell.see(f"[] {workspace} {model.lines} {model.columns}")
    shell.enter("yes")
    shell.see("y\ny\ny\n")
    QTest.keyClick(shell.view, Qt.Key.Key_C, CONTROL)
    wait_for(lambda: model.text().endswith("\n>"))
    token = "ghp_" + "aB3dE6gH9j" * 3 + "Kl2mN4"
    (workspace / "t").write_text(f"{'.' * (model.columns - 9)} {token}\n")
    shell.enter("clear; cat t")
    shell.see(token)
    (composed := QInputMethodEvent()).setCommitString("日本")
    QApplication.sendEvent(shell.view, composed)
    shell.view.select_all()
    ui.click("Add to prompt")
    prompt = ui.composer.box.toPlainText()
    assert "... [redacted]\n" in prompt and "aB3d" not in prompt


@pytest.mark.skipif(not shutil.which("vim"), reason="needs vim")
def test_vim_edits_a_file_and_gives_the_screen_back(ui, workspace):
    shell = Shell(ui)
    shell.enter("vim -N -u NONE -i NONE --cmd 'set enc=utf-8' note.txt")
    shell.see("\n~\n~")
    QTest.keyClicks(shell.view, "ione ")
    (composed := QInputMethodEvent()).setCommitString("日本")
    QApplication.sendEvent(shell.view, composed)
    QTest.keyClick(shell.view, Qt.Key.Key_Tab)
    QTest.keyClick(shell.view, Qt.Key.Key_Escape)
    shell.see("one 日本")
    shell.enter(":wq")
    shell.see("up2")
    assert (workspace / "note.txt").read_text() == "one 日本\t\n"


@DIALOGS
@pytest.mark.parametrize("going", ["tab", "task", "window"])
def test_no_process_is_left(ui, tmp_path, going):
    Shell(ui).enter(f"(nohup sleep 600 >/dev/null 2>&1 & echo $! >{tmp_path}/pid); cat")
    process = pid_in(tmp_path / "pid")
    if going == "tab":
        tab = ui.page.terminal.current
        wait_for(lambda: ui.core(lambda core: core.host.terminals.is_busy(tab._id)))
        ui.click("Close the tab")
        ui.click("Close", wait_for(lambda: tab.findChild(QDialog)))
    elif going == "task":
        assert tiller("tasks", "archive", ui.page.task.id).returncode == 0
    else:
        ui.window.bridge.close()
    wait_for(lambda: has_ended(process))


def test_no_process_is_left_after_a_kill(tmp_path):
    script = """
import asyncio, os, pathlib
from tiller.system.pseudo_terminal import PseudoTerminal, Size
async def main():
    line = "trap '' HUP; sleep 600 & echo $! > pid; wait"
    await PseudoTerminal.start(["sh", "-c", line], pathlib.Path(), os.environ, Size(24, 80))
    await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as parent:
        process = pid_in(tmp_path / "pid")
        parent.kill()
    wait_for(lambda: has_ended(process))


@DIALOGS
def test_run_asks_once_and_each_folder_has_its_port(ui, tmp_path):
    panel = ui.page.terminal
    ui.click("Run")
    field = wait_for(lambda: panel.findChild(QLineEdit))
    assert field.text() == ""
    field.setText("echo port=$PORT.; sleep 600")
    ui.click("Save and Run")
    port = wait_for(lambda: panel.current and panel.current.url).rpartition(":")[2]
    wait_for(lambda: f"port={port}." in panel.current.view.model.text())
    ui.see(f"localhost:{port}", panel)
    other = replace(ui.page.task, workspace=str(tmp_path))
    assert ui.core(lambda core: core.host.terminals.start(other, (24, 80))).port != int(port)
    ui.click("Stop", ui.page.conversation.pane)
    wait_for(lambda: "Stopped" in panel.current.view.model.text())
    ui.click("Run")
    wait_for(lambda: panel.current and panel.current.is_running and panel.current.url)
    assert len(panel.tabs) == 1


def test_what_is_typed_during_an_agents_command_is_not_undone(scripted, workspace, monkeypatch):
    monkeypatch.setattr("tiller.changes.typed_commands.CLAIM_SECONDS", 60)
    call = {"toolCallId": "c", "kind": "execute", "rawInput": {"command": "./generate"}}
    ui = scripted(
        update("tool_call", status="in_progress", **call),
        {"run": "sleep .3; echo 1 > agents.txt; until [ -e mine.txt ]; do sleep .05; done"},
        update("tool_call_update", status="completed", **call),
        END,
    )
    ui.send("go")
    wait_for((workspace / "agents.txt").exists)
    subprocess.run(["sleep", "0.1"])  # past the grain of file times
    Shell(ui).enter("echo mine > mine.txt")
    result = ui.result()
    assert [path for each in result.outside for path in each.paths] == ["mine.txt"]
    tiller("tasks", "undo", result.task)
    assert Path(workspace, "mine.txt").exists() and not (workspace / "agents.txt").exists()
