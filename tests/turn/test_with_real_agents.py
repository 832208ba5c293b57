"""Real adapters on a scripted model: this proves plumbing, not skill."""

import asyncio
import json
from base64 import b64encode

import pytest

from model_server import Call, Run, Say, ScriptedModel
from support.conversation import PNG
from support.host import first, seen, start
from support.real_agents import isolated, use_agents
from tiller.model.events import Question, Steer, ToolCall
from tiller.turn.attachments import NEW_TASK, attach_bytes
from tiller.turn.inbox import Reply
from tiller.turn.prompts import SlashCommands
from tiller_app.wiring import build_host

OPTIONS = [{"label": name, "description": name} for name in ("Crimson", "Teal")]
QUESTION = {"question": "Which?", "header": "Colour", "options": OPTIONS, "multiSelect": False}


async def converse(name, workspace):
    host = build_host(attended=True)
    host.seen = []
    host.turns.subscribe(lambda task, position, events: host.seen.extend(events))
    files = [attach_bytes(NEW_TASK, "a.png", PNG), attach_bytes(NEW_TASK, "a.log", b"kaboom")]
    try:
        task, turn = await start(host, workspace, route=name, access="full", attachments=files)
        await first(host, ToolCall)
        assert await host.turns.steer(task, "Go leftwards.")
        (workspace / "go").touch()
        if name == "claude":
            question = await first(host, Question)
            assert [option.label for option in question.fields[0].options] == ["Crimson", "Teal"]
            host.turns.reply(task, question.id, Reply(values={question.fields[0].id: "Teal"}))
        result = await turn
        assert (result.status, result.error, len(seen(host, Steer))) == ("done", None, 1)
        assert "compact" in [each.name for each in SlashCommands(host.memos).of(name, "")]
    finally:
        await host.close()


@pytest.mark.parametrize("name", ["claude", "codex"])
@isolated
def test_an_image_a_steer_and_a_form(name, workspace, tmp_path, monkeypatch):
    asks = [Call("AskUserQuestion", {"questions": [QUESTION]})] if name == "claude" else []
    steps = [Run("sh wait.sh"), *asks, Say("Done.")]
    (workspace / "wait.sh").write_text("while [ ! -e go ]; do sleep 0.1; done")
    with ScriptedModel(steps) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        asyncio.run(converse(name, workspace))
    told = json.dumps([request.body for request in model.requests if not request.side][-1])
    assert b64encode(PNG).decode()[:12] in told and "kaboom" in told and "Go leftwards." in told
    assert not asks or '=\\"Teal\\"' in told
