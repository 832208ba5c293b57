"""Background processes, images, the subagent, and what the agent is told of its project."""

import asyncio
import base64
import re
import subprocess

import psutil
import pytest

from model_server import Call, Run, Say, ScriptedModel
from support.builtin_rig import configure, play, play_raw, results, running
from support.builtin_server import RawModel, calls, refuse, say
from tiller.model.events import BackgroundProcess
from tiller.turn import sessions
from tiller.turn.file_search import FileIndex
from tiller.turn.prompts import mentioned

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
SERVER = "echo first; until [ -e go ]; do sleep 0.05; done; cat go; echo; echo ready; sleep 600"


def start(command):
    return calls(("shell", {"command": command, "background": True}))


def process(**arguments):
    def call(request):
        id = re.search(r"Process (\S+)", str(request.body["messages"]))[1]
        return calls(("process", {"id": id, **arguments}))

    return call


def running_in(folder):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder)]


async def test_a_process_outlives_its_turn_and_the_idle_limit(home, workspace, monkeypatch):
    monkeypatch.setattr(sessions, "IDLE_SECONDS", 0.01)
    script = [start(SERVER), process(until="first"), say("up"), process(until="ready")]
    with RawModel(*script, process(stop=True), say("down")) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            await rig.send()
            await asyncio.sleep(0.1)
            assert [each.command for each in rig.host.turns.processes(rig.task)] == [SERVER]
            (workspace / "go").write_text(f"token {KEY}")
            assert (await rig.send()).status == "done"
            assert not rig.host.turns.processes(rig.task) and not running_in(workspace)
    *earlier, later, stopped = results(model.requests[-1])
    assert str(earlier).count("first") == 1 and "was stopped" in stopped
    assert re.match(r"token \[redacted:\w+\]\nready\n", later) and KEY not in str(rig.events)
    assert [event.status for event in rig.of(BackgroundProcess)] == ["running", "stopped"]
    assert len({str(request.body["tools"]) for request in model.requests}) == 1


async def test_the_user_stops_one_process_and_tiller_ends_the_other(home, workspace):
    with RawModel(start("echo ready; sleep 600"), start("sleep 601"), say("up")) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            await rig.send()
            first, second = rig.host.turns.processes(rig.task)
            while "ready" not in rig.host.turns.process_output(rig.task, first.id):
                await asyncio.sleep(0.05)
            await rig.host.turns.stop_process(rig.task, first.id)
            assert rig.host.turns.processes(rig.task) == [second]
            await rig.send()
    assert f"{first.id} was stopped" in model.requests[-1].body["messages"][-1]["content"]
    assert not running_in(workspace)


async def test_a_session_that_must_end_names_its_processes(home, workspace):
    with RawModel(start("sleep 600"), say("up")) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            await rig.send()
            await rig.send(access="read-only")
            assert "sleep 600" in rig.notices[-1] and not running_in(workspace)


async def test_a_session_with_a_process_is_not_crowded_out():
    class Agent:
        def __init__(self, busy):
            self.busy, self.closed = busy, False

        def processes(self):
            return [BackgroundProcess("p", "serve", "")] if self.busy else []

        def process_output(self, id): ...

        async def stop_process(self, id): ...

        async def close(self):
            self.closed = True

    kept, agents = sessions.Sessions(), [Agent(number == 0) for number in range(7)]
    for number, agent in enumerate(agents):
        kept.keep(str(number), sessions.LiveSession(agent, None, None, "", False, None, 1))
    await asyncio.sleep(0)
    assert [number for number, agent in enumerate(agents) if agent.closed] == [1, 2]
    await kept.close()


async def test_a_background_command_needs_permission_and_reports_its_end(home, workspace):
    steps = [Call("shell", {"command": "touch made; exit 3", "background": True})]
    rig = await play(home, workspace, steps, access="ask")
    assert rig.result.status == "needs_approval" and not (workspace / "made").exists()
    rig = await play_raw(home, workspace, start("echo no; exit 3"), process(wait=60), say("ok"))
    assert "exit status 3" in rig.outputs[-1] and rig.of(BackgroundProcess)[-1].exit_status == 3


@pytest.mark.parametrize("api", ["openai", "anthropic"])
async def test_an_image_reaches_the_model_and_survives_a_restart(home, workspace, api):
    (workspace / "Shot 9.41\u202fAM.png").write_bytes(PNG)
    steps = [Call("read", {"path": "Shot 9.41 AM.png"}), Say("red"), Say("still red")]
    with ScriptedModel(steps) as model:
        configure(home, model.url, api=api)
        async with running(workspace) as rig:
            await rig.send()
            await rig.host.turns.rest(rig.task)
            assert (await rig.send()).status == "done"
    before, after = (str(request.body["messages"]) for request in model.requests[1:])
    for sent in (before, after):
        assert base64.b64encode(PNG).decode() in sent and "image/png" in sent


