import asyncio
import socket
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_server import Call, Run, Say, ScriptedModel
from support.builtin_rig import assert_every_call_is_answered, configure, play, results, running
from support.folders import plant, repository
from tiller.model.events import ToolCall
from tiller.permissions import sandbox
from tiller.permissions.shell import Output
from tiller.turn.inbox import Reply

needs_sandbox = pytest.mark.skipif(sandbox.problem() is not None, reason="no sandbox can start")


@pytest.fixture
def connect():
    """A command that connects to the test's own server."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"echo hi > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"


def running_in(folder):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder)]


async def test_output_and_status_reach_the_model_as_plain_text(home, workspace):
    commands = [r"printf '\033[31mred\033[0m\n10%%\r99%%\n\377\n'; echo oops >&2; exit 3", "cat"]
    rig = await play(home, workspace, list(map(Run, commands)))
    assert results(rig.requests[-1]) == ["red\n99%\n\ufffd\noops\n[Exit status 3]", "[No output]"]
    assert [call.status for call in rig.calls] == ["failed", "completed"]


@needs_sandbox
async def test_the_sandbox_holds_under_full_access(home, workspace, tmp_path, connect, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "planted-in-environment")
    (workspace / ".env").write_text("planted-in-file")
    steps = [f"touch {tmp_path}/outside", "cat .env", connect, "env", "touch a $TMPDIR/b"]
    rig = await play(home, workspace, list(map(Run, steps)))
    assert not (tmp_path / "outside").exists()
    assert "planted" not in str(rig.requests[-1].body) and "SOME_API_KEY" not in rig.outputs[3]
    assert [call.status for call in rig.calls[2:]] == ["failed", "completed", "completed"]
    assert rig.result.changed_files == ["a"]


@needs_sandbox
async def test_the_network_is_put_to_the_user_even_where_a_rule_allows_the_command(
    home, workspace, connect
):
    (workspace / "fetch.sh").write_text(connect)
    steps = [Call("shell", {"command": "bash fetch.sh", "network": on}) for on in (False, True)]
    rule = '[permissions]\nallow = ["bash fetch.sh"]\n'
    allow = lambda _: Reply(allowed=True)  # noqa: E731
    rig = await play(home, workspace, steps, access="edit", answer=allow, rest=rule)
    assert [request.sandbox for request in rig.asked] == [
        "writes to the workspace only, with network"
    ]
    assert [call.status for call in rig.calls] == ["failed", "completed"]
    rig = await play(home, workspace, steps, access="edit", rest=f"{rule}network = true")
    assert [call.status for call in rig.calls] == ["completed", "completed"]
    rig = await play(home, workspace, steps, access="full")
    assert [call.status for call in rig.calls] == ["failed", "completed"]


@pytest.mark.parametrize(
    "command",
    ["git status && touch x", "git status | tee x", "git status > x", "git status $(touch x)"],
)
async def test_fault_11_a_chain_does_not_ride_on_one_rule(home, workspace, command):
    rule = '[permissions]\nallow = ["git status"]'
    rig = await play(home, workspace, [Run("git status"), Run(command)], access="edit", rest=rule)
    assert [output.startswith("Not allowed") for output in rig.outputs] == [False, True]
    assert rig.result.status == "needs_approval" and command in rig.result.error
    assert not (workspace / "x").exists()


async def test_with_the_sandbox_off_a_search_through_a_secret_is_asked(home, workspace):
    (workspace / ".env").write_text("WORD=planted")
    steps = [Run("ls"), Run("grep -r WORD .")]
    rig = await play(home, workspace, steps, access="edit", rest="[permissions]\nsandbox=false")
    assert [call.status for call in rig.calls] == ["completed", "failed"]
    assert rig.result.status == "needs_approval"


@pytest.mark.parametrize("confined", ["true", "false"])
async def test_nothing_outlives_its_command(home, workspace, confined):
    detach = "import os, time; os.fork() or (os.setsid(), time.sleep(600))"  # a Mac has no setsid
    steps = [
        Call("shell", {"command": "echo begun; trap '' TERM; sleep 600", "timeout": 1.5}),
        Run(f"sleep 600 & {sys.executable} -c '{detach}'; echo left"),
    ]
    rig = await play(home, workspace, steps, rest=f"[permissions]\nsandbox = {confined}")
    assert rig.outputs[0].startswith("begun\n[Timed out after 1.5 s")
    assert rig.outputs[1] == "left"
    assert not running_in(workspace)


async def test_endless_output_is_stopped_and_bounded(home, workspace):
    rig = await play(home, workspace, [Run("echo first; yes")])
    output = results(rig.requests[-1])[0]
    assert output.startswith("first\ny\n") and "Stopped after 100 MB" in output
    assert len(output) < 40_000 and len(str(rig.events)) < 200_000


async def test_output_streams_and_a_stop_ends_the_command_and_answers_its_call(home, workspace):
    with ScriptedModel([Run("echo begun; sleep 600"), Say("again")]) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            turn = asyncio.create_task(rig.send())
            await rig.until(lambda: any(call.output == "begun" for call in rig.of(ToolCall)))
            await rig.host.turns.stop(rig.task)
            assert (await turn).status == "cancelled" and rig.calls[0].status == "cancelled"
            assert not running_in(workspace)
            assert [receipt.outcome for receipt in rig.focus_receipts] == ["cancelled"]
            assert (await rig.send("and now?")).status == "done"
    assert_every_call_is_answered(model.requests[-1])


@given(st.lists(st.text("ab \n", max_size=300), max_size=8))
def test_output_does_not_depend_on_how_it_arrives(pieces):
    whole, pieced = Output(1000), Output(1000)
    whole.add("".join(pieces).encode())
    for piece in pieces:
        pieced.add(piece.encode())
    assert pieced.text() == whole.text() and len(whole.text()) < 1000
    if whole.size <= 750:
        assert whole.text() == "".join(pieces).strip("\n")


@needs_sandbox
@pytest.mark.parametrize("allowed", [True, False])
async def test_leaving_the_sandbox_needs_a_yes_even_under_full_access(
    home, workspace, tmp_path, allowed
):
    command = f"touch {tmp_path}/outside"
    steps = [Call("shell", {"command": command, "unconfined": on}) for on in (False, True)]
    rig = await play(home, workspace, steps, answer=lambda _: Reply(allowed=allowed))
    assert "The sandbox seems to have stopped it" in results(rig.requests[-1])[0]
    assert len(rig.asked) == 1 and (tmp_path / "outside").exists() == allowed


@needs_sandbox
async def test_the_sandbox_hides_what_a_rule_forbids_to_read(home, workspace):
    files = {"private/a": "planted", "deep/b.csv": "planted", "node_modules/c.csv": "installed"}
    repository(workspace, files)
    plant(workspace, {"private/a": "planted again", "read.sh": "cat private/a */*.csv"})
    steps = [Run("sh read.sh"), Run("git diff; git log -p; git add -A; git status -s")]
    rules = '[permissions]\ndeny = ["Read(./private/**)", "Read(*.csv)"]'
    rig = await play(home, workspace, steps, rest=rules)
    assert "planted" not in str(rig.requests[-1].body) and "installed" in rig.outputs[0]
    assert rig.outputs[1].endswith("\nA  read.sh")


@pytest.mark.parametrize("allowed", [True, False])
async def test_full_access_asks_in_place_of_a_broken_sandbox(home, workspace, monkeypatch, allowed):
    monkeypatch.setattr(sandbox, "problem", lambda: "The sandbox does not work on this system.")
    rig = await play(home, workspace, [Run("touch a")], answer=lambda _: Reply(allowed=allowed))
    assert len(rig.asked) == 1 and (workspace / "a").exists() == allowed
