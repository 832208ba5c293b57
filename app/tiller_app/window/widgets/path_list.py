"""A list of files and folders. It is a table, the one Qt view that never visits every row."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QKeyEvent, QPainter
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from tiller_app.window.icons import icon
from tiller_app.window.theme import colors, font
from tiller_app.window.widgets.text import one_line, tooltip

Index = QModelIndex | QPersistentModelIndex

ROW_HEIGHT, INDENT, ICON = 26, 12, 14
_ROOT = QModelIndex()


class PathLine(NamedTuple):
    path: str
    label: str
    depth: int = 0
    picture: str = ""  # before the label
    ink: str = "text"
    notes: Sequence[tuple[str, str]] = ()  # words at the right, each with its colour
    badge: str = ""  # an icon at the right


class _Model(QAbstractTableModel):
    lines: Sequence[PathLine] = ()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.lines)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 1

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        line = self.lines[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return " ".join([line.label, *(words for words, _ in line.notes)])
        return tooltip(line.path) if role == Qt.ItemDataRole.ToolTipRole else None


class _Delegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        view = self.parent()
        assert isinstance(view, PathList)
        line, c = view.lines[index.row()], colors()
        area = option.rect.adjusted(6, 0, -6, 0)
        is_current = index.row() == view.currentIndex().row()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if is_current or option.state & QStyle.StateFlag.State_MouseOver:
            painter.setPen(
                QColor(c.accent) if is_current and view.hasFocus() else Qt.PenStyle.NoPen
            )
            painter.setBrush(QColor(c.selected if is_current else c.hover))
            painter.drawRoundedRect(area.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        area.adjust(min(8 + INDENT * line.depth, area.width() // 2), 0, -8, 0)
        top, centred = area.center().y() - ICON // 2 + 1, Qt.AlignmentFlag.AlignVCenter
        if line.picture:
            icon(line.picture).paint(painter, QRect(area.left() - 2, top, ICON, ICON))
            area.setLeft(area.left() + ICON + 3)
        if line.badge:
            icon(line.badge).paint(painter, QRect(area.right() - ICON, top, ICON, ICON))
            area.setRight(area.right() - ICON - 6)
        painter.setFont(font(12))
        for words, ink in reversed(line.notes):
            painter.setPen(QColor(getattr(c, ink)))
            drawn = painter.drawText(area, centred | Qt.AlignmentFlag.AlignRight, words)
            area.setRight(drawn.left() - 6)
        painter.setFont(font(13 if line.path else 12))
        painter.setPen(QColor(getattr(c, line.ink)))
        cut = Qt.TextElideMode.ElideMiddle if line.path else Qt.TextElideMode.ElideLeft
        shown = painter.fontMetrics().elidedText(one_line(line.label), cut, area.width())
        painter.drawText(area, centred, shown)
        painter.restore()


class PathList(QTableView):
    """A line with no path is a heading."""

    chosen = Signal(str)  # by a click or Return

    def __init__(self, name: str) -> None:
        super().__init__()
        self._model = _Model(self)
        self._places: dict[str, int] = {}
        self.setAccessibleName(name)
        self.setModel(self._model)
        self.setItemDelegate(_Delegate(self))
        self.setShowGrid(False)
        self.setMouseTracking(True)
        self.setTabKeyNavigation(False)
        self.setMinimumWidth(120)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.clicked.connect(self._choose)

    @property
    def lines(self) -> Sequence[PathLine]:
        return self._model.lines

    @property
    def current(self) -> str:
        index = self.currentIndex()
        return self.lines[index.row()].path if index.isValid() else ""

    def show_lines(self, lines: Sequence[PathLine]) -> None:
        """The current line and the view's place stay."""
        if lines == self.lines:
            return
        current, place = self.current, self.verticalScrollBar().value()
        self._model.beginResetModel()
        self._model.lines = lines
        self._places = {line.path: row for row, line in enumerate(lines)}
        self._model.endResetModel()
        self.updateGeometries()
        self.mark(current)
        self.verticalScrollBar().setValue(place)

    def mark(self, path: str) -> None:
        if path and path in self._places:
            self.setCurrentIndex(self._model.index(self._places[path], 0))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose()
        else:
            super().keyPressEvent(event)

    def _choose(self) -> None:
        if self.current:
            self.chosen.emit(self.current)
