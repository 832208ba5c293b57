"""Runs the real `tiller` command's window through one scene, and prints what it measured."""

import json
import os
import sys
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QLabel

from tiller.model.task import ACTIVE
from tiller_app.cli.main import main
from tiller_app.window import launch
from tiller_app.window.main_window import MainWindow

Scene = Generator[Callable[[], object], None, Any]  # each condition is waited for
PATIENCE_SECONDS = 90  # for one condition
CLOCKS = {
    "stall": time.perf_counter,
    "stall_cpu": time.process_time,
    "stall_own_cpu": time.thread_time,
}


class Probe(QObject):
    """A timer beats every 2 ms. A late beat is a stall of the event loop."""

    def __init__(self, window: MainWindow, scene: str) -> None:
        super().__init__(window)
        self.window, self.figures = window, dict[str, float]()
        self._painted, self._met = 0.0, time.perf_counter()
        self._steps: Scene = getattr(self, scene)()
        self._condition: Callable[[], object] = lambda: True
        self._forget_stalls()
        window.page.composer.box.viewport().installEventFilter(self)
        self._heart = QTimer(self, interval=2, timerType=Qt.TimerType.PreciseTimer)
        self._heart.timeout.connect(self._beat)
        self._heart.start()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            self._painted = time.time()
        return False

    def start(self) -> Scene:
        """Usable means that a key press has been painted."""
        yield lambda: self._painted
        self._painted = 0
        self._press(Qt.Key.Key_A, "a")
        yield lambda: self._painted
        self.figures["usable"] = time.time()
        yield lambda: self.window.page.composer.route.listings
        self.figures["routes"] = time.time()

    def stream(self) -> Scene:
        """The user goes on typing while the reply streams."""
        yield from self._settle()
        page = self.window.page
        self._enter("go")
        yield lambda: page.task
        self._keep_typing()
        yield self._shows_the_end
        self.figures["shown"] = time.time()
        yield lambda: page.activity == "idle"

    def crowd(self) -> Scene:
        """Eight tasks, started one after another, with the last one open."""
        yield from self._settle()
        page, index = self.window.page, self.window.index
        self.figures["at_once"] = 0
        index.changed.connect(
            lambda: self.figures.update(
                at_once=max(self.figures["at_once"], len(index.running_here))
            )
        )
        for route in ["builtin/m", *["flood"] * 7]:
            self.window.take_request(Path(page.workspace), "go", route)
            yield lambda: page.task
        self._keep_typing()
        yield lambda: sum(t.turns and t.status not in ACTIVE for t in index.tasks.values()) == 8
        self.figures["done"] = sum(task.status == "done" for task in index.tasks.values())

    def reopen(self) -> Scene:
        yield from self._settle()
        began = time.perf_counter()
        self.window.open_task(next(iter(self.window.index.tasks)))
        yield self._shows_the_end
        self.figures["first"] = time.perf_counter() - began
        feed = self.window.page.conversation.feed
        yield lambda: feed and feed.is_whole
        self.figures["whole"] = time.perf_counter() - began

    def _settle(self, seconds: float = 1.5) -> Scene:
        yield lambda: self.window.page.composer.route.listings
        yield from self._pause(seconds)
        self._forget_stalls()

    def _pause(self, seconds: float) -> Scene:
        until = time.perf_counter() + seconds
        yield lambda: time.perf_counter() > until

    def _enter(self, prompt: str) -> float:
        """Returns the time at which Enter went down."""
        self.window.page.composer.box.setPlainText(prompt)
        pressed = time.time()
        self._press(Qt.Key.Key_Return)
        return pressed

    def _turn(self, prompt: str) -> Scene:
        """Until its result is in the chat. Returns the time at which Enter went down."""
        page = self.window.page
        before = page.task.turns if page.task else 0
        pressed = self._enter(prompt)
        yield lambda: page.task and len(page.conversation.chat.transcript.results) > before
        yield lambda: page.activity == "idle" and page.task.turns > before
        assert (result := page.conversation.chat.transcript.results[-1]).status == "done", result
        return pressed

    def _shows_the_end(self) -> bool:
        chat = self.window.page.conversation.chat
        if is_there := any("FLOOD-END" in row.accessibleName() for row in chat.rows.values()):
            chat.repaint()
        return is_there

    def _keep_typing(self) -> None:
        typing = QTimer(self, interval=50)
        typing.timeout.connect(lambda: self._press(Qt.Key.Key_A, "a"))
        typing.start()

    def _press(self, key: Qt.Key, text: str = "") -> None:
        event = QKeyEvent(QEvent.Type.KeyPress, key, Qt.KeyboardModifier.NoModifier, text)
        QApplication.sendEvent(self.window.page.composer.box, event)

    def _forget_stalls(self) -> None:
        self._last = [clock() for clock in CLOCKS.values()]
        self.figures |= dict.fromkeys(CLOCKS, 0)

    def _beat(self) -> None:
        now = [clock() for clock in CLOCKS.values()]
        for name, then, later in zip(CLOCKS, self._last, now, strict=True):
            self.figures[name] = max(self.figures[name], later - then)
        self._last = now
        if self._condition():
            self._met = now[0]
            try:
                self._condition = next(self._steps)
            except StopIteration:
                self._heart.stop()
                print(json.dumps(self.figures))
                QApplication.exit()
        elif now[0] - self._met > PATIENCE_SECONDS:
            self._heart.stop()
            self._steps.throw(TimeoutError([each.text() for each in _labels(self.window)]))


def _labels(window: MainWindow) -> list[QLabel]:
    return [each for each in window.findChildren(QLabel) if each.isVisible() and each.text()]


def play(kind: type[Probe]) -> None:
    open_window = launch.open_window

    def open_with_probe(*arguments: Any, **options: Any) -> MainWindow:
        kind(window := open_window(*arguments, **options), os.environ["SCENE"])
        return window

    launch.open_window = open_with_probe
    sys.excepthook = _give_up
    sys.exit(main())


def _give_up(*error: Any) -> None:
    """Qt would print it and go on, with a scene that waits for ever."""
    sys.__excepthook__(*error)
    QApplication.exit(1)


if __name__ == "__main__":
    play(Probe)
