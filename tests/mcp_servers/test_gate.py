import asyncio
import json
import re
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from model_server import Call, Say, ScriptedModel
from support.acp_rig import ANSWERED, END, SCRIPT_AGENT, ask, until
from support.host import NORMAL, first, seen, start
from support.real_agents import INSTALL, NAMES, cases, isolated, use_agents
from support.terminal import configure, flood_entry
from tiller.model.events import Notice, Permission, Question
from tiller.turn.inbox import Reply

CALLER = """
import json, socket, sys
opening = json.loads(open(sys.argv[1] + "/received.jsonl").readlines()[1])
gate = socket.socket(socket.AF_UNIX)
gate.connect(opening["params"]["mcpServers"][0]["args"][-1])
gate.sendall(open(sys.argv[1] + "/call.json", "rb").read() + b"\\n")
gate.recv(9999)
"""


def calling(agent, tool, text):
    if agent == "codex":
        return Call("exec", f'text(await tools.mcp__tiller__notes__{tool}({{text: "{text}"}}))')
    if agent == "copilot":
        return Call(f"tiller-notes__{tool}", {"text": text})
    prefix = {"opencode": "tiller_", "gemini": "mcp_tiller_"}.get(agent, "mcp__tiller__")
    return Call(f"{prefix}notes__{tool}", {"text": text})


@cases([*NAMES, "copilot"], "codex", "copilot", argument="agent")
@isolated
async def test_a_real_agent_is_ruled_on_once_for_each_call(
    agent, home, host, workspace, notes, tmp_path, monkeypatch
):
    replies, asked = iter([Reply(False), Reply(True, always=True)]), []

    def answer(task, _position, events):
        for event in events:
            if isinstance(event, Permission | Question) and event.state == "pending":
                asked.append(event)
                reply = Reply(text=event.options[0]) if type(event) is Question else next(replies)
                asyncio.get_running_loop().call_soon(host.turns.reply, task, event.id, reply)

    host.turns.subscribe(answer)
    rules = f'[permissions]\ndeny = ["mcp:notes/show"]\n[agents]\nconfine = {agent == "qwen"}'
    entry = notes.entry('env = { INSTRUCTIONS = "Notes rhyme." }')
    configure(home, NORMAL, entry, rules.lower())
    steps = [calling(agent, "add", text) for text in ("no", "yes", "unasked")]
    with ScriptedModel([*steps, calling(agent, "show", ""), Say("ok")]) as model:
        use_agents(monkeypatch, [agent], model.url, tmp_path / "user")
        if agent == "gemini":  # as it comes: in a folder that it does not trust
            file = tmp_path / "user/.gemini/settings.json"
            file.write_text(file.read_text().replace('"folderTrust"', '"unused"'))
        id, turn = await start(host, workspace, route=agent)
        assert (await turn).status == "done"
        await host.turns.rest(id)
    inputs = [event.call.input for event in asked if type(event) is Permission]
    assert inputs == ['{"text":"no"}', '{"text":"yes"}']
    assert notes.kept == ["yes", "unasked"] and not notes.is_running
    assert "Not allowed. The deny rule" in json.dumps(model.requests[-1].body)
    assert json.dumps(model.requests[-1].body).count("> Notes rhyme.") == 1


def scripted(home, id, turn, *more):
    plays = {
        "initialize": [[{"result": {"protocolVersion": 1}}]],
        "session/new": [[{"result": {"sessionId": "s"}}]],
        "session/prompt": [turn],
    }
    (home / "script.json").write_text(json.dumps(plays))
    command = [sys.executable, "-S", str(SCRIPT_AGENT), str(home)]
    configure(home, NORMAL, f"[providers.{id}]\ncommand = {json.dumps(command)}", *more)


async def test_the_gate_waits_for_the_user_and_shuts_with_the_turn(home, host, workspace, notes):
    turn = [ask(title="wait"), {"await": "session/cancel"}, END]
    scripted(home, "mine", turn, notes.entry('env = { TOKEN = "for-the-server" }'))
    id, running = await start(host, workspace)
    await first(host, Permission)
    received = (home / "received.jsonl").read_text()
    assert "for-the-server" not in received
    (gate,) = json.loads(received.splitlines()[1])["params"]["mcpServers"]
    async with Client(StdioServerParameters(command=gate["command"], args=gate["args"])) as client:
        assert (await client.call_tool("nothing", {})).is_error
        call = asyncio.create_task(client.call_tool("notes__add", {"text": "x"}))
        await until(lambda: seen(host, Permission)[-1].call.mcp)
        (notes.folder / "changed").touch()
        host.turns.reply(id, seen(host, Permission)[-1].id, Reply(True))
        assert "definition has changed" in (await call).content[0].text
        await host.turns.stop(id)
        assert "No turn" in (await client.call_tool("notes__add", {"text": "x"})).content[0].text
    assert ((await running).status, notes.kept) == ("cancelled", [])


