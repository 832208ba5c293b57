"""Lets Qt's thread finish a frame before the core goes on.

The two share the interpreter's lock evenly, so a busy core would make each frame twice as long.
"""

import threading
import time

from PySide6.QtCore import QObject, QTimer

LONGEST_SECONDS = 0.03  # that the core waits, whatever Qt's thread does


class Precedence(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.is_enabled = False  # it needs Qt's loop to be running
        self._until = 0.0
        self._is_free = threading.Event()
        self._is_free.set()
        # It fires after the events that are posted by then, the painting among them.
        self._release = QTimer(self, singleShot=True, interval=0)
        self._release.timeout.connect(self._is_free.set)

    def claim(self) -> None:
        """On Qt's thread, for the work that it is about to do."""
        if self.is_enabled and self._is_free.is_set():
            self._until = time.monotonic() + LONGEST_SECONDS
            self._is_free.clear()
            self._release.start()

    def give_way(self) -> None:
        """On the core's thread."""
        if not self._is_free.is_set():
            self._is_free.wait(self._until - time.monotonic())
