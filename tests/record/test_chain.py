"""Verifying and pruning."""

import hashlib
import json

import pytest

from support.record import ago, approval, exported, receipt, tamper, turn
from support.terminal import configure, tiller
from tiller.errors import TillerError, UsageError
from tiller.model.receipt import Outcome, ReceiptFilter
from tiller.store import chain, retention
from tiller.store.retention import prune


@pytest.fixture
def aged(store):
    """d1 to d3 are 100 days old, and d4 to d6 are new. Each receipt's seq is its number."""
    for number in range(1, 7):
        store.add(receipt(id=f"d{number}", time=ago(days=100 if number < 4 else 0), task="t_1"))
    store.conclude("d5", Outcome(outcome="done"))
    store.record(approval(id="a1", approver="kim"))
    store.record(turn(id="n1"))
    return store


def ids(store):
    return [each.id for each in store.find(ReceiptFilter())]


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("DELETE FROM receipts WHERE id = 'd2'", "receipt d2, was removed"),
        ("DELETE FROM receipts WHERE seq = 2; DELETE FROM chain WHERE seq = 2", "receipt d2, was"),
        ("UPDATE receipts SET seq = -seq WHERE seq IN (2, 3); UPDATE receipts SET seq = 5 + seq "
         "WHERE seq < 0", "receipt d2, was edited or moved"),
        ("UPDATE receipts SET cost = 0 WHERE id = 'd4'", "receipt d4, was edited"),
        ("UPDATE receipts SET time = '2020' WHERE id = 'd4'", "receipt d4, was edited"),
        ("UPDATE receipts SET reason = CAST(x'ff' AS TEXT) WHERE id = 'd4'", "d4, was edited"),
        ("UPDATE approvals SET approver = 'lee'", "approval a1, was edited"),
        ("DELETE FROM turns", "turn n1, was removed"),
        ("INSERT INTO outcomes (seq, receipt, time, outcome) VALUES (99, 'd1', '', 'done')",
         "the outcome of d1, is not in the chain"),
        ("DROP VIEW decisions; CREATE VIEW decisions AS SELECT 1", "`decisions` was changed"),
        ("DELETE FROM chain", "receipt d1, is not in the chain"),
    ],
)  # fmt: skip
def test_the_first_break_is_named(aged, home, sql, named):
    tamper(home, sql)
    assert named in aged.verify().problem


def test_the_links_are_as_the_docs_say(aged):
    row = json.dumps(list(aged.database.row("SELECT * FROM receipts")), separators=(",", ":"))
    while row.endswith(",null]"):
        row = row.removesuffix(",null]") + "]"
    inner = hashlib.sha256(row[:-1].encode()).hexdigest()
    link = hashlib.sha256((inner + aged.get("d1").time).encode()).hexdigest()
    assert link == aged.database.row("SELECT hash FROM chain")["hash"]


def test_a_cut_tail_is_found_with_the_head_of_an_export(aged, home):
    head = tiller("decisions", "export", "--format", "csv").stderr.removeprefix("Head: ")
    aged.add(receipt())
    assert aged.verify(head=head.upper()).problem is None
    tamper(home, "".join(f"DELETE FROM {t} WHERE seq > 5;" for t in (*chain.PRUNED, "chain")))
    assert aged.verify().problem is None
    done = tiller("decisions", "verify", "--head", head)
    assert (done.returncode, "tail was cut, from receipt d6 on" in done.stdout) == (1, True)
    with pytest.raises(UsageError, match="64 hex"):
        aged.verify(head="")


def test_a_quick_check_says_how_far_it_looked(aged, home, monkeypatch):
    monkeypatch.setattr(chain, "LATEST", 4)
    tamper(home, "UPDATE receipts SET applied = 'b' WHERE id = 'd1'")
    assert aged.verify(quick=True).in_words() == "The latest 4 entries hold."
    tamper(home, "UPDATE receipts SET applied = 'b' WHERE id = 'd6'")
    assert "d6" in aged.verify(quick=True).problem


