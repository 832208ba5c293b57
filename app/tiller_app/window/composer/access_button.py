"""The menu of access levels."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu

from tiller.base.formatting import sentence_case
from tiller.model.enums import Access
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import MenuButton, add_action

MANAGED = "Forbidden by your organisation"
LEVELS: dict[Access, str] = {
    "read-only": "change nothing",
    "ask": "ask before edits and commands",
    "edit": "edit freely, ask before commands",
    "full": "ask nothing, unless a rule denies it",
}


class AccessButton(MenuButton):
    chosen = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__("", self._list)
        self._bridge = bridge
        self._level: Access = "ask"

    def show_level(self, level: Access) -> None:
        self._level = level
        self.setText(f"Access: {sentence_case(level)}")

    def _list(self, menu: QMenu) -> None:
        settings = self._bridge.settings
        for level, meaning in LEVELS.items():
            is_allowed = not settings or settings.managed.access(level) == level
            add_action(
                menu,
                f"{sentence_case(level)}: {meaning if is_allowed else MANAGED.lower()}",
                partial(self.chosen.emit, level),
                checked=level == self._level,
            ).setEnabled(is_allowed)
