"""The command as scripts and odd shells start it."""

import json
import os
import signal
import subprocess

import pytest

from support.system_one import hosted_settings, serving, silent
from support.terminal import TILLER, configure, flood_entry, json_lines, tiller, wait_for
from tiller.errors import UsageError
from tiller.model.task import Message, NewTask

NOT_UTF8 = os.fsdecode(b"bad\xff")


@pytest.fixture(autouse=True)
def in_workspace(home, workspace, monkeypatch):
    configure(home, flood_entry())
    monkeypatch.chdir(workspace)


def shell(line):
    command = ["sh", "-c", line.replace("tiller", '"$0"'), TILLER]
    done = subprocess.run(command, input="", capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("routes list", "`tiller routes` does not take list. See `tiller routes --help`."),
        ("task run counter", "`tiller task run` needs --goal. See `tiller task run --help`."),
    ],
)
def test_a_misused_command_points_to_its_own_help(arguments, said):
    done = tiller(*arguments.split())
    assert (done.returncode, done.stderr) == (2, f"tiller: {said}\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--jsno"], "There is no option --jsno"),
        (["fix", "the", "bug"], "Put the prompt in quotes"),
        (["go", "--cwd", ""], "--cwd is empty"),
        (["go", "--route", ""], "--route is empty"),
        (["go", "--cwd", "~nobody-at-all/x"], "There is no folder"),
        (["go", "--cwd", "loop"], "There is no folder"),
        (["go", "--cwd", "a" * 300], "There is no folder"),
        (["go", "--cwd", "data"], "Tiller's own data folder"),
        (["go", "--cwd", "odd"], "is not UTF-8"),
        (["go", "--verify", NOT_UTF8], "is not UTF-8"),
    ],
    ids=range(10),
)
def test_a_wrong_call_runs_nothing_and_ends_with_a_result(home, workspace, arguments, cause):
    (workspace / "loop").symlink_to("loop")
    (workspace / "data").symlink_to(home)
    (workspace / "odd").symlink_to(NOT_UTF8)
    done = tiller("run", *arguments, "--json")
    (line,) = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, line["status"], line["task"]) == (2, "failed", None)
    assert cause in done.stderr


def test_a_prompt_may_look_like_an_option():
    assert tiller("run", "--", "--force").returncode == 0
    assert tiller("run", "--force is ignored").returncode == 0
    titles = [task["title"] for task in json_lines("tasks", "list")]
    assert titles == ["--force is ignored", "--force"]


def test_a_deleted_current_folder_is_named():
    done = shell("mkdir gone && cd gone && rmdir ../gone && tiller run go")
    assert done.returncode == 2 and "has been deleted" in done.stderr


def test_closed_streams_act_as_empty_ones():
    assert shell("tiller run go --json >&-").returncode == 0
    assert shell("tiller run go 2>&-").stdout.endswith("FLOOD-END\n")
    assert "The prompt is empty" in shell("tiller run - <&-").stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["run go", "run go --json", "routes --json"])
def test_output_that_is_lost_is_a_failure(command):
    done = shell(f"tiller {command} >/dev/full")
    assert done.returncode == 1 and "No space left" in done.stderr


def test_a_character_that_the_locale_lacks_is_escaped():
    assert "caf\\xe9" in shell("tiller run café; PYTHONIOENCODING=ascii tiller tasks list").stdout


def test_a_hosted_run_says_once_what_goes_where(home):
    with serving() as server:
        configure(home, flood_entry("a"), flood_entry("b"), hosted_settings(server.url))
        told = tiller("run", "go", "--json").stderr
        assert told.count(f"{server.url}/v1/systemone") == 1 and "your prompt" in told
        assert server.url not in tiller("run", "go", "--selector", "normal").stderr


def test_doctor_names_settings_that_do_nothing(home):
    stages = '[families]\ntool-review = "active"'
    configure(home, flood_entry(), '[selector]\nrefuse = ["codx", "codex"]', stages)
    assert json_lines("run", "go")[-1]["status"] == "done"
    findings = json_lines(
        "doctor", env=os.environ | {"PATH": "/nowhere", "SHELL": "/usr/bin/false"}
    )
    assert [f["id"] for f in findings if f["state"] == "no_effect"] == ["codx"]
    configure(home, stages.replace("review", "reveiw"))
    done = tiller("routes")
    assert done.returncode == 2 and "Did you mean `tool-review`?" in done.stderr


def test_a_decision_that_is_interrupted_leaves_a_receipt(home):
    with serving(silent) as server:
        configure(home, flood_entry("a"), flood_entry("b"), hosted_settings(server.url))
        with subprocess.Popen([TILLER, "run", "go"], stdin=subprocess.DEVNULL) as process:
            wait_for(lambda: server.posts)
            process.send_signal(signal.SIGINT)
    (call,) = json_lines("selector", "usage")
    assert (process.returncode, call["status"], call["cost"]) == (130, "unavailable", None)


def test_an_interrupt_before_a_later_turn_begins_is_not_lost(tmp_path):
    task = json_lines("run", "go")[-1]["task"]
    slow_shell, asked = tmp_path / "shell", tmp_path / "asked"
    slow_shell.write_text(f"#!/bin/sh\n: > {asked}\nsleep 3\n")
    slow_shell.chmod(0o755)
    environment = os.environ | {"SHELL": str(slow_shell), "PATH": "/usr/bin:/bin"}
    command = [TILLER, "run", "more", "--task", task]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment) as process:
        wait_for(asked.exists)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, json_lines("tasks", "list")[0]["turns"]) == (130, 1)


async def test_no_front_end_can_start_a_task_in_the_data_folder(host, home):
    with pytest.raises(UsageError, match="own data folder"):
        await host.turns.create_task(NewTask(home), Message("go"))
