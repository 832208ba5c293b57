"""Settings. Every change is written to config.toml at once, and every edit of the file shows."""

from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import cast

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Note, Ordered, Scroller
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.widgets.buttons import Button, ChoiceButton, Segmented
from tiller_app.window.widgets.layouts import STRETCH, Card, Divider, Header, column, row
from tiller_app.window.widgets.text import Label

ROOM_FOR_TITLE = 120
_MODULES = {  # in `sections`
    "agents": "routes",
    "models": "routes",
    "tools": "tools",
    "selector": "selector",
    "permissions": "permissions",
    "budgets": "general",
    "record": "general",
    "appearance": "general",
}
SECTIONS = tuple(_MODULES)


class SettingsPage(Ordered):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._scrollers: dict[str, Scroller] = {}
        names = {name: name.capitalize() for name in SECTIONS}
        self.tabs, self._menu = Segmented("Section", names), ChoiceButton("Section", names)
        self.tabs.chosen.connect(self.show_section)
        self._menu.chosen.connect(self.show_section)
        self._title = Label("Settings", "title")
        self._header = Header(self._title, STRETCH, self.tabs, self._menu)
        self.cause = Note()
        self._broken = QWidget()
        card = Card(
            Label(
                "Settings cannot be changed here until this is corrected",
                "strong",
                wrap=True,
            ),
            self.cause,
            Button("Open config.toml", self._open_file),
            tone="warning",
        )
        row(card, on=self._broken, margins=(20, 16, 20, 0))
        self._managed, self._limits = QWidget(), Label("", "muted", wrap=True)
        card = Card(Label("Managed by your organisation", "strong"), self._limits)
        row(card, on=self._managed, margins=(20, 16, 20, 0))
        self._stack = QStackedWidget()
        self._open = Button("Open config.toml", self._open_file, "link")
        column(
            self._header,
            self._broken,
            self._managed,
            self._stack,
            Divider(),
            row(
                Label("Changes apply at once.", "small"),
                STRETCH,
                self._open,
                margins=(20, 8, 20, 8),
            ),
            on=self,
            spacing=0,
        ).setStretchFactor(self._stack, 1)
        self._broken.hide()
        check = partial(bridge.call, bridge.core.setup.config.check)
        live = LiveQuery(self, bridge, check, self._show_problem, self._show_problem)
        bridge.problem_changed.connect(live.now)
        bridge.settings_changed.connect(self._show_managed)
        self._show_managed()

    def show_section(self, name: str) -> QWidget:
        """A section is imported and built when it is first shown."""
        if name not in self._scrollers:
            module = f"{__package__}.sections.{_MODULES[name]}"
            section = resolve_name(f"{module}:{name.capitalize()}Section")
            self._scrollers[name] = Scroller(name.capitalize(), section(self._bridge))
            self._stack.addWidget(self._scrollers[name])
        self.tabs.set_value(name)
        self._menu.set_value(name)
        self._stack.setCurrentWidget(self._scrollers[name])
        return cast(QWidget, self._scrollers[name].widget())

    def showEvent(self, event: QShowEvent) -> None:
        self.show_section(self.tabs.value)
        if not event.spontaneous():
            self.setFocus()  # or the first tab would get it, and look chosen

    def resizeEvent(self, event: QResizeEvent) -> None:
        has_room = self.width() >= self.tabs.sizeHint().width() + ROOM_FOR_TITLE
        self.tabs.setVisible(has_room)
        self._menu.setVisible(not has_room)

    def _show_managed(self) -> None:
        limits = self._bridge.settings.managed.in_words() if self._bridge.settings else []
        self._limits.setText(" ".join(limits))
        self._managed.setVisible(bool(limits))

    def _show_problem(self, error: TillerError | None) -> None:
        self.cause.say(str(error or ""), "")
        self._broken.setVisible(error is not None)
        self._stack.setEnabled(error is None)

    def _open_file(self) -> None:
        self._bridge.call(self._bridge.core.setup.config.existing_path).then(_open)


def _open(file: Path) -> None:
    """Its folder, where no program is set for TOML files."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(file)):
        QDesktopServices.openUrl(QUrl.fromLocalFile(file.parent))
