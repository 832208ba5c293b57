"""A task's terminal under a flood of output: the window's stalls, its memory, and Ctrl+C."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import psutil
from measure import Row
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from tiller.base.ids import new_id, now
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller_app.window.launch import open_window
from tiller_app.window.terminal.view import TerminalView

SECONDS = 4
FLOODS = {
    "`yes`": "yes",
    "long coloured lines": "yes \"$(printf '\\033[3%dm word 日本語' 1 2 3 4 5 6 1 2 3 4 5 6)\"",
}


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        Path(home, "config.toml").write_text('[selector]\nmode = "normal"\n')
        env = {"TILLER_HOME": home, "TILLER_LOCAL_SERVERS": "", "QT_QPA_PLATFORM": "offscreen"}
        with patch.dict(os.environ, env | {"SHELL": "/bin/bash", "HOME": home}):
            yield from _rows(str(Path(project).resolve()))


def _rows(folder: str) -> Iterator[Row]:
    task = Task(
        id=new_id("t"), title="Flood", workspace=folder, created=now(), updated=now(),
        access="ask", mode="normal",
    )  # fmt: skip
    with TaskStore.briefly() as tasks:
        tasks.add(task)
    app = QApplication.instance() or QApplication([])
    window = open_window(None, prompt=None, route=None)
    window.resize(1400, 900)
    try:
        _ticks_until(lambda: task.id in window.index.tasks)
        window.open_task(task.id)
        window.page.terminal.new_shell()
        tab = window.page.terminal.current
        assert tab
        tab.view.sent.emit(b"PS1=ready\r")
        _ticks_until(lambda: _is_at_the_prompt(tab.view))
        _ticks_for(2)
        for what, command in FLOODS.items():
            yield from _flood(tab.view, what, command)
        began = time.monotonic()
        tab.view.model.resize(columns=tab.view.model.columns - 7)
        taken = (time.monotonic() - began) * 1000
        yield Row("rewrapping a full scrollback", "50 ms", f"{taken:.0f} ms", taken <= 50)
    finally:
        window.quit()
        window.bridge.close()
        window.deleteLater()
        app.processEvents()


def _flood(view: TerminalView, what: str, command: str) -> Iterator[Row]:
    memory, first = psutil.Process().memory_info, view.model.scrolled
    sizes, ticks = [memory().rss], []
    view.sent.emit(f"{command}\r".encode())
    for _ in range(2):
        ticks += _ticks_for(SECONDS)
        sizes.append(memory().rss)
    stall = max(later - earlier for earlier, later in pairwise(ticks)) * 1000
    rate = (view.model.scrolled - first) / (2 * SECONDS)
    measured = (
        f"{stall:.0f} ms, at {rate:,.0f} lines a second and a load of {os.getloadavg()[0]:.1f}"
    )
    yield Row(f"stall with {what} in the terminal", "50 ms", measured, stall <= 50)
    early, late = ((after - before) / 1e6 for before, after in pairwise(sizes))
    measured = f"{early:+.1f} MB in {SECONDS} s, then {late:+.1f} MB"
    yield Row(f"memory with {what}", "levels off", measured, late < 5)
    view.sent.emit(b"\x03")
    ticks = _ticks_until(lambda: _is_at_the_prompt(view))
    waited = (ticks[-1] - ticks[0]) * 1000
    yield Row(f"from Ctrl+C to the prompt, {what}", "250 ms", f"{waited:.0f} ms", waited <= 250)


def _is_at_the_prompt(view: TerminalView) -> bool:
    return view.model.text((view.model.scrolled + view.model.cursor.y, 0)) == "ready"


def _ticks_for(seconds: float) -> list[float]:
    end = time.monotonic() + seconds
    return _ticks_until(lambda: time.monotonic() > end)


def _ticks_until(is_done: Callable[[], bool]) -> list[float]:
    """The times at which the window could have answered."""
    loop, ticks = QEventLoop(), [time.monotonic()]

    def tick() -> None:
        ticks.append(time.monotonic())
        if is_done() or ticks[-1] - ticks[0] > 30:
            loop.quit()

    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    assert is_done(), "waited in vain"
    return ticks
