from contextlib import closing

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from support.record import ago, approval, receipt, tamper, turn
from support.window import DIALOGS, store_task, wait_for
from tiller.model.receipt import Outcome
from tiller.store import chain
from tiller.store.receipts import ReceiptStore

pytestmark = DIALOGS


@pytest.fixture
def store():
    made = ReceiptStore()
    with closing(made.database):
        yield made


def test_each_kind_of_figure_opens_its_entries(machine, store, workspace):
    task = store_task(workspace, [], title="<b>Round</b> totals")
    pick = {"choice": "a", "confidence": 0.9, "status": "selected", "source": "selector"}
    store.add(picked := receipt(**pick, family="focus", latency_ms=0.5, task=task.id))
    store.conclude(picked.id, Outcome(outcome="tools_ran", observed="a"))
    store.add(old := receipt(time=ago(days=20), status="unavailable", reason="Too slow."))
    store.record(asked := approval(approver="Kim", wait_seconds=2))
    store.record(approval())
    store.record(unseen := approval(answer="unattended"))
    store.record(ended := turn(task=task.id))
    ui = machine.open()
    ui.click("Insights")
    cards = ui.window.insights.cards
    assert wait_for(lambda: cards["tasks"].chart.figures)[0].cells[0] == "<b>Round</b> totals"
    for name, index, entry in [
        ("deciders", 1, old),
        ("days", 0, old),
        ("latency", 0, picked),
        ("approvers", 0, asked),
        ("approvers", 1, unseen),
        ("calibration", 0, picked),
        ("worker_usage", 0, ended),
        ("tasks", 0, picked),
    ]:
        ui.window.run("insights")
        chart = cards[name].chart
        assert not chart.grab().isNull()
        QTest.mouseClick(chart, Qt.MouseButton.LeftButton, pos=chart.area(index).center().toPoint())
        wait_for(lambda entry=entry: ui.window.decisions.table.ids == [entry.id])
        assert ui.window.decisions.isVisible()
    page = ui.window.decisions
    ui.click("Turns", page)
    wait_for(lambda: page.table.ids == [ended.id])
    ui.click("Receipts", page)
    ui.click("Tasks · <b>", page)
    wait_for(lambda: page.table.ids == [picked.id, old.id])


def test_the_period_narrows_the_figures_and_the_keyboard_opens_one(machine, store):
    ui = machine.open()
    ui.window.run("insights")
    page = ui.window.insights
    ui.see("Too little to say", page)
    store.add(receipt(time=ago(days=20)))
    store.add(new := receipt())
    chart = page.cards["deciders"].chart
    wait_for(lambda: [figure.size for figure in chart.figures] == [2])
    ui.choose(page.scope.period, "Last 7 days")
    wait_for(lambda: [figure.size for figure in chart.figures] == [1])
    chart.setFocus()
    wait_for(lambda: "Count: 1" in chart.accessibleDescription())
    QTest.keyClick(chart, Qt.Key.Key_Return)
    wait_for(lambda: ui.window.decisions.table.ids == [new.id])


def test_the_viewer_exports_what_it_shows(machine, store, tmp_path):
    store.add(receipt())
    store.record(asked := approval())
    ui = machine.open()
    ui.window.run("decisions")
    page = ui.window.decisions
    assert len(ui.menu(page.export)) == 3
    page.export.save("csv", tmp_path / "missing/a.csv")
    ui.see("Cannot write")
    ui.click("Approvals", page)
    page.export.save("csv", tmp_path / "a.csv")
    ui.see(store.verify().head)
    _, line = (tmp_path / "a.csv").read_text().splitlines()
    assert asked.id in line


def test_a_long_record_is_checked_whole_on_a_click(machine, store, home, monkeypatch):
    monkeypatch.setattr(chain, "LATEST", 2)
    for number in range(4):
        store.add(receipt(id=f"d{number}"))
    tamper(home, "UPDATE receipts SET applied = 'b' WHERE id = 'd0'")
    ui = machine.open()
    ui.window.run("decisions")
    ui.click("Latest entries intact")
    ui.see("receipt d0, was edited")
