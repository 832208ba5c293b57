"""A list at the left of what it chooses. It folds away in a narrow pane, unless asked for."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

from tiller_app.window.widgets.buttons import IconButton

ROOM_FOR_BOTH = 600
LIST_WIDTH = 200


class ListBeside(QSplitter):
    def __init__(self, name: str, paths: QWidget, content: QWidget) -> None:
        super().__init__(handleWidth=1, childrenCollapsible=False)
        self._paths = paths
        self._wants_list = {True: True, False: False}  # by whether there is room for both
        self._is_needed: bool | None = None
        self.button = IconButton("list-tree", name, self._toggle)
        self.button.setCheckable(True)
        self.addWidget(paths)
        self.addWidget(content)
        self.setStretchFactor(1, 1)
        self.setSizes([LIST_WIDTH, LIST_WIDTH])

    def insist(self, is_needed: bool | None) -> None:
        """Show or hide the list whatever the room. None leaves it to the user again."""
        self._is_needed = is_needed
        self._arrange()

    def show_list(self) -> None:
        self._wants_list = {True: True, False: True}
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange()

    def _toggle(self) -> None:
        self._wants_list[self.width() >= ROOM_FOR_BOTH] = self._paths.isHidden()
        self._arrange()

    def _arrange(self) -> None:
        is_free = self._is_needed is None
        is_shown = self._wants_list[self.width() >= ROOM_FOR_BOTH] if is_free else self._is_needed
        self._paths.setVisible(bool(is_shown))
        self.button.setChecked(bool(is_shown and is_free))
        self.button.setEnabled(is_free)
