import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from model_server import Call, Run, Say, ScriptedModel, Write
from support.builtin_rig import (
    assert_every_call_is_answered,
    configure,
    results,
)

TILLER = str(Path(sys.executable).with_name("tiller"))


def tiller_run(workspace, *arguments):
    return [TILLER, "run", *arguments, "--cwd", str(workspace), "--access", "full", "--json"]


def test_tiller_run_inspects_edits_tests_and_answers(home, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    (workspace / "add.sh").write_text("echo $((2 - 2))\n")
    check = Run('test "$(sh add.sh)" = 4')
    fix = Call("edit", {"path": "add.sh", "old": "-", "new": "+"})
    with ScriptedModel(
        [Call("read", {"path": "add.sh"}), check, fix, check, Say("Fixed.")]
    ) as model:
        configure(home, model.url)
        run = subprocess.run(tiller_run(workspace, "Fix it"), capture_output=True, check=True)
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    ends = {line["id"]: line["status"] for line in lines if line["type"] == "tool"}
    assert list(ends.values()) == ["completed", "failed", "completed", "completed"]
    assert sum(line.get("family") == "focus" for line in lines) == 5
    assert (lines[-1]["route"], lines[-1]["changed_files"]) == ("builtin/m", ["add.sh"])
    assert run.stderr == b""


def test_a_task_resumes_after_kill_9_with_every_call_answered(home, workspace):
    with ScriptedModel([Write("a", "x"), Run("touch begun; sleep 600"), Say("back")]) as model:
        configure(home, model.url)
        with subprocess.Popen(tiller_run(workspace, "first"), stdout=subprocess.PIPE) as process:
            while not (workspace / "begun").exists():
                assert process.poll() is None
                time.sleep(0.02)
            process.kill()
            lines = [json.loads(line) for line in process.stdout.read().splitlines()]
        task = next(line["task"] for line in lines if line["type"] == "decision")
        subprocess.run(tiller_run(workspace, "second", "--task", task), check=True)
    last = model.requests[-1]
    assert_every_call_is_answered(last)
    assert results(last)[0] == "Created a." and "stopped before" in results(last)[1]
    prompts = [m["content"] for m in last.body["messages"] if m["role"] == "user"]
    assert prompts == ["first", "second"]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS always has its sandbox")
def test_without_a_sandbox_it_says_so_once_and_asks(home, workspace, tmp_path):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    with ScriptedModel([Run("pwd"), Run("make")]) as model:
        configure(home, model.url)
        argv = [TILLER, "run", "go", "--json"]
        environment = os.environ | {"PATH": str(tmp_path), "SHELL": "/usr/bin/false"}
        run = subprocess.run(argv, cwd=workspace, env=environment, capture_output=True)
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    assert sum("No sandbox" in line["text"] for line in lines if line["type"] == "notice") == 1
    assert (run.returncode, lines[-1]["status"]) == (1, "needs_approval")
