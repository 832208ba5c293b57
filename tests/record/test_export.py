import csv
import io
import json
import os
from html.parser import HTMLParser

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.record import ago, approval, exported, receipt, tamper, turn
from support.terminal import tiller
from tiller.model.menu import Candidate, Excluded
from tiller.model.receipt import Outcome, ReceiptFilter
from tiller.record.export import export
from tiller.record.policy.history import Change, Entry, PolicyInForce
from tiller.settings.file import SettingsFile
from tiller.store.receipts import ReceiptStore

MARKUP = '<script src="//x.invalid">&'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def table(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def test_a_json_line_is_the_receipt(store):
    first = receipt(
        candidates=[Candidate("a", 'é\n"')], probabilities={"a": 0.1 + 0.2}, cached=True
    )
    store.add(first)
    store.add(second := receipt())
    store.conclude(first.id, Outcome(outcome="done"))
    expected = [msgspec.to_builtins(store.get(each.id)) for each in (first, second)]
    lines = exported(store, "jsonl").splitlines()
    assert [json.loads(line) for line in lines] == expected
    assert '"cached":true' in lines[0]


@settings(max_examples=60)
@given(st.text("=+-@＝\t\r\n\x1b\x7f \",;'aé", max_size=6))
def test_no_cell_is_a_formula_and_no_text_leaves_its_cell(text):
    store = ReceiptStore(in_memory=True)
    store.add(receipt(applied=text, worker="w", latency_ms=1.5))
    (row,) = table(exported(store, "csv"))
    store.database.close()
    assert not row["applied"].lstrip().startswith(tuple("=+-@＝"))
    plain = text.replace("\x1b", "").replace("\x7f", "")
    assert row["applied"] in (plain, f"'{plain}")
    assert (row["worker"], row["latency_ms"], row["cost"]) == ("w", "1.5", "")


def test_approvals_and_turns_are_exported(store):
    store.record(approval(approver="=kim", wait_seconds=2.5, rules=["u_1"]))
    store.record(turn(cost=None))
    (row,) = table(exported(store, "csv", "approval"))
    assert (row["approver"], row["answer"], row["wait_seconds"]) == ("'=kim", "allowed", "2.5")
    assert json.loads(exported(store, "jsonl", "approval"))["rules"] == ["u_1"]
    done = tiller("decisions", "export", "--format", "jsonl", "--of", "turns")
    assert json.loads(done.stdout)["cost"] is None
    assert done.stderr == f"Head: {store.verify().head}\n"


def test_the_report_is_plain_text_with_the_head_and_loads_nothing(store):
    names = dict.fromkeys(("id", "task", "family", "reason", "applied", "policy"), MARKUP)
    menu = {"candidates": [Candidate("a", "", MARKUP)], "excluded": [Excluded("b", MARKUP, MARKUP)]}
    store.add(receipt(**names, **menu))
    store.conclude(MARKUP, Outcome(outcome=MARKUP))
    store.add(receipt(status="selected", source="selector", choice="a"))
    store.record(approval(approver=MARKUP, reason=MARKUP, wait_seconds=3))
    store.record(turn(route=MARKUP))
    page = Page(exported(store, "html"))
    assert "script" not in page.tags and not {"src", "href"} & page.attributes
    assert page.text.count(MARKUP) >= 12
    for words in (store.verify().head, "The local selector chose a", "3.0 s", "unknown", "All 5"):
        assert words in page.text
    assert "script" not in Page(exported(store, "html", search=MARKUP)).tags


def test_an_export_of_a_broken_record_says_so(store, home):
    store.add(receipt(id="d1"))
    tamper(home, "UPDATE receipts SET candidates = '{'")
    done = tiller("decisions", "export", "--format", "html")
    assert "receipt d1, was edited" in done.stdout and "receipt d1, was edited" in done.stderr


def test_a_failed_write_is_not_blamed_on_the_record(store):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe, pytest.raises(BrokenPipeError):
        export(store, "csv", pipe.write, ReceiptFilter())


def test_a_filtered_export_says_so_and_the_whole_does_not_rest_on_the_index(store, home):
    store.add(old := receipt(time=ago(days=3)))
    store.add(new := receipt())
    assert [row["id"] for row in table(exported(store, "csv", since=ago(days=1)))] == [new.id]
    assert "Only entries with: family route" in exported(store, "html", family="route")
    tamper(home, "DELETE FROM filed")
    assert [row["id"] for row in table(exported(store, "csv"))] == [old.id, new.id]


def test_the_report_says_what_a_change_of_policy_was(store):
    entry = Entry(act="approved", actor="Ops", proposal="p_1", note="2 scenarios: 1 regression.")
    entry.changes = [Change(("families", "route", "question"), "Old", MARKUP)]
    policy = PolicyInForce(store.database, SettingsFile())
    latest = policy.snapshot()
    with store.database.transaction() as connection:
        policy.history.append(connection, entry, latest)
    page = Page(exported(store, "html"))
    assert "script" not in page.tags
    assert 'Approvedp_1Ops2 scenarios: 1 regression.families.route.question: "Old" → ' in page.text
