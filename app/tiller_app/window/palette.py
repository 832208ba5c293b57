"""Every command and every task, found by typing."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QAction, QColor, QKeyEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from tiller.model.task import Task
from tiller_app.window.commands import keys_of
from tiller_app.window.sidebar.task_list import project_name
from tiller_app.window.theme import colors
from tiller_app.window.widgets.layouts import column
from tiller_app.window.widgets.text import Label, one_line

WIDTH, HEIGHT, ROW_HEIGHT = 560, 400, 28
MAX_SHOWN = 60
_MOVES = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class Entry(NamedTuple):
    title: str
    hint: str
    run: Callable[[], object]


def entries(
    commands: Mapping[str, QAction], tasks: Iterable[Task], open_task: Callable[[str], None]
) -> list[Entry]:
    usable = {id: action for id, action in commands.items() if action.isEnabled()}
    del usable["palette"]
    return [Entry(action.text(), keys_of(id), action.trigger) for id, action in usable.items()] + [
        Entry(task.title, one_line(project_name(task.project), 30), partial(open_task, task.id))
        for task in tasks
        if not (task.archived or task.parent)
    ]


def matching(entries: Iterable[Entry], typed: str) -> list[Entry]:
    """Those that begin so, then those with every word, then those with these initials."""
    words = typed.casefold().split()

    def rank(entry: Entry) -> int | None:
        title = entry.title.casefold()
        if title.startswith(" ".join(words)):
            return 0
        if all(word in f"{title} {entry.hint.casefold()}" for word in words):
            return 1
        return 2 if "".join(word[0] for word in title.split()).startswith("".join(words)) else None

    ranked = [(place, entry) for entry in entries if (place := rank(entry)) is not None]
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


class Palette(QFrame):
    PROMPT, NOTHING = "Type a command or a task", "No command or task matches."
    NAMES = ("Command or task", "Commands and tasks")  # of the box and the list

    def __init__(self, window: QWidget, entries: list[Entry]) -> None:
        super().__init__(window, Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setProperty("part", "palette")
        self._entries = self.shown = entries
        self.box = QLineEdit(placeholderText=self.PROMPT)
        self.box.setAccessibleName(self.NAMES[0])
        self._nothing = Label(self.NOTHING, "muted")
        self._list = QTreeWidget(columnCount=2)
        self._list.setHeaderHidden(True)
        self._list.setRootIsDecorated(False)
        self._list.setAccessibleName(self.NAMES[1])
        self._list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._list.header().setStretchLastSection(False)
        self._list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self._list.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        column(self.box, self._nothing, self._list, on=self, margins=10)
        self.box.textChanged.connect(self._fill)
        self._list.clicked.connect(self._run)
        self._nothing.hide()
        self._fill()
        self.resize(WIDTH, HEIGHT)
        self.move(window.mapToGlobal(QPoint((window.width() - WIDTH) // 2, 60)))
        self.show()
        self.box.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _MOVES:
            self._list.keyPressEvent(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._run()
        else:
            super().keyPressEvent(event)

    def _fill(self) -> None:
        self._show(matching(self._entries, self.box.text())[:MAX_SHOWN])

    def _show(self, entries: list[Entry]) -> None:
        self.shown = entries
        self._list.clear()
        for entry in self.shown:
            item = QTreeWidgetItem(self._list, [entry.title, entry.hint])
            item.setSizeHint(0, QSize(0, ROW_HEIGHT))
            item.setForeground(1, QColor(colors().muted))
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._list.setCurrentIndex(self._list.model().index(0, 0))
        self._nothing.setVisible(not self.shown)

    def _run(self) -> None:
        if self._list.currentIndex().isValid():
            self.close()
            self.shown[self._list.currentIndex().row()].run()
