"""An authored task in the window."""

from support.authored import SENDS, task_file
from support.folders import repository
from support.teams import agent, say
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


@DIALOGS
def test_fix_it_hands_a_diagnosis_to_an_agent(ui_with, workspace):
    code = "def half(n):\n    return n // 0\n"
    test = "from sums import half\n\n\ndef test_half():\n    assert half(4) == 2\n"
    log = (
        "___ test_half ___\ntest_sums.py:5: in test_half\n    assert half(4) == 2\n"
        "sums.py:2: in half\n    return n // 0\nE   ZeroDivisionError: division by zero\n"
    )
    repository(workspace, {"sums.py": code, "test_sums.py": test, "log.txt": log})
    ui = ui_with(agent({"The traceback ends in it": [say("I have the evidence")]}))
    form = form_for(ui, "Repository diagnosis")
    form.inputs["log"][1].setText("log.txt")
    ui.click("Run", form)
    diagnosis = wait_for(lambda: ui.page.task)
    assert ui.result().status == "done"
    ui.click("Fix it")
    ui.see("I have the evidence", ui.chat)
    assert ui.page.task.id != diagnosis.id
