"""The queue, edits, forks, mentions, attachments, forms, drafts, checks and limits."""

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QImage
from PySide6.QtTest import QTest

from support.acp_rig import ANSWERED, END, request, update
from support.conversation import FORM, HANG, SEES, STEERS, Agent, copies, steered
from support.review import scripted_entry
from support.terminal import configure, flood_entry
from support.window import NORMAL_MODE, opened, wait_for
from tiller_providers.acp.memory import Trust

ENTER = Qt.Key.Key_Return


def paste_image(ui):
    image = QImage(4000, 30, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.red)
    data = QMimeData()
    data.setImageData(image)
    ui.composer.box.insertFromMimeData(data)
    ui.see("Pasted image", ui.composer)


def suggestions(ui):
    shown = ui.composer.completer.list
    return [shown.item(row).text() for row in range(shown.count())] if shown.isVisible() else []


def enter(ui, text, modifiers=Qt.KeyboardModifier.NoModifier):
    ui.type(text)
    ui.press(ENTER, modifiers)
    wait_for(lambda: not ui.composer.box.toPlainText())


def test_the_queue_and_drafts_outlast_a_stop_and_a_restart(qapp, home, workspace):
    Agent(home, HANG, can=SEES)
    with opened(workspace) as ui:
        ui.send("go")
        ui.see("Working.")
        for text in ("second", "third", "fourth"):
            enter(ui, text)
        ui.see("fourth", ui.composer.queue)
        ui.click("Remove", ui.composer.queue)
        wait_for(lambda: "second" not in ui.words(ui.composer.queue))
        ui.click("Edit", ui.composer.queue)
        wait_for(lambda: ui.composer.box.toPlainText() == "third")
        paste_image(ui)
        ui.click("Stop")
        assert ui.result().status == "cancelled"
        task = ui.page.task.id
        ui.window.run("new_task")
        ui.type("an idea")
    agent = Agent(home, can=SEES)
    with opened(workspace) as ui:
        wait_for(lambda: ui.composer.box.toPlainText() == "an idea")
        ui.open_task(task)
        ui.see("fourth", ui.composer.queue)
        ui.see("Pasted image", ui.composer)
        ui.send("")
        ui.result(turn=3)
    _, third, fourth = agent.sent("session/prompt")
    assert third["prompt"][0]["text"].endswith("third") and third["prompt"][1]["type"] == "image"
    assert fourth["prompt"] == [{"type": "text", "text": "fourth"}]


def test_control_enter_steers(qapp, home, workspace):
    Agent(home, [*steered("injected"), END], meta=STEERS)
    with opened(workspace) as ui:
        ui.send("go")
        ui.see("Working.")
        enter(ui, "left", Qt.KeyboardModifier.ControlModifier)
        assert ui.result().status == "done" and ui.transcript.prompts == 1
        ui.see("left", ui.chat)
        ui.see("Sent into the running turn")


def test_a_prompt_is_edited_and_a_task_forked(qapp, home, workspace):
    agent = Agent(home)
    with opened(workspace) as ui:
        ui.run("alpha")
        ui.run("beta")
        ui.type("half a thought")
        max(ui.buttons("Edit", ui.chat), key=lambda b: b.parent().y()).click()
        assert ui.composer.box.toPlainText() == "beta"
        ui.composer.box.selectAll()
        ui.run("gamma")
        assert "alpha" in agent.prompts[-1] and "beta" not in agent.prompts[-1]
        assert ui.composer.box.toPlainText() == "half a thought"
        ui.see("Left behind by an edit")
        min(ui.buttons("Fork", ui.chat), key=lambda b: b.parent().y()).click()
        ui.see("Forked from “alpha” after turn 1")
        assert ui.page.task.title == "Fork: alpha" and ui.transcript.prompts == 1


