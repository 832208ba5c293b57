"""Cards for what Tiller does in a turn: checks, usage limits, lanes and compaction."""

from functools import partial

from PySide6.QtCore import QMargins
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from tiller.base.formatting import sentence_case
from tiller.model.events import CheckRun, Compacted, Lane, Limited
from tiller.model.lanes import CHOOSERS, FINISHED
from tiller.model.task import ContextEntry
from tiller_app import wording
from tiller_app.window import statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import Folded, FoldLine, marked
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Piece, cut
from tiller_app.window.rows.markdown import Splitter
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill, one_line, tooltip

_CHECK_MARKS = {
    "running": ("loader-circle", "accent"),
    "passed": ("check", "good"),
    "failed": ("x", "bad"),
    "failed_before": ("x", "warning"),
    "cannot_run": ("triangle-alert", "warning"),
    "cancelled": ("square", "muted"),
}
INSET = 6  # aligns a label with the text of a FoldLine
SHOWN_ROWS = 9
ROW_HEIGHT = 24
HEADER_HEIGHT = 30
SIZE_COLUMN = 2
ROOM_FOR_SIZES = 540
HINT = "Select entries to restore. They reach the agent at its next step."


class CheckRow(Folded):
    """The command and how it ended. It opens on the output."""

    def __init__(self, entry: Entry[CheckRun], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry, self._status = entry, entry.event.status
        if caveat := wording.changed_tests(entry.event):
            words = Label(visible(caveat), "small", wrap=True, selectable=True)
            self._column.addLayout(marked("triangle-alert", "warning", words))
        actions.stopwatch.ticked.connect(self._show_time)
        self.refresh()

    def refresh(self) -> bool:
        check = self._entry.event
        self.line.picture = _CHECK_MARKS[check.status]
        remark = wording.check_remark(check, self._entry.after)
        self.line.describe("", visible(check.command), remark=remark)
        self.line.setToolTip("The project’s check. Click for its output.")
        self._show_time()
        if self._entry.is_open:
            output = wording.TERMINAL_COLOR.sub("", check.output) or "No output."
            self._show(cut(output, "plain"), follows=True)
        return check.status == self._status

    def _show_time(self) -> None:
        taken = self._actions.stopwatch.reading(self._entry.event.id)
        self.line.set_notes([(taken, "accent")] if taken and self._status == "running" else [])


class LimitCard(Row):
    def __init__(self, entry: Entry[Limited], actions: ChatActions) -> None:
        super().__init__()
        limit = entry.event
        may_go_on = limit.offer and not limit.moving and entry.is_current
        words = Label(wording.usage_limit(limit), wrap=True)
        head = marked("hourglass", "warning", words)
        if not may_go_on:
            words.set_role("muted")
            column(head, on=self)
            return
        column(card := Card(head, tone="warning"), on=self)
        if not limit.reset:
            add(card.body, Label("It did not say when the limit resets.", "small", wrap=True))
        if not actions.is_read_only:
            name = one_line(limit.offer_label or "", 40)
            take = Button(
                f"Hand over to {name}", partial(actions.hand_over.emit, limit.offer), "primary"
            )
            about = "It gets your last prompt, the conversation, the plan and the changes so far."
            catch = f" {name} {limit.offer_catch}." if limit.offer_catch else ""
            add(card.body, row(take, STRETCH), Label(about + catch, "small", wrap=True))


class LaneCard(Row):
    def __init__(self, entry: Entry[Lane], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions, lane = entry, actions, entry.event
        self._state, self._about = Pill(""), ElidedLabel(role="small")
        self._trouble = Label(role="warning", wrap=True, selectable=True)
        self._trouble.setContentsMargins(INSET, 4, 0, 4)
        self._report = _Report(entry, actions)
        self._stop = Button("Stop", partial(actions.stop_lane.emit, lane.id), "link")
        receipt = Button("Why", partial(actions.show_receipt.emit, lane.receipt), "link")
        whole = Button("Open", partial(actions.open_task.emit, lane.id), "link")
        for button in (self._stop, receipt, whole):
            button.setAccessibleName(f"{button.text()}: {lane.title}")
        name = Label(visible(f"{lane.number}. {lane.role}"), "strong")
        repeats_role = lane.part.casefold().removeprefix("the ") == lane.role.casefold()
        part = ElidedLabel("" if repeats_role else visible(lane.part), "muted")
        card = Card(
            row(self._state, name, part, STRETCH, self._stop, whole, spacing=8),
            self._report,
            self._trouble,
            row(self._about, receipt, STRETCH, spacing=2, margins=(INSET, 0, 0, 0)),
        )
        card.body.setSpacing(1)
        card.body.setContentsMargins(14, 10, 14, 9)
        column(card, on=self)
        self.refresh()

    def refresh(self) -> bool:
        lane = self._entry.event
        self._state.set(*statuses.OF_WORK[lane.status])
        facts = [lane.route, f"role chosen by {CHOOSERS[lane.chooser]}"]
        if lane.files and lane.status in FINISHED:
            facts.append(wording.files_changed(len(lane.files)))
        about = " · ".join(filter(None, facts))
        self._about.setText(f"{about if lane.route else sentence_case(about)} ·")
        self._stop.setVisible(lane.is_active and not self._actions.is_read_only)
        self._trouble.setText(trouble := visible(wording.lane_problem(lane)))
        self._trouble.setHidden(not trouble)
        self._report.refresh()
        self._report.setHidden(not (lane.answer or lane.is_active))
        return True


class _Report(Folded):
    """The lane's report, or what the lane is doing until it has one."""

    def __init__(self, entry: Entry[Lane], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry = entry

    def refresh(self) -> bool:
        lane, is_open = self._entry.event, self._entry.is_open
        self.line.is_open = is_open if lane.answer else None
        self.line.setEnabled(bool(lane.answer))
        first = lane.answer.partition("\n")[0].lstrip("#*-> ").replace("**", "").replace("`", "")
        said = "Report" if is_open else f"Report: {first}"
        words, ink = (said, "text") if lane.answer else (lane.doing or "Starting…", "muted")
        self.line.describe(visible(words), ink=ink)
        if is_open and lane.answer:
            pieces: list[Piece] = []
            (splitter := Splitter(pieces.append)).feed(lane.answer)
            splitter.finish()
            self._show(pieces).padding = QMargins(10, 8, 10, 8)
        return True


class CompactionCard(Row):
    def __init__(self, entry: Entry[Compacted], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions = entry, actions
        self._line = FoldLine(self._toggle)
        self._line.describe(wording.describe(entry.event).rstrip("."), ink="muted")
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
        self._read()

    def _read(self) -> None:
        bridge, event = self._actions.bridge, self._event
        bridge.call(bridge.host.tasks.context, event.task, event.id).then(self._show)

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
            cells = (str(entry.number), title, f"{entry.size:,}", wording.context_fate(entry))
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
        bridge = self._actions.bridge
        bridge.call(bridge.host.tasks.restore_context, self._event.task, numbers).then(
            lambda _: self._read(), owner=self
        )
