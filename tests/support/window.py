"""Drives the real window as a user does, over the real host."""

import os
import sys
from contextlib import contextmanager

import pytest
from PySide6.QtCore import QEventLoop, QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel

from tiller.base.ids import new_id, now
from tiller.errors import TillerError
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller_app.window.chat.decision_rows import RouteLine
from tiller_app.window.launch import open_window
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.review.line_rows import LinesRow
from tiller_app.window.review.source import ReviewSource
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.text_row import TextRow

NORMAL_MODE = '[selector]\nmode = "normal"\n'  # so that no weights are downloaded
# The offscreen platform warns whenever a dialog fits itself to its text.
DIALOGS = pytest.mark.qt_log_ignore(".*(propagateSizeHints|support raise)", extend=True)


def pause(milliseconds):
    """Runs Qt's loop. QTest.qWait would keep the core's thread from running."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_for(condition, seconds=30):
    waited = 0
    while waited < seconds * 1000:
        if value := condition():
            return value
        pause(step := 10 if waited < 500 else 40)  # a long wait should not cost much CPU
        waited += step
    raise AssertionError("waited in vain")


def settle():
    """Returns once every page and diff has what it asked the core for."""

    def is_reading(window):
        queries, sources = window.findChildren(LiveQuery), window.findChildren(ReviewSource)
        return any(query._began for query in queries) or any(s._is_loading for s in sources)

    pause(1)
    wait_for(lambda: not any(map(is_reading, QApplication.topLevelWidgets())))
    pause(1)


def place_of(diffs, mark):
    """On the number of a line, in the last column that shows it."""
    for row in (row for row in diffs.rows.values() if isinstance(row, LinesRow)):
        for y in range(4, row.height(), 6):
            point = QPoint(20 + row.width() // 2 * diffs.is_split, y)
            if row.piece.marks[row.line_at(point)] == mark:
                return row.pos() + point
    return None


def click_link(ui, path):
    def place():
        for row in (row for row in ui.chat.rows.values() if isinstance(row, TextRow)):
            for x in range(0, row.width(), 8):
                if path in row.link_at(QPoint(x, 8)):
                    return row.pos() + QPoint(x, 8)
        return None

    QTest.mouseClick(ui.chat, Qt.MouseButton.LeftButton, pos=wait_for(place))


def store_task(workspace, events, title="A stored task", status="done"):
    """A task as an earlier run left it."""
    task = Task(
        id=new_id("t"), title=title, workspace=str(workspace), created=now(), updated=now(),
        status=status, turns=1, route="flood", access="ask", mode="normal",
    )  # fmt: skip
    store = TaskStore()
    store.add(task)
    store.append(task.id, events)
    store.database.close()
    return task


class Driver:
    def __init__(self, window):
        self.window = window
        self.page = window.page
        self.composer = window.page.composer

    @property
    def chat(self):
        return self.page.conversation.chat

    @property
    def transcript(self):
        return self.chat.transcript

    @property
    def reply(self):
        """All that the agent has said in the open task, in view or not."""
        pieces = [item for item in self.transcript.items if isinstance(item, Piece)]
        return "".join(piece.text for piece in pieces if piece.style != "prompt")

    def core(self, work):
        """The result of `work(core)`."""
        outcome = []
        self.window.bridge._start(work).then(outcome.append, outcome.append)
        if isinstance(value := wait_for(lambda: outcome)[0], TillerError):
            raise value
        return value

    def type(self, text):
        self.composer.box.setFocus()
        self.composer.box.insertPlainText(text)

    def press(self, key, modifiers=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(QApplication.focusWidget() or self.window, key, modifiers)

    def send(self, prompt):
        """Returns once the turn has begun."""
        wait_for(lambda: self.page.activity == "idle")
        before = self.transcript.prompts if self.page.task else 0
        self.type(prompt)
        QTest.keyClick(self.composer.box, Qt.Key.Key_Return)
        wait_for(lambda: self.page.task and self.transcript.prompts > before)

    def result(self, turn=None, seconds=30):
        """Of the latest turn, once it has ended and is in view."""
        results = lambda: self.transcript.results  # noqa: E731
        wait_for(lambda: len(results()) >= (turn or self.transcript.prompts or 1), seconds)
        wait_for(lambda: self.page.activity == "idle")
        self.chat.lay_out()
        return results()[-1]

    def run(self, prompt):
        self.send(prompt)
        return self.result()

    def open_task(self, id):
        wait_for(lambda: id in self.window.index.tasks)
        self.window.open_task(id)
        wait_for(lambda: self.chat.rows)

    def buttons(self, text, within=None):
        """Those in view whose words begin so."""
        found = (within or self.window).findChildren(QAbstractButton)
        ready = [b for b in found if b.isVisible() and b.isEnabled() and not b.size().isEmpty()]
        return [b for b in ready if (b.text() or b.accessibleName()).startswith(text)]

    def click(self, text, within=None, seconds=30):
        def settled():
            QApplication.sendPostedEvents()  # or it may move, or go, between press and release
            return self.buttons(text, within)

        QTest.mouseClick(wait_for(settled, seconds)[0], Qt.MouseButton.LeftButton)

    def open_route_receipt(self):
        """Other decisions in the chat have a Why too."""
        (line,) = [line for line in self.window.findChildren(RouteLine) if line.isVisible()]
        self.click("Why", line)
        self.click("Receipt", line)

    def menu(self, button):
        """Each action of a menu button by its words, those of submenus as "Menu > Action"."""
        button.menu().aboutToShow.emit()
        actions = {action.text(): action for action in button.menu().actions()}
        for submenu in button.menu().findChildren(type(button.menu())):
            actions |= {f"{submenu.title()} > {a.text()}": a for a in submenu.actions()}
        return actions

    def choose(self, button, words):
        found = lambda: [a for t, a in self.menu(button).items() if t.startswith(words)]  # noqa: E731
        wait_for(found)[0].trigger()

    def words(self, within=None):
        """All the text in view."""
        within = within or self.window
        shown = [*within.findChildren(QLabel), *within.findChildren(QAbstractButton)]
        texts = [widget.text() for widget in shown if widget.isVisible()]
        texts += [r.document.toPlainText() for r in within.findChildren(TextRow) if r.isVisible()]
        return "\n".join(texts)

    def see(self, text, within=None):
        try:
            wait_for(lambda: text in self.words(within))
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.words(within)}") from None


@contextmanager
def opened(folder=None, *, prompt=None, route=None, size=(1400, 900)):
    """The window as `tiller FOLDER` opens it. It needs a QApplication, such as pytest-qt's."""
    os.environ.setdefault("TILLER_LOCAL_SERVERS", "")  # probe no port that is not the test's
    switch_seconds = sys.getswitchinterval()
    window = open_window(folder, prompt=prompt, route=route)
    try:
        if size:
            window.resize(*size)
        window.activateWindow()
        wait_for(lambda: window.bridge.settings or window.banner.isVisible())
        yield Driver(window)
    finally:
        window.remember()
        window.quit()
        window.bridge.close()
        window.deleteLater()
        pause(1)
        sys.setswitchinterval(switch_seconds)
