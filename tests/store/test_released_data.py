"""A data folder that a released Tiller wrote opens whole. The release's own code writes it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cyclopts import CycloptsError

from support import manual
from support.released import RELEASES, ROOMS, rows_of, tables_that_lost_rows, unpack
from support.terminal import configure, flood_entry, json_lines, of_type, tiller
from tiller import __version__
from tiller.decide import receipt_text
from tiller.model.receipt import Outcome, ReceiptFilter
from tiller.record.insights import insights
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.workspace.project import origins_of
from tiller_app.cli.main import build_app


@pytest.fixture(params=RELEASES)
def released(request, tmp_path):
    return unpack(request.param, tmp_path)


def test_a_releases_worktree_knows_whose_secrets_to_hide(released, home, workspace):
    configure(home, flood_entry(), '[selector]\nmode = "normal"')
    git = ["git", "-C", workspace, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Start", "--allow-empty"], check=True)
    released("run", "Go", "--cwd", workspace, "--worktree")
    (task,) = json_lines("tasks", "list")
    assert list(origins_of(Path(task["workspace"]))) == [workspace]
    result = json_lines("run", "On", "--task", task["id"])[-1]
    assert result["status"] == "done"
    assert list(origins_of(Path(result["workspace"]))) == [workspace]


def test_what_a_release_stored_opens_whole_and_goes_on(released, home, workspace):
    writing = flood_entry("flood", "--write", str(workspace / "a.txt"), "new", "--ask", "make")
    stages = '[families]\ntool-review = "observe"'
    configure(home, writing, flood_entry("other"), '[selector]\nmode = "normal"', stages)
    (workspace / "a.txt").write_text("old")
    released("run", "Mend the parser", "--cwd", workspace, "--route", "flood", "--access", "full")
    (workspace.parent / "new.toml").write_text("[families.route.bounds]\nretries = 1")
    released("policy", "propose", workspace.parent / "new.toml")
    receipts = released("decisions", "list", "--json")
    head = json.loads(released("decisions", "verify", "--json"))["head"]
    assert "Mend" in released("tasks", "search", "FLOOD-END")
    before = {name: rows_of(home / name) for name in ("tasks.db", "receipts.db")}

    (task,) = json_lines("tasks", "list")
    assert json_lines("decisions", "list") == [
        json.loads(line) | {"fallback_by": None} for line in receipts.splitlines()
    ]
    for name, rows in before.items():
        assert tables_that_lost_rows(home / name, rows) == []
    is_older = released("--version").split()[-1] != __version__
    assert "upgraded" in tiller("policy", "history", "--json").stdout or not is_older
    assert "FLOOD-END" in tiller("tasks", "show", task["id"]).stdout
    assert task["id"] in tiller("tasks", "search", "parser").stdout
    assert task["id"] in tiller("tasks", "search", "FLOOD-END").stdout
    assert "bounds.retries" in tiller("policy", "proposals", "--json").stdout.replace('","', ".")
    assert "[families.team-selection]" in tiller("policy", "show").stdout

    assert tiller("tasks", "undo", task["id"]).returncode == 0
    assert (workspace / "a.txt").read_text() == "old"
    (result,) = of_type(json_lines("run", "Again", "--task", task["id"]), "result")
    assert (result["status"], result["changed_files"]) == ("done", ["a.txt"])
    assert tiller("decisions", "verify", "--head", head).returncode == 0


def test_the_commands_in_the_manual_of_0_2_0_are_still_taken(tmp_path):
    unpack("0.2.0", tmp_path)
    found = manual.commands({page.stem: page for page in tmp_path.glob("docs/*.md")})
    calls = [each for section in found.values() for each in section if manual.calls_tiller(each)]
    app, refused = build_app(), []
    for call in calls:
        try:
            app.parse_args(manual.arguments(call), exit_on_error=False, print_error=False)
        except CycloptsError:
            refused.append(call)
    assert len(calls) > 50 and refused == []


WRITES_FACTS_AS_PROSE = """
from tiller.decisions.menu import Excluded
from tiller.decisions.receipt import Receipt
from tiller.events import Permission, ToolCall
from tiller.ids import now
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import Task, TaskStore
from tiller.teams.lane_words import fallback_note