def test_files_and_commands_are_completed_and_a_drop_attaches(qapp, home, workspace, tmp_path):
    commands = [{"name": "review", "description": "Look it over"}]
    agent = Agent(home, on_new=[update("available_commands_update", availableCommands=commands)])
    (workspace / "my totals.py").touch()
    (tmp_path / "out.log").write_text("boom")
    with opened(workspace) as ui:
        ui.type("😀 fix ")
        QTest.keyClicks(ui.composer.box, "@mtot")
        wait_for(lambda: suggestions(ui) == ["my totals.py"])
        ui.press(Qt.Key.Key_Tab)
        wait_for(lambda: ui.composer.box.toPlainText() == '😀 fix @"my totals.py" ')
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(tmp_path / "out.log"))])
        keys = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
        ui.page.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, *keys))
        ui.see("out.log", ui.composer)
        paste_image(ui)
        ui.click("Pasted image")
        wait_for(lambda: len(copies(home)) == 1)
        ui.run("")
        _, log, link = agent.sent("session/prompt")[0]["prompt"]
        assert "boom" in log["text"] and link["name"] == "my totals.py"
        QTest.keyClicks(ui.composer.box, "/re")
        wait_for(lambda: suggestions(ui) == ["/review · Look it over"])
        ui.press(ENTER)
        ui.run("it")
        assert agent.prompts[-1] == "/review it"


def test_a_form_is_checked_and_answered(qapp, home, workspace):
    asks = request("elicitation/create", mode="form", message="Tell me.", requestedSchema=FORM)
    agent = Agent(home, [asks, ANSWERED, END])
    with opened(workspace) as ui:
        ui.send("go")
        ui.click("Answer")
        ui.see("“Colour” needs an answer.")
        for label in ("Red", "Blue", "head", "foot"):
            ui.buttons(label, ui.chat)[0].click()
        ui.chat.remake_rows()
        ui.click("Answer")
        ui.result()
        ui.see("You answered: Colour: Blue; Parts: head, foot; Sure: Yes")
    assert agent.answers[0]["content"] == {"color": "b", "parts": ["head", "foot"], "sure": True}


def test_a_check_is_proposed_once_and_can_be_changed(ui_with, workspace):
    (workspace / "Cargo.toml").touch()
    ui = ui_with(
        flood_entry("flood", "--write", "test_a.py", "x"), '[permissions]\naccess = "edit"'
    )
    ui.see("cargo test")
    ui.click("No check")
    wait_for(lambda: not ui.buttons("No check"))
    ui.choose(ui.composer.more, "Set a check…")
    assert ui.core(lambda core: core.host.projects.checks.get(str(workspace))) == ""
    QTest.keyClicks(ui.composer.check.box, "echo all is well\r")
    wait_for(lambda: "Check: echo all is well" in ui.menu(ui.composer.more))
    assert ui.run("go").status == "done"
    ui.see("echo all is well passed")
    ui.see("This turn changed the tests themselves: test_a.py")


def test_a_pinned_task_at_its_limit_is_handed_over_by_one_click(ui_with):
    ui = ui_with(flood_entry("spent", "--quota"), flood_entry("fresh"), flood_entry("third"))
    ui.choose(ui.composer.route, "spent")
    assert ui.run("the goal").limited
    ui.click("Hand over to fresh")
    assert ui.result(turn=2).route == "fresh" and ui.transcript.last_prompt.text == "the goal"
    assert not ui.buttons("Hand over")
    ui.choose(ui.composer.route, "third")
    ui.see("Your next message moves the task to third")
    assert ui.run("more").route == "third"


def test_trust_in_a_project_is_listed_and_revoked(flooded, workspace):
    ui = flooded()
    ui.core(lambda core: Trust(core.host.memos).add(str(workspace), "claude"))
    ui.window.show_settings("permissions")
    ui.see("Claude Code")
    wait_for(lambda: ui.buttons("Revoke"))[0].click()
    ui.see("None trusted")
    assert ui.core(lambda core: Trust(core.host.memos).all()) == []


@pytest.mark.qt_log_ignore(".*does not support raise", extend=True)
def test_a_prompt_from_outside_that_did_not_start_is_kept(qapp, home, workspace):
    configure(home, NORMAL_MODE, flood_entry())
    with opened(workspace) as ui:
        ui.type("Mine")
        ui.window.take_request(workspace, "Theirs", "no-such-route")
        wait_for(lambda: ui.window.banner.isVisible() and not ui.composer.draft.is_sending)
        ui.window.new_task()
        assert ui.composer.box.toPlainText() == "Theirs\n\nMine"


def test_a_task_waits_for_the_reset_and_goes_on(ui_with, tmp_path):
    limit = {"error": {"code": -32603, "message": "Usage limit reached, try again in 1s"}}
    ui = ui_with(scripted_entry(tmp_path / "agent", "spent", [limit], []))
    assert ui.run("the goal").limited
    ui.click("Go on at the reset")
    assert ui.result(turn=2).status == "done" and ui.transcript.last_prompt.text == "Go on."
