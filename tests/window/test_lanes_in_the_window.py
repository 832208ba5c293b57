from PySide6.QtCore import Qt

from support.folders import repository
from support.teams import HANG, LEADER, REVIEW, agent, lanes, say, write
from support.window import wait_for
from tiller_app.window.chat.transcript import Entry

MERGED = {LEADER: [say("One merged answer.")]}


def shown(ui):
    return lanes(item.event for item in ui.transcript.items if isinstance(item, Entry))


def test_three_named_agents_give_three_lanes_and_one_answer_at_the_shipped_stages(
    shared_models, ui_with, workspace
):
    repository(workspace, {"a.txt": "a"})
    crew = agent(MERGED, security=[say("No **leak** <b>here</b>.")])
    ui = ui_with('[selector]\nmode = "local"', crew)
    wait_for(lambda: ui.core(lambda core: core._status.state) == "ready", 300)
    result = ui.run(REVIEW)
    assert [(lane.role, lane.status) for lane in shown(ui)] == [
        ("Implementation", "done"),
        ("Security", "done"),
        ("Tests", "done"),
    ]
    assert (result.status, ui.reply) == ("done", "One merged answer.")
    ui.see("ole chosen by ")
    ui.click("Report: No")
    ui.see("No leak <b>here</b>.")
    assert [line.task for line in ui.window.sidebar.tasks.lines if line.task] == [result.task]


def test_collaborative_holds_for_one_message_and_lanes_are_live(ui_with, workspace):
    repository(workspace, {"a.txt": "a"})
    ui = ui_with(agent(MERGED, alpha=[write("b.txt", "B")], beta=[say("Reading on"), HANG]))
    ui.choose(ui.composer.more, "Collaborative")
    ui.send("Fix these:\n- alpha\n- beta")
    assert not ui.composer.team.isChecked()
    ui.see("Reading on")
    ui.click("Allow")
    wait_for(lambda: [lane.status for lane in shown(ui)] == ["done", "running"])
    ui.click("Open", ui.chat)
    wait_for(lambda: ui.page.task.parent)
    ui.click("Back to the team")
    ui.click("Stop", ui.chat)
    assert ui.result().changed_files == ["b.txt"]
    assert [lane.status for lane in shown(ui)] == ["merged", "cancelled"]


def test_multitask_is_completed_and_a_bad_count_keeps_the_draft(ui_with):
    ui = ui_with(agent())
    ui.type("/mul")
    wait_for(ui.composer.completer.list.isVisible)
    ui.press(Qt.Key.Key_Tab)
    ui.type("500 go")
    ui.press(Qt.Key.Key_Return)
    ui.see("from 1 to 12")
    assert ui.composer.box.toPlainText() == "/multitask 500 go"
