"""Whatever sends a prompt, it runs at the access and on the route that the composer shows."""

import pytest
from PySide6.QtCore import Qt

from support.terminal import flood_entry
from support.window import wait_for


def access_of(ui):
    id = ui.page.task.id
    return ui.core(lambda core: core.host.stores.tasks.get(id).access)


@pytest.mark.parametrize("sender", ["comments", "go_on"])
def test_a_prompt_from_outside_the_composer(sender, ui_with):
    ui = ui_with(flood_entry("first"), flood_entry("second"))
    ui.choose(ui.composer.access, "Full: ask nothing, unless a rule denies it")
    ui.choose(ui.composer.route, "first")
    ui.run("go")
    ui.choose(ui.composer.access, "Ask: ask before edits and commands")
    ui.choose(ui.composer.route, "second")
    ui.type("half a thought")
    if sender == "comments":
        ui.page.conversation.pane.changes.prompted.emit("Mend it")
    else:
        ui.page.conversation.actions.go_on.emit()
    assert (ui.result(2).route, access_of(ui)) == ("second", "ask")
    assert ui.composer.box.toPlainText() == "half a thought"


@pytest.mark.parametrize(
    ("flag", "button"), [("--hang", "Use instead"), ("--quota", "Hand over to other")]
)
def test_a_button_that_moves_the_task(flag, button, ui_with):
    ui = ui_with(flood_entry("big", flag), flood_entry("other"))
    ui.choose(ui.composer.access, "Full: ask nothing, unless a rule denies it")
    if flag == "--quota":
        ui.choose(ui.composer.route, "big")
    ui.send("go")
    if flag == "--quota":
        ui.result()
    else:
        ui.see("Step 1")
        ui.click("Why")
    wait_for(lambda: ui.buttons(button))
    ui.choose(ui.composer.access, "Ask: ask before edits and commands")
    ui.click(button)
    assert (ui.result(2).route, access_of(ui)) == ("other", "ask")


def test_a_queued_message_does_not_bring_back_an_earlier_access(ui_with):
    ui = ui_with(flood_entry("slow", "--hang"))
    ui.send("go")
    ui.see("Step 1")
    ui.choose(ui.composer.access, "Full: ask nothing, unless a rule denies it")
    ui.type("more")
    ui.press(Qt.Key.Key_Return)
    ui.see("more", ui.composer.queue)
    ui.choose(ui.composer.access, "Ask: ask before edits and commands")
    ui.see("Access is now ask.")
    id = ui.page.task.id
    queue = ui.core(lambda core: core.host.follow_ups.queue(id))
    assert ([message.access for message in queue.values()], access_of(ui)) == ([None], "ask")
