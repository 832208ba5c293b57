"""Asks the host, while the user types, which route Auto would take."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from tiller.model.enums import Access
from tiller_app.window.bridge import Bridge

if TYPE_CHECKING:
    from tiller.host.picks import Pick

EVERY_MS = 250


class Situation(NamedTuple):
    """All that a pick depends on, but for the words."""

    project: str
    task: str | None
    access: Access
    mode: str


class Foresight(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.pick: Pick | None = None
        self.ladder: list[str] = []  # of the latest pick for these words, kept under a pin too
        self._bridge = bridge
        self._situation: Situation | None = None
        self._text = ""
        self._is_asking = self._is_stale = False
        self._timer = QTimer(self, singleShot=True, interval=EVERY_MS)
        self._timer.timeout.connect(self._ask)

    def follow(self, text: str, situation: Situation | None) -> None:
        """With no situation, or no words, there is nothing to pick."""
        if not text.strip():
            situation, self.ladder = None, []
        if situation != self._situation:
            self.pick = None
        if (text, situation) != (self._text, self._situation):
            self._text, self._situation = text, situation
            self.look_again()

    def look_again(self) -> None:
        self._is_stale = True
        if self._situation and not (self._is_asking or self._timer.isActive()):
            self._timer.start()

    def _ask(self) -> None:
        """One question at a time, so that fast typing builds no backlog."""
        if at := self._situation:
            self._is_asking, self._is_stale = True, False
            self._bridge.call(
                self._bridge.host.picks.foresee, self._text, at.project, at.task, at.access
            ).then(partial(self._take, at), lambda _: self._take(at, None), owner=self)

    def _take(self, situation: Situation, pick: "Pick | None") -> None:
        self._is_asking = False
        if situation == self._situation and pick != self.pick:
            self.pick, self.ladder = pick, pick.ladder if pick else []
            self.changed.emit()
        if self._is_stale:
            self.look_again()
