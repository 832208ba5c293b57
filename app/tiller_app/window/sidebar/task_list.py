"""The sidebar's list of projects and their tasks."""

from collections.abc import Container, Iterable, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import PurePath
from typing import Any, NamedTuple

from PySide6.QtCore import (
    QAbstractListModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QRectF,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QFontMetrics, QKeyEvent, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from tiller.base.formatting import counted
from tiller.model.landing import Landing
from tiller.model.task import ACTIVE, Glance, Task
from tiller_app.window.icons import icon
from tiller_app.window.theme import colors, font
from tiller_app.window.widgets.text import one_line, tooltip

Index = QModelIndex | QPersistentModelIndex


_IDENTITY = attrgetter("project", "task", "session")
_DOTS = {"neutral": "faint", "warning": "attention_dot"}  # other tones are their own colour
_ICONS = {
    "neutral": "circle-dashed",
    "accent": "loader-circle",
    "good": "check",
    "warning": "circle-alert",
    "bad": "x",
}
_WAITS = {
    "proposal": "A plan waits for you",
    "question": "A question waits for you",
    "permission": "Needs your permission",
}


class Line(NamedTuple):
    """A project's heading, a task, or a session that an agent keeps itself."""

    project: str
    title: str
    task: str = ""
    detail: str = ""
    dot: str = "muted"  # the icon's colour
    is_unread: bool = False
    session: tuple[str, str] | None = None  # the agent, and its id for it
    icon: str = "terminal"

    @property
    def is_heading(self) -> bool:
        return not (self.task or self.session)


def project_name(workspace: str) -> str:
    return PurePath(workspace).name or workspace


class Lines:
    """It words only the tasks that have changed. Make a new one when their ages have."""

    def __init__(self, route_names: Mapping[str, str]) -> None:
        self.route_names = route_names
        self._worded: dict[str, tuple[tuple[Task, Glance | None], Line]] = {}

    def of(
        self,
        tasks: Iterable[Task],
        snippets: Mapping[str, str],
        unread: Container[str],
        limited: Container[str],
        sessions: Iterable[Line] = (),
        landings: Mapping[str, Landing] = {},
        glances: Mapping[str, Glance] = {},
    ) -> list[Line]:
        projects: dict[str, list[Line]] = {}
        for task in tasks:
            known, facts = self._worded.get(task.id), (task, glances.get(task.id))
            if known is None or known[0] != facts:
                line = self._word(task, facts[1] or Glance(), task.id in limited)
                known = self._worded[task.id] = (facts, line)
            line = known[1]
            if task.id in landings and task.status in ("done", "new", "cancelled"):
                line = _with_landing(line, landings[task.id])
            if (snippet := snippets.get(task.id)) or task.id in unread:
                line = line._replace(detail=snippet or line.detail, is_unread=task.id in unread)
            if task.project not in projects:
                projects[task.project] = [Line(task.project, project_name(task.project))]
            projects[task.project].append(line)
        for line in sessions:
            heading = Line(line.project, project_name(line.project))
            projects.setdefault(line.project, [heading]).append(line)
        return [line for lines in projects.values() for line in lines]

    def _word(self, task: Task, glance: Glance, is_limited: bool) -> Line:
        from tiller_app.window import statuses  # the first screen has no tasks yet

        state, tone = statuses.OF_WORK["limited" if is_limited else task.status]
        route = task.route or PurePath(task.contract or "").stem.replace("_", " ")
        agent = route.partition("#")[0].partition("/")[0]
        name = self.route_names.get(route) or self.route_names.get(agent, route)
        has_plan = task.status == "done" and glance.request == "proposal"
        when = "" if task.status in ACTIVE else _age(task.updated)
        if has_plan or (task.status == "waiting" and glance.request):
            state, tone, when = _WAITS[glance.request], "warning", ""
        elif task.status == "running":
            state, when = name or state, _so_far(glance.began)
        elif task.status == "done":
            state = _verdict(glance) or name
            tone = "warning" if glance.check and not glance.has_passed else tone
            if glance.lines and any(glance.lines):
                when = "+{:,} −{:,}".format(*glance.lines)
            elif glance.files:
                when = counted(glance.files, "file")
        detail = " · ".join(filter(None, ["Archived" if task.archived else state, when]))
        ink = _DOTS.get(tone, tone)
        return Line(task.project, task.title, task.id, detail, ink, icon=_ICONS[tone])


def _verdict(glance: Glance) -> str:
    if "test" in glance.check:
        return "Tests pass" if glance.has_passed else "Tests fail"
    return glance.check and ("Check passes" if glance.has_passed else "Check fails")


def _with_landing(line: Line, landing: Landing) -> Line:
    if landing.is_merged or (landing.pull and landing.pull.state == "merged"):
        return line._replace(detail=landing.summary, icon="git-merge", dot="keyword")
    if not (pull := landing.pull):
        return line
    ink = {"failed": "bad", "pending": "warning"}.get(pull.checks or "", "good")
    ink = "muted" if pull.state == "closed" else "bad" if pull.has_conflicts else ink
    return line._replace(detail=pull.summary, icon="git-pull-request", dot=ink)


class TaskList(QListView):
    chosen = Signal(object)  # a Line
    deletion_asked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self.open_task = ""
        self._model = _Model(self)
        self.setModel(self._model)
        self.setItemDelegate(_Delegate(self))
        self.setAccessibleName("Tasks")
        self.setMouseTracking(True)
        self.setLayoutMode(QListView.LayoutMode.Batched)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.clicked.connect(lambda index: self.chosen.emit(self.lines[index.row()]))

    def show_lines(self, lines: list[Line]) -> None:
        earlier, self.lines = self.lines, lines
        if list(map(_IDENTITY, earlier)) != list(map(_IDENTITY, lines)):
            current = (
                earlier[self.currentIndex().row()].task if self.currentIndex().isValid() else ""
            )
            self._model.beginResetModel()
            self._model.endResetModel()
            self._make_current(current or self.open_task)
        self.viewport().update()

    def mark_open(self, task: str) -> None:
        self.open_task = task
        self._make_current(task)
        self.viewport().update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        line = self.lines[self.currentIndex().row()] if self.currentIndex().isValid() else None
        if line and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.chosen.emit(line)
        elif line and line.task and event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.deletion_asked.emit(line.task)
        else:
            super().keyPressEvent(event)

    def _make_current(self, task: str) -> None:
        for row, line in enumerate(self.lines):
            if task and line.task == task:
                self.setCurrentIndex(self._model.index(row))


class _Model(QAbstractListModel):
    def __init__(self, view: TaskList) -> None:
        super().__init__(view)
        self._view = view

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self._view.lines)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        line = self._view.lines[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(
                f"Start a task in {line.project}"
                if line.is_heading
                else f"{line.title}\n{line.detail}"
            )
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole):
            unread = ", unread" if line.is_unread else ""
            return f"{line.title}, {line.detail or 'project'}{unread}"
        return None


