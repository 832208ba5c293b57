"""The chat and the side pane: side by side where there is room, and else one at a time."""

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

ROOM_FOR_BOTH = 960
MAIN_WIDTH = 420  # at least
PANE_WIDTH = 620


class FoldingSplit(QSplitter):
    folded = Signal(bool)  # there is a pane to show, and it is out of sight
    widened = Signal(bool)  # the pane is to fill the window

    def __init__(self) -> None:
        super().__init__(handleWidth=1, childrenCollapsible=False)
        self.main = QWidget()
        self.main.setMinimumWidth(MAIN_WIDTH)
        self.addWidget(self.main)
        self._pane: QWidget | None = None
        self._is_pane_offered = self._is_wide = False
        self._wants_pane = {True: True, False: False}  # by whether there is room for both
        self._pane_width = PANE_WIDTH
        self.splitterMoved.connect(self._note_pane_width)

    def add_pane(self, pane: QWidget) -> None:
        self._pane = pane
        self.addWidget(pane)
        self.setStretchFactor(0, 1)
        self.setSizes([self.width() - self._pane_width, self._pane_width])
        self._arrange()

    def offer_pane(self, is_offered: bool) -> None:
        self._is_pane_offered = is_offered
        self._arrange()

    @property
    def pane_width(self) -> int:
        """As the user left it beside the chat; 0 if they hid it."""
        return self._pane_width if self._wants_pane[True] else 0

    def restore_pane(self, width: int) -> None:
        self._wants_pane[True], self._pane_width = width > 0, width or PANE_WIDTH

    def open_pane(self) -> None:
        self._wants_pane[self._has_room] = True
        self._arrange()

    def toggle_pane(self) -> None:
        if self._is_wide:
            self._is_wide, self._wants_pane = False, {True: False, False: False}
        else:
            self._wants_pane[self._has_room] = not self._wants_pane[self._has_room]
        self._arrange()

    def toggle_wide(self) -> None:
        self._is_wide = not self._is_wide
        self._arrange()

    def uncover_chat(self) -> None:
        """In a narrow window the pane stands in its place."""
        self._wants_pane[False] = self._is_wide = False
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange()

    def minimumSizeHint(self) -> QSize:
        """The pane folds away, so it must not hold the window wide."""
        return QSize(MAIN_WIDTH, super().minimumSizeHint().height())

    @property
    def _has_room(self) -> bool:
        return self.width() >= ROOM_FOR_BOTH

    def _note_pane_width(self) -> None:
        self._pane_width = self.sizes()[-1]

    def _arrange(self) -> None:
        self._is_wide = self._is_wide and self._is_pane_offered
        is_shown = self._is_wide or (self._is_pane_offered and self._wants_pane[self._has_room])
        covers_chat = self._is_wide or (is_shown and not self._has_room)
        if covers_chat and self.main.isAncestorOf(self.window().focusWidget() or self):
            self.setFocus()  # or the keyboard would go to the sidebar's first button
        self.main.setVisible(not covers_chat)
        self.folded.emit(self._is_pane_offered and not is_shown)
        self.widened.emit(self._is_wide)
        if self._pane:
            self._pane.setVisible(is_shown)
