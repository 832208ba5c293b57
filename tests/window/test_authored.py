"""An authored task in the window."""

from support.authored import SENDS, task_file
from support.window import DIALOGS, wait_for
from tiller_app.window.task.authored_form import StartForm


def form_for(ui, name):
    ui.choose(ui.page.start.project, "Run an Authored Task")
    form = wait_for(lambda: ui.window.findChild(StartForm))
    wait_for(form.save_button.isEnabled)
    if name:
        ui.choose(form.task, name)
        wait_for(form.save_button.isEnabled)
    return form


@DIALOGS
def test_a_run_shows_its_trace_and_evidence(ui_with):
    ui = ui_with()
    form = form_for(ui, "")
    target = form.inputs["target"][1]
    target.setText("500")
    ui.click("Run", form)
    ui.see("Expected `int` <= 100", form)
    target.setText("3")
    ui.click("Run", form)
    wait_for(lambda: ui.page.task)
    assert ui.result().status == "done"
    for words in ("step 2", "add 1", "Evidence e2 counter", "the evidence in e1, e2."):
        ui.see(words, ui.chat)
    ui.see("0 + 2 = 2", ui.page.conversation.pane)
    assert ui.window.focusWidget() is ui.chat
    assert not ui.composer.isVisible() and not ui.buttons("Resume")
    ui.window.new_task()
    assert ui.composer.isVisible() and not ui.page.run_bar.isVisible()


@DIALOGS
def test_an_effect_is_asked_and_a_stopped_run_resumes(ui_with, home, workspace):
    (home / "tasks").mkdir()
    task_file(home / "tasks", SENDS, name="mail.py")
    ui = ui_with()
    form = form_for(ui, "Mail")
    form.goal.setText("Send it")
    ui.click("Run", form)
    ui.see("changes something outside the run")
    ui.click("Stop", ui.page.run_bar)
    assert ui.result().status == "cancelled" and not (workspace / "sent").exists()
    ui.click("Resume")
    ui.click("Allow")
    assert ui.result(2).status == "done"
    assert (workspace / "sent").read_text() == "mira\n"