class _Delegate(QStyledItemDelegate):
    def __init__(self, view: TaskList) -> None:
        super().__init__(view)
        self._view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, 32 if self._view.lines[index.row()].is_heading else 52)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        c, line = colors(), self._view.lines[index.row()]
        area = option.rect.adjusted(0, 6 if line.is_heading else 1, 0, -1)
        is_open = line.task and line.task == self._view.open_task
        is_hovered = option.state & QStyle.StateFlag.State_MouseOver
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(
            QColor(c.accent)
            if option.state & QStyle.StateFlag.State_HasFocus
            else Qt.PenStyle.NoPen
        )
        painter.setBrush(QColor(c.selected if is_open else c.hover if is_hovered else c.side))
        painter.drawRoundedRect(QRectF(area).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        if not line.is_heading:
            painter.setPen(Qt.PenStyle.NoPen)
            icon(line.icon, line.dot).paint(painter, QRect(area.x() + 7, area.y() + 9, 14, 14))
            if line.is_unread:
                painter.setBrush(QColor(c.accent))
                painter.drawEllipse(area.right() - 13, area.y() + 13, 6, 6)
            title = area.adjusted(29, 6, -18 if line.is_unread else -8, -24)
            _write(painter, title, line.title, font(bold=line.is_unread), c.text)
            _write(painter, area.adjusted(29, 26, -8, -6), line.detail, font(12), c.muted)
        else:
            _write(painter, area.adjusted(8, 0, -24, 0), line.title, font(11, bold=True), c.muted)
            if is_hovered:
                icon("plus").paint(painter, QRect(area.right() - 20, area.y() + 5, 14, 14))
        painter.restore()


def _write(painter: QPainter, area: QRect, text: str, face: QFont, color: str) -> None:
    painter.setFont(face)
    painter.setPen(QColor(color))
    shown = QFontMetrics(face).elidedText(one_line(text), Qt.TextElideMode.ElideRight, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, shown)


def _minutes_since(time: str) -> int:
    return int((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds() // 60)


def _so_far(began: str) -> str:
    hours, minutes = divmod(max(_minutes_since(began), 0) if began else 0, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else "working"


def _age(time: str) -> str:
    then, minutes = datetime.fromisoformat(time), _minutes_since(time)
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 24 * 60:
        return f"{minutes // 60} h ago"
    return f"{then.astimezone():%b} {then.astimezone().day}"
