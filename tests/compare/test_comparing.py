"""The command, through the real host, selector and built-in agent, on a model on loopback."""

import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest

from support.builtin_server import RawModel, Response, calls, chunk, frames, refuse, say
from support.suites import CHECK, entry, fingerprint, write_suite
from support.terminal import TILLER, configure, flood_entry, wait_for
from tiller.base.paths import worktrees_folder
from tiller.errors import TillerError, UsageError
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller_app.cli.compare import compare
from tiller_app.compare.ledger import Ledger

pytestmark = pytest.mark.usefixtures("shared_models")
FIX = ("write", {"path": "state", "content": "fixed"})


def plays(*script):
    """Makes each call in turn, again if the focus refused it, and then ends its turn."""

    def respond(request):
        messages = request.body["messages"]
        done = sum(m["role"] == "tool" and "Not run" not in m["content"] for m in messages)
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        if done < len(script):
            return calls(script[done])
        last = chunk({"content": "Done."}, "stop", usage=usage, model=request.body["model"])
        return Response(frames(last))

    return respond


DEFAULT = 'default_route = "{}"'


@contextmanager
def models(home, respond, rest="", model="scripted"):
    """Two routes: `large`, the fallback, and `small`, which the selector picks for quick work."""
    with RawModel(respond) as server:
        entries = [
            f'[models.{name}]\nbase_url = "{server.url}/{name}"\nmodel = "{model}"\ntier = "{tier}"'
            for name, tier in {"large": "strong", "small": "cheap"}.items()
        ]
        configure(home, DEFAULT.format("builtin/large"), *entries, rest)
        yield server


@pytest.fixture
def run(capfd):
    def run(suite, **options):
        status = compare(suite, yes=True, json=True, **options)
        out, run.told = capfd.readouterr()
        return status, json.loads(out)

    return run


def test_each_task_runs_in_both_modes_and_the_source_stays(home, workspace, run, capfd):
    suite = write_suite(workspace, entry(), entry("two", held_out=True, check=f"{CHECK} #\x1b[2K"))
    before = fingerprint(workspace)
    with models(home, plays(("shell", {"command": "make it"}), FIX)) as server:
        status, report = run(suite, repeats=2)
        requests, told = len(server.requests), run.told
        assert run(suite) == (0, report) and len(server.requests) == requests

    assert told.index("Budget: $20.00 and 120 minutes") < told.index(CHECK) < told.index("[1/8]")
    assert "\x1b" not in told
    assert (status, report["plumbing_only"]) == (0, True)
    assert [r["mode"][0] for r in report["runs"]] == list("nllnlnnl")
    assert {(r["mode"], *r["routes"]) for r in report["runs"]} == {
        ("normal", "builtin/large"),
        ("local", "builtin/small"),
    }
    for scores in (report["tasks"], report["held_out"]):
        off, on = scores["modes"].values()
        assert (off["passed"], on["passed"]) == (2, 2)  # a denied request does not end the run
        skipped = {"focus": 6, "route": 2, "desktop-action": 2, "output-guardrail": 2}
        assert off["decisions"] == {name: {"skipped": count} for name, count in skipped.items()}
        assert on["decisions"]["route"] == {"selected": 2}
        medians = {name: summary["median"] for name, summary in off["measures"].items()}
        assert medians | {"total_seconds": 0, "worker_seconds": 0} == {
            **dict.fromkeys(medians, 0),
            "approvals": 1,
            "tool_calls": 2,
            "tokens": 110,
            "cost": None,
            "review_seconds": None,
        }
        assert on["measures"]["selector_seconds"]["median"] > 0
    assert fingerprint(workspace) == before
    assert not list(worktrees_folder().iterdir())
    assert ReceiptStore().route_records() == {}
    assert [task.archived for task in TaskStore().all()] == [True] * 8

    compare(suite, review=[f"{report['runs'][0]['id']}=90"])
    shown = capfd.readouterr().out
    for words in ("90.0 s (1 unknown)", "no measurable difference", "proves plumbing only"):
        assert words in shown
    with pytest.raises(UsageError, match="number of seconds"):
        compare(suite, review=[f"{report['runs'][0]['id']}=nan"])


def test_outside_agents_are_compared_too(home, workspace, run):
    entries = flood_entry("large"), flood_entry("small", tier="cheap")
    configure(home, DEFAULT.format("large"), *entries)
    status, report = run(write_suite(workspace, entry(check="true")), repeats=1)
    assert (status, report["plumbing_only"]) == (0, True)
    assert [(*r["routes"], *r["oddities"]) for r in report["runs"]] == [
        ("large", "passed without changing a file"),
        ("small", "passed without changing a file"),
    ]


def test_a_repair_and_an_escalation_count_as_retries(home, workspace, run):
    with models(home, lambda r: plays(FIX)(r) if "large" in r.path else say("No.")):
        off, on = run(write_suite(workspace), repeats=1)[1]["runs"]
    assert on["routes"] == ["builtin/small", "builtin/large"]
    assert [(r["figures"]["passed"], r["figures"]["retries"]) for r in (off, on)] == [
        (True, 0),
        (True, 2),
    ]


