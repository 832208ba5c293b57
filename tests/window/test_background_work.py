"""An agent that goes on after its turn, and the processes that it leaves."""

import sys

from support.acp_rig import ANSWERED, END, ask, say, update
from support.terminal import json_lines, tiller
from support.window import wait_for


def state(name):
    return {"method": "_claude/sdkMessage", "params": {"message": {"state": name}}}


def leave_running(command):
    start = "import subprocess; subprocess.Popen(['sh', '-c', 'echo ready; exec sleep 600'], "
    start += "stdout=open('log', 'a'), start_new_session=True)"
    call = {"toolCallId": command, "kind": "execute", "rawInput": {"command": command}}
    return [
        update("tool_call", status="in_progress", **call),
        {"run": f'{sys.executable} -Sc "{start}"'},
        update("tool_call_update", status="completed", **call),
    ]


def test_later_work_is_a_turn_that_asks_and_can_be_undone(scripted, workspace, tmp_path):
    edit = {"kind": "edit", "title": "Write a.txt", "locations": [{"path": "a.txt"}]}
    later = [state("running"), say("The build has ended."), ask(**edit), ANSWERED]
    later += [{"run": "echo 1 > a.txt"}, update("tool_call", toolCallId="c", status="completed")]
    gate = {"run": f"until [ -e {tmp_path}/go ]; do sleep .05; done"}
    ui = scripted(say("Started."), END, gate, *later, state("idle"), id="claude")
    ui.choose(ui.composer.access, "Ask: ask before edits and commands")
    assert ui.run("go").status == "done"
    (tmp_path / "go").touch()
    ui.click("Allow")
    result = ui.result(2)
    assert (result.status, result.changed_files) == ("done", ["a.txt"])
    ui.see("went back to work by itself")
    tiller("tasks", "undo", result.task)
    assert not (workspace / "a.txt").exists()


def test_processes_are_listed_and_stopped_here_or_in_a_terminal(scripted):
    ui = scripted(*leave_running("npm run dev"), *leave_running("npm run dev"), say("Up."), END)
    ui.run("go")
    wait_for(lambda: len(ui.buttons("Stop", ui.page.terminal)) == 2)
    ui.see("npm run dev", ui.page.terminal)
    ui.click("npm run dev", ui.page.terminal)
    wait_for(lambda: "ready" in ui.page.terminal.current.view.model.text())
    first, _ = json_lines("tasks", "ps")
    assert tiller("tasks", "kill", first["id"]).returncode == 0
    wait_for(lambda: len(ui.buttons("Stop", ui.page.terminal)) == 1)
    ui.click("Stop", ui.page.terminal)
    wait_for(lambda: not ui.page.terminal.tabs)
    assert json_lines("tasks", "ps") == []
    assert "No background process" in tiller("tasks", "kill", first["id"]).stderr
