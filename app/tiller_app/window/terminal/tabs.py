"""What a tab holds: a shell, the dev command, or an agent's background process."""

import re
import time
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QColor, QDesktopServices, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QWidget

from tiller.errors import TillerError
from tiller.model.events import BackgroundProcess
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.icons import icon
from tiller_app.window.rows.documents import visible
from tiller_app.window.terminal.view import TerminalView
from tiller_app.window.theme import colors, theme
from tiller_app.window.widgets.buttons import Button, IconButton
from tiller_app.window.widgets.dialogs import confirm
from tiller_app.window.widgets.layouts import row
from tiller_app.window.widgets.text import one_line, tooltip

if TYPE_CHECKING:
    from tiller.host.terminals import Started

SLICE_SECONDS = 0.004  # of parsing, before the window has its turn again
SLICE_BYTES = 128
POLL_MILLISECONDS = 500
TAIL_LINES = 500
TITLE_LIMIT = 18
_ADDRESS = re.compile(r"(https?)://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d{2,5})\D")
_ADDRESS_BYTES = 20_000  # a server names its address as it starts


class Tab(QWidget):
    """The widget is its part of the strip, and `view` is what it shows."""

    changed = Signal()
    gone = Signal()

    def __init__(self, bridge: Bridge, task: Task, title: str, picture: str) -> None:
        super().__init__()
        self.task, self.view = task, TerminalView()
        self._bridge = bridge
        self.button = Button("", kind="quiet")
        self.button.setCheckable(True)
        self.button.setIcon(icon(picture))
        self._row = row(self.button, on=self, spacing=2)
        self._name(title)

    def begin(self) -> None:
        """Its view has its size by now."""

    def end(self) -> None:
        self.gone.emit()

    def _name(self, title: str) -> None:
        self.button.setText(one_line(visible(title[:200]), TITLE_LIMIT))
        self.button.setToolTip(tooltip(title))


class ShellTab(Tab):
    def __init__(self, bridge: Bridge, task: Task, command: str = "") -> None:
        super().__init__(bridge, task, command or "Terminal", "terminal")
        self.command, self.is_running = command, True
        self._terminals = bridge.host.terminals
        self._id = ""
        self._is_ending = False
        self._early = self._unread = b""
        self._parse = QTimer(self, singleShot=True, interval=0)
        self._parse.timeout.connect(self._parse_some)
        self._row.addWidget(close := IconButton("x", "Close the tab", self._close))
        close.hide()
        self.button.toggled.connect(close.setVisible)
        self.view.sent.connect(self._write)
        self.view.resized.connect(self._resize)

    def begin(self) -> None:
        start = self._bridge.call(self._terminals.start, self.task, self._size, self.command)
        start.then(self._started, self._failed)

    def stop(self) -> None:
        self._bridge.call(self._terminals.end, self._id)

    def end(self) -> None:
        self._is_ending = True
        if self._id or not self.is_running:  # otherwise once it has started
            self.stop()
            super().end()

    @property
    def _size(self) -> tuple[int, int]:
        return self.view.model.lines, self.view.model.columns

    def _close(self) -> None:
        def decide(is_busy: bool) -> None:
            if is_busy:
                detail = "A command is still running in it, and will be ended."
                confirm(self, "Close this terminal?", detail, "Close", self.end)
            else:
                self.end()

        self._bridge.call(self._terminals.is_busy, self._id).then(decide, owner=self)

    def _started(self, started: "Started") -> None:
        self._id = started.id
        if self._is_ending:
            self.end()
            return
        self._name(self.command or started.shell)
        self._resize()
        self._write(self._early)
        self._parse_some()

    def _failed(self, error: TillerError) -> None:
        self.is_running = False
        self._bridge.error.emit(str(error))
        self.end()

    def _write(self, data: bytes) -> None:
        if not self._id:
            self._early += data
        elif data:
            self._bridge.call(self._terminals.write, self._id, data)

    def _resize(self) -> None:
        self._bridge.call(self._terminals.resize, self._id, self._size)

    def _take(self, output: bytes | int) -> None:
        if isinstance(output, int):
            self.is_running = False
            self._exited(output)
        else:
            self._unread = output
            self._parse.start()

    def _parse_some(self) -> None:
        """More is read only once this is shown, which holds a flood back at its source."""
        deadline = time.monotonic() + SLICE_SECONDS
        while self._unread and time.monotonic() < deadline:
            self.view.feed(self._unread[:SLICE_BYTES])
            self._unread = self._unread[SLICE_BYTES:]
        if self._unread:
            self._parse.start()
        else:
            self._bridge.call(self._terminals.read, self._id).then(self._take)

    def _exited(self, status: int) -> None:
        if status:
            self._say_ended(f"Ended with exit status {status}")
        else:
            self.end()

    def _say_ended(self, words: str) -> None:
        self.view.feed(f"\x1b[?1049l\x1b[?25l\r\n\x1b[0;2m{words}\x1b[0m".encode())
        self.changed.emit()