tasks, receipts = TaskStore(), ReceiptStore()
times = dict(created=now(), updated=now())
tasks.add(Task(id="t_1", title="", workspace="/w", access="ask", mode="local", **times))
for id in ("chat", "keywords", "neither"):
    receipt = Receipt(id=id, time=now(), family="route", mode="local", stage="observe", policy="p")
    receipt.status, receipt.reason = "selected", "" if id == "neither" else fallback_note(id)
    receipt.excluded = [Excluded("a", "A", f"at its usage limit until {id}")]
    receipts.add(receipt)
    tasks.append("t_1", [receipt])
for id in ("same", "other"):
    receipt = Receipt(id=id, time=now(), family="focus", mode="local", stage="active", policy="p")
    receipt.status, receipt.source, receipt.latency_ms = "selected", "selector", 3.0
    receipt.applied, receipt.fallback = id, "same"
    receipts.add(receipt)
call = ToolCall(id="c", title="make", kind="execute")
tasks.append("t_1", [Permission("r", call, "denied", "user", "The user denied it. Use b.")])
print(receipts.verify().head)
"""


def test_facts_that_0_2_0_stored_as_prose_become_fields(home, tmp_path):
    unpack("0.2.0", tmp_path)
    path = os.pathsep.join(str(tmp_path / room) for room in ROOMS)
    command = [sys.executable, "-c", WRITES_FACTS_AS_PROSE]
    head = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)

    store, deciders = ReceiptStore(), ["Chat model", "Keywords", "Fallback"]
    store.conclude("chat", Outcome(outcome="undone"))
    assert store.verify(head=head).problem is None
    stored = [store.get(id) for id in ("chat", "keywords", "neither")]
    in_the_chat = [event for _, event in TaskStore().events_of_type("t_1", "decision")]
    assert [receipt_text.decider(each) for each in stored + in_the_chat] == deciders * 2
    assert [e.comment for _, e in TaskStore().events_of_type("t_1", "permission")] == ["Use b."]
    sections = {each.name: each.figures for each in insights(store, ReceiptFilter(), {}, tasks=0)}
    assert sections["menu_rules"][0].cells == ["Route", "at its usage limit", "3"]
    whys = {figure.cells[1].partition(": ")[2] for figure in sections["deciders"]}
    assert whys == {"chat model.", "keywords.", ""}
    assert sections["decisions"][0].cells[:5] == ["Focus", "Selected", "2", "1", "3 ms"]
    assert sum(figure.size for figure in sections["latency"]) == 2
    store.conclude("same", Outcome(outcome="done"))
    assert [each.id for each in store.find(ReceiptFilter(source="agreed"))] == ["same"]
    assert store.tallies(ReceiptFilter(family="focus"))[0].count == 2


WRITES_A_KEY = """
from tiller.events import Prompt, ToolCall
from tiller.ids import now
from tiller.store.search import search
from tiller.store.tasks import Task, TaskStore

tasks, key = TaskStore(), "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
facts = dict(workspace="/w", access="ask", mode="local", created=now(), updated=now())
tasks.add(Task(id="t_1", title=f"Use {key}", **facts))
call = ToolCall(id="c", title="Push", kind="execute", command=f"push {key}")
tasks.append("t_1", [Prompt(f"Use {key} to push", now()), call])
assert search(tasks, "push")
"""


def test_keys_that_0_2_0_stored_are_masked_on_disk(home, tmp_path):
    unpack("0.2.0", tmp_path)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(tmp_path / room) for room in ROOMS)}
    subprocess.run([sys.executable, "-c", WRITES_A_KEY], env=env, check=True)
    tasks = TaskStore()
    prompt, call = (event for _, event in tasks.events("t_1"))
    texts = (tasks.get("t_1").title, prompt.text, call.command)
    assert texts == ("Use [redacted]", "Use [redacted] to push", "push [redacted]")
    assert not any(b"aB3dE5gH7" in file.read_bytes() for file in home.glob("tasks.db*"))
    assert "t_1" in tiller("tasks", "search", "push").stdout
