"""Opens the window, and ends everything that it started when it closes."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QSocketNotifier, Qt, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from tiller.errors import TillerError
from tiller.system.machine import is_from_a_launcher
from tiller_app.window import command_handlers
from tiller_app.window.bridge import Bridge
from tiller_app.window.instance import HandedOver, Instance
from tiller_app.window.main_window import MainWindow
from tiller_app.window.memory import Memory
from tiller_app.window.theme import theme
from tiller_resources import FOLDER

PROBE_DELAY_MS = 2000  # so that they do not compete with the start
_LATER_MODULES = (
    "task.conversation",
    "landing.button",
    "terminal.panel",
    "pages.decisions",
    "pages.settings",
)
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def launch(
    instance: Instance, folder: Path | None, *, prompt: str | None, route: str | None
) -> int:
    if sys.platform == "linux" and not any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    ):
        raise TillerError("There is no display to open the window on. Use `tiller run` here.")
    app = Application()
    window = open_window(folder, prompt=prompt, route=route, start_core=False)
    app.folder_dropped.connect(lambda dropped: window.take_request(dropped, None, None))
    window.bridge.collector.spares_modules = True
    window.bridge.precedence.is_enabled = True
    window.attention.announced.connect(lambda *news: window.notifier.notify(*news))
    if sys.platform == "darwin":
        app.keep_in_dock(window)
    window.bridge.in_thread(_load_the_rest).then(lambda _: window.page.build_ahead())
    start_up = _StartUp(window, instance)
    try:
        with _ending_on_signals():
            status = app.exec()
    finally:
        window.remember()
        window.hide()
        window.bridge.close()
    if start_up.failure:
        raise start_up.failure
    return status


def open_window(
    folder: Path | None, *, prompt: str | None, route: str | None, start_core: bool = True
) -> MainWindow:
    """The first screen comes first. The core loads behind it."""
    memory = Memory()
    theme().choose(memory.text("theme") or "system")
    window = MainWindow(bridge := Bridge(), memory)
    command_handlers.install(window)
    window.begin(folder, prompt, route)
    window.show()
    if start_core:
        QTimer.singleShot(0, window, bridge.start)
    return window


class _StartUp(QObject):
    """What follows the first screen: the login shell's environment, the core, then the probes.

    The core waits for the shell, whose variables may name the data folder, a proxy and keys.
    """

    _shell_answered = Signal()
    _probed = Signal(str)

    def __init__(self, window: MainWindow, instance: Instance) -> None:
        super().__init__(window)
        self._window, self._instance = window, instance
        self._shell_problem: str | None = None
        self.failure: Exception | None = None
        self._shell_answered.connect(self._start_core, Qt.ConnectionType.QueuedConnection)
        self._probed.connect(self._show_findings)
        if is_from_a_launcher():
            from tiller.system.environment import ask_login_shell

            ask_login_shell().add_done_callback(lambda _: self._shell_answered.emit())
        else:
            self._shell_answered.emit()

    def _start_core(self) -> None:
        if is_from_a_launcher():
            from tiller.system.environment import adopt_login_environment

            self._shell_problem = adopt_login_environment()
        try:
            self._instance.claim()
        except (HandedOver, TillerError) as error:
            self.failure = error
            QApplication.exit()
            return
        if listener := self._instance.listener:
            callers = QSocketNotifier(listener.fileno(), QSocketNotifier.Type.Read, self)
            callers.activated.connect(self._take_request)
        self._window.bridge.start()
        if self._shell_problem:
            self._window.banner.show_error(self._shell_problem)
        QTimer.singleShot(PROBE_DELAY_MS, self, self._start_probes)

    def _take_request(self) -> None:
        if request := self._instance.receive():
            folder = Path(os.fsdecode(request.folder)) if request.folder else None
            self._window.take_request(folder, request.prompt, request.route)

    def _start_probes(self) -> None:
        def probe() -> None:
            from tiller_app.first_launch import findings

            # The core reports an unusable data folder. RuntimeError: the window has closed.
            with suppress(TillerError, OSError, RuntimeError):
                self._probed.emit("\n".join(findings()))

        threading.Thread(target=probe, daemon=True).start()

    def _show_findings(self, text: str) -> None:
        """Each is shown at one launch. `tiller doctor` goes on listing it."""
        memory = Memory()
        shown = memory.text("findings").splitlines()
        if new := [line for line in text.splitlines() if line not in shown]:
            self._window.banner.show_error("\n".join(filter(None, [self._shell_problem, *new])))
        memory.keep(findings=text)
        memory.write()


def _load_the_rest() -> None:
    for name in _LATER_MODULES:
        import_module(f"tiller_app.window.{name}")


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Python handles a signal only when it next runs, so a socket wakes Qt's loop."""
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        notifier = QSocketNotifier(reader.fileno(), QSocketNotifier.Type.Read)
        notifier.activated.connect(lambda: reader.recv(64))
        signal.set_wakeup_fd(writer.fileno())
        for number in _ENDING_SIGNALS:
            signal.signal(
                number, lambda number, _: QApplication.exit(130 if number == signal.SIGINT else 0)
            )
        try:
            yield
        finally:
            notifier.setEnabled(False)
            signal.set_wakeup_fd(-1)


class Application(QApplication):
    folder_dropped = Signal(Path)
    _docked: MainWindow | None = None

    def __init__(self) -> None:
        # macOS sends a command line's folder as a drop too, unless Qt finds it among its arguments.
        folders = [word for word in sys.argv[1:] if word.isprintable() and os.path.isdir(word)]
        super().__init__(["tiller", *folders])
        self.setApplicationName("Tiller")
        icon = str(FOLDER / "icons/tiller.svg")
        QTimer.singleShot(100, self, lambda: self.setWindowIcon(QIcon(icon)))

    def keep_in_dock(self, window: MainWindow) -> None:
        """Closing the window leaves its tasks running, and the Dock's icon brings it back."""

        def reopen(state: Qt.ApplicationState) -> None:
            # Qt reports each click on the icon so, also while the application is active.
            if state == Qt.ApplicationState.ApplicationActive and window.isHidden():
                window.come_forward()

        self._docked, window.stays_in_dock = window, True
        self.setQuitOnLastWindowClosed(False)
        self.applicationStateChanged.connect(reopen)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Quit and self._docked and not self._docked.may_quit():
            event.ignore()
            return True
        if isinstance(event, QFileOpenEvent) and os.path.isdir(event.file()):
            self.folder_dropped.emit(Path(event.file()).resolve())
            return True
        return super().event(event)
