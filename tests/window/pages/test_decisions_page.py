import json
from contextlib import closing

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QPlainTextEdit

from support.pages import fill, receipt, toggle
from support.terminal import flood_entry, json_lines, tiller
from support.window import store_task, wait_for
from tiller.host.record import PAGE_ROWS
from tiller.model.receipt import Outcome, project_id
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore


@pytest.fixture
def store():
    made = ReceiptStore()
    with closing(made.database):
        yield made


def add(store, count=1, **changes):
    """Their ids, the newest first."""
    receipts = [receipt(**changes) for _ in range(count)]
    for each in receipts:
        store.add(each)
    return [each.id for each in reversed(receipts)]


def viewer(machine, **options):
    ui = machine.open(**options)
    ui.window.run("decisions")
    ui.window.decisions.view.choose("receipt")
    return ui, ui.window.decisions


def shows(page, ids):
    wait_for(lambda: page.table.ids == ids)


def cells(page, row):
    model = page.table.model()
    titles = [column.title for column in model.columns]
    return {title: model.index(row, number).data() for number, title in enumerate(titles)}


def test_a_run_in_a_terminal_appears_and_leads_to_its_task(machine, workspace):
    machine.configure(flood_entry())
    ui, page = viewer(machine)
    ui.see("No decisions yet", page)
    tiller("run", "Say hello", "--cwd", workspace, "--route", "flood")
    ui.see("Output guardrail", page.pane)
    page.show_receipt(json_lines("decisions", "list", "--family", "route")[0]["id"])
    ui.see("Finished, unchecked", page.pane)
    ui.see("You pinned flood", page.pane)
    ui.see("Its cost: unknown", page.pane)
    ui.see("Record intact", page)
    assert page.pane.width() > 300
    wait_for(lambda: ui.window.index.tasks)
    ui.click("Open task", page)
    assert ui.page.task.title == "Say hello"


def test_each_filter_narrows_the_table(machine, store, workspace):
    store_task(workspace, [])
    old = add(store, time="2020-01-02T03:04:05.000+00:00")
    rejected = add(store, 2, status="rejected", reason="100% Stale_pick")
    focus = add(store, family="focus")
    hosted = add(store, mode="hosted")
    here = add(store, project=project_id(str(workspace)))
    everything = here + hosted + focus + rejected + old
    ui, page = viewer(machine)
    filters = page.filters
    shows(page, everything)
    for menu, option, expected in [
        (filters.scope.family, "Focus", focus),
        (filters.scope.mode, "Hosted", hosted),
        (filters.scope.project, "project", here),
        (filters.scope.period, "Last 7 days", everything[:-1]),
    ]:
        ui.choose(menu, option)
        shows(page, expected)
        ui.choose(menu, "All")
        shows(page, everything)
    toggle(filters.tiles["rejected"])
    shows(page, rejected)
    ui.see("2 receipts", page)
    assert filters.tiles["selected"].count.text() == "4"
    toggle(filters.tiles["rejected"])
    shows(page, everything)
    fill(filters.search, "% stale_")
    shows(page, rejected)
    fill(filters.search, "' OR 1 --")
    ui.see("No receipt matches", page)


def test_pages_cover_every_receipt_once(machine, store):
    ids = add(store, PAGE_ROWS + 5)
    ui, page = viewer(machine)
    shows(page, ids[:PAGE_ROWS])
    ui.click("Older", page)
    shows(page, ids[PAGE_ROWS:])
    assert not ui.buttons("Older", page)
    ui.click("Newer", page)
    shows(page, ids[:PAGE_ROWS])


def test_a_linked_receipt_is_found_past_filters_and_pages(machine, store):
    ids = add(store, PAGE_ROWS + 5)
    ui, page = viewer(machine)
    toggle(page.filters.tiles["rejected"])
    ui.see("No receipt matches", page)
    ui.window.show_receipt(ids[-2])
    shows(page, ids[-2:])
    ui.see(ids[-2], page.pane)
    assert page.table.currentIndex().row() == 0


def test_new_receipts_move_neither_the_selection_nor_the_view(machine, store):
    ids = add(store, 80)
    ui, page = viewer(machine)
    table = page.table
    shows(page, ids)
    table.setFocus()
    for _ in range(40):
        QTest.keyClick(table, Qt.Key.Key_Down)
    ui.see(ids[40], page.pane)
    top = ids[table.rowAt(0)]
    assert top != ids[0]
    store.conclude(ids[40], Outcome(outcome="cancelled"))
    shows(page, add(store, 3) + ids)
    ui.see("Stopped", page.pane)
    assert table.ids[table.rowAt(0)] == top
    assert [table.ids[index.row()] for index in table.selectionModel().selectedRows()] == [ids[40]]


