import re
from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from support.record import ago, approval, receipt, turn
from support.terminal import json_lines, tiller
from tiller.decide.routes.catalog import LIMITED
from tiller.model.menu import Excluded
from tiller.model.receipt import Outcome, ReceiptFilter, project_id, rule_id
from tiller.record.insights import MENU_RULES, insights
from tiller.store.queries import EntryQuery
from tiller.store.receipts import ReceiptStore

PICK = {"status": "selected", "choice": "a", "confidence": 0.85, "latency_ms": 3.0, "model": "m"}


def sections(store, rules=None, **wanted):
    found = insights(store, ReceiptFilter(**wanted), rules or {}, tasks=None)
    return {section.name: section for section in found}


def cells(store, name, rules=None):
    return [figure.cells for figure in sections(store, rules)[name].figures]


def add(store, outcome=None, **fields):
    store.add(made := receipt(**fields))
    if outcome:
        store.conclude(made.id, outcome)


def test_only_an_applied_pick_counts_for_the_selector(store):
    add(store, **PICK, source="selector")
    add(store, **PICK, stage="observe")
    add(store, Outcome(outcome="stale_call", rejection="Stale."), **PICK, source="selector")
    add(store, status="abstained")
    add(store, status="unavailable", reason="Timeout.")
    add(store, status="unavailable", reason="Breaker.")
    add(store, source="user")
    rows = cells(store, "deciders")
    assert sorted((who, count) for who, _, count, _ in rows) == [
        (who, "1")
        for who in "Abstained,Only observed,Pinned,Rejected,Selector,Unavailable,Unavailable".split(
            ","
        )
    ]
    assert cells(store, "days")[0][1:] == ["7", "1"]


def test_a_pick_that_was_also_the_fallback_is_no_credit(store):
    add(store, Outcome(outcome="done"), **PICK, source="selector", fallback="a")
    add(store, **PICK, source="selector", fallback="b")
    assert [row[0] for row in cells(store, "deciders")] == ["Selector", "Selector agreed"]
    assert cells(store, "days")[0][1:] == cells(store, "routes")[0][1:3] == ["2", "1"]
    assert cells(store, "decisions")[0][2:4] == ["2", "1"]
    agreed = ReceiptFilter(**sections(store)["deciders"].figures[1].behind)
    assert [each.fallback for each in store.find(agreed)] == ["a"]


def test_an_unknown_cost_is_never_zero(store):
    add(store, **PICK)
    store.record(turn(task="t_1", cost=0.5, selector_cost=0.25, input_tokens=7, output_tokens=1))
    store.record(turn(task="t_2", cost=0.5, selector_cost=0))
    store.record(turn(task="t_2", selector_cost=0))
    store.record(turn(task="t_3", route="b", selector_cost=0))
    tasks = sections(store)["tasks"].figures
    assert [figure.cells[-1] for figure in tasks] == ["unknown", "$0.50 + 1 unknown", "$0.75"]
    assert [figure.values["cost"] for figure in tasks] == [None, None, 0.75]
    assert cells(store, "worker_usage") == [
        ["a", "3", "3.0 s", "≥ 7", "≥ 1", "$1.00 + 1 unknown"],
        ["b", "1", "1.0 s", "unknown", "unknown", "unknown"],
    ]
    assert cells(store, "selector_usage")[0][-1] == "unknown"


def test_calibration_is_against_what_was_seen(store):
    for step in range(40):
        seen = Outcome(outcome="tools_ran", observed="a" if step < 30 else "b")
        add(store, seen, **PICK, family="focus")
    passed = Outcome(outcome="check passed", verdict="passed", worker_cost=2)
    add(store, passed, **PICK)
    add(store, passed, **PICK, applied="b")  # the pick never ran
    add(store, Outcome(outcome="done"), **PICK)  # nothing judged it
    assert cells(store, "calibration") == [
        ["Focus", "80–90%", "40", "85%", "75%"],
        ["Route", "80–90%", "1", "85%", "1, too few to say"],
    ]
    assert cells(store, "routes")[0] == ["a", "2", "0", "1", "0", "1", "$2.00 (1 known)"]


def test_rules_that_never_fired_are_listed(store):
    for day in ("Mon", "Tue"):
        add(store, excluded=[Excluded("b", "", f"{LIMITED} until {day} 09:00", LIMITED)])
    store.record(approval(reason="A rule allows it.", rules=[rule_id("pytest"), rule_id("gone")]))
    menu = {rule: fired for _, rule, fired in cells(store, "menu_rules")}
    assert (menu["at its usage limit"], menu["not installed"]) == ("2", "never")
    rows = cells(store, "permission_rules", {"pytest": "Allow", "git push": "Deny"})
    for row in (
        ["Allow", "pytest", "1"],
        ["Deny", "git push", "never"],
        ["Removed", rule_id("gone"), "1"],
        ["Built in", "It uses the network.", "never"],
    ):
        assert row in rows


