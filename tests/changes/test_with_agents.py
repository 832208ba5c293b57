"""Undo through the host and the terminal, with an agent that writes by its own means."""

import asyncio
import os
import signal
import subprocess
import sys
import time

from support.folders import plant
from support.host import NORMAL, finish, first, receipts, start
from support.review import Bench, contents, numbered, scripted, tool
from support.terminal import TILLER, configure, flood_entry, json_lines, tiller, wait_for
from tiller.model.events import CheckRun, Notice, Permission
from tiller.turn.inbox import Reply


async def test_an_undo_reaches_the_agent_the_check_and_the_routes_record(host, home, workspace):
    late = [{"run": "echo x > late"}, tool("2", "completed")]
    folder = scripted(home, [tool("1"), {"run": "echo x > a"}, tool("1", "completed"), *late], [])
    result = await finish(host, workspace)
    assert (result.changed_files, result.outside) == (["a", "late"], [])
    bench = Bench(workspace, result.task)
    host.stores.tasks.update(bench.task, check_owed=True)

    def standing():
        (receipt,) = receipts(host)
        failed = host.stores.receipts.route_records()["scripted"].failed
        return receipt.outcome, failed, host.stores.tasks.get(result.task).check_owed

    await bench.undo()
    assert (os.listdir(workspace), standing()) == ([], ("undone", 1, False))
    await bench.redo()
    assert standing() == ("done", 0, True)
    await bench.undo()
    for prompt in ("again", "more"):
        await host.turns.send(result.task, prompt)
    *_, told, after = (folder / "received.jsonl").read_text().splitlines()
    assert "taken back in a, late" in told and "taken back" not in after
    await host.tasks.delete(result.task)
    assert not [*home.glob("checkpoints/*/"), *home.glob("trails/*")]


async def test_undoing_a_follow_up_does_not_fail_the_route(host, home, workspace):
    turns = ([tool("1"), {"run": f"echo x > {name}"}, tool("1", "completed")] for name in "ab")
    scripted(home, *turns)
    task = (await finish(host, workspace)).task
    await host.turns.send(task, "more")
    await Bench(workspace, task).undo()
    assert os.listdir(workspace) == ["a"]
    assert host.stores.receipts.route_records()["scripted"].failed == 0


async def test_an_edit_while_a_call_awaits_approval_is_the_users(host, home, workspace):
    plant(workspace, {"a": numbered()})
    params = {"sessionId": "s", "toolCall": {"toolCallId": "1"}}
    params["options"] = [{"optionId": "y", "kind": "allow_once", "name": "Yes"}]
    ask = {"id": 9, "method": "session/request_permission", "params": params}
    edit = {"run": "sed 's/^line 2$/agent/' a > b && mv b a"}
    scripted(home, [tool("1"), ask, {"await": "response"}, edit, tool("1", "completed")])
    id, turn = await start(host, workspace)
    request = await first(host, Permission)
    plant(workspace, {"a": numbered(_20="user"), "notes": "n\n"})
    await asyncio.sleep(0.15)
    host.turns.reply(id, request.id, Reply(allowed=True))
    await turn
    assert (await Bench(workspace, id).undo()).kept == ["notes"]
    assert (workspace / "a").read_text() == numbered(_20="user")


async def test_an_edit_while_the_check_runs_is_the_users(host, home, workspace):
    plant(workspace, {"b": "b\n"})
    configure(home, NORMAL, flood_entry("flood", "--write", "a", "text"))
    check = "until grep -q user b; do sleep 0.05; done"
    id, turn = await start(host, workspace, access="full", verify=check)
    await first(host, CheckRun)
    plant(workspace, {"b": "user\n"})
    assert (await turn).changed_files == ["a", "b"]
    undone = await Bench(workspace, id).undo()
    assert (undone.paths, undone.kept, (workspace / "b").read_text()) == (["a"], ["b"], "user\n")


def test_an_undo_that_spares_every_file_is_not_done(home, workspace):
    scripted(home, [{"run": "echo x > a; echo x > b; echo x > c"}])
    id = json_lines("run", "go", "--cwd", workspace)[-1]["task"]
    spared = tiller("tasks", "undo", id)
    assert spared.returncode == 1 and "--include-marked" in spared.stderr
    assert sorted(os.listdir(workspace)) == ["a", "b", "c"]
    assert tiller("tasks", "undo", id, "--include-marked", "--keep", "c").returncode == 0
    assert os.listdir(workspace) == ["c"]


def test_the_terminal_lists_refuses_and_undoes(home, workspace):
    plant(workspace, {"a": numbered(), "b": "b\n"})
    edit = {"run": "sed 's/^line 2$/agent/' a > c && mv c a; echo B > b"}
    scripted(home, [tool("1"), edit, tool("1", "completed")])
    id = json_lines("run", "go", "--cwd", workspace)[-1]["task"]
    plant(workspace, {"a": numbered(_2="agent", _20="user"), "b": "user\n"})
    before, refused = contents(workspace), tiller("tasks", "undo", id)
    assert refused.returncode == 1 and "<<<<<<<" in refused.stdout and "--keep b" in refused.stderr
    listed = json_lines("tasks", "undo", id, "--keep", "b", "--dry-run")
    assert [(line["path"], line["action"]) for line in listed] == [("a", "merge"), ("b", "keep")]
    assert contents(workspace) == before
    assert tiller("tasks", "undo", id, "--keep", "b").returncode == 0
    assert (workspace / "a").read_text() == numbered(_20="user")
    assert tiller("tasks", "undo", id, "--redo").returncode == 0
    assert contents(workspace) == before
    assert "Undid turn 1 in a. Left alone: b." in tiller("tasks", "show", id).stdout


def test_a_turn_that_was_killed_can_be_undone_without_what_came_after(home, workspace):
    scripted(home, [tool("1"), {"run": "echo x > a; sleep 0.2; echo y > b"}, {"await": "never"}])
    command = [TILLER, "run", "go", "--cwd", workspace]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: (workspace / "b").exists())
        time.sleep(0.2)
        run.kill()
    time.sleep(0.2)
    plant(workspace, {"mine": "m\n"})
    (task,) = json_lines("tasks", "list")
    assert "Marked" in tiller("tasks", "undo", task["id"]).stdout
    assert os.listdir(workspace) == ["mine"]


KILLED = """
import os, signal, sys
from tiller_app.cli.main import main

def kill_at_the_third_write(event, arguments, writes=[]):
    if event == "os.rename" and b"rewrite" in os.fsencode(os.path.basename(arguments[0])):
        writes.append(1)
        if len(writes) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_at_the_third_write)
main()
"""


async def test_a_kill_in_mid_undo_is_rolled_back_around_newer_work(bench, workspace):
    plant(workspace, dict.fromkeys("abcd", "old\n"))
    await bench.turn(dict.fromkeys(["a", "b", "c", "d", "deep/new"], "agent\n"))
    done = contents(workspace)
    killed = subprocess.run([sys.executable, "-c", KILLED, "tasks", "undo", bench.task.id])
    assert killed.returncode == -signal.SIGKILL and contents(workspace)["a"] != done["a"]
    plant(workspace, {"b": "newer\n"})
    bench.host.recover()
    assert contents(workspace) == done | {"b": (done["b"][0], b"newer\n")}
    *_, (_, last) = bench.tasks.events(bench.task.id)
    assert isinstance(last, Notice) and "put them back" in last.text
    assert (await bench.undo(keep=["b"])).paths == ["a", "c", "d", "deep/new"]
