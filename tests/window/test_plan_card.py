"""The plan's card, and Plan first."""

import json

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPlainTextEdit

from model_server import Say, ScriptedModel, Write
from support.acp_rig import ANSWERED, END, ask
from support.window import wait_for
from tiller_app.window.chat.plan_card import PlanCard


def card(ui):
    return [row for row in ui.chat.rows.values() if isinstance(row, PlanCard)][-1]


def models(url):
    entry = f'api = "openai"\nbase_url = "{url}/v1"\nmodel = "m"'
    return f'default_route = "builtin/one"\n[models.one]\n{entry}\n[models.two]\n{entry}\n'


def test_an_agent_waits_for_its_plan_to_be_approved(scripted):
    ui = scripted(ask(kind="switch_mode", rawInput={"plan": "1. Round **once**"}), ANSWERED, END)
    ui.send("go")
    ui.see("Round once")
    ui.click("Build")
    assert ui.result().status == "done"
    ui.see("Approved")


def test_a_plan_is_revised_edited_and_built_by_another(ui_with, workspace):
    steps = [Say("1. Sum first"), Say("1. Round last"), Write("a.txt", "a"), Say("Done.")]
    with ScriptedModel(steps) as model:
        ui = ui_with(models(model.url), '[permissions]\naccess = "edit"')
        ui.click("Plan first")
        ui.run("Fix the totals")
        wait_for(lambda: ui.buttons("Revise…"))
        assert ui.words(ui.chat).count("Sum first") == 1 and not ui.composer.plan.isChecked()
        ui.click("Revise…")
        QTest.keyClicks(ui.window.focusWidget(), "Round it.")
        ui.press(Qt.Key.Key_Return)
        ui.result(2)
        assert ui.transcript.last_prompt.plan
        wait_for(lambda: ui.buttons("Edit", card(ui)))
        ui.click("Edit", card(ui))
        card(ui).findChild(QPlainTextEdit).setPlainText("1. Round to even")
        list(ui.menu(ui.buttons("Build with")[0]).values())[-1].trigger()
        result = ui.result(3)
    assert (result.route, result.changed_files) == ("builtin/two", ["a.txt"])
    assert "Round to even" in json.dumps(model.requests[-1].body)