def test_a_crash_and_a_turn_over_its_budget_are_kept_and_scored(home, workspace, run):
    chatter = plays(*[("list", {})] * 5)
    with models(
        home, lambda r: chatter(r) if "large" in r.path else refuse(400), "[budget]\nsteps=2"
    ):
        status, report = run(write_suite(workspace), repeats=1)
    assert [r["status"] for r in report["runs"]] == ["budget_exceeded", "failed"]
    assert all(r["is_scored"] and r["oddities"] for r in report["runs"])
    assert (status, [arm["pass_rate"] for arm in report["tasks"]["modes"].values()]) == (0, [0, 0])


def test_a_usage_limit_is_kept_and_pauses_the_rest(home, workspace, run):
    spent = refuse(429, "You exceeded your current quota", "insufficient_quota")
    with models(home, lambda r: spent if "large" in r.path else plays(FIX)(r)):
        status, report = run(write_suite(workspace))
    assert (status, report["missing_runs"], report["tasks"]) == (1, 5, None)
    assert report["runs"][0]["oddities"] == ["Built-in · large met a usage limit"]
    assert "the route menu" in run.told


def test_the_money_is_kept_to_and_can_be_raised(home, workspace, run):
    suite = write_suite(workspace)
    with models(home, plays(FIX), model="gpt-4o"):
        each = run(suite, repeats=1)[1]["runs"][0]["figures"]["cost"]
        status, report = run(suite, fresh=True, repeats=2, dollars=each * 3.5)
        assert (status, len(report["runs"]), report["tasks"]["modes"]["local"]["runs"]) == (1, 3, 1)
        assert report["spent"]["dollars"] == pytest.approx(each * 3) and "--dollars" in run.told
        status, report = run(suite, dollars=each * 4)
    assert (status, len(report["runs"]), report["missing_runs"]) == (0, 4, 0)


def test_the_time_is_kept_to_and_the_run_that_it_cut_is_not_scored(home, workspace, run):
    with models(home, plays(("shell", {"command": "sleep 100"}))):
        status, report = run(write_suite(workspace), minutes=0.01, access="full")
    (cut,) = report["runs"]
    assert (status, cut["status"], cut["is_scored"]) == (1, "budget_exceeded", False)
    assert "--minutes" in run.told


def test_a_check_that_cannot_run_stops_after_one_pair(home, workspace, run):
    with models(home, plays(FIX)):
        status, report = run(write_suite(workspace, entry(check="no-such-program")))
    assert (status, len(report["runs"])) == (1, 2) and "ran in neither mode" in run.told


def test_nothing_changed_is_mixed_into_old_runs(home, workspace, run):
    suite, config = write_suite(workspace), home / "config.toml"
    with models(home, plays(FIX)):
        first = run(suite, repeats=1)[1]
        settings = config.read_text()
        config.write_text(f'theme = "dark"\n{settings}')
        assert run(suite) == (0, first)
        for text, name in [
            ("[budget]\nsteps=9", "`budget`"),
            ('[families]\nfocus="off"', "policy"),
        ]:
            config.write_text(f"{settings}\n{text}")
            with pytest.raises(UsageError, match=name):
                run(suite, repeats=2)
        config.write_text(settings)
        with pytest.raises(UsageError, match="began: the access level"):
            run(suite, access="full")
        write_suite(workspace, entry(prompt="Mend it."))
        with pytest.raises(UsageError, match="began: the suite"):
            run(suite)
        assert run(suite, report=True) == (0, first)
        assert run(suite, fresh=True, repeats=1)[1]["started"] > first["started"]


def test_a_run_during_which_the_settings_change_does_not_count(home, workspace, run):
    def meddle(request):
        if "[budget]" not in (text := (home / "config.toml").read_text()):
            (home / "config.toml").write_text(f"{text}\n[budget]\nsteps = 99")
        return plays(FIX)(request)

    with models(home, meddle):
        status, report = run(write_suite(workspace))
    assert (status, [r["is_scored"] for r in report["runs"]]) == (1, [False])


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_it_resumes_where_it_was_cut_short(home, workspace, run, number, status):
    suite, reached, go_on = write_suite(workspace), threading.Event(), threading.Event()

    def stall(request):
        if "small" in request.path:
            reached.set()
            go_on.wait(60)
        return plays(FIX)(request)

    with models(home, stall):
        command = [TILLER, "compare", suite, "--repeats", "1"]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as process:
            wait_for(reached.is_set, 60)
            with pytest.raises(TillerError, match="running already"):
                run(suite)
            process.send_signal(number)
        go_on.set()
        first = Ledger.latest(suite).runs[0].id
        assert process.returncode == status
        status, report = run(suite)
    assert (status, report["runs"][0]["id"]) == (0, first)
    assert [(r["mode"], r["status"], r["is_scored"]) for r in report["runs"]] == [
        ("normal", "done", True),
        ("local", "interrupted", False),
        ("local", "done", True),
    ]
    assert not list(worktrees_folder().iterdir())


def test_on_a_terminal_nothing_runs_without_a_yes(home, workspace):
    ours, theirs = os.openpty()
    os.write(ours, b"\n")
    with models(home, plays(FIX)) as server:
        command = [TILLER, "compare", write_suite(workspace)]
        assert subprocess.run(command, stdin=theirs, stderr=theirs).returncode == 1
    assert b"Start? [y/N]" in os.read(ours, 10_000) and not server.requests
    os.close(ours)
    os.close(theirs)
