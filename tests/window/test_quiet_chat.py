"""The answer comes first: folded steps, one line for a decision or a check, Find, and the keys."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextBlockFormat

from support.terminal import flood_entry
from support.window import store_task, wait_for
from tiller.base.ids import now
from tiller.model.events import CheckRun, Notice, Permission, Prompt, Result, Text, ToolCall
from tiller.model.task import Message, NewTask
from tiller_app import wording
from tiller_app.window.chat.steps import Steps
from tiller_app.window.chat.transcript import Transcript
from tiller_app.window.rows.text_row import TextRow
from tiller_app.window.theme import colors, theme


def done(id, kind, path=None, status="completed", **fields):
    return ToolCall(id, f"Call {id}", kind, status, paths=[path] if path else [], **fields)


def transcript_of(*events):
    transcript = Transcript()
    for event in events:
        transcript.apply(event)
    return transcript


def test_a_run_counts_files_once_and_no_failed_edit():
    reads = [done(str(n), "read", f"/{n % 6}") for n in range(9)]
    edits = [done("e", "edit", "/a"), done("f", "edit", "/b"), done("g", "edit", "/c", "failed")]
    [steps] = transcript_of(*reads, done("s", "search"), done("t", "search"), *edits, *edits).items
    assert steps.tally.in_words() == "Read 6 files, searched twice, edited 2 files"
    assert steps.tally.failed == 1


def test_an_answered_request_does_not_cut_a_run_and_a_waiting_one_keeps_its_place():
    call = done("b", "execute", status="pending")
    asked = [Permission("p", call, "pending"), Permission("p", call, "allowed", "user")]
    last = Permission("q", done("c", "execute", status="pending"), "pending")
    chat = transcript_of(done("a", "read"), call, *asked, done("b", "execute"), last.call, last)
    [steps] = [item for item in chat.items if isinstance(item, Steps)]
    for length in (6, 3):
        chat.toggle(steps)
        assert len(chat.items) == length and chat.items[chat.pending["q"]].event is last
    chat.apply(Result("t", "failed", None, ""))
    assert not steps.running and steps.tally.stopped == 1


@pytest.mark.parametrize(
    ("status", "output", "remark"),
    [
        ("passed", "\x1b[32m214 passed\x1b[0m in 3.1s", "214 passed"),
        ("failed", "1 failed, 3 passed", "1 failed"),
        ("failed", "Test Suites: 1 failed, 1 total\nTests:       3 failed, 2 passed", "3 failed"),
        ("passed", "result: ok. 9 passed; 0 failed\nresult: ok. 0 passed; 0 failed", "passed"),
        ("passed", "Ran 12 tests in 0.1s\n\nOK", "12 passed"),
    ],
)
def test_a_check_gives_a_count_only_where_it_is_sure(status, output, remark):
    assert wording.check_remark(CheckRun("k", "test", status, output=output)) == remark


def test_a_red_check_that_turns_green_is_one_line_and_a_standing_caveat_none(ui_with, workspace):
    before = CheckRun("b", "pytest", "failed", baseline=True, output="1 failed")
    after = CheckRun("a", "pytest", "passed", output="2 passed")
    caveat = Notice("It may bill you.", "warning", is_standing=True)
    task, ui = store_task(workspace, [Prompt("go", now()), before, caveat, after]), ui_with()
    ui.open_task(task.id)
    ui.see("pytest 2 passed. It failed before this task.")
    assert ui.words(ui.chat).count("pytest") == 1 and "bill" not in ui.words(ui.chat)


def test_find_reaches_folded_steps_and_the_sidebar_opens_at_its_match(ui_with, workspace):
    steps = [done("a", "read"), done("b", "execute", output="a Needle in the output")]
    filler = Text("Some words.\n\n" * 400)
    events = [Text("The **needle** of a compass.\n\n"), filler, *steps, filler, Text("The end")]
    task, ui = store_task(workspace, events), ui_with()
    wait_for(lambda: task.id in ui.window.index.tasks)
    ui.window.sidebar.search.setText("compass")
    ui.window.sidebar.search.returnPressed.emit()
    ui.see("of a compass")
    ui.see("1 of 1")
    ui.window.run("find")
    ui.chat.finder.box.setText("needle")
    ui.see("2 of 2")
    ui.see("a Needle in the output")
    ui.press(Qt.Key.Key_Return)
    ui.see("of a compass")
    ui.press(Qt.Key.Key_Escape)
    assert ui.chat.finder.isHidden()


def test_lists_have_boxes_and_coloured_code_and_the_text_zooms(ui_with, workspace):
    text = "- [x] Done\n- [ ] Left\n- Code:\n  ```python\n  return 1\n  ```\n"
    task, ui = store_task(workspace, [Text(text)]), ui_with()
    ui.open_task(task.id)

    def document():
        return next(row for row in ui.chat.rows.values() if isinstance(row, TextRow)).document

    keyword = lambda: document().find("return").charFormat().foreground().color().name()  # noqa: E731
    wait_for(lambda: keyword() == colors().keyword)
    kinds = QTextBlockFormat.MarkerType
    marks = [document().find(word).blockFormat().marker() for word in ("Done", "Left", "Code")]
    assert marks == [kinds.Checked, kinds.Unchecked, kinds.NoMarker] and "[" not in ui.words(
        ui.chat
    )
    ui.window.run("larger")
    assert document().defaultFont().pixelSize() == ui.composer.box.font().pixelSize() == 14
    ui.window.run("actual_size")
    assert theme().zoom == 100


def test_escape_stops_and_up_recalls_without_losing_words(flooded):
    ui = flooded("--hang")
    ui.send("first")
    ui.see("Step 1")
    ui.type("typed")
    ui.press(Qt.Key.Key_Escape)
    assert ui.result().status == "cancelled"
    ui.press(Qt.Key.Key_Up)
    assert ui.composer.box.toPlainText() == "typed"
    ui.composer.box.clear()
    for key, text in ((Qt.Key.Key_Up, "first"), (Qt.Key.Key_Up, "first"), (Qt.Key.Key_Down, "")):
        ui.press(key)
        assert ui.composer.box.toPlainText() == ui.composer.draft.text == text


def test_the_composer_shows_autos_pick_and_one_key_changes_it(ui_with):
    ui = ui_with(flood_entry("one"), flood_entry("two"))
    ui.type("Fix it")
    for shown in ("Auto one", "two", "Auto one"):
        wait_for(lambda shown=shown: ui.composer.route.text() == shown)
        ui.press(Qt.Key.Key_Slash, Qt.KeyboardModifier.ControlModifier)
    assert ui.run("").route == "two"
    ui.see("two.\nYour choice.")


def test_the_pick_that_was_shown_runs_unpinned_unless_it_has_left_the_menu(ui_with, workspace):
    ui = ui_with(flood_entry("one"), flood_entry("two"))
    for shown, runs in (("two", "two"), ("gone", "one")):
        new, message = NewTask(workspace), Message("go", shown=shown)
        assert ui.core(lambda core, n=new, m=message: core.host.turns.send(n, m)).route == runs
        assert not ui.core(lambda core, n=new: core.host.tasks.get(n.id)).pinned
