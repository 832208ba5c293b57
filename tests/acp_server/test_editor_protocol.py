"""What ACP's schema and pages require of each side, through the real `tiller acp`."""

from datetime import UTC, datetime, timedelta

from model_server import Say, ScriptedModel
from support import builtin_rig
from support.acp_rig import ANSWERED, END, request, say, update
from support.editor import editing, refusal, script
from tiller import __version__
from tiller.decide.routes.catalog import Limits
from tiller.store.database import KeyValues
from tiller.store.tasks import TaskStore


def statuses(editor):
    return {call["toolCallId"]: call["status"] for call in editor.updates("tool_call")}


def commands(editor):
    latest = editor.until(lambda: editor.updates("available_commands_update"))[-1]
    return [command["name"] for command in latest["availableCommands"]]


def test_calls_end_with_their_turn_and_a_replay_has_no_notices(home, workspace):
    running = update("tool_call", toolCallId="c", title="Build", status="in_progress")
    broken = {"error": {"code": -32603, "message": "it broke"}}
    received = script(home, [running, broken], [END], [END], [END])
    with editing(workspace, session={"notices": {}}) as editor:
        id = editor.open()
        refusal(editor.prompt)
        for _ in range(3):
            editor.prompt()
        assert editor.updates("notice")
        assert list(statuses(editor).values()) == ["failed"]
        editor.received.clear()
        editor.open("load", sessionId=id)
        assert list(statuses(editor).values()) == ["failed"]
        assert not editor.updates("notice") and "it broke" in editor.text()
        assert len({said["messageId"] for said in editor.updates("user_message_chunk")}) == 4
        assert editor.call("session/list", {"cwd": str(workspace / "gone")})["sessions"] == []
        assert refusal(editor.call, "session/list", {"cursor": "2"})["code"] == -32602
    assert received()[0]["params"]["clientInfo"]["version"] == __version__


def test_a_form_keeps_its_defaults_and_never_asks_for_a_secret(home, workspace):
    def form(**schema):
        properties = {"properties": {"it": schema}}
        return [
            request("elicitation/create", message="?", requestedSchema=properties),
            ANSWERED,
            END,
        ]

    secret = form(type="string", _meta={"codex": {"isSecret": True}})
    received = script(home, secret, form(type="integer", default=3))
    with editing(workspace, elicitation={"form": {}}) as editor:
        editor.open()
        editor.form = {"action": "accept", "content": {"it": 4}}
        editor.prompt()
        editor.prompt()
        (asked,) = editor.params_of("elicitation/create")
        assert asked["requestedSchema"]["properties"]["it"]["default"] == 3
        assert "a secret" in editor.text()
    assert [m["result"]["action"] for m in received() if "result" in m] == ["decline", "accept"]


def test_an_agents_commands_are_offered_and_its_reset_time_is_kept(home, workspace):
    listed = update("available_commands_update", availableCommands=[{"name": "review"}])
    reset = (datetime.now(UTC) + timedelta(days=3)).replace(microsecond=0)
    data = {"poolId": "plan", "resetsAt": f"{reset:%Y-%m-%dT%H:%M:%S}.000Z"}
    # Claude Code names its five-hour window in words, and the full week in the data.
    spent = {"error": {"code": -32003, "message": "It resets in 2 hours", "data": data}}
    script(home, [listed, say("ok"), END], [spent])
    with editing(workspace) as editor:
        editor.open()
        assert commands(editor) == ["multitask"]
        editor.prompt()
        assert commands(editor) == ["multitask", "review"]
        refusal(editor.prompt)
    assert list(Limits(KeyValues(TaskStore().database)).current().values()) == [reset]


def test_skills_are_offered_as_commands(home, workspace):
    (folder := workspace / ".agents/skills/release").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: release\ndescription: Ship.\n---\nTag it twice.")
    with ScriptedModel([Say("ok")]) as model, editing(workspace) as editor:
        builtin_rig.configure(home, model.url)
        editor.open()
        assert commands(editor) == ["multitask", "release"]
        editor.prompt("/release now")
        assert "Tag it twice." in str(model.requests[-1])
