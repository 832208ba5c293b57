"""Above the composer of a new task: set-up until Auto has a route, and then one quiet line."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QWidget

from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.live import watch_routes
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import ElidedLabel

if TYPE_CHECKING:  # the first screen waits for neither
    from tiller_app.setup.agents import Survey
    from tiller_app.window.pages.setup.checklist import Checklist


class SetupPanel(QWidget):
    settings_requested = Signal(str)  # with the section's name

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._found: Survey | None = None
        self._is_held_open = False  # while the user is ticking
        self.checklist: Checklist | None = None
        self.summary = ElidedLabel("Looking for agents…", "small")
        self.change = Button("Change", lambda: self._hold_open(True), "link")
        self.change.setAccessibleDescription("Which agents Auto may use")
        self.change.hide()
        row(self.summary, self.change, STRETCH, on=(line := QWidget()))
        self._line, self._body = line, column(line, on=self)
        self._live = watch_routes(self, bridge, self._show)
        bridge.problem_changed.connect(self._make_way)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._hold_open(False)

    def _make_way(self, problem: str) -> None:
        """While the settings cannot be read, nothing that it would say is known."""
        self.setHidden(bool(problem))

    def _hold_open(self, is_held: bool) -> None:
        self._is_held_open = is_held
        if self._found:
            self._show(self._found)

    def _show(self, found: "Survey") -> None:
        self._found = found
        is_open = self._is_held_open or found.fallback is None
        if is_open:
            self._checklist().show_survey(found)
        if self.checklist:
            self.checklist.setVisible(is_open)
        self._line.setVisible(not is_open)
        self.change.show()
        labels = [route.offer.label for route in found.routes if route.is_on_menu]
        several = f"Auto chooses among {', '.join(labels)}. The fallback is {found.fallback}."
        self.summary.setText(several if labels[1:] else f"Auto uses {found.fallback}.")

    def _checklist(self) -> "Checklist":
        if not self.checklist:
            from tiller_app.window.pages.setup.checklist import Checklist

            self.checklist = made = Checklist(self._bridge)
            made.settings_requested.connect(self.settings_requested)
            made.look_requested.connect(self._live.now)
            made.routes.ticked.connect(self._keep_open)
            made.done.clicked.connect(lambda: self._hold_open(False))
            self._body.addWidget(made)
        return self.checklist

    def _keep_open(self) -> None:
        self._is_held_open = True
