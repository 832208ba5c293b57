"""The table of receipts, selector calls, approvals or turns, and the columns of each."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from tiller.base.formatting import duration, money, sentence_case
from tiller.decide import receipt_text
from tiller.model.receipt import Receipt, TurnRecord
from tiller_app.window import statuses
from tiller_app.window.theme import colors
from tiller_app.window.widgets.text import one_line, paint_pill, tooltip

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROW_HEIGHT = 34
NO_PARENT = QModelIndex()


class Column(NamedTuple):
    title: str
    text: Callable[[Any], str]
    width: int = 0  # 0 shares what is left
    is_number: bool = False
    needs: int = 0  # the table's width below which it gives way


def tokens(receipt: Receipt | TurnRecord) -> str:
    counts = {"in": receipt.input_tokens, "out": receipt.output_tokens}
    known = [f"{count:,} {way}" for way, count in counts.items() if count is not None]
    return ", ".join(known) or "unknown"


def _time(receipt: Receipt) -> str:
    time = datetime.fromisoformat(receipt.time).astimezone()
    is_today = time.date() == datetime.now().date()
    return f"{time:%H:%M:%S}" if is_today else f"{time:%b} {time.day} {time:%H:%M}"


def _family(receipt: Receipt) -> str:
    return sentence_case(receipt.family)


def _model(receipt: Receipt) -> str:
    return (receipt.model or receipt.backend or "–") + (" (cached)" if receipt.cached else "")


TIME = Column("Time", _time, 102)
STATUS = Column("Status", lambda receipt: statuses.of_decision(receipt)[0], 120)
TASK = Column("Task", lambda entry: entry.task or "–", 170, needs=900)  # shown by its title

CHANGES = [
    TIME._replace(needs=760),
    TASK._replace(width=190, needs=0),
    Column("Decision", lambda r: f"{_family(r)}: {receipt_text.label(r, r.applied)}", 190),
    Column("Why", receipt_text.story),
]
RECEIPTS = [
    TIME._replace(needs=500),
    Column("Decision", _family, 144),
    STATUS,
    Column("What the host did", receipt_text.action),
    TASK,
    Column("Outcome", receipt_text.outcome, needs=660),
    Column("Took", receipt_text.latency, 68, is_number=True, needs=740),
]
LEDGER = [
    TIME._replace(needs=560),
    Column("Purpose", _family, 144),
    Column("Model", _model),
    STATUS,
    Column("Took", receipt_text.latency, 62, is_number=True, needs=660),
    Column("Request id", lambda receipt: receipt.request_id or "–", needs=980),
    Column("Tokens", tokens, 108, is_number=True, needs=780),
    Column("Cost", lambda receipt: money(receipt.cost), 86, is_number=True),
]
APPROVALS = [
    TIME,
    Column("Call", lambda approval: sentence_case(approval.kind), 96),
    Column("Why", lambda approval: approval.reason),
    Column("Who", lambda approval: receipt_text.who(approval.approver), 120, needs=560),
    Column("Answer", lambda approval: receipt_text.ANSWERS[approval.answer], 150),
    Column("Wait", lambda approval: duration(approval.wait_seconds, "–"), 70, True, 640),
    TASK,
]
TURNS = [
    TIME,
    Column("Route", lambda turn: turn.route or "–"),
    Column("Ending", lambda turn: sentence_case(turn.status), 124),
    Column("Took", lambda turn: duration(turn.seconds), 80, True, 500),
    Column("Tokens", tokens, 170, True, 720),
    Column("Cost", lambda turn: money(turn.cost, estimated=turn.cost_estimated), 86, True),
    TASK,
]


class ReceiptTable(QTableView):
    chosen = Signal(str)  # by the user

    def __init__(self) -> None:
        super().__init__()
        self.rows = _Rows(self)
        self._is_restoring = False
        self.setModel(self.rows)
        self.setItemDelegate(_Cell(self.rows))
        self.setAccessibleName("Receipts")
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.horizontalHeader().setSectionsClickable(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.selectionModel().selectionChanged.connect(self._announce)
        self._fit_columns()

    @property
    def ids(self) -> list[str]:
        return [receipt.id for receipt in self.rows.receipts]

    def fill(self, receipts: list[Any], columns: list[Column], selected: str | None) -> None:
        bar = self.verticalScrollBar()
        top_row, offset = divmod(bar.value(), ROW_HEIGHT)
        top = self.ids[top_row] if bar.value() and top_row < len(self.ids) else None
        self.rows.replace(receipts, columns)
        self._fit_columns()
        self.select(selected)
        self.updateGeometries()
        bar.setValue(self.ids.index(top) * ROW_HEIGHT + offset if top in self.ids else 0)

    def select(self, id: str | None) -> None:
        self._is_restoring = True
        if id in self.ids:
            self.selectRow(self.ids.index(id))
        else:
            self.clearSelection()
        self._is_restoring = False

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def _fit_columns(self) -> None:
        header, mode = self.horizontalHeader(), QHeaderView.ResizeMode
        for number, column in enumerate(self.rows.columns):
            header.setSectionHidden(number, self.width() < column.needs)
            header.setSectionResizeMode(number, mode.Fixed if column.width else mode.Stretch)
            if column.width:
                header.resizeSection(number, min(column.width, max(self.width() // 3, 130)))

    def _announce(self) -> None:
        if not self._is_restoring and (rows := self.selectionModel().selectedRows()):
            self.chosen.emit(self.ids[rows[0].row()])


class _Rows(QAbstractTableModel):
    receipts: list[Any] = []
    titles: dict[str, str] = {}
    columns = CHANGES

    def replace(self, receipts: list[Any], columns: list[Column]) -> None:
        self.beginResetModel()
        self.receipts, self.columns = receipts, columns
        self.endResetModel()

    def rowCount(self, parent: Index = NO_PARENT) -> int:
        return len(self.receipts)

    def columnCount(self, parent: Index = NO_PARENT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        column, entry = self.columns[index.column()], self.receipts[index.row()]
        text = column.text(entry)
        if column.title == TASK.title and entry.task:
            text = self.titles.get(text, "A deleted task")
        text = one_line(text)
        return tooltip(text) if role == Role.ToolTipRole else text

    def headerData(self, section: int, way: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if way == Qt.Orientation.Vertical or section >= len(self.columns):
            return None
        if role == Role.TextAlignmentRole:
            return _alignment(self.columns[section])
        return self.columns[section].title if role == Role.DisplayRole else None


class _Cell(QStyledItemDelegate):
    def __init__(self, rows: _Rows) -> None:
        super().__init__(rows)
        self._rows = rows

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        column, area, c = self._rows.columns[index.column()], option.rect, colors()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(area, QColor(c.selected))
            if area.x() == 0 and option.widget.hasFocus():
                painter.fillRect(area.x(), area.y(), 2, area.height(), QColor(c.accent))
        painter.fillRect(area.x(), area.bottom(), area.width(), 1, QColor(c.border))
        inner, text = area.adjusted(8, 0, -8, 0), index.data()
        if column is STATUS:
            paint_pill(painter, inner, *statuses.of_decision(self._rows.receipts[index.row()]))
            return
        painter.setPen(QColor(c.muted if column.is_number or index.column() == 0 else c.text))
        shown = option.fontMetrics.elidedText(text, Qt.TextElideMode.ElideRight, inner.width() + 4)
        painter.drawText(inner, _alignment(column) | Qt.TextFlag.TextDontClip, shown)


def _alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.is_number else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter
