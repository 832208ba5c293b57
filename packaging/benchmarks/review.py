"""The side pane: the first screen of a long diff or a large file, and its cost at rest."""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

from measure import MODELS, Row
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from tiller.base.ids import new_id, now
from tiller.model.events import Prompt, Result
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller.workspace.checkpoints import Checkpoints
from tiller_app.window.launch import open_window
from tiller_app.window.main_window import MainWindow
from tiller_app.window.review.line_rows import LinesRow
from tiller_app.window.rows.mentions import Mention

ROUNDS = 5
REST_SECONDS = 3
SHAPES = {  # files, lines of each, and every how many lines one is changed
    "one file rewritten": (1, 25_000, 1),
    "6,250 hunks in one file": (1, 62_500, 10),
    "500 files": (500, 50, 1),
}


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "models").symlink_to(MODELS)
        env = {"TILLER_HOME": name, "TILLER_LOCAL_SERVERS": "", "QT_QPA_PLATFORM": "offscreen"}
        with patch.dict(os.environ, env), tempfile.TemporaryDirectory() as projects:
            yield from _rows(Path(projects).resolve())


def _rows(folder: Path) -> Iterator[Row]:
    tasks = {what: asyncio.run(_task(folder / what, *shape)) for what, shape in SHAPES.items()}
    app = QApplication.instance() or QApplication([])
    window = open_window(None, prompt=None, route=None)
    window.resize(1400, 900)
    try:
        _wait_for(lambda: len(window.index.tasks) == len(tasks))
        _pause(1)
        for what, task in tasks.items():
            first, *later = (_first_screen(window, task) * 1000 for _ in range(ROUNDS + 1))
            yield Row(
                f"a diff of 50,000 lines, {what}",
                "first screen in 200 ms",
                f"{median(later):.0f} ms; the first time {first:.0f} ms",
                median(later) <= 200,
            )
        pane = window.page.conversation.pane.changes
        unwatched = _share_of_a_core()
        pane.choose(pane.source.task, "task")
        measured = f"{_share_of_a_core():.1%} of a core, against {unwatched:.1%} without"
        yield Row("the window at rest, watching a folder", "none", measured, None)
        yield from _file_rows(window, Path(task.workspace))
    finally:
        window.quit()
        window.bridge.close()
        app.processEvents()


def _file_rows(window: MainWindow, workspace: Path) -> Iterator[Row]:
    def timed(act: Callable[[], object], is_done: Callable[[], bool]) -> tuple[float, float]:
        _pause(0.3)
        wall, cpu = time.perf_counter(), time.process_time()
        act()
        _wait_for(is_done)
        pane.repaint()
        return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000

    def opening(name: str) -> tuple[float, float]:
        """From a click on a link to its line 100,000 until that is painted."""
        mention, before = Mention(name, 100_000, 100_000), pane.contents
        return timed(lambda: pane.open(mention), lambda: pane.contents is not before)

    side = window.page.conversation.pane
    side.changes.choose(side.changes.source.task, "turn")
    side.tabs.choose("files")
    pane, size = side.files, 10 << 20
    code = b"".join(map(Path.read_bytes, sorted(Path(os.__file__).parent.rglob("*.py"))))
    noise = Random(0).randbytes(size)
    (workspace / "source.py").write_bytes((code * (size // len(code) + 1))[:size])
    (workspace / "one line.json").write_text('{"a": "é"},' * (size // 12))
    (workspace / "blank lines.txt").write_bytes(b"\n" * size)
    (workspace / "binary").write_bytes(noise)
    QImage(noise, 1860, 1860, QImage.Format.Format_RGB888).save(str(workspace / "image.png"))
    for name in ("source.py", "one line.json", "blank lines.txt", "binary", "image.png"):
        first, *later = (opening(name) for _ in range(ROUNDS + 1))
        wall, cpu = map(median, zip(*later, strict=True))
        measured = f"{wall:.0f} ms ({cpu:.0f} ms of CPU); the first time {first[0]:.0f} ms"
        yield Row(f"a file of 10 MB, {name}", "opens in 200 ms", measured, wall <= 200)
    (workspace / "many").mkdir()
    for number in range(50_000):
        (workspace / f"many/{number}.txt").touch()
    tree = pane.tree
    tree.refresh()
    wall, cpu = timed(lambda: tree.reveal("many/"), lambda: len(tree.lines) > 50_000)
    yield Row("a folder of 50,000 files", "none", f"{wall:.0f} ms ({cpu:.0f} ms of CPU)", None)


async def _task(workspace: Path, files: int, lines: int, every: int) -> Task:
    def write(word: str) -> None:
        for file in range(files):
            text = (f"v{n} = {'old' if n % every else word}({file}, 'a')\n" for n in range(lines))
            (workspace / f"{file}.py").write_text("".join(text))

    workspace.mkdir()
    checkpoints, store = Checkpoints(workspace), TaskStore()
    write("old")
    before = await checkpoints.take()
    write("new")
    after = await checkpoints.take()
    task = Task(
        id=new_id("t"), title="Edit", workspace=str(workspace), created=now(), updated=now(),
        status="done", turns=1, access="ask", mode="local",
    )  # fmt: skip
    result = Result(task.id, "done", None, task.workspace, checkpoints=(before.id, after.id))
    result.changes = await checkpoints.changes(before, after)
    result.changed_files = [change.path for change in result.changes]
    store.add(task)
    store.append(task.id, [Prompt("Edit", now()), result])
    store.database.close()
    return task


def _first_screen(window: MainWindow, task: Task) -> float:
    """From the click on the task until its first lines are painted."""
    window.new_task("")
    _pause(0.3)
    started = time.perf_counter()
    window.open_task(task.id)
    diffs = window.page.conversation.pane.changes.list
    _wait_for(lambda: any(isinstance(row, LinesRow) for row in diffs.rows.values()))
    diffs.repaint()
    return time.perf_counter() - started


def _share_of_a_core() -> float:
    _pause(2)
    before = time.process_time()
    _pause(REST_SECONDS)
    return (time.process_time() - before) / REST_SECONDS


def _wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The window did not show what was expected.")
        _pause(0.002)


def _pause(seconds: float) -> None:
    loop = QEventLoop()
    QTimer.singleShot(round(seconds * 1000), loop.quit)
    loop.exec()
