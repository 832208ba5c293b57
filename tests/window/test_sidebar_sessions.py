"""Quota meters, the agents' own sessions and their options, in the window."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from PySide6.QtCore import Qt

from model_server import Say, ScriptedModel
from support.acp_rig import Rig, select
from support.own_sessions import keep_session
from support.processes import write_program
from support.real_agents import cases, isolated, use_agents
from support.terminal import json_lines
from support.window import wait_for
from tiller.model.quota import QuotaWindow
from tiller.store.quotas import Quotas


@pytest.fixture
def rig(tmp_path, workspace):
    rig = Rig(tmp_path, workspace)
    yield rig
    rig.store.database.close()


def entry(rig):
    return f"[providers.mine]\ncommand = {json.dumps(rig.settings.providers['mine'].command)}\n"


def test_a_meter_shows_the_fullest_window_and_follows_another_process(ui_with, rig):
    soon = datetime.now(UTC) + timedelta(hours=1)
    windows = [QuotaWindow(label="5-hour", used=0.82), QuotaWindow(label="Weekly", used=0.3)]
    Quotas(rig.memos).keep("claude", windows)
    ui = ui_with()
    ui.see("18% left", meters := ui.window.sidebar.meters)
    assert "Weekly: 70% left" in meters.lines[0].toolTip()
    Quotas(rig.memos).keep("claude", [QuotaWindow(label="5-hour", used=1, resets=soon)])
    ui.see("until ", meters)


def test_a_session_in_the_sidebar_opens_as_a_task(ui_with, rig, workspace):
    keep_session(rig, ("Why?", "The cache is cold."))
    ui = ui_with(entry(rig))
    ui.core(lambda core: core.host.sessions.refresh(str(workspace)))
    assert not rig.received  # none of its files has changed, so it was not started
    ui.core(lambda core: core.host.sessions.listed(workspace, "mine"))
    tasks = ui.window.sidebar.tasks
    ui.window.sidebar.sessions.look(str(workspace), None)
    (line,) = wait_for(lambda: [line for line in tasks.lines if line.session])
    assert (line.title, line.detail) == ("Why is the build slow?", "From mine's terminal")
    tasks.chosen.emit(line)
    ui.see("The cache is cold.")
    wait_for(lambda: [line.task for line in tasks.lines[1:]] == [ui.page.task.id])


@pytest.mark.skipif("sys.platform == 'darwin'")
def test_a_task_is_handed_back_and_gets_what_was_done_there(ui_with, rig, workspace, monkeypatch):
    opened = rig.folder / "opened"
    write_program(rig.folder / "bin/x-terminal-emulator", f'ln -s "$2" {opened}')
    monkeypatch.setenv("PATH", f"{rig.folder}/bin", prepend=":")
    keep_session(rig, first := ("Why?", "The cache is cold."))
    ui = ui_with(entry(rig).replace("providers.mine", "providers.qwen"))
    ui.open_task(ui.core(lambda core: core.host.sessions.adopt("old", workspace, "qwen")).id)
    wait_for((command := ui.window.commands["hand_back"]).isEnabled)
    command.trigger()
    wait_for(opened.exists)
    assert "--resume old" in opened.read_text() and str(workspace) in opened.read_text()
    keep_session(rig, first, ("Warm it.", "It is warm now."))
    opened.resolve().unlink()  # as the script does at its end
    ui.see("It is warm now.")


@cases(["claude"])
@isolated
def test_a_real_agent_goes_on_in_the_terminal(name, ui_with, workspace, tmp_path, monkeypatch):
    with ScriptedModel([Say("The cache is cold."), Say("It is warm now.")]) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        write_program(tmp_path / "user/bin/x-terminal-emulator", 'echo "Warm it." | "$2"')
        task = json_lines("run", "Why?", "--route", name, "--cwd", workspace)[-1]["task"]
        ui = ui_with()
        ui.open_task(task)
        wait_for((command := ui.window.commands["hand_back"]).isEnabled)
        command.trigger()
        wait_for(lambda: ui.core(lambda core: core.host.tasks.get(task)).turns == 2, 120)
        ui.see("It is warm now.")
    assert "The cache is cold." in str([each for each in model.requests if not each.side][-1].body)


def test_an_option_is_set_from_the_route_menu(ui_with, rig):
    rig.script(session={"configOptions": [select("speed", "off", "off", "on")]})
    ui = ui_with(entry(rig))
    ui.core(lambda core: core.setup.agents.check("mine"))
    ui.choose(ui.composer.route, "the-speed > On")
    wait_for(lambda: ui.window.bridge.settings.agents.options == {"mine": {"the-speed": "on"}})


@pytest.mark.parametrize("space", ["\u202f", "\u00a0"])
def test_a_name_with_an_unusual_space_is_completed_and_attached(ui_with, rig, workspace, space):
    (workspace / (name := f"Shot 9.41{space}AM.png")).touch()
    rig.script()
    ui = ui_with(entry(rig))
    ui.type('@"Shot 9.41 AM')
    wait_for(ui.composer.completer.list.isVisible)
    ui.press(Qt.Key.Key_Tab)
    ui.run("")
    assert [block.get("name") for block in rig.sent("session/prompt")[0]["prompt"]] == [None, name]
