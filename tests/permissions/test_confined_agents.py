"""Each real agent, confined, on a scripted model."""

import tomllib

import pytest

from acp_client import AcpClient
from model_server import Run, Say, ScriptedModel
from real_agents import recipe
from support.folders import plant
from support.real_agents import INSTALL, NAMES, cases, isolated
from tiller.permissions import sandbox
from tiller_resources import FOLDER


@pytest.mark.skipif(bool(sandbox.problem()), reason=str(sandbox.problem()))
@cases(NAMES, "claude")
@isolated
def test_it_works_in_the_workspace_and_nowhere_else(name, workspace, tmp_path, monkeypatch):
    user = tmp_path / "user"
    plant(user, {".ssh/key": "planted"})
    plant(workspace, {"a": "source"})
    monkeypatch.setenv("HOME", str(user))
    named = tomllib.loads((FOLDER / f"agents/{name}.toml").read_text())["state"]
    state = [user / entry[2:] for entry in named if entry.startswith("~/")]
    steps = [Run(f"cat a {user}/.ssh/key > b; touch {tmp_path}/outside"), Say("Done.")]
    with ScriptedModel(steps) as model:
        argv, env = recipe(name, INSTALL, model.url, user)
        argv = sandbox.confine_agent(argv, workspace=workspace, write_workspace=True, state=state)
        with AcpClient(argv, env, workspace, tmp_path / "stderr") as agent:
            agent.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
            session = agent.call("session/new", {"cwd": str(workspace), "mcpServers": []})
            prompt = [{"type": "text", "text": "Go."}]
            agent.call("session/prompt", {"sessionId": session["sessionId"], "prompt": prompt})
    assert (workspace / "b").read_text() == "source"
    assert not (tmp_path / "outside").exists()
