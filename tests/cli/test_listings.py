import os
import subprocess
import sys
from contextlib import closing

import pytest

from support.terminal import TILLER, configure, flood_entry, json_lines, tiller
from tiller.store.stores import Stores
from tiller.turn.check_commands import ProjectChecks


@pytest.fixture
def task(home, workspace):
    configure(home, flood_entry())
    return json_lines("run", "a private \x1b[31mwish", "--cwd", workspace)[-1]["task"]


def test_tasks_are_listed_and_shown_as_inert_text(task):
    listed, shown = tiller("tasks", "list").stdout, tiller("tasks", "show", task).stdout
    assert task in listed and "FLOOD-END" in shown
    assert "\x1b" not in listed + shown


def test_deleting_a_task_removes_its_words_and_keeps_its_receipt(task, home):
    assert tiller("tasks", "delete", task).returncode == 0
    assert tiller("tasks", "show", task).returncode == 2
    assert len(json_lines("decisions", "list", "--task", task, "--family", "route")) == 1
    assert not [f for f in home.rglob("*") if f.is_file() and b"a private" in f.read_bytes()]


def test_decisions_are_filtered_shown_and_counted(task):
    (receipt,) = json_lines("decisions", "list", "--family", "route", "--status", "skipped")
    assert json_lines("decisions", "list", "--status", "selected") == []
    assert json_lines("decisions", "show", receipt["id"]) == [receipt]
    assert "only one candidate" in tiller("decisions", "show", receipt["id"]).stdout
    tallies = json_lines("decisions", "stats", "--section", "decisions")
    (tally,) = [each for each in tallies if each["family"] == "route"]
    assert (tally["count"], tally["applied_by_selector"], tally["cost"]) == (1, 0, None)


def test_a_pick_shows_the_ladder_of_a_failing_check_too(home, workspace):
    configure(home, '[selector]\nmode = "normal"', flood_entry(), flood_entry("less", tier="cheap"))
    with closing(Stores()) as stores:
        ProjectChecks(stores.memos).set(str(workspace), "touch ran")

    def pick(prompt, *options):
        return json_lines("routes", "pick", prompt, "--cwd", workspace, *options)[0]

    both = pick("Fix the failing tests")
    assert (both["route"], both["ladder_if_red"]) == ("flood", ["less", "flood"])
    assert pick("Add an export")["ladder_if_red"] is None
    assert pick("Add an export", "--check", "red")["ladder"] == ["less", "flood"]
    assert not (workspace / "ran").exists()


def test_routes_say_what_is_off_the_menu_and_why(home):
    configure(
        home, flood_entry("one"), flood_entry("two"), '[providers.gone]\ncommand = ["no-such"]'
    )

    def routes():
        return {route["id"]: route for route in json_lines("routes")}

    tiller("routes", "refuse", "one")
    now = routes()
    assert "refusal list" in now["one"]["reason"] and "installed" in now["gone"]["reason"]
    assert [id for id, route in now.items() if route["on_menu"]] == ["two"]
    tiller("routes", "allow", "one")
    assert routes()["one"]["on_menu"]


def test_a_found_agent_is_off_the_menu_until_the_user_allows_it(tmp_path):
    program = tmp_path / "gemini"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)

    def gemini():
        routes = json_lines("routes", env=environment)
        return next(route for route in routes if route["id"] == "gemini")

    environment = os.environ | {"PATH": f"{tmp_path}:{os.defpath}"}
    assert gemini()["reason"] == "not allowed for Auto"
    tiller("routes", "allow", "gemini", env=environment)
    assert gemini()["on_menu"]


@pytest.mark.parametrize(
    "command", ["run go", "routes", "doctor", "tasks list", "decisions stats", "selector status"]
)
def test_the_terminal_loads_no_qt(home, workspace, command):
    configure(home, flood_entry())
    done = subprocess.run(
        [sys.executable, "-X", "importtime", TILLER, *command.split()],
        cwd=workspace,
        input="",
        capture_output=True,
        text=True,
    )
    assert "tiller.errors" in done.stderr and "PySide6" not in done.stderr
