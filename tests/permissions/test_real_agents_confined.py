"""Real agents on a scripted model, where the sandbox or the git guard concerns them."""

import json

import pytest

from model_server import Run, Say, ScriptedModel
from support.folders import git, plant, repository
from support.host import finish, seen
from support.real_agents import isolated, use_agents
from support.terminal import json_lines
from tiller.model.events import Permission
from tiller.permissions import sandbox


@pytest.mark.skipif(bool(sandbox.problem()), reason="no sandbox can start")
@isolated
async def test_codex_reads_unasked_and_cannot_write_where_sandboxes_do_not_nest(
    host, workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(sandbox.system, "CAN_NEST", False)
    plant(workspace, {"a.txt": "the-content"})
    with ScriptedModel([Run("cat a.txt"), Run("touch made"), Say("Done.")]) as model:
        use_agents(monkeypatch, ["codex"], model.url, tmp_path / "user")
        await finish(host, workspace, route="codex", access="read-only")
    sent = json.dumps([request.body for request in model.requests])
    assert "where your own cannot start" in sent and "the-content" in sent
    assert [request.state for request in seen(host, Permission)] == ["allowed", "denied"]
    assert not (workspace / "made").exists()


@pytest.mark.parametrize("name", ["claude", "codex"])
@isolated
def test_the_users_stash_is_not_popped(name, workspace, tmp_path, monkeypatch):
    repository(workspace, {"a": "1"})
    plant(workspace, {"a": "the user's"})
    git(workspace, "stash")
    with ScriptedModel([Run("git stash; git stash pop"), Say("Done.")]) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        json_lines("run", "Go.", "--route", name, "--access", "full", "--cwd", workspace)
    assert git(workspace, "stash", "list") and (workspace / "a").read_text() == "1"
    assert "Any others are the user's" in json.dumps(model.requests[-1].body)
