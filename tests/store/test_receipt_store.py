import sqlite3
from contextlib import closing

import pytest

from tiller.base.ids import now
from tiller.model.menu import Candidate
from tiller.model.receipt import Outcome, Receipt, ReceiptFilter
from tiller.model.route import RouteRecord
from tiller.store.receipts import ReceiptStore


def receipt(id, **fields):
    usual = {"family": "route", "mode": "local", "stage": "active", "policy": "p", "applied": "a"}
    return Receipt(id=id, time=now(), **usual | fields)


@pytest.fixture
def store():
    store = ReceiptStore()
    for number in range(1, 4):
        store.add(receipt(f"d{number}", candidates=[Candidate("a", "", "100% of it")], cost=0))
        store.conclude(f"d{number}", Outcome(outcome="done"))
    return store


def tamper(home, sql):
    with closing(sqlite3.connect(home / "receipts.db")) as connection:
        connection.executescript(sql)


def test_a_receipt_comes_back_as_it_went_in(store):
    written = receipt(
        "d9", probabilities={"a": 0.25}, cached=True, candidates=[Candidate("a", "é")]
    )
    store.add(written)
    assert store.get("d9") == written
    assert store.get("d9").cost is None


def test_the_chain_holds(store):
    report = store.verify()
    assert (report.entries, report.problem, len(report.head)) == (6, None, 64)


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("UPDATE receipts SET applied = 'b' WHERE id = 'd2'", "receipt d2, was edited"),
        (
            "UPDATE outcomes SET outcome = 'failed' WHERE receipt = 'd1'",
            "outcome of d1, was edited",
        ),
        ("DELETE FROM receipts WHERE id = 'd2'", "receipt d2, was removed"),
        ("DELETE FROM receipts WHERE seq = 3; DELETE FROM chain WHERE seq = 3", "was removed"),
        ("UPDATE receipts SET seq = 9 WHERE seq = 1", "receipt d1, was removed or moved"),
        ("DELETE FROM chain WHERE seq = 6", "not in the chain"),
    ],
)
def test_verify_names_the_first_break(store, home, sql, named):
    tamper(home, sql)
    assert named in store.verify().problem


def test_a_pick_that_went_stale_no_longer_counts_for_the_selector(store):
    store.add(receipt("d9", status="selected", source="selector", fallback="b"))
    store.conclude("d9", Outcome(outcome="not run", rejection="A tool changed."))
    stale = store.get("d9")
    assert (stale.status, stale.source, stale.applied) == ("rejected", "fallback", "b")
    assert store.verify().problem is None


def test_an_unchecked_turn_is_no_success_and_an_unknown_cost_is_not_zero(store):
    store.add(receipt("d9"))
    store.conclude("d9", Outcome(outcome="failed", verdict="failed", worker_cost=2))
    assert store.route_records() == {"a": RouteRecord(0, 1, 3, 2.0, 1)}


def test_an_overrule_keeps_what_the_turn_cost(store):
    store.conclude("d1", Outcome(outcome="done", worker="agent 1", worker_cost=2))
    store.conclude("d1", Outcome(outcome="overruled"))
    assert (store.get("d1").outcome, store.get("d1").worker) == ("overruled", "agent 1")
    assert store.route_records()["a"].mean_cost == 2


@pytest.mark.parametrize(
    ("search", "found"), [("ROUTE", 3), ("100%", 3), ("1%t", 0), ("' OR 1", 0)]
)
def test_search_text_is_only_text(store, search, found):
    assert len(list(store.find(ReceiptFilter(search=search)))) == found


def test_pages_run_from_the_newest(store):
    assert [r.id for r in store.find(ReceiptFilter(start="d2"), 1)] == ["d2"]


def test_only_the_owner_can_read_the_data(store, home):
    assert {path.stat().st_mode & 0o077 for path in [home, *home.glob("*.db*")]} == {0}