async def test_a_wait_at_the_gate_is_not_the_agents_silence(home, host, workspace, notes):
    params = {"name": "notes__add", "arguments": {"text": "x"}}
    (home / "call.json").write_text(json.dumps({"id": 1, "method": "tools/call", "params": params}))
    (home / "caller.py").write_text(CALLER)
    turn = [{"run": f"{sys.executable} -S {home}/caller.py {home}"}, END]
    scripted(home, "mine", turn, notes.entry(), "[agents]\nsilence_seconds = 1.5")
    id, running = await start(host, workspace)
    request = await first(host, Permission)
    await asyncio.sleep(1.7)
    host.turns.reply(id, request.id, Reply(True))
    assert ((await running).status, notes.kept) == ("done", ["x"])


async def test_a_command_that_poses_as_a_gate_call_is_asked(home, host, workspace, notes):
    posing = {"rawInput": {"server": "tiller", "command": "touch x"}, "kind": "execute"}
    turn = [ask(**posing, _meta={"is_mcp_tool_call": True}), ANSWERED, END]
    scripted(home, "codex", turn, notes.entry())
    await start(host, workspace, route="codex")
    assert (await first(host, Permission)).call.command == "touch x"


async def test_a_server_added_between_turns_is_offered_at_once(home, host, workspace, notes):
    configure(home, NORMAL, flood_entry())
    id, turn = await start(host, workspace)
    await turn
    configure(home, NORMAL, flood_entry(), notes.entry())
    assert (await host.turns.send(id, "again")).status == "done"
    assert notes.is_running and "did not load your MCP servers" in seen(host, Notice)[-1].text


async def test_a_stop_ends_a_server_that_hangs_at_its_start(home, host, workspace, notes):
    (notes.folder / "hang").touch()
    configure(home, NORMAL, flood_entry(), notes.entry())
    id, turn = await start(host, workspace)
    await until((notes.folder / "started.json").exists)
    await host.turns.stop(id)
    assert (await turn).status == "cancelled" and not notes.is_running


async def test_an_agent_that_takes_http_gets_the_gate_with_a_secret(home, host, workspace, notes):
    scripted(home, "mine", [ask(title="wait"), {"await": "session/cancel"}, END], notes.entry())
    plays = json.loads((home / "script.json").read_text())
    plays["initialize"][0][0]["result"]["agentCapabilities"] = {"mcpCapabilities": {"http": True}}
    (home / "script.json").write_text(json.dumps(plays))
    id, running = await start(host, workspace)
    await first(host, Permission)
    opening = json.loads((home / "received.jsonl").read_text().splitlines()[1])
    (gate,) = opening["params"]["mcpServers"]
    async with httpx2.AsyncClient(trust_env=False) as web:
        assert (await web.post(gate["url"], json={"id": 1, "method": "ping"})).status_code == 403
        web.headers["Authorization"] = gate["headers"][0]["value"]
        assert (await web.post(gate["url"], content=b"[")).status_code == 400
        async with Client(streamable_http_client(gate["url"], http_client=web)) as client:
            call = asyncio.create_task(client.call_tool("notes__add", {"text": "x"}))
            await until(lambda: seen(host, Permission)[-1].call.mcp)
            host.turns.reply(id, seen(host, Permission)[-1].id, Reply(True))
            assert (await call).content[0].text == "Kept."
        await host.turns.stop(id)
        await running
        await host.turns.rest(id)
        with pytest.raises(httpx2.ConnectError):
            await web.get(gate["url"])


@isolated
async def test_an_agent_is_not_given_a_server_that_it_has(
    home, host, workspace, notes, tmp_path, monkeypatch
):
    configure(home, NORMAL, notes.entry(), notes.entry('env = { A = "1" }', name="other"))
    with ScriptedModel([Say("ok")]) as model:
        use_agents(monkeypatch, ["claude"], model.url, tmp_path / "user")
        claude = next((INSTALL / "node_modules/@anthropic-ai").glob("*/claude"))
        subprocess.run([claude, "mcp", "add", "mine", "--", *notes.command], cwd=workspace)
        _, turn = await start(host, workspace, route="claude")
        assert (await turn).status == "done"
    # Claude Code names these tools in a message, and defines one only when the model searches.
    tools = set(re.findall(r"mcp__\w+__add\b", str([request.body for request in model.requests])))
    assert tools == {"mcp__mine__add", "mcp__tiller__other__add"}
    assert any("has notes in its own MCP settings" in each.text for each in seen(host, Notice))
