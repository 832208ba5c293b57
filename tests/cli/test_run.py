import json
import os
import pty
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support.acp_rig import ANSWERED, END, ask
from support.editor import script
from support.host import NORMAL
from support.terminal import (
    TILLER,
    configure,
    flood_entry,
    json_lines,
    of_type,
    reply,
    tiller,
    wait_for,
)

RECEIPT_FIELDS = """id time task family mode stage backend model policy candidates choice
    probabilities confidence status reason applied source worker tools outcome latency_ms cached
    cost""".split()


@pytest.fixture(autouse=True)
def in_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


def start(*options):
    command = [TILLER, "run", "go", "--json", *options]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)


def read_until(process, kind):
    lines = []
    while not of_type(lines, kind):
        lines.append(json.loads(process.stdout.readline()))
    return lines


def test_json_has_the_receipt_the_reply_and_the_result(home, workspace):
    configure(home, flood_entry("flood", "--write", "a.py", "x = 1\n"))
    lines = json_lines("run", "go", "--access", "edit")
    assert [lines[-1][key] for key in ("type", "status", "route")] == ["result", "done", "flood"]
    assert (lines[-1]["changed_files"], lines[-1]["workspace"]) == (["a.py"], str(workspace))
    assert reply(lines).endswith("FLOOD-END\n")
    assert set(RECEIPT_FIELDS) <= of_type(lines, "decision")[0].keys()
    rows = sqlite3.connect(home / "receipts.db").execute(
        f"SELECT outcome, worker, {', '.join(RECEIPT_FIELDS)} FROM decisions WHERE family = 'route'"
    )
    assert [row[:2] for row in rows] == [("done", "flood 1")]


def test_only_the_reply_goes_to_standard_output(home):
    configure(home, flood_entry())
    done = tiller("run", "-", input="\ufeffgo\r\n")
    assert done.stdout.startswith("## Step 1") and done.stdout.endswith("FLOOD-END\n")
    assert (done.returncode, json_lines("tasks", "list")[0]["title"]) == (0, "go")


def test_a_task_goes_on_in_a_later_process(home):
    configure(home, flood_entry())
    task = json_lines("run", "go")[-1]["task"]
    lines = json_lines("run", "more", "--task", task, cwd="/")
    assert (lines[-1]["task"], lines[-1]["status"]) == (task, "done")
    assert any("handed over" in notice["text"] for notice in of_type(lines, "notice"))


def test_with_no_terminal_a_request_is_denied_at_once(home):
    configure(home, flood_entry("flood", "--ask", "make"))
    done = tiller("run", "go", "--json")
    assert done.returncode == 1 and "PERMISSION: reject_once" in done.stdout
    assert json.loads(done.stdout.splitlines()[-1])["status"] == "needs_approval"


@pytest.mark.parametrize(("typed", "answer"), [(b"y\n", "allow_once"), (b"\n", "reject_once")])
def test_a_terminal_is_asked(home, typed, answer):
    configure(home, flood_entry("flood", "--ask", "make \x1b[2Jall"))
    ours, theirs = pty.openpty()
    command = [TILLER, "run", "go"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        screen = b""
        while b"Allow?" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, typed)
        assert f"PERMISSION: {answer}" in process.stdout.read().decode()
    assert rb"make \x1b[2Jall" in screen and b"\x1b" not in screen


def test_a_terminal_can_allow_edits_for_the_task(home, workspace):
    edit = {"kind": "edit", "title": "Edit", "locations": [{"path": str(workspace / "a.py")}]}
    received = script(home, [ask(**edit), ANSWERED, ask(toolCallId="d", **edit), ANSWERED, END])
    ours, theirs = pty.openpty()
    command = [TILLER, "run", "go", "--cwd", workspace]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE):
        screen = b""
        while b"[e]dits for this task" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"e\n")
    picks = [m["result"]["outcome"]["optionId"] for m in received() if "result" in m]
    assert picks == ["id-allow_once"] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cwd", "/no/such/folder"], "/no/such/folder"),
        (["--route", "flod"], "Did you mean 'flood'"),
        (["--task", "t_none"], "no task"),
        (["--access", "everything"], "everything"),
        (["--no-such-option"], "--no-such-option"),
    ],
)
def test_a_wrong_call_exits_2_and_still_ends_with_a_result(home, options, cause):
    configure(home, flood_entry())
    done = tiller("run", "go", "--json", *options)
    assert done.returncode == 2 and cause in done.stderr
    assert json.loads(done.stdout)["status"] == "failed"
    assert json_lines("tasks", "list") == []


