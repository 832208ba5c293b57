"""Permission cards, questions and Stop."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton

from model_server import Call, ScriptedModel
from support.acp_rig import ANSWERED, END, ask
from support.window import wait_for
from tiller.model.events import Permission
from tiller_app.window.chat.request_cards import PermissionCard

CHORD = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier


def requests(ui):
    events = [getattr(item, "event", None) for item in ui.transcript.items]
    return [event for event in events if isinstance(event, Permission)]


def test_always_allow_keeps_the_rule_for_the_project(flooded):
    ui = flooded("--ask", "pytest -q")
    ui.send("go")
    ui.see("Run this command?")
    ui.see("Always allow covers “pytest” with any further arguments, in this project.")
    ui.click("Always allow")
    ui.result()
    ui.see("Run pytest -q You allowed")
    assert ui.run("again").status == "done"
    assert ui.reply.count("PERMISSION: allow") == 2
    assert len(requests(ui)) == 1


def test_a_denial_carries_its_note(flooded):
    ui = flooded("--ask", "make")
    ui.send("go")
    ui.click("Deny…")
    QTest.keyClicks(ui.window.focusWidget(), "Use ninja.")
    ui.press(Qt.Key.Key_Return)
    ui.result()
    assert "PERMISSION: reject" in ui.reply
    assert requests(ui)[0].reason.endswith("Use ninja.")
    ui.see("You denied")


def test_typing_answers_nothing_and_the_shortcut_does(flooded):
    ui = flooded("--ask", "make")
    ui.send("go")
    wait_for(lambda: ui.buttons("Allow once"))
    assert ui.composer.box.hasFocus()
    QTest.keyClicks(ui.composer.box, "y a n ")
    ui.press(Qt.Key.Key_Return)
    ui.core(lambda core: None)
    assert requests(ui)[0].state == "pending"
    ui.press(Qt.Key.Key_Y, CHORD)
    wait_for(lambda: ui.transcript.prompts == 2)
    assert "PERMISSION: allow_once" in ui.reply
    assert ui.transcript.last_prompt.text == "y a n "


def test_the_shortcut_first_shows_a_request_that_is_out_of_sight(flooded):
    ui = flooded("--ask", "make", "-n", 300)
    ui.send("go")
    ui.click("Allow once")
    ui.result()
    ui.chat.bar.setValue(0)
    ui.send("again")
    ui.chat.bar.setValue(0)
    ui.see("Show the request that waits for you")
    ui.press(Qt.Key.Key_Y, CHORD)
    ui.see("Run this command?")
    ui.core(lambda core: None)
    assert requests(ui)[-1].state == "pending"


def test_a_long_command_is_all_there_and_hides_nothing(flooded):
    ui = flooded("--ask", "echo \u202esafe" + "\n" * 100 + "touch x")
    ui.send("go")
    ui.see(r"echo \u202esafe")
    ui.see("There is more than fits here")
    bar = ui.chat.rows[max(ui.chat.rows)].findChild(type(ui.chat.bar))
    bar.setValue(bar.maximum())
    ui.see("touch x")


def test_a_request_of_an_unknown_kind_is_shown(scripted):
    """Field fault 12."""
    ui = scripted(ask(kind="teleport", title="Beam up", rawInput={"to": "Mars"}), ANSWERED, END)
    ui.send("go")
    for text in ("Allow this?", "Beam up", "Mars"):
        ui.see(text)
    ui.click("Allow once")
    assert ui.result().status == "done"


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_no_request_stays_open_after_its_turn(scripted, ending):
    """Field fault 12."""
    rest = [{"await": "session/cancel"}, END] if ending == "stop" else [{"sleep": 0.5}, {"exit": 3}]
    ui = scripted(ask(kind="execute", rawInput={"command": "make"}), *rest)
    ui.send("go")
    if ending == "stop":
        ui.see("Allow once")
        ui.click("Stop")
    assert ui.result().status == {"stop": "cancelled", "crash": "failed"}[ending]
    ui.see("Not answered")
    assert "Allow once" not in ui.words()
    assert not ui.window.commands["allow"].isEnabled()


def test_stop_shows_at_once_and_ends_an_agent_that_ignores_it(flooded):
    """Field fault 3."""
    ui = flooded("--hang", "--ignore-cancel")
    ui.send("go")
    ui.see("Step 1")
    ui.click("Stop")
    assert ui.composer.stop.accessibleName() == "Stopping…"
    assert ui.result().status == "cancelled"
    ui.send("again")
    wait_for(lambda: ui.reply.count("Step 1") == 2)
    assert ui.composer.stop.accessibleName() == "Stop"


def test_a_question_is_answered_from_its_card(ui_with):
    with ScriptedModel([Call("ask", {"question": "Which?", "options": ["Tabs", "R&D"]})]) as model:
        ui = ui_with(f'[models.m]\nbase_url = "{model.url}/v1"\nmodel = "scripted"\n')
        ui.send("go")
        ui.click("R&&D")
        ui.result()
    ui.see("You answered: R&D")


def test_a_new_card_does_not_take_the_second_half_of_a_double_click(flooded):
    ui = flooded("--ask", "make")
    ui.send("go")
    wait_for(lambda: ui.transcript.pending)
    ui.window.run("new_task")
    ui.page.conversation.actions.reply.connect(lambda *reply: replies.append(reply))
    replies, tried = [], []

    def click_at_first_sight():
        for card in ui.chat.findChildren(PermissionCard):
            if card.isVisible() and not tried:
                tried.append(card)
                card.allow()
                QTest.mouseClick(card.findChild(QPushButton), Qt.MouseButton.LeftButton)

    ui.chat.laid_out.connect(click_at_first_sight)
    ui.window.run("next_task")
    wait_for(lambda: tried)
    assert replies == []
    ui.click("Allow once")
    assert len(replies) == 1


def test_edits_are_allowed_for_the_task_and_a_change_of_access_answers_a_card(scripted, workspace):
    edit = {"kind": "edit", "title": "Edit", "locations": [{"path": str(workspace / "a.py")}]}
    run = ask(toolCallId="e", kind="execute", title="Build", rawInput={"command": "make"})
    ui = scripted(ask(**edit), ANSWERED, ask(toolCallId="d", **edit), ANSWERED, run, ANSWERED, END)
    ui.send("go")
    ui.click("Allow edits for this task")
    ui.see("Run this command?")
    wait_for(lambda: ui.composer.access.text() == "Edit")
    ui.choose(ui.composer.access, "Full")
    assert ui.result().status == "done"
    assert [request.by for request in requests(ui)] == ["user", "host"]
