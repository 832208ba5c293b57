"""Collects garbage on Qt's thread, and without stalling a frame."""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

LOOK_MILLISECONDS = 2000


class Collector(QObject):
    """Python would collect on whichever thread allocates, and so destroy Qt objects off theirs."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.spares_modules = False
        self._modules_seen = 0
        self._was_busy = False
        self._timer = QTimer(self, interval=LOOK_MILLISECONDS)
        self._timer.timeout.connect(self._look)

    def start(self) -> None:
        gc.disable()
        self._timer.start()

    def stop(self) -> None:
        self._timer.stop()
        gc.enable()

    def after_work(self) -> None:
        self._was_busy = True
        self._collect(oldest=1)

    def _look(self) -> None:
        """A full collection grows with the history, so it waits for a quiet moment."""
        self._collect(oldest=1 if self._was_busy else 2)
        self._was_busy = False

    def _collect(self, oldest: int) -> None:
        if self.spares_modules and len(sys.modules) > self._modules_seen:
            # A collection would walk every library, and those are loaded at any time.
            self._modules_seen = len(sys.modules)
            gc.freeze()
        counts, thresholds = gc.get_count(), gc.get_threshold()
        if due := [age for age in range(oldest + 1) if counts[age] > thresholds[age]]:
            gc.collect(due[-1])
