import asyncio
import json
import re
import socket
import sys
from pathlib import Path

import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from mcp.server.mcpserver import Context, MCPServer

from model_server import Call, Say, ScriptedModel
from support.builtin_rig import Picks, configure, play, results, running
from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on
from tiller.settings.file import parse_settings
from tiller.turn.inbox import Reply
from tiller_providers.mcp.hub import name_for

MISBEHAVE = name_for("notes", "mis.behave")
TOKEN = "made-up-token-0123456789"


def add(text):
    return Call("notes__add", {"text": text})


async def test_calls_are_asked_and_always_covers_one_tool(home, workspace, notes):
    replies = iter([Reply(False), Reply(True, always=True), Reply(True)])
    steps = [add("no"), add("yes"), add("unasked"), Call("notes__show", {}), Say("ok")]
    rig = await play(
        home, workspace, steps, access="edit", answer=lambda _: next(replies), rest=notes.entry()
    )
    assert [request.rule for request in rig.asked] == ["mcp:notes/add"] * 2 + ["mcp:notes/show"]
    assert rig.asked[0].call.input == '{"text":"no"}'
    assert results(rig.requests[-1])[-1] == "yes\nunasked\n"
    assert len({json.dumps(request.body["tools"]) for request in rig.requests}) == 1
    assert notes.started["cwd"] == str(Path.home()) and not notes.is_running


@pytest.mark.parametrize(
    ("access", "allow", "deny", "verdict"),
    [
        ("full", [], ["mcp:Notes/add"], "deny"),
        ("ask", ["mcp:notes/add"], [" MCP:notes"], "deny"),
        ("full", [], ["mcp:*"], "deny"),
        ("read-only", ["mcp:notes/add"], [], "deny"),
        ("ask", ["mcp:notes/a*"], ["git push"], "allow"),
        ("edit", ["mcp:note", "mcp:notes/ad", "notes", "*"], [], "ask"),
    ],
)
def test_rules(workspace, access, allow, deny, verdict):
    call = ToolCall("c", "t", mcp="notes/add")
    options = {"access": access, "allow": allow, "deny": deny}
    assert rule_on(call, workspace=workspace, sandboxed=False, **options).verdict == verdict


async def test_a_managed_deny_rule_holds_under_full_access(home, workspace, notes, monkeypatch):
    (home / "managed.toml").write_text('deny = ["mcp:notes/add"]')
    monkeypatch.setenv("TILLER_MANAGED", str(home / "managed.toml"))
    rig = await play(home, workspace, [add("x"), Say("ok")], rest=notes.entry())
    assert "organisation" in rig.outputs[0] and notes.kept == []


async def test_a_call_that_names_a_protected_file_is_not_run(home, workspace, notes):
    for name in (".env", "app.py"):
        (workspace / name).write_text("A=1")
    texts = [".env", str(workspace / "app.py"), str(workspace / ".env"), f"file://{workspace}/.env"]
    steps = [*map(add, texts), Call("notes__add", {"text": "x", "paths": [".env"]}), Say("ok")]
    rig = await play(home, workspace, steps, access="full", rest=notes.entry())
    assert notes.kept == texts[:2] and "protected" in rig.outputs[-1]


def test_rules_for_tools_and_for_commands_stay_apart(workspace):
    options = {"workspace": workspace, "sandboxed": False, "allow": [], "deny": ["mcp:notes"]}
    command = ToolCall("c", "t", "execute", command="git $X")
    assert rule_on(command, access="full", **options).verdict == "allow"
    assert rule_on(ToolCall("c", "t", mcp="other/*"), access="ask", **options).rule is None


async def test_read_only_and_a_repository_start_no_server(home, workspace, notes):
    steps = [add("x"), Say("ok")]
    rig = await play(home, workspace, steps, access="read-only", rest=notes.entry())
    assert "read-only access has none" in rig.notices[0]
    server = {"command": notes.command[0], "args": notes.command[1:]}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"notes": server}}))
    (workspace / "config.toml").write_text(notes.entry())
    rig = await play(home, workspace, steps, rest=notes.entry("enabled = false"))
    assert "There is no tool" in rig.outputs[0] and notes.started is None


async def test_a_server_gets_only_its_own_keys_and_none_is_shown(
    home, workspace, notes, monkeypatch
):
    monkeypatch.setenv("MINE", TOKEN)
    monkeypatch.setenv("OTHER_API_KEY", "not-for-this-server")
    steps = [Call(MISBEHAVE, {"text": "TOKEN"}), Say("ok")]
    rig = await play(home, workspace, steps, rest=notes.entry('env = { TOKEN = "$MINE" }'))
    assert notes.started["env"]["TOKEN"] == TOKEN and "OTHER_API_KEY" not in notes.started["env"]
    assert results(rig.requests[-1]) == ["[redacted]"]


