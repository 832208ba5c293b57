"""Field fault 19. Work is counted in calls, never timed."""

import sys
import threading
from contextlib import contextmanager
from itertools import islice

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from flood_agent import markdown
from support.window import store_task, wait_for
from tiller.base.ids import now
from tiller.model.events import Notice, Prompt, Text, ToolCall
from tiller_app.window import precedence
from tiller_app.window.rows import row_list
from tiller_app.window.rows.row_list import Row

HISTORIES = {
    "prose": lambda n: [Text("".join(islice(markdown(1), 4)) * n)],
    "one fence": lambda n: [Text("```\n" + "x = 1\n" * 66 * n)],
    "one line": lambda n: [Text("word " * 600 * n)],
    "calls": lambda n: [ToolCall(str(i), "Read", "read", "completed") for i in range(10 * n)],
}


@contextmanager
def counting_lines():
    count = [0]

    def trace(frame, event, argument):
        count[0] += 1
        return trace

    sys.settrace(trace)
    try:
        yield count
    finally:
        sys.settrace(None)


@pytest.mark.parametrize("history", HISTORIES)
def test_a_chunk_and_a_key_press_cost_no_more_after_a_long_history(ui_with, workspace, history):
    tasks = [store_task(workspace, [*HISTORIES[history](n), Text("end ")]) for n in (10, 610)]
    ui, costs = ui_with(), []
    for task in tasks:
        ui.open_task(task.id)
        wait_for(lambda: ui.page.conversation.feed.is_whole and ui.reply.endswith("end "))
        ui.chat.lay_out()
        with counting_lines() as count:
            for _ in range(10):
                ui.transcript.apply(Text("twenty more letters "))
                ui.page.conversation.feed.changed.emit()
                ui.chat.lay_out()
                QTest.keyClick(ui.composer.box, Qt.Key.Key_A)
        costs.append(count[0])
        assert len([row for row in ui.chat.findChildren(Row) if row.isVisible()]) < 40
    assert costs[1] < costs[0] * 1.5


def test_a_flood_is_shown_to_its_end_while_the_user_types(flooded):
    ui = flooded("-n", 20_000, "--tool-every", 1000)
    ui.send("go")
    QTest.keyClicks(ui.composer.box, "meanwhile")
    ui.result()
    ui.see("FLOOD-END")
    assert ui.composer.box.toPlainText() == "meanwhile"
    live, task = ui.reply, ui.page.task.id
    ui.window.run("new_task")
    ui.open_task(task)
    wait_for(lambda: ui.reply == live)


def test_a_long_task_opens_on_its_end_and_then_has_all_of_it(ui_with, workspace):
    task = store_task(
        workspace, [Prompt("The start", now()), *(Notice(f"Line {n}.") for n in range(5000))]
    )
    ui = ui_with()
    ui.open_task(task.id)
    ui.see("Line 4999.")
    wait_for(lambda: len(ui.transcript.items) == 5002)
    ui.see("Line 4999.")
    QTest.keyClick(ui.chat, Qt.Key.Key_Home)
    ui.see("The start")
    ui.click("Jump to the latest")
    ui.see("Line 4999.")
    QTest.keyClick(ui.chat, Qt.Key.Key_Home)
    ui.see("The start")
    ui.type("And now?")
    ui.page.submit()
    assert ui.chat.is_following


def test_the_view_holds_still_while_the_user_reads_above_a_stream(flooded):
    ui = flooded("-n", 20_000, "--delay", 1)
    ui.send("go")
    wait_for(lambda: ui.chat.bar.maximum() > 1500)
    ui.chat.bar.setValue(ui.chat.bar.value() - 700)
    places, most = {index: row.y() for index, row in ui.chat.rows.items()}, ui.chat.bar.maximum()
    wait_for(lambda: ui.chat.bar.maximum() > most + 1000)
    assert {index: row.y() for index, row in ui.chat.rows.items()} == places


def test_a_screen_of_new_rows_is_made_in_slices_and_shown_at_once(ui_with, workspace, monkeypatch):
    task, ui = store_task(workspace, [Text("start\n\n")]), ui_with()
    ui.open_task(task.id)
    wait_for(lambda: ui.page.conversation.feed.is_read and ui.chat.rows)
    monkeypatch.setattr(row_list, "SLICE_SECONDS", -1)
    made, ends, make = [], [], ui.chat._make_row

    def flood(item):
        ui.transcript.apply(Notice("more"))
        made.append(item)
        return make(item)

    ui.chat._make_row = flood
    ui.chat.laid_out.connect(lambda: ends.append((max(ui.chat.rows), len(made))))
    for number in range(200):
        ui.transcript.apply(Notice(str(number)))
    last = len(ui.transcript.items) - 1
    ui.chat._begin_frame()
    assert len(made) == 1 and not ends
    wait_for(lambda: ends)
    assert ends[0][0] == last and 5 < ends[0][1] < 100
    ui.chat._make_row = make
    ui.chat.changed()
    wait_for(lambda: ends[-1][0] == len(ui.transcript.items) - 1)
    assert all(row.isVisible() for row in ui.chat.rows.values())


def test_the_core_waits_for_qt_but_not_for_ever(ui_with, monkeypatch):
    bridge, ran = ui_with().window.bridge, threading.Event()
    bridge.precedence.is_enabled = True
    monkeypatch.setattr(precedence, "LONGEST_SECONDS", 60)
    bridge.in_thread(ran.set)
    assert not ran.wait(0.1)
    monkeypatch.undo()
    wait_for(ran.is_set)
    ran.clear()
    bridge.in_thread(ran.set)
    assert ran.wait(30)  # while Qt's thread is stuck here


def test_building_ahead_leaves_the_start_screen_as_it_is(ui_with):
    ui = ui_with()
    focused = ui.window.focusWidget()
    ui.page.build_ahead()
    wait_for(lambda: "conversation" in vars(ui.page))
    assert ui.page.start.isVisible() and ui.window.focusWidget() is focused
    assert not (ui.chat.isVisible() or ui.page.conversation.pane.isVisible())
    assert not (ui.page.landing.isVisible() or ui.page.terminal.isVisible())
