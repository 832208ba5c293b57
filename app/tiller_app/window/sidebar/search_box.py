"""The search over all tasks, which runs on a thread of its own as the user types."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

from tiller.errors import TillerError
from tiller.model.task import Hit
from tiller_app.window.bridge import Bridge

PAUSE_MS = 80
MAX_LENGTH = 300


class SearchBox(QLineEdit):
    changed = Signal()
    entered = Signal()  # Enter was pressed, and the results are in

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(placeholderText="Search tasks", maxLength=MAX_LENGTH)
        self.setAccessibleName("Search tasks")
        self.snippets: dict[str, str] | None = None  # of each task found; None without a search
        self.problem = ""
        self._bridge = bridge
        self._answered = ""
        self._is_searching = self._is_entered = False
        self._pause = QTimer(self, interval=PAUSE_MS, singleShot=True)
        self._pause.timeout.connect(self._search)
        self.textChanged.connect(self._follow_text)
        self.returnPressed.connect(self._enter)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.clear()
        else:
            super().keyPressEvent(event)

    def _follow_text(self) -> None:
        self._is_entered = False
        if self.text().strip():
            self._pause.start()
        else:
            self._show(self.text(), None)

    def _enter(self) -> None:
        self._is_entered = self._answered != self.text()
        if not self._is_entered:
            self.entered.emit()

    def _search(self) -> None:
        if (query := self.text()).strip() and not self._is_searching:
            self._is_searching = True
            done = partial(self._finished, query)
            self._bridge.call(self._bridge.host.tasks.search, query).then(done, done, owner=self)

    def _finished(self, query: str, outcome: Sequence[Hit] | TillerError) -> None:
        self._is_searching = False
        if query != self.text():
            self._search()
        elif isinstance(outcome, TillerError):
            self._show(query, {}, str(outcome))
        else:
            self._show(query, {hit.task.id: hit.snippet for hit in outcome})

    def _show(self, query: str, snippets: dict[str, str] | None, problem: str = "") -> None:
        self._answered, self.snippets, self.problem = query, snippets, problem
        self.changed.emit()
        if self._is_entered:
            self._enter()
