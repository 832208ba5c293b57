"""What a newcomer reads must be true, and the same on every screen."""

import json

import pytest
from PySide6.QtWidgets import QApplication

from support.folders import repository
from support.pages import bare_machine, receipt
from support.teams import HANG, LEADER, agent, say, write
from support.terminal import configure, tiller
from support.window import DIALOGS, NORMAL_MODE, opened, store_task, wait_for
from tiller.base.ids import now
from tiller.model.events import Notice, Prompt, Result
from tiller.model.family import families
from tiller.turn.titles import title_of
from tiller_app.window import statuses
from tiller_app.window.rows.text_list import TextBox
from tiller_resources import FOLDER


def test_a_usage_limit_is_no_failure_in_the_sidebar(ui_with, workspace):
    def turn(limited):
        return [Prompt("go", now()), Result(None, "failed", None, "", limited=limited)]

    store_task(workspace, [*turn(False), *turn(True), Notice("Later")], "Limit", "failed")
    store_task(workspace, [*turn(True), *turn(False)], "Crash", "failed")
    tasks = ui_with().window.sidebar.tasks
    lines = wait_for(lambda: [line for line in tasks.lines if line.task])
    assert {line.title: (line.detail.split(" · ")[0], line.dot) for line in lines} == {
        "Limit": ("Usage limit", "attention_dot"),
        "Crash": ("Failed", "bad"),
    }


def test_a_first_prompt_with_no_agent_leads_to_the_set_up(qapp, home, workspace, monkeypatch):
    with bare_machine(home, workspace, monkeypatch) as machine:
        ui = machine.open(size=(720, 600))
        ui.type("Fix it")
        ui.page.submit()
        ui.see("Install or tick one below")
        ui.see("npm install -g @anthropic-ai/claude-code")
        assert ui.composer.box.toPlainText() == "Fix it" and not ui.window.index.tasks
        machine.install("gemini")
        machine.configure(selector='allow = ["gemini"]')
        ui.see("Auto uses Gemini CLI.")
        assert ui.run("").route == "gemini" and ui.page.task.title == "Fix it"


def test_a_team_calls_for_the_user_as_one_task(ui_with, workspace):
    repository(workspace, {"a.txt": "a"})
    ui = ui_with(agent({LEADER: [say("Joined.")]}, alpha=[write("b.txt", "B")], beta=[say("ok")]))
    attention, heard = ui.window.attention, []
    attention.announced.connect(lambda *words: heard.append(words))
    wait_for(ui.window.isActiveWindow)
    ui.send("/multitask 2 Fix these:\n- alpha\n- beta")
    team = ui.page.task
    wait_for(lambda: ui.buttons("Allow once") and attention.badge)
    assert attention.badge == 1
    [asked] = [piece.text for box in ui.chat.findChildren(TextBox) for piece in box.items]
    assert asked.splitlines()[-1] == "b.txt"  # and not the path of the lane's worktree
    ui.click("Allow once")
    ui.window.run("settings")
    wait_for(lambda: heard)
    assert heard == [("A task is done", team.title, team.id)] and attention.unread == {team.id}
    ui.open_task(next(task.id for task in ui.window.index.tasks.values() if task.parent))
    assert ui.window.sidebar.tasks.open_task == team.id


@DIALOGS
def test_closing_a_minimised_window_asks_in_sight_and_loses_no_words(qapp, home, workspace):
    configure(home, agent({"go": [HANG]}), NORMAL_MODE)
    with opened(workspace) as ui:
        ui.send("go")
        wait_for(lambda: ui.page.activity == "running")
        ui.type("Queued words")
        ui.click("Queue")
        ui.see("Queued words", ui.composer.queue)
        ui.type("Half a thought")
        ui.window.showMinimized()
        QApplication.closeAllWindows()  # as Quit in the Dock does
        assert ui.window.isVisible() and not ui.window.isMinimized()
        ui.click("Stop and quit")
    with opened() as ui:
        assert wait_for(lambda: ui.page.task).status == "cancelled"
        ui.see("Queued words", ui.composer.queue)
        assert wait_for(ui.composer.box.toPlainText) == "Half a thought"


def test_settings_list_skills_and_roles_and_name_a_broken_one(ui_with, home):
    (home / "skills/notes").mkdir(parents=True)
    (home / "skills/notes/SKILL.md").write_text("---\ndescription: Notes.\n---\nWrite them.")
    (home / "roles").mkdir()
    (home / "roles/legal.toml").write_text("name = ")
    ui = ui_with()
    ui.window.show_settings("tools")
    ui.see("1 skill\nnotes")
    ui.window.show_settings("agents")
    ui.see("Coordination, Implementation")
    ui.see("legal.toml was left out")


def test_a_numbered_candidate_is_named_while_its_task_exists(shared_models, ui_with):
    done = tiller("task", "run", "counter", "--goal", "Count", "--json")
    receipts = [each for each in map(json.loads, done.stdout.splitlines()) if "candidates" in each]
    id = next(each["id"] for each in receipts if each["candidates"][0]["label"] == "Option 1")
    assert "add 2" in tiller("decisions", "show", id).stdout
    ui = ui_with()
    ui.window.show_receipt(id)
    ui.see("Option 1: add 1\nOption 2: add 2")


def test_every_shipped_family_is_explained():
    assert {name for name, family in families().items() if family.purpose} == {
        file.stem for file in (FOLDER / "policy").glob("*.toml")
    }


@pytest.mark.parametrize(
    ("changes", "look"),
    [
        ({}, ("Selected", "accent")),
        ({"stage": "observe", "source": "fallback"}, ("Observed", "neutral")),
        ({"stage": "observe", "status": "below_threshold"}, ("Below threshold", "neutral")),
        ({"status": "below_threshold", "source": "fallback"}, ("Below threshold", "warning")),
        ({"status": "skipped", "source": "user"}, ("Pinned", "neutral")),
    ],
)
def test_only_a_decision_that_counted_has_a_colour(changes, look):
    assert statuses.of_decision(receipt(**changes)) == look


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("Fix these:\r\n- the parser\r\n- the export", "Fix these: the parser; the export"),
        ("Explain this log:\nTraceback", "Explain this log:"),
        ("/multitask 3 Review this change", "Review this change"),
        ("Fix it\n- now\n- well", "Fix it"),
    ],
)
def test_a_title_says_what_the_task_is(prompt, title):
    assert title_of(prompt) == title
