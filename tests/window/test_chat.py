"""What a task's events look like, live or replayed."""

import socket

import pytest
from PySide6.QtCore import QObject, QPoint, Qt, QUrl, Slot
from PySide6.QtGui import QColor, QDesktopServices, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from support.acp_rig import END, say
from support.window import store_task, wait_for
from tiller.base.ids import now
from tiller.model.events import (
    CheckRun,
    Diff,
    Limited,
    Notice,
    Permission,
    Plan,
    PlanEntry,
    Prompt,
    Question,
    Result,
    Started,
    Text,
    Thought,
    ToolCall,
    Usage,
)
from tiller.model.receipt import Receipt
from tiller_app.window.rows.text_row import TextRow
from tiller_app.window.task.conversation import meters
from tiller_app.window.theme import colors

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def replayed(ui_with, workspace):
    def replay(*events, title="A stored task"):
        task = store_task(workspace, events, title)
        ui = ui_with()
        ui.open_task(task.id)
        return ui

    return replay


def text_rows(ui):
    return [row for _, row in sorted(ui.chat.rows.items()) if isinstance(row, TextRow)]


def focus_receipt(id, focus):
    return Receipt(
        id=id, time=now(), family="focus", mode="local", stage="active", policy="1", applied=focus
    )


def test_rendering_a_reply_loads_no_image(scripted, workspace):
    """Field fault 14."""
    picture = QImage(50, 50, QImage.Format.Format_RGB32)
    picture.fill(QColor("#ff00ff"))
    picture.save(file := str(workspace / "a.png"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/?secret"
        ui = scripted(say(f'![far]({url}) ![near]({file})\n\n<img src="{file}">'), END)
        ui.run("go")
        ui.see(f'[image: far] [image: near]\n<img src="{file}">')
        shown = ui.chat.grab().toImage()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert bytes.fromhex("ff00ffff") * 10 not in bytes(shown.constBits())


def test_only_a_web_link_opens_and_only_on_a_click(replayed):
    class Browser(QObject):
        @Slot(QUrl)
        def open(self, url):
            opened.append(url.toString())

    opened, browser = [], Browser()
    for scheme in ("https", "file"):
        QDesktopServices.setUrlHandler(scheme, browser, "open")
    try:
        ui = replayed(
            Text("[local file](file:///a)"), Notice("-"), Text("[the web](https://a.test/x)")
        )
        ui.see("the web")
        assert opened == []
        for row in text_rows(ui):
            QTest.mouseClick(ui.chat, LEFT, pos=row.pos() + QPoint(10, 8))
        assert opened == ["https://a.test/x"]
    finally:
        for scheme in ("https", "file"):
            QDesktopServices.unsetUrlHandler(scheme)


def test_text_is_selected_across_rows_and_copied(replayed):
    ui = replayed(Text("Some **words**.\n\n```python\nx = 1\n```\nThe end"))
    ui.see("The end")
    first, code, last = text_rows(ui)
    QTest.mousePress(ui.chat, LEFT, pos=first.pos() + QPoint(0, 5))
    QTest.mouseMove(ui.chat, last.pos() + QPoint(400, 5))
    QTest.mouseRelease(ui.chat, LEFT, pos=last.pos() + QPoint(400, 5))
    QTest.keyClick(ui.chat, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert QApplication.clipboard().text() == "Some words.\nx = 1\nThe end"
    QTest.mouseClick(ui.chat, LEFT, pos=code.pos() + code.copy_button().center())
    assert QApplication.clipboard().text() == "x = 1\n"
    ui.window.run("copy_reply")
    assert QApplication.clipboard().text().startswith("Some **words**.")


def test_code_is_highlighted_in_the_colours_of_the_theme(replayed):
    ui = replayed(Text("```python\nreturn 1\n```\n"))

    def keyword_color():
        return text_rows(ui)[0].document.find("return").charFormat().foreground().color().name()

    wait_for(lambda: keyword_color() == colors().keyword)
    light = keyword_color()
    ui.core(lambda core: core.host.settings.update({("theme",): "dark"}))
    wait_for(lambda: keyword_color() != light)
    assert colors().name == "dark" and keyword_color() == colors().keyword


def test_markup_stays_text_wherever_it_is_shown(replayed, workspace):
    words = "<h1>R&D</h1>"
    call = ToolCall("c", words, status="completed")
    ui = replayed(
        Prompt(words, now()), Started("x", words, "ask", words), Notice(words), Text(words), call,
        Plan([PlanEntry(words)]), Question("q", words, state="answered", answer=words),
        Permission("p", call, "denied", reason=words), Result("t", "failed", "x", "/", error=words),
        title=words,
    )  # fmt: skip
    ui.see("Failed")
    labels = [label for label in ui.window.findChildren(QLabel) if words in label.text()]
    assert len(labels) >= 9
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    assert [row.document.toPlainText() for row in text_rows(ui)] == [words, words]
    assert ui.buttons("<h1>R&&D</h1>")


def test_thoughts_and_calls_are_folded_until_opened(replayed, workspace):
    diff = Diff(
        str(workspace / "a.py"), "old line\n" + "same\n" * 2000, "new line\n" + "same\n" * 2000
    )
    ui = replayed(
        Thought("First.\n\nA hidden thought."),
        ToolCall("c", "Edit a.py", "edit"),
        ToolCall(
            "c", "Edit a.py", "edit", "completed", diffs=[diff], output="\x1b[32mSaved\x1b[0m"
        ),
    )
    ui.see("Edit a.py +1 −1")
    assert "hidden" not in ui.words() and "new line" not in ui.words()
    ui.click("Edited 1 file")
    ui.click("Thinking")
    ui.click("Edit a.py")
    for text in ("A hidden thought.", "old line\nnew line", "\nSaved"):
        ui.see(text)
    ui.click("Edit a.py")
    assert "new line" not in ui.words()


def test_a_call_shows_its_focus_and_links_to_its_receipt(replayed):
    read = ToolCall("c", "Read", "read", "completed", focus="inspect", receipt="d_1")
    ui = replayed(
        focus_receipt("d_1", "inspect"),
        read,
        focus_receipt("d_2", "answer"),
        Text("So."),
        Result("t", "done", "x", "/"),
    )
    ui.see("Done")
    ui.page.receipt_requested.disconnect()
    ui.page.receipt_requested.connect((asked := []).append)
    ui.click("inspect", ui.chat)
    assert asked == ["d_1"] and not ui.buttons("answer", ui.chat)
    ui.see("Decisions 2")


def test_a_request_that_a_rule_allowed_is_quiet_and_a_denied_one_says_why(replayed):
    allowed, denied = (ToolCall(c, c, "execute", command=c) for c in ("git status", "git push"))
    ui = replayed(
        Permission("1", allowed, "allowed"), Permission("2", denied, "denied", reason="A rule.")
    )
    ui.see("A rule.")
    assert "git push" in ui.words() and "git status" not in ui.words()


@pytest.mark.parametrize(
    ("usages", "words"),
    [
        ([], ""),
        ([Usage()], "Cost unknown"),
        ([Usage(cost=0)], "$0.00"),
        (
            [Usage(cost=0.5, context_used=18, context_size=100), Usage()],
            "Context 18% · At least $0.50",
        ),
        ([Usage(cost=0.5), Usage(cost=0.25, context_used=1200)], "Context 1,200 tokens · $0.75"),
    ],
)
def test_an_unknown_cost_is_not_zero(usages, words):
    assert meters(usages) == words


def test_a_check_and_a_limit_each_have_a_line(replayed):
    failed = CheckRun("k", "pytest", "failed", output="1 failed\n[Exit status 1]")
    ui = replayed(CheckRun("k", "pytest"), failed, Limited("a", "Agent A", None))
    ui.see("Agent A is at its usage limit")
    ui.click("pytest 1 failed")
    wait_for(lambda: "1 failed" in ui.words().splitlines())
    assert len(ui.chat.rows) == 2


def test_a_turn_through_two_routes_is_costed_once(replayed):
    started = Started("a", "A", "ask")
    ui = replayed(Prompt("go", now()), started, Usage(cost=1), started, Usage(cost=3))
    wait_for(lambda: ui.page.header.meters.text() == "$3.00")


def test_the_context_of_an_earlier_route_is_not_shown_as_the_present_one(replayed):
    first = [Prompt("go", now()), Started("a", "A", "ask"), Usage(cost=1, context_used=9)]
    ui = replayed(*first, Prompt("on", now()), Started("b", "B", "ask"))
    wait_for(lambda: ui.page.header.meters.text() == "At least $1.00")