def test_each_listed_menu_rule_is_one_that_the_host_has():
    root = Path(__file__).parents[2]
    files = [*root.glob("harness/**/*.py"), *root.glob("providers/**/*.py")]
    source = "".join(file.read_text() for file in files if file.parent.name != "audit")
    rules = [rule for rules in MENU_RULES.values() for rule in rules]
    assert [rule for rule in rules if not re.search(f'"{rule}("| until)', source)] == []


def test_the_approvers_numbers(store):
    for answer, wait in [("allowed", 1), ("always", 2), ("denied", 3), ("cancelled", 10)]:
        store.record(approval(approver="kim", answer=answer, wait_seconds=wait))
    store.record(approval())
    for task in ("t_1", "t_1", "t_2"):
        store.record(turn(task=task))
    assert cells(store, "approvers") == [["kim", "4", "2.0", "67%", "4.0 s"]]


def test_requests_that_nobody_was_there_for_are_counted(store):
    store.record(approval(answer="unattended"))
    store.record(approval(answer="denied"))  # by a rule, so no request
    store.record(turn())
    assert cells(store, "approvers") == [["Nobody was there", "1", "1.0", "0%", "–"]]


def test_a_failed_check_after_an_escalation_is_not_shown_as_unchecked(store):
    add(store, Outcome(outcome="check failed"))
    add(store)  # still at work
    assert cells(store, "routes") == [["a", "2", "0", "0", "1", "0", "unknown"]]


def test_a_mistyped_family_shows_no_figures(store):
    add(store)
    store.record(turn())
    done = tiller("decisions", "stats", "--family", "rout")
    assert (done.stdout, done.stderr) == ("", "No receipt matches.\n")


TIMES = [f"2026-03-0{day}T{hour}:00:00.000+00:00" for day in (1, 2, 4) for hour in ("00", "13")]
FIELDS = {
    "project": st.sampled_from(["p_1", "p_2"]),
    "family": st.sampled_from(["route", "focus"]),
    "mode": st.sampled_from(["local", "hosted"]),
    "status": st.sampled_from(["selected", "abstained"]),
    "task": st.sampled_from(["t_aaa1", "t_bbb2"]),
}
RECEIPTS = st.fixed_dictionaries(
    FIELDS | {"time": st.sampled_from(TIMES), "latency_ms": st.sampled_from([None, 1.5, 70.0])}
)
PERIOD = dict.fromkeys(("since", "until"), st.sampled_from([*TIMES, "2026-03-02"]))
NARROWING = {"latency_band": st.sampled_from([1, 6]), "search": st.sampled_from(["t_aaa", "DONE"])}


@settings(max_examples=120)
@given(
    st.lists(st.tuples(RECEIPTS, st.booleans()), min_size=8, max_size=20),
    st.lists(st.sampled_from(list(FIELDS | PERIOD | NARROWING)), max_size=3).flatmap(
        lambda names: st.fixed_dictionaries({n: (FIELDS | PERIOD | NARROWING)[n] for n in names})
    ),
)
def test_the_index_agrees_with_the_receipts_and_each_figure_with_its_entries(made, wanted):
    store = ReceiptStore(in_memory=True)
    for fields, has_ended in made:
        seen = Outcome(outcome="done", observed="a") if has_ended else None
        add(store, seen, **fields, choice="a", confidence=0.05)
    tests = {
        "since": lambda row, value: row["time"] >= value,
        "until": lambda row, value: row["time"] < value,
        "latency_band": lambda row, value: row["latency_ms"] == {1: 1.5, 6: 70.0}[value],
        "search": lambda row, value: value.lower() in f"{row['task']} {row['outcome']}",
    }
    rows = [
        row
        for row in store.database.rows("SELECT * FROM decisions ORDER BY time DESC, seq DESC")
        if all(tests[n](row, v) if n in tests else row[n] == v for n, v in wanted.items())
    ]
    assert [each.id for each in store.find(ReceiptFilter(**wanted))] == [row["id"] for row in rows]
    counted = {(t.family, t.status): t.count for t in store.tallies(ReceiptFilter(**wanted))}
    assert counted == Counter((row["family"], row["status"]) for row in rows)
    for section in sections(store, **wanted).values() if "latency_band" not in wanted else ():
        for figure in section.figures:
            behind = EntryQuery(
                store.database, ReceiptFilter(**wanted | figure.behind), section.kind
            )
            assert len(list(behind.rows())) == figure.values.get("judged", figure.size)
    store.database.close()


def test_stats_by_project_and_period(store, workspace):
    add(store, project=project_id(str(workspace)), **PICK, source="selector", cost=0.5)
    add(store, project=project_id(str(workspace)), time=ago(days=9))
    add(store)
    lines = json_lines("decisions", "stats", "--project", workspace, "--since", ago(days=2)[:10])
    assert lines[0] == {
        "section": "decisions",
        "family": "route",
        "status": "selected",
        "count": 1,
        "applied_by_selector": 1,
        "mean_latency_ms": 3.0,
        "cost": 0.5,
        "unknown_cost": 0,
    }
    assert lines[1]["section"] == "deciders"
    wrong = tiller("decisions", "stats", "--since", "yesterday")
    assert wrong.returncode == 2 and "2027-01-31" in wrong.stderr