@pytest.mark.parametrize("batch", [1, 2, 5000])
def test_pruning_leaves_a_record_and_a_chain_that_verifies(aged, monkeypatch, batch):
    monkeypatch.setattr(retention, "BATCH", batch)
    head = aged.verify().head
    assert sum(prune(aged.database, 30)) == 3
    assert sum(prune(aged.database, 30)) == 0
    report = aged.verify(head=head)
    assert (report.problem, report.pruned) == (None, 3)
    assert ids(aged) == ["d6", "d5", "d4"]
    assert [tally.count for tally in aged.tallies(ReceiptFilter())] == [3]
    assert aged.database.row("SELECT sum(receipts) FROM prunings")[0] == 3
    assert "Receipts removed" in exported(aged, "html")


def test_the_whole_record_can_age_out(store, home):
    store.add(receipt(time=ago(days=9), reason="Long gone."))
    head = store.verify().head
    assert tiller("decisions", "prune").returncode == 2
    configure(home, "retention_days = 7")
    assert tiller("decisions", "prune").stdout == "Pruned 1 entries.\n"
    store.add(receipt())
    assert store.verify(head=head).problem is None
    store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert b"Long gone" not in (home / "receipts.db").read_bytes()


def test_the_policys_history_outlives_pruning_and_stays_guarded(store, home):
    act = dict.fromkeys(("act", "actor", "version", "note", "changes", "policy"), "x")
    with store.database.transaction() as connection:
        chain.append(connection, "policy_history", act | {"time": ago(days=50)})
    store.add(receipt(time=ago(days=50)))
    assert sum(prune(store.database, 30)) == 2
    assert store.verify().problem is None
    tamper(home, "UPDATE policy_history SET actor = 'y'")
    assert "does not match" in store.verify().problem


@pytest.mark.parametrize(
    "sql",
    ["DELETE FROM receipts WHERE id = 'd2'", "UPDATE receipts SET applied = 'b' WHERE seq = 3"],
)
def test_pruning_does_not_take_the_traces_of_tampering(aged, home, sql):
    tamper(home, sql)
    with pytest.raises(TillerError, match="Nothing more is pruned"):
        sum(prune(aged.database, 30))
    assert aged.verify().problem


def test_a_removal_after_a_pruning_is_still_found(aged, home):
    sum(prune(aged.database, 30))
    tamper(home, "DELETE FROM receipts WHERE id = 'd4'; DELETE FROM chain WHERE seq = 4")
    assert "receipt d4, was removed" in aged.verify().problem


@pytest.mark.parametrize("backdated", [False, True])
def test_a_forged_pruning_cannot_take_a_recent_receipt(aged, backdated):
    with aged.database.transaction() as connection:
        last = connection.execute("SELECT * FROM receipts WHERE seq = 5").fetchone()
        (previous,) = connection.execute("SELECT hash FROM chain WHERE seq = 4").fetchone()
        forged = {"id": "x1", "time": ago(), "retention_days": 30, "cutoff": ago(days=31)}
        forged |= {"through": 5, "receipts": 5, "last_digest": chain.digest(previous, tuple(last))}
        forged |= {"last_time": ago(days=99) if backdated else last["time"], "kept": ""}
        chain.append(connection, "prunings", forged)
        for table in ("receipts", "chain"):
            connection.execute(f"DELETE FROM {table} WHERE seq <= 5")
    assert ("d6, was edited" if backdated else "x1 does not match") in aged.verify().problem


@pytest.mark.parametrize(
    ("edit", "command"),
    [
        ("UPDATE receipts SET candidates = '{'", "decisions list"),
        ("UPDATE receipts SET status = 'fine'", "decisions show d1"),
        ("UPDATE policy_history SET act = 'blessed'", "policy history"),
    ],
)
def test_an_entry_that_was_edited_beyond_reading_points_to_verify(store, home, edit, command):
    store.add(receipt(id="d1"))
    tiller("policy", "show")
    tamper(home, edit)
    done = tiller(*command.split())
    assert done.returncode == 1 and "`tiller decisions verify` finds an edit" in done.stderr


def test_verify_says_where_it_found_an_empty_record(home):
    assert f"The record in {home} is empty" in tiller("decisions", "verify").stderr