def test_the_whole_receipt_is_told_and_copied(machine, store, workspace):
    task = store_task(workspace, [], title="<b>Round</b> totals")
    (id,) = add(store, task=task.id)
    tasks = TaskStore()
    with closing(tasks.database):
        tasks.keep_state(id, task.id, {"task": "<img src=x> Fix it"})
    ui, page = viewer(machine)
    ui.see("The local selector chose Gemini CLI", page.pane)
    words = ui.words(page.pane)
    for part in ("64%", "Turns here: 3 passed", "OpenCode: not signed in", "0.64 ≥ 0.55"):
        assert part in words
    assert "Cost\nunknown" in words and "<b>Round</b> totals" in words
    assert "<img src=x> Fix it" in page.pane.words.findChild(QPlainTextEdit).toPlainText()
    ui.click("Raw JSON", page)
    assert page.pane.raw.isVisible() and page.pane.words.isVisible()
    ui.click("Copy JSON", page)
    shown = json.loads(tiller("decisions", "show", id, "--json").stdout)
    assert json.loads(QApplication.clipboard().text()) == shown

    ui.core(lambda core: core.host.tasks.delete(task.id))
    ui.see("It was deleted with the task", page.pane)
    assert not ui.buttons("Open task", page)


def test_the_ledger_has_every_call_and_invents_no_cost(machine, store):
    add(store, status="skipped", latency_ms=None, model=None)
    failed = add(store, status="unavailable", model=None, backend="typesafe")
    paid = add(store, cost=0.00002, request_id="req_7", input_tokens=412, output_tokens=3)
    unpriced = add(store)
    ui, page = viewer(machine)
    ui.click("Selector usage", page)
    shows(page, unpriced + paid + failed)
    assert (cells(page, 0)["Cost"], cells(page, 0)["Tokens"]) == ("unknown", "unknown")
    expected = {"Request id": "req_7", "Tokens": "412 in, 3 out", "Cost": "$0.00002"}
    assert expected.items() <= cells(page, 1).items()
    ui.see("3 calls · reported cost $0.00002 · 1 answered with no cost reported", page)


def test_an_edited_receipt_breaks_the_mark(machine, store):
    ids = add(store, 3)
    ui, page = viewer(machine)
    ui.see("Record intact", page)
    store.database.execute("UPDATE receipts SET applied = 'codex' WHERE id = ?", [ids[1]])
    ui.see("Record broken", page)
    ui.see(f"receipt {ids[1]}, was edited", page)


def test_a_narrow_window_has_the_receipt_below_the_list(machine, store):
    add(store)
    ui, page = viewer(machine)
    wait_for(lambda: page.pane.isVisible() and page.pane.x() > 0)
    ui.window.resize(720, 700)
    wait_for(lambda: page.pane.x() == 0 and page.pane.y() > 0)
    assert page.pane.width() <= page.width()


def test_it_opens_on_what_changed_and_each_count_matches_its_rows(machine, store, workspace):
    task = store_task(workspace, [], title="Round totals")
    pinned = add(store, 2, status="skipped", source="user")
    observed = add(store, family="focus", source="fallback", applied="codex", stage="observe")
    agreed = add(store, family="focus", applied="codex")
    skipped = add(store, 3, family="focus", status="skipped", source="fallback")
    changed = add(store, task=task.id)
    ui = machine.open()
    ui.window.run("decisions")
    shows(page := ui.window.decisions, changed)
    ui.see("1 receipt", page)
    assert cells(page, 0)["Task"] == "Round totals" and "chose Gemini" in cells(page, 0)["Why"]
    ui.click("Receipts", page)
    kinds = {"pinned": pinned, "observed": observed, "skipped": skipped}
    for kind, ids in (kinds | {"selected": changed, "agreed": agreed}).items():
        toggle(tile := page.filters.tiles[kind])
        shows(page, ids)
        ui.see(f"{len(ids)} receipt", page)
        wait_for(lambda: tile.count.text() == str(len(ids)))  # noqa: B023
        assert cells(page, 0)["Status"] == kind.capitalize()