def test_a_broken_config_is_named(home):
    configure(home, "[selector]\nmod = 1")
    done = tiller("run", "go")
    assert done.returncode == 2 and "Did you mean `mode`" in done.stderr


def test_an_empty_menu_leaves_a_receipt_and_a_cure(home):
    configure(home, '[selector]\nrefuse = ["flood"]', flood_entry())
    lines = json_lines("run", "go")
    (receipt,) = of_type(lines, "decision")
    assert (receipt["status"], receipt["candidates"], receipt["applied"]) == ("skipped", [], None)
    assert lines[-1]["status"] == "failed" and "routes allow flood" in lines[-1]["error"]
    assert json_lines("run", "go", "--route", "flood")[-1]["status"] == "done"


def test_an_interrupt_stops_the_turn(home):
    configure(home, flood_entry("flood", "--hang"))
    with start() as process:
        read_until(process, "text")
        process.send_signal(signal.SIGINT)
        assert read_until(process, "result")[-1]["status"] == "cancelled"
    assert process.returncode == 130


def test_kill_9_loses_nothing_shown_and_leaves_nothing_behind(home, tmp_path):
    options = ["--orphan", str(tmp_path / "pid"), "-n", "9999", "--delay", "2"]
    configure(home, flood_entry("flood", *options))
    with start() as process:
        lines = read_until(process, "text") + read_until(process, "text")
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_for(lambda: not any(map(_is_alive, children)))
    (task,) = json_lines("tasks", "list")
    assert task["status"] == "failed"
    assert reply(json_lines("tasks", "show", task["id"])).startswith(reply(lines))
    assert json_lines("decisions", "list")[0]["outcome"] == "unknown"
    configure(home, flood_entry())
    assert json_lines("run", "go on", "--task", task["id"])[-1]["status"] == "done"


def test_a_request_open_at_a_kill_is_not_left_pending(home):
    configure(home, flood_entry("flood", "--ask", "make"))
    _, terminal = pty.openpty()
    command = [TILLER, "run", "go", "--json"]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE) as run:
        read_until(run, "permission")
        run.kill()
    events = json_lines("tasks", "show", json_lines("tasks", "list")[0]["id"])
    assert [request["state"] for request in of_type(events, "permission")][-1] == "cancelled"


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_several_runs_share_a_new_data_folder(home):
    configure(home, flood_entry("flood", "-n", "500"))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: json_lines("run", "go")[-1], range(6)))
    assert [result["status"] for result in results] == ["done"] * 6
    (report,) = json_lines("decisions", "verify")
    # Two receipts, their outcomes and a turn each, and the first policy.
    assert (report["entries"], report["problem"]) == (6 * 5 + 1, None)


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small disk")
def test_a_full_disk_ends_the_turn_and_keeps_what_was_shown(home, tmp_path):
    """The copies of the selector's heads take about 4 MB of it."""
    configure(tmp_path, flood_entry("flood", "-n", "400000"), NORMAL)
    script = """
        mount -t tmpfs -o size=8m tmpfs "$TILLER_HOME" && cp "$1/config.toml" "$TILLER_HOME" || exit
        "$0" run go --json > "$1/run.jsonl"
        cp -r "$TILLER_HOME" "$1/copy"
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, TILLER, tmp_path]
    if subprocess.run([*command[:3], "true"]).returncode:
        pytest.skip("no mount namespace here")
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    lines = [json.loads(line) for line in (tmp_path / "run.jsonl").read_text().splitlines()]
    assert "Traceback" not in done.stderr
    assert lines[-1]["status"] == "failed" and "space" in lines[-1]["error"]
    roomy = os.environ | {"TILLER_HOME": str(tmp_path / "copy")}
    assert reply(json_lines("tasks", "show", lines[-1]["task"], env=roomy)) == reply(lines) != ""


def test_a_key_is_in_no_output_and_no_stored_file(home):
    key = "sk-planted-4f9a8b7c6d5e"
    agent = ["sh", "-c", 'echo "bad key $SOME_API_KEY" >&2; exit 1']
    configure(home, f"[providers.leaky]\ncommand = {json.dumps(agent)}")
    done = tiller("run", f"use {key}", "--json", env=os.environ | {"SOME_API_KEY": key})
    assert "bad key" in done.stdout and key not in done.stdout + done.stderr
    assert not [f for f in home.rglob("*") if f.is_file() and key.encode() in f.read_bytes()]
