"""What an agent sends beside its answer, and what it leaves running."""

import asyncio
import sys

import psutil
import pytest

from support.acp_rig import ANSWERED, END, ask, say, until, update
from tiller.model.events import BackgroundProcess, Notice, ToolCall
from tiller.turn.provider import ProviderError


def chunk(text, **more):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **more)


def command(text, status="in_progress"):
    given = {"toolCallId": "c", "kind": "execute", "rawInput": {"command": text}}
    return update("tool_call", status=status, **given)


def output(text):
    more = {"terminal_output_delta": {"data": text}}
    return update("tool_call_update", toolCallId="c", _meta=more)


def sdk(**message):
    return {"method": "_claude/sdkMessage", "params": {"message": message}}


DONE = update("tool_call_update", toolCallId="c", status="completed")
BEGUN = sdk(subtype="task_started", task_type="local_bash", task_id="b")
ENDED = sdk(subtype="task_notification", task_id="b")
WORKING, IDLE = sdk(state="running"), sdk(state="idle")


async def test_only_the_agents_own_words_are_its_answer(rig):
    inner = {"parentToolCallId": "sub"}
    rig.script(
        [
            update("tool_call", toolCallId="sub", title="Explore", status="in_progress"),
            update("tool_call", toolCallId="r", title="Read", status="completed", _meta=inner),
            chunk("Found it.", _meta=inner),
            update("notice", severity="warning", title="Slow model", description="Using another"),
            update("compaction_update", compactionId="1", status="completed"),
            *(chunk(text, messageId=id) for id, text in ["aO", "an", "ae", "bT", "bw", "bo"]),
            END,
        ]
    )
    await rig.turn()
    assert rig.text == "One\n\nTwo"
    calls = {call.id: call for call in rig.of(ToolCall)}
    assert (calls["sub"].output, calls["r"].parent) == ("Found it.", "sub")
    assert calls["compaction-1"].status == "completed"
    assert Notice("mine: Slow model: Using another", "warning") in rig.of(Notice)


async def test_output_shows_while_a_command_runs_and_is_not_stored_for_each_line(rig, workspace):
    lines = [output(f"line {number}\n") for number in range(300)]
    rig.script(
        [command("make"), *lines, {"run": "until [ -e seen ]; do sleep .05; done"}, DONE, END]
    )
    turn = asyncio.create_task(rig.turn())
    await until(lambda: any("line 299" in call.output for call in rig.of(ToolCall)))
    (workspace / "seen").touch()
    await turn
    assert len(rig.of(ToolCall)) < 30
    assert rig.of(ToolCall)[-1].output.count("\n") == 300


@pytest.mark.parametrize(
    "start", [[command("make")], [command("make", "pending"), ask(), ANSWERED]]
)
async def test_a_running_command_is_not_silence_but_what_follows_it_is(rig, start):
    rig.script([*start, {"sleep": 1.5}, DONE, say("Built."), {"await": "session/cancel"}, END])
    async with rig.opened() as provider:
        rig.configure(agents={"silence_seconds": 1})
        with pytest.raises(ProviderError, match="sent nothing"):
            await provider.run("go", rig)
    assert rig.text == "Built."


async def test_a_process_is_listed_and_stopped_but_the_agents_helper_is_not(rig, workspace):
    def detached(name, own_session):
        start = f"subprocess.Popen(['sleep', '60{len(name)}'], start_new_session={own_session})"
        return {"run": f'{sys.executable} -Sc "import subprocess; print({start}.pid)" > {name}'}

    steps = [command("npm run dev"), detached("dev", True), detached("helper", False), DONE, END]
    rig.script(steps)
    async with rig.opened() as provider:
        await provider.run("go", rig)
        [process] = provider.processes()
        assert process.command == "npm run dev" and rig.of(BackgroundProcess) == [process]
        server, helper = (
            psutil.Process(int((workspace / n).read_text())) for n in ("dev", "helper")
        )
        await provider.stop_process(process.id)
        assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE
        assert helper.status() != psutil.STATUS_ZOMBIE and not provider.processes()


async def test_a_turn_ends_though_the_agent_holds_its_answer_for_a_command(rig):
    def event(type):
        return {"method": "github.com/copilot/sessionEvent", "params": {"type": type}}

    start = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"
    working, idle = event("assistant.turn_start"), event("assistant.idle")
    serve = [command("npm run dev"), {"run": f'{sys.executable} -Sc "{start}"'}, DONE]
    held = [working, *serve, say("Up."), idle]
    rig.script(held, [working, say("Done."), idle, END], id="copilot")
    rig.awaits_background = False
    async with rig.opened() as provider:
        await provider.run("go", rig)
        assert rig.text == "Up." and len(provider.processes()) == 1
        rig.awaits_background = True  # its own answer says that nothing is left to wait for
        await provider.run("more", rig)
    assert rig.text.endswith("Done.") and not any("Waiting" in n.text for n in rig.of(Notice))


async def test_a_turn_waits_for_background_work_only_so_long(rig):
    rig.script([BEGUN, say("Started."), END], id="claude")
    rig.configure(agents={"background_seconds": 0.1})
    rig.awaits_background = True
    await rig.turn()
    assert "waits no longer" in rig.of(Notice)[-1].text


async def test_work_that_an_agent_began_by_itself_can_fail(rig):
    failure = [say("API Error: 500"), sdk(type="result", is_error=True)]
    rig.script([BEGUN, END, {"sleep": 0.3}, ENDED, WORKING, *failure, IDLE], id="claude")
    rig.awaits_background = True
    with pytest.raises(ProviderError, match="500"):
        await rig.turn()


async def test_a_companys_proxy_and_authority_reach_the_agent(rig, tmp_path, monkeypatch):
    (authority := tmp_path / "company.pem").touch()
    for name in ("HTTPS_PROXY", "https_proxy", "all_proxy", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setenv("ALL_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("EDITOR", "vim")
    rig.script([END])
    await rig.turn()
    given = [rig.environment[name] for name in ("NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "EDITOR")]
    assert given == [str(authority), "http://proxy.invalid:3128", "true"]