class RunTab(ShellTab):
    """Its link has the folder's port, until the server names another."""

    def __init__(self, bridge: Bridge, task: Task, command: str) -> None:
        super().__init__(bridge, task, command)
        self.url = ""
        self._opening: bytes | None = b""
        self._is_stopped = False
        self._show_running()
        theme().changed.connect(self._show_running)
        self._link = Button("", lambda: QDesktopServices.openUrl(QUrl(self.url)), "link")
        self._row.insertWidget(1, self._link)
        self._link.hide()

    def stop(self) -> None:
        self._is_stopped = bool(self._id)
        super().stop()

    def _started(self, started: "Started") -> None:
        self._point_at("http", str(started.port))
        super()._started(started)

    def _take(self, output: bytes | int) -> None:
        if isinstance(output, bytes) and self._opening is not None:
            self._opening += output
            text = re.sub(r"\x1b\[[0-9;]*m", "", self._opening.decode(errors="replace"))
            named = _ADDRESS.findall(text)
            if named and not any(self.url.endswith(f":{port}") for _, port in named):
                self._point_at(*named[0])
            if len(self._opening) > _ADDRESS_BYTES:
                self._opening = None
        super()._take(output)

    def _show_running(self) -> None:
        if self.is_running:
            self.button.setIcon(_dot())

    def _point_at(self, scheme: str, port: str) -> None:
        self.url = f"{scheme}://localhost:{port}"
        self._link.setText(f"localhost:{port}")
        self._link.show()

    def _exited(self, status: int) -> None:
        has_failed = status and not self._is_stopped
        self.button.setIcon(icon("circle-x", "bad") if has_failed else icon("circle"))
        self._link.hide()
        self._say_ended("Stopped" if self._is_stopped else f"Ended with exit status {status}")


def _dot() -> QIcon:
    (picture := QPixmap(64, 64)).fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colors().good))
        painter.drawEllipse(12, 12, 40, 40)
    return QIcon(picture)


class ProcessTab(Tab):
    def __init__(self, bridge: Bridge, task: Task, process: BackgroundProcess) -> None:
        super().__init__(bridge, task, process.command, "bot")
        self.process = process
        self._shown: str | None = None
        self._stop = Button("Stop", self._ask_to_stop, "link")
        self._stop.setAccessibleName(f"Stop {self.button.text()}")
        self._row.addWidget(self._stop)
        self._poll = QTimer(self, interval=POLL_MILLISECONDS)
        self._poll.timeout.connect(self._read)
        self._poll.start()
        self.button.clicked.connect(lambda: QTimer.singleShot(0, self, self._read))

    def _ask_to_stop(self) -> None:
        self._stop.setText("Stopping…")
        self._stop.setEnabled(False)
        self._bridge.call(self._bridge.host.processes.stop, self.process.id)

    def _read(self) -> None:
        if self.view.isVisible() and not self.view.has_selection:
            read = self._bridge.host.turns.process_output
            self._bridge.call(read, self.task.id, self.process.id).then(self._show)

    def _show(self, output: str | None) -> None:
        if output is None:
            output = "\x1b[2mThe agent keeps this output to itself. Ask it what was printed."
        output = "\n".join(output.split("\n")[-TAIL_LINES:])
        if output != self._shown:
            if self._shown is not None and output.startswith(self._shown):
                new = output[len(self._shown) :]
            else:
                command = visible(self.process.command[:1000])
                new = f"\x1bc\x1b[3J\x1b[?25l\x1b[2m$ {command}\x1b[0m\n{output}"
            self._shown = output
            self.view.feed(new.replace("\n", "\r\n").encode(errors="replace"))