async def test_a_changed_definition_rejects_the_decision(home, workspace, notes):
    def change_then_allow(_request):
        (notes.folder / "changed").touch()
        return Reply(True)

    with ScriptedModel([add("stale"), add("fresh"), Say("ok")]) as model:
        configure(home, model.url, mode="local", rest=notes.entry())
        async with running(workspace, selector=Picks("verify"), answer=change_then_allow) as rig:
            await rig.send(access="ask")
            receipt = rig.focus_receipts[0]
    assert (receipt.status, receipt.outcome, notes.kept) == ("rejected", "stale_call", ["fresh"])
    assert "reworded" in json.dumps(model.requests[1].body["tools"])


async def test_inspect_opens_only_the_tools_that_read(home, workspace, notes):
    with ScriptedModel([Call("notes__show", {}), add("x"), Say("ok")]) as model:
        configure(home, model.url, mode="local", rest=notes.entry())
        async with running(workspace, selector=Picks("inspect", "inspect")) as rig:
            await rig.send()
            assert [r.outcome for r in rig.focus_receipts[:2]] == ["tools_ran", "outside_bundle"]
    assert notes.kept == []


async def test_servers_that_cannot_start_are_named_and_the_turn_goes_on(home, workspace, notes):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        entries = {
            "no program no-such-program": 'command = ["/no-such-program"]',
            "status 1, saying: no ink": command("raise SystemExit('no ink')"),
            "within 0.5 s": command("import time; time.sleep(99)") + "\ntimeout_seconds = 0.5",
            "lines that answer nothing": command("while 1: print('y')"),
            "variable UNSET": 'command = ["true"]\nenv = { A = "$UNSET" }',
            "failed: ": f'url = "http://127.0.0.1:{unheard.getsockname()[1]}/mcp"',
        }
        rest = "".join(f"[mcp.s{n}]\n{entry}\n" for n, entry in enumerate(entries.values()))
        rig = await play(home, workspace, [add("x"), Say("ok")], rest=rest + notes.entry())
    for n, cause in enumerate(entries):
        (notice,) = [text for text in rig.notices if f"server s{n}," in text]
        assert cause in notice.replace("/no-such", "no-such")
    assert (rig.result.status, notes.kept) == ("done", ["x"])


def command(code):
    return f"command = {json.dumps([sys.executable, '-S', '-c', code])}"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "out of paper"),
        ("flood", "answer nothing"),
        ("endless", "over 16 MB"),
        ("hang", "did not answer within 1.5 s"),
    ],
)
async def test_a_call_that_goes_wrong_fails_alone(home, workspace, notes, fault, cause):
    steps = [Call(MISBEHAVE, {"text": fault}), Say("ok"), add("later"), Say("ok")]
    with ScriptedModel(steps) as model:
        seconds = 1.5 if fault == "hang" else 60
        configure(home, model.url, rest=notes.entry(f"timeout_seconds = {seconds}"))
        async with running(workspace) as rig:
            assert (await rig.send()).status == "done"
            assert cause in rig.notices[0] and rig.calls[0].status == "failed"
            await rig.send()
    assert notes.kept == ["later"] and not notes.is_running


async def test_the_librarys_own_server_over_http(home, workspace, monkeypatch):
    served = MCPServer("who", log_level="ERROR")

    @served.tool()
    def whoami(ctx: Context) -> str:
        return str(ctx.request_context.request.headers["authorization"] == f"Bearer {TOKEN}")

    @served.tool()
    def vast() -> str:
        return "x" * (17 << 20)

    monkeypatch.setenv("MINE", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        web = uvicorn.Server(
            uvicorn.Config(served.streamable_http_app(json_response=True), log_level="error")
        )
        serving = asyncio.create_task(web.serve([listening]))
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        rest = f'[mcp.web]\nurl = "{url}"\nheaders = {{ Authorization = "Bearer $MINE" }}'
        steps = [Call("web__whoami", {}), Call("web__vast", {}), Say("ok")]
        rig = await play(home, workspace, steps, rest=rest)
        web.should_exit = True
        await serving
    assert rig.outputs[0] == "True" and "over 16 MB" in rig.outputs[1]


@pytest.mark.parametrize("entry", ["", 'url = "ftp://x"', 'url = "http://x"\ncommand = ["x"]'])
def test_a_wrong_entry_is_named(entry):
    with pytest.raises(ValueError, match=r"url.*\[mcp.x\]"):
        parse_settings(f"[mcp.x]\n{entry}".encode())


@given(st.sets(st.tuples(st.text("a1_.-", min_size=1), st.text("a_é/ ") | st.text(min_size=60))))
def test_each_tool_has_a_name_of_its_own_that_models_take(tools):
    names = {name_for(*tool) for tool in tools}
    assert len(names) == len(tools)
    assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,49}", name) for name in names)