async def test_the_turn_goes_on_when_the_server_refuses_an_image(home, workspace):
    (workspace / "a.png").write_bytes(PNG)
    (workspace / "big.png").write_bytes(PNG + bytes(4_000_000))
    reads = calls(("read", {"path": "a.png"}), ("read", {"path": "big.png"}))
    rig = await play_raw(home, workspace, reads, refuse(400, "not multimodal"), say("blind"))
    assert rig.result.status == "done" and "over 3.75 MB" in rig.outputs[1]
    assert "image_url" not in str(rig.requests[-1].body["messages"])


async def test_a_subagent_only_reads_and_hands_back_its_answer_alone(home, workspace):
    (workspace / "a.py").write_text(f"needle = '{KEY}'\n")
    (workspace / ".env").write_text("A=hidden-value\n")
    tries = calls(
        ("write", {"path": "b", "content": "x"}),
        ("shell", {"command": "touch b"}),
        ("explore", {"question": "again"}),
        ("read", {"path": ".env"}),
        ("grep", {"pattern": "needle"}),
    )
    script = [calls(("explore", {"question": "Where?"})), tries, say("In a.py:1"), say("done")]
    rig = await play_raw(home, workspace, *script)
    inner = rig.requests[2]
    names = [tool["function"]["name"] for tool in inner.body["tools"]]
    assert names == ["read", "list", "glob", "grep"] and not (workspace / "b").exists()
    assert all("only these tools" in text for text in results(inner)[:3])
    assert b"needle = " in inner.raw and KEY.encode() not in inner.raw
    assert b"hidden-value" not in inner.raw
    assert results(rig.requests[-1]) == ["In a.py:1"] and rig.text == "done"


async def test_a_subagent_spends_the_turns_budget(home, workspace):
    steps = [Call("explore", {"question": "Where?"}), *[Call("list")] * 15]
    paid = {"api": "anthropic", "model": "claude-haiku-4-5"}
    rig = await play(home, workspace, steps, rest="[budget]\ndollars = 0.005", **paid)
    assert rig.result.status == "budget_exceeded" and 2 < len(rig.requests) < 10


async def test_git_waits_for_no_editor(home, workspace, monkeypatch):
    for name in ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"):
        monkeypatch.setenv(name, "sleep 600 #")
    script = """cd "$TMPDIR"; git init -q r; cd r; git config user.name a; git config user.email a@b
        git commit -q --allow-empty -m one; touch f; git add f; git commit -qm two
        git commit -q --amend && git rebase -i HEAD~1 && git log --format=%s"""
    rig = await play(home, workspace, [Run(script)])
    assert rig.outputs[0].endswith("two\none")


def test_a_name_with_an_odd_space_can_be_mentioned(workspace):
    for name in ("Shot 9.41\u202fAM.png", "a\u00a0b", "資料\u3000一", "👩\u200d💻"):
        (workspace / name).write_text("x")
        assert [each.name for each in mentioned(f'see @"{name}"', workspace)] == [name]
    typed = mentioned('see @"Shot 9.41 AM.png"', workspace)
    assert [each.name for each in typed] == ["Shot 9.41\u202fAM.png"]
    assert "Shot 9.41\u202fAM.png" in FileIndex(workspace).search("Shot")


async def test_an_edit_mixes_no_encodings(home, workspace):
    (file := workspace / "old.txt").write_bytes("café\nx\ny\n".encode("cp1252"))
    edits = [{"old": "x", "new": "ü"}, {"old": "y", "new": "z"}]
    rig = await play(home, workspace, [Call("edit", {"path": "old.txt"} | e) for e in edits])
    assert "not in UTF-8" in rig.outputs[0] and file.read_bytes() == b"caf\xe9\nx\nz\n"


async def test_instructions_and_skills_come_from_the_top_of_the_repository(home, tmp_path):
    top = tmp_path / "mono"
    files = {
        "../AGENTS.md": "ABOVE",
        "AGENTS.md": "TOP",
        "CLAUDE.md": "See @docs/style.md, @.env, @../AGENTS.md, @denied.md and `@docs/code.md`.",
        "docs/style.md": "IMPORTED @../CLAUDE.md",
        "docs/code.md": "QUOTED",
        "denied.md": "DENIED",
        ".env": "SECRET",
        ".claude/rules/a/b.md": "RULE",
        "packages/AGENTS.md": "OVERRIDDEN",
        "packages/AGENTS.override.md": "MIDDLE",
        "packages/web/CLAUDE.local.md": "NEAREST",
        ".agents/skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships.\n---\nSHIPPING",
    }
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    subprocess.run(["git", "init", "-q", top], check=True)
    steps = [Call("skill", {"skill": "ship"}), Call("skill", {"skill": "ship", "file": "/etc"})]
    rest = '[permissions]\ndeny = ["Read(denied.md)"]'
    rig = await play(home, top / "packages/web", steps, access="ask", rest=rest)
    system = rig.requests[0].body["messages"][0]["content"].partition("# The project's")[2]
    words = re.findall(r"\b[A-Z]{3,}\b(?!\.)", system)
    assert words == ["TOP", "IMPORTED", "RULE", "MIDDLE", "NEAREST"]
    assert "SHIPPING" in rig.outputs[0] and "outside the repository" in rig.outputs[1]
