"""A compaction's manifest: what stayed, what went, and the way to bring an entry back."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from tiller.model.events import Compacted
from tiller.store.manifest import ContextEntry, Manifest
from tiller_app import event_words
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import FoldLine
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.row import Row
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.frames import Card
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import Label, tooltip

if TYPE_CHECKING:
    from tiller_app.window.core import Core

SHOWN_ROWS = 9
ROW_HEIGHT = 24
HEADER_HEIGHT = 30
SIZE_COLUMN = 2
ROOM_FOR_SIZES = 540
HINT = "Select entries to restore. They reach the agent at its next step."


class CompactionCard(Row):
    def __init__(self, entry: Entry[Compacted], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions = entry, actions
        self._line = FoldLine(self._toggle)
        self._line.describe(event_words.compacted(entry.event).rstrip("."), ink="muted")
        self._details: QWidget | None = None
        self._column = column(self._line, on=self, spacing=2)
        self._follow()

    def _toggle(self) -> None:
        self._actions.hold_still.emit()
        self._entry.is_open = not self._entry.is_open
        self._follow()

    def _follow(self) -> None:
        self._line.is_open = self._entry.is_open
        self._line.update()
        if self._details:
            self._details.hide()
            self._details.deleteLater()
        self._details = _Entries(self._entry.event, self._actions) if self._entry.is_open else None
        if self._details:
            self._column.addWidget(self._details)
            self._details.show()


class _Entries(QWidget):
    def __init__(self, event: Compacted, actions: ChatActions) -> None:
        super().__init__()
        self._event, self._actions = event, actions
        self._entries: list[ContextEntry] = []
        self._list = QTreeWidget()
        self._list.setRootIsDecorated(False)
        self._list.setUniformRowHeights(True)
        self._list.setAccessibleName("Entries of the context")
        self._list.setHeaderLabels(["No.", "Entry", "Characters", "Now"])
        self._list.setStyleSheet(f"QTreeView::item {{ height: {ROW_HEIGHT}px; padding: 0 5px; }}")
        self._list.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        header = self._list.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        rows = min(event.retained + event.dropped, SHOWN_ROWS)
        self._list.setFixedHeight(rows * ROW_HEIGHT + HEADER_HEIGHT)
        header.setFixedHeight(HEADER_HEIGHT)
        self._list.itemSelectionChanged.connect(self._offer)
        self._restore = Button("Restore", self._restore_chosen)
        self._receipt = Button("Receipt", self._show_receipt, "link")
        foot = row(self._restore, self._receipt, Label(HINT, "small", wrap=True))
        foot.setStretch(2, 1)
        column(Card(self._list, foot), on=self)
        self._offer()
        actions.bridge.run(partial(_listing, event), self._show)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._list.setColumnHidden(SIZE_COLUMN, self.width() < ROOM_FOR_SIZES)

    def _show(self, entries: list[ContextEntry]) -> None:
        if len(entries) != len(self._entries):
            self._list.clear()
            self._list.addTopLevelItems([QTreeWidgetItem() for _ in entries])
        self._entries = entries
        for index, entry in enumerate(entries):
            item, title = self._list.topLevelItem(index), visible(entry.title)
            assert item
            cells = (str(entry.number), title, f"{entry.size:,}", event_words.fate(entry))
            for place, text in enumerate(cells):
                item.setText(place, text)
            item.setToolTip(1, tooltip(title))
        self._offer()

    def _chosen(self) -> list[ContextEntry]:
        return [self._entries[at.row()] for at in self._list.selectionModel().selectedRows()]

    def _offer(self) -> None:
        chosen = self._chosen()
        self._restore.setEnabled(any(entry.fate == "dropped" for entry in chosen))
        self._receipt.setEnabled(len(chosen) == 1 and chosen[0].receipt is not None)

    def _show_receipt(self) -> None:
        self._actions.show_receipt.emit(self._chosen()[0].receipt)

    def _restore_chosen(self) -> None:
        numbers = [entry.number for entry in self._chosen()]
        self._actions.bridge.run(partial(_restored, self._event, numbers), self._show)


def _listing(event: Compacted, core: "Core") -> list[ContextEntry]:
    return Manifest(core.host.stores.tasks.database, event.task).listing(event.id)


def _restored(event: Compacted, numbers: list[int], core: "Core") -> list[ContextEntry]:
    from tiller.turn.conversation.dropped_context import restore

    restore(core.host.stores.tasks, core.host.stores.receipts, event.task, numbers)
    return _listing(event, core)
