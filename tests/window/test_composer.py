"""Typing, sending, and the choice of mode, route and access."""

import json

from PySide6.QtCore import Qt
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtWidgets import QApplication, QDialog

from support.acp_rig import END, select
from support.terminal import flood_entry
from support.window import DIALOGS, pause, wait_for
from tiller.model.receipt import ReceiptFilter

THREE = [flood_entry("big"), flood_entry("small", tier="cheap"), flood_entry("other", tier="cheap")]
LOCAL_MODE = '[selector]\nmode = "local"\n'

pytestmark = DIALOGS


def routes(ui):
    return [result.route for result in ui.transcript.results]


def receipts(ui):
    return ui.core(lambda core: list(core.host.stores.receipts.find(ReceiptFilter(family="route"))))


def test_shift_enter_breaks_the_line_and_enter_sends(flooded):
    ui = flooded()
    ui.type("one")
    ui.press(Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    assert ui.run("two").status == "done"
    assert ui.transcript.items[0].text == "one\ntwo"
    assert ui.composer.box.toPlainText() == ""
    ui.see("FLOOD-END")


def test_enter_pressed_twice_sends_once(flooded):
    ui = flooded()
    ui.type("go")
    for _ in range(20):
        ui.press(Qt.Key.Key_Return)
        pause(1)
    wait_for(lambda: ui.page.task)
    ui.result()
    assert [task.turns for task in ui.core(lambda core: core.host.stores.tasks.all())] == [1]


def test_an_input_methods_enter_only_commits(flooded):
    """Field fault 20."""
    ui = flooded()
    ui.type("fix ")
    QApplication.sendEvent(ui.composer.box, QInputMethodEvent("にほん", []))
    ui.press(Qt.Key.Key_Return)  # some hand the key on before they commit
    commit = QInputMethodEvent()
    commit.setCommitString("日本")
    QApplication.sendEvent(ui.composer.box, commit)
    ui.press(Qt.Key.Key_Return)  # and some after
    assert not ui.composer.draft.is_sending
    assert ui.core(lambda core: core.host.stores.tasks.all()) == []
    assert ui.composer.box.toPlainText() == "fix 日本"
    ui.run("")
    assert ui.page.task.title == "fix 日本"


def test_a_prompt_that_cannot_be_sent_stays_in_the_box(flooded, workspace):
    ui = flooded()
    for turn in (1, 2):
        workspace.rmdir()
        ui.type("my words")
        ui.press(Qt.Key.Key_Return)
        ui.see("There is no folder")
        assert ui.composer.box.toPlainText() == "my words"
        workspace.mkdir()
        assert ui.run("").status == "done"
        assert ui.page.task.turns == turn and not ui.window.banner.isVisible()


def test_each_task_keeps_its_draft(flooded):
    ui = flooded()
    ui.run("go")
    task = ui.page.task.id
    ui.type("for the old task")
    ui.window.run("new_task")
    assert ui.composer.box.toPlainText() == ""
    ui.type("for a new one")
    ui.open_task(task)
    assert ui.composer.box.toPlainText() == "for the old task"
    ui.window.run("new_task")
    assert ui.composer.box.toPlainText() == "for a new one"


def test_five_turns_on_auto_stay_in_one_session(shared_models, ui_with):
    """Field fault 16."""
    ui = ui_with(*THREE, LOCAL_MODE)
    wait_for(lambda: "Local selector ready" in ui.words(), 200)
    sessions = set()
    for prompt in ("Rewrite the parser", "thanks", "What is a monad?", "Fix the race", "ok"):
        ui.run(prompt)
        sessions.add(ui.page.task.session)
    assert len(sessions) == len(set(routes(ui))) == len(receipts(ui)) == 1
    assert receipts(ui)[0].probabilities


def test_a_pin_holds_and_is_said_once(ui_with):
    """Field fault 17."""
    ui = ui_with(*THREE)
    ui.choose(ui.composer.route, "other")
    for prompt in ("Redesign the whole system", "And port it"):
        ui.run(prompt)
    assert routes(ui) == ["other", "other"]
    assert ui.words(ui.chat).count("other.\nYour choice.") == 1
    assert not ui.menu(ui.composer.route)["Auto"].isEnabled()


def test_one_click_overrules_the_route(ui_with):
    ui = ui_with(flood_entry("big", "--hang"), flood_entry("small"))
    ui.send("go")
    ui.see("Step 1")
    ui.click("Why")
    ui.click("Use instead")
    ui.click("Use instead")  # a double click counts once
    assert ui.result(turn=2).route == "small"
    assert [(each.source, each.outcome) for each in receipts(ui)] == [
        ("user", "done"),
        ("fallback", "overruled"),
    ]
    assert ui.composer.route.text() == "small"
    assert not ui.buttons("Use instead") and not ui.window.banner.isVisible()


def test_a_model_and_a_reasoning_level_can_be_pinned(scripted, tmp_path):
    options = [select("model", "a", "a", "b"), select("thought_level", "low", "low", "high")]
    ui = scripted(END, session={"configOptions": options})
    ui.run("go")
    ui.choose(ui.composer.route, "mine > B")
    ui.choose(ui.composer.route, "mine > Reasoning: High")
    assert ui.composer.route.text() == "mine · B · high"
    assert ui.run("again").route == "mine/b#high"


def test_the_access_level_is_sent_and_its_caveat_is_only_in_settings(flooded, workspace):
    ui = flooded("--write", "a.txt", "x")
    ui.choose(ui.composer.access, "Read only")
    ui.run("go")
    assert "A sandbox keeps it" not in ui.words()
    ui.window.show_settings("permissions")
    ui.see(ui.core(lambda core: core.host.routes.catalog.find("flood", "ask")[1].caveat))
    ui.window.run("prompt")
    assert not (workspace / "a.txt").exists()
    ui.choose(ui.composer.access, "Edit")
    assert ui.run("go").changed_files == ["a.txt"]


def test_the_mode_is_saved_and_reaches_a_running_task(shared_models, flooded):
    ui = flooded("--hang")
    ui.send("go")
    ui.choose(ui.composer.mode, "Local")
    wait_for(lambda: ui.composer.mode.value == ui.page.task.mode == "local")
    assert ui.core(lambda core: core.host.settings.current.selector.mode) == "local"


def test_hosted_mode_waits_for_consent(ui_with, own_port):
    hosted = f'[selector.hosted]\nservice = "loopback"\nbase_url = {json.dumps(own_port)}\n'
    ui = ui_with(*THREE, '[selector]\nmode = "hosted"\n', hosted)

    def dialog():
        return wait_for(
            lambda: [each for each in ui.window.findChildren(QDialog) if each.isVisible()]
        )[0]

    ui.type("my words")
    ui.click("Send")
    dialog().reject()
    assert ui.core(lambda core: core.host.stores.tasks.all()) == []
    assert ui.composer.box.toPlainText() == "my words"
    ui.choose(ui.composer.mode, "Off")
    wait_for(lambda: ui.composer.mode.value == "normal")
    ui.choose(ui.composer.mode, "Hosted")
    asked = dialog()
    assert ui.composer.mode.value == "normal"
    asked.accept()
    wait_for(lambda: ui.composer.mode.value == "hosted")
    ui.run("")
    assert [(each.mode, each.status) for each in receipts(ui)] == [("hosted", "unavailable")]
