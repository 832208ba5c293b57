import json

import pytest

from support import manual
from support.system_one import hosted_settings, serving
from support.terminal import configure, json_lines, tiller
from tiller.errors import UsageError
from tiller_app.decide import decide

TEAMS = [
    {"id": "billing", "summary": "Payments, invoices and refunds"},
    {"id": "technical", "summary": "Bugs, crashes and outages"},
]
FOCUSES = [{"id": id, "summary": id} for id in ("inspect", "implement", "verify", "answer")]


def test_the_command_prints_and_records_a_receipt(shared_models):
    question = {"state": {"ticket": "The app crashes on start."}, "candidates": TEAMS}
    done = tiller("decide", "Choice", input="\ufeff" + json.dumps(question, indent=1))
    receipt = json.loads(done.stdout)
    assert (receipt["status"], receipt["applied"]) == ("selected", "technical")
    assert json_lines("decisions", "list") == [receipt]


def test_a_route_goes_by_summaries_or_by_tiers(shared_models):
    routes = [
        {"id": "docs", "summary": "Writes documentation and prose", "tier": "cheap"},
        {"id": "sql", "summary": "Databases, SQL queries and migrations", "tier": "strong"},
    ]
    plain = [{"id": route["id"], "summary": route["summary"]} for route in routes]
    receipt = decide("route", {"task": "Add an index to speed up this query"}, plain)
    assert (receipt.applied, receipt.source, receipt.fallback) == ("sql", "selector", "docs")
    receipt = decide("route", {"task": "Rewrite the documentation site's build system"}, routes)
    assert receipt.applied == "sql"


def test_a_focus_follows_the_steps(shared_models):
    task = "Fix the failing test in parser.py"
    assert decide("focus", {"task": task}, FOCUSES).choice == "inspect"
    steps = [
        {
            "focus": "inspect",
            "tool": "read",
            "input": "parser.py",
            "ok": True,
            "output": "def f():",
        },
        {"focus": "verify", "tool": "shell", "input": "pytest", "ok": False, "output": "1 failed"},
        {"focus": "implement", "tool": "edit", "input": "parser.py", "ok": True, "output": ""},
    ]
    assert decide("focus", {"task": task, "steps": steps}, FOCUSES).choice == "verify"


def test_only_listed_fields_are_seen_and_summaries_are_scrubbed(home):
    menu = [{"id": "a", "summary": "Ask jo@example.com"}, *TEAMS]
    question = json.dumps({"state": {"task": "Go", "file": "CONTENT"}, "candidates": menu})
    with serving() as server:
        configure(home, hosted_settings(server.url))
        done = tiller("decide", "route", input=question)
    assert "Left out of the state: file" in done.stderr
    assert not [word for word in ("CONTENT", "jo@") if word in server.posts[0][1] + done.stdout]
    assert "billing" not in server.posts[0][1]


def test_a_long_menu_is_shortlisted_in_the_open(home):
    menu = [{"id": f"n{n}", "summary": "One"} for n in range(300)]
    with serving() as server:
        configure(home, hosted_settings(server.url))
        receipt = decide("choice", {}, menu, fallback="n299")
    assert (len(receipt.candidates), len(receipt.excluded), receipt.applied) == (254, 46, "n1")


def test_a_short_menu_or_normal_mode_asks_nothing():
    assert decide("choice", {}, []).status == "skipped"
    receipt = decide("choice", {}, TEAMS, fallback="billing", mode="normal")
    assert (receipt.status, receipt.applied, receipt.source) == ("skipped", "billing", "fallback")


@pytest.mark.parametrize(
    ("family", "state", "candidates", "words"),
    [
        ("rout", {}, TEAMS, "It has: .*choice"),
        ("choice", {}, TEAMS * 2, "'billing' is there twice"),
        ("choice", {}, [{"id": "a"}], "summary"),
        ("choice", {}, [{"id": "", "summary": ""}], r"candidates\[0\].id"),
        ("choice", {}, [{"id": "a", "summary": "x" * 2001}], "2000"),
        ("choice", {}, TEAMS * 501, "1000"),
        ("choice", "text", TEAMS, "state"),
        ("focus", {"steps": ["read"]}, FOCUSES, "steps"),
    ],
)
def test_a_wrong_question_is_refused(family, state, candidates, words):
    with pytest.raises(UsageError, match=words):
        decide(family, state, candidates)


@pytest.mark.parametrize("text", ["", "{", "[" * 100_000, " " * 4_000_001], ids=len)
def test_input_that_is_no_question_exits_2(text):
    done = tiller("decide", "choice", input=text)
    assert (done.returncode, done.stdout) == (2, "")


def test_the_documented_python_call(shared_models, capsys):
    exec(code := manual.block("auto", "python", "decide("), {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]
