import pytest
from PySide6.QtWidgets import QApplication

from support import gh
from support.editing_agent import editing_agent
from support.folders import git, plant, repository
from support.window import DIALOGS, wait_for
from tiller.model.task import Message, NewTask
from tiller_app.window.landing.button import LandingButton

pytestmark = DIALOGS


@pytest.fixture
def ui(ui_with, workspace, tmp_path):
    """With a task in a worktree open, whose agent has changed a line."""
    repository(workspace, {"a.txt": "one\ntwo\n"})
    git(workspace, "config", "user.name", "Ada")
    git(workspace, "config", "user.email", "ada@example.com")
    git(tmp_path, "clone", "-q", "--bare", workspace, "remote.git")
    git(workspace, "remote", "add", "origin", tmp_path / "remote.git")
    ui = ui_with(editing_agent("s/two/2/;/^[<=>]/d"))
    new, message = NewTask(workspace, worktree=True), Message("Fix the totals", access="full")
    ui.core(lambda core: core.host.turns.send(new, message))
    ui.open_task(new.id)
    ui.window.page.open_pane()
    return ui


def dialog():
    return wait_for(QApplication.activeModalWidget)


def in_sidebar(ui, words):
    wait_for(lambda: any(line.detail == words for line in ui.window.sidebar.tasks.lines))


@pytest.fixture
def github(tmp_path, monkeypatch):
    return gh.install(tmp_path / "gh", monkeypatch)


def test_a_pull_request_is_opened_and_its_comment_goes_to_the_agent(github, ui):
    ui.click("Open pull request")
    wait_for(lambda: dialog().message.toPlainText().startswith("Round once"))
    ui.click("Open pull request", dialog())
    in_sidebar(ui, "#212 · open")
    checks = [{"name": "lint", "conclusion": "SUCCESS"}, {"name": "test", "conclusion": "FAILURE"}]
    comment = {"user": {"login": "bo"}, "body": "<b>Why</b> 2?", "path": "a.txt", "line": 2}
    gh.change(github, {"statusCheckRollup": checks}, lines=[comment])
    ui.click("#212")
    ui.see("<b>Why</b> 2?", dialog())
    in_sidebar(ui, "#212 · checks fail")
    ui.click("Send all to the agent", dialog())
    ui.result(2)
    id = ui.window.page.task.id
    heard = ui.core(lambda core: core.host.tasks.events_of_type(id, "prompt"))[-1].text
    assert "(a.txt:2)" in heard
    assert "is marked failed" in heard
    gh.change(github, {"state": "MERGED"})
    ui.core(lambda core: core.host.landing.refresh_all())
    in_sidebar(ui, "#212 merged")


def test_the_agent_resolves_a_conflict_and_the_task_lands(ui, workspace):
    plant(workspace, {"a.txt": "one\nzwei\n"})
    git(workspace, "commit", "-qam", "Upstream")
    more = ui.window.findChild(LandingButton).more
    ui.choose(more, "Land on main")
    ui.click("Land", dialog())
    ui.see("conflicts with main in a.txt")
    ui.click("Have the agent resolve it")
    ui.result(2)
    wait_for(more.isEnabled)
    ui.choose(more, "Land on main")
    ui.click("Land", dialog())
    in_sidebar(ui, "Merged into main")
    assert git(workspace, "show", "main:a.txt") == b"one\n2\nzwei\n"
