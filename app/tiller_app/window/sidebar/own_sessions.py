"""The sessions from the agents' own terminals that the sidebar offers."""

from collections import Counter
from collections.abc import Container, Iterator
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from tiller.errors import TillerError
from tiller.model.sessions import OwnSession
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.sidebar.task_list import Line

SHOWN = 3  # of each project. A search finds the others
CALM_MS = 1500  # so that the first screen, and a quick walk through the tasks, start no agent


class OwnSessions(QObject):
    changed = Signal()
    imported = Signal(object)  # Task

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.folder = ""
        self._bridge = bridge
        self._task: str | None = None
        self._known: list[OwnSession] = []
        self._opening: set[str] = set()
        self._calm = QTimer(self, interval=CALM_MS, singleShot=True)
        self._calm.timeout.connect(self._refresh)

    def look(self, folder: str, task: str | None) -> None:
        """Tells it what the user has in view."""
        self.folder, self._task = folder, task
        self._calm.start()

    def lines(self, projects: Container[str], words: list[str]) -> Iterator[Line]:
        """Without words to search for, the latest few of each project."""
        count = Counter[str]()
        for each in self._known:
            title = each.title or "Untitled session"
            count[each.cwd] += 1
            is_found = all(word.casefold() in title.casefold() for word in words)
            is_wanted = is_found if words else count[each.cwd] <= SHOWN
            if is_wanted and (each.cwd in projects or each.cwd == self.folder):
                is_opening = each.session in self._opening
                detail = "Opening…" if is_opening else f"From {each.label}'s terminal"
                yield Line(each.cwd, title, detail=detail, session=(each.agent, each.session))

    def open(self, folder: str, agent: str, session: str) -> None:
        if session not in self._opening:
            self._opening.add(session)
            self.changed.emit()
            done = partial(self._opened, session)
            adopting = self._bridge.call(self._bridge.host.sessions.adopt, session, folder, agent)
            adopting.then(done, done, owner=self)

    def _opened(self, session: str, outcome: Task | TillerError) -> None:
        self._opening.discard(session)
        if isinstance(outcome, TillerError):
            self._bridge.error.emit(str(outcome))
        else:
            self._known = [each for each in self._known if each.session != session]
            self.imported.emit(outcome)
        self.changed.emit()

    def _refresh(self) -> None:
        self._read()
        if self.folder:
            self._bridge.call(self._bridge.host.sessions.refresh, self.folder, self._task).then(
                self._read, lambda problem: None, owner=self
            )

    def _read(self, _: object = None) -> None:
        reading = self._bridge.call(self._bridge.host.sessions.known)
        reading.then(self._keep, lambda problem: None, owner=self)  # the banner has that problem

    def _keep(self, known: list[OwnSession]) -> None:
        if known != self._known:
            self._known = known
            self.changed.emit()
