"""The Decisions page, with its check of the record and its Export menu."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QFileDialog, QMenu, QSplitter, QWidget

from tiller.base.formatting import counted, money
from tiller.errors import TillerError
from tiller.host.record import ChainReport, Count, Page, ReceiptDetail, total
from tiller.model.receipt import Kind, ReceiptFilter
from tiller.record.export import Format
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Note, Ordered
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.receipts.filters import Behind, Filters
from tiller_app.window.pages.receipts.pane import ReceiptPane
from tiller_app.window.pages.receipts.table import (
    APPROVALS,
    CHANGES,
    LEDGER,
    RECEIPTS,
    TURNS,
    Column,
    ReceiptTable,
)
from tiller_app.window.widgets.buttons import Button, MenuButton, Segmented, add_action
from tiller_app.window.widgets.dialogs import inform
from tiller_app.window.widgets.layouts import STRETCH, Header, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill, tooltip

LIST_WIDTH = 580
PANE_WIDTH = 390
HEIGHT_WITH_TILES = 760  # while the receipt is below the list
NOTHING_YET = "No decisions yet.\nEach one leaves a receipt here: what was offered, and who chose."
NO_CHANGE = "No decision has changed anything yet.\nThe routine ones are under Receipts."
VIEWS: dict[str, tuple[str, Kind, list[Column]]] = {
    "changed": ("What changed", "receipt", CHANGES),
    "receipt": ("Receipts", "receipt", RECEIPTS),
    "ledger": ("Selector usage", "receipt", LEDGER),
    "approval": ("Approvals", "approval", APPROVALS),
    "turn": ("Turns", "turn", TURNS),
}
FORMATS: dict[Format, str] = {
    "html": "Report in plain words (HTML)…",
    "csv": "Spreadsheet (CSV)…",
    "jsonl": "JSON lines…",
}


class DecisionsPage(Ordered):
    task_requested = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._starts: list[str] = []  # of the pages after the first, up to the one on show
        self._older: str | None = None
        self._selected: str | None = None
        self._sought: str | None = None  # a receipt to bring into sight
        self._build()
        live = partial(LiveQuery, self, bridge)
        self._page = live(self._ask_for_page, self._show_page)
        self._counts = live(self._ask_for_counts, self._show_counts)
        self._detail = live(self._ask_for_detail, self._show_detail)
        self._choices = live(
            partial(bridge.call, bridge.host.record.filter_choices), self.filters.scope.show_choices
        )
        for each in (self._page, self._counts, self.mark.latest, self._detail, self._choices):
            bridge.record_changed.connect(each.soon)
        for each in (self._detail, self._choices):  # they name tasks and projects
            bridge.tasks_changed.connect(each.soon)
        bridge.policy_changed.connect(self._detail.soon)  # it may be kept as a scenario

    def show_receipt(self, id: str) -> None:
        self._selected = id
        self._detail.now()
        if id in self.table.ids:
            self.table.select(id)
        else:
            self._sought = id
            self._set_view("receipt")
            self.filters.reset()

    def show_behind(self, behind: Behind) -> None:
        self._selected = None
        self.pane.hide()
        self._set_view(behind.kind)
        self.filters.reset(behind)

    def showEvent(self, event: QShowEvent) -> None:
        self._arrange()
        if not event.spontaneous():
            self.table.setFocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _build(self) -> None:
        self.mark = ChainStatus(self, self._bridge)
        self._kind: Kind = "receipt"
        self.export = ExportButton(self._bridge, self._exported)
        self.view = Segmented("View", {name: view[0] for name, view in VIEWS.items()})
        self.filters, self.table, self.pane = Filters(), ReceiptTable(), ReceiptPane(self._bridge)
        self._empty = Label("", "muted", wrap=True)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        column(self._empty, on=self.table.viewport(), margins=20)
        self.total = ElidedLabel("", "small")
        self._newer_button = Button("Newer", lambda: self._turn_to(self._starts[:-1]), "link")
        self._older_button = Button("Older", self._turn_to_older, "link")
        column(
            Header(Label("Decisions", "title"), self.mark, STRETCH, self.export),
            row(self.mark.damage, margins=(20, 0, 20, 0)),
            row(self.view, STRETCH, margins=(20, 12, 20, 0)),
            self.filters,
            row(self.table, margins=(12, 0, 12, 0)),
            row(
                self.total, STRETCH, self._newer_button, self._older_button, margins=(20, 8, 20, 8)
            ),
            on=(listing := QWidget()),
            spacing=0,
        )
        self.mark.damage.setContentsMargins(0, 12, 0, 0)
        self._splitter = QSplitter(childrenCollapsible=False, handleWidth=1)
        self._splitter.addWidget(listing)
        self._splitter.addWidget(self.pane)
        self._splitter.setStretchFactor(0, 1)
        self._arrangement: object = None
        self.pane.hide()
        self.setMinimumWidth(1)  # else the pane, while it is beside, could never move below
        row(self._splitter, on=self)
        self.view.chosen.connect(self._change_view)
        self.filters.changed.connect(self._refilter)
        self.table.chosen.connect(self._choose)
        self.pane.task_requested.connect(self.task_requested)
        self.pane.raw_switch.toggled.connect(self._arrange)

    def _arrange(self) -> None:
        """The receipt stands beside the list where both fit, and below it otherwise."""
        pane = PANE_WIDTH * (2 if self.pane.raw_switch.isChecked() else 1)
        fits = self.width() >= LIST_WIDTH + pane
        has_room = fits or self.pane.isHidden() or self.height() >= HEIGHT_WITH_TILES
        self.filters.show_tiles(has_room and self.view.value in ("receipt", "ledger"))
        # A splitter gives a hidden pane no size.
        if self.pane.isVisible() and (fits, pane) != self._arrangement:
            self._arrangement = (fits, pane)
            way = Qt.Orientation.Horizontal if fits else Qt.Orientation.Vertical
            self._splitter.setOrientation(way)
            below = self.height() * (5 if pane > PANE_WIDTH else 4) // 9
            whole, part = (self.width(), pane) if fits else (self.height(), below)
            self._splitter.setSizes([whole - part, part])

    def _set_view(self, name: str) -> None:
        self.view.set_value(name)
        self._kind = VIEWS[name][1]
        self.filters.scope.family.setVisible(self._kind == "receipt")
        self.pane.setVisible(self._kind == "receipt" and self._selected is not None)

    def _change_view(self, name: str) -> None:
        before = self._kind
        self._set_view(name)
        if self._kind == before and name != "changed":
            self._refilter()
        else:
            self.filters.forget_for_another_kind()

    def _wanted(self) -> ReceiptFilter:
        wanted = self.filters.wanted()
        wanted.asked |= self.view.value == "ledger"
        wanted.changed = self.view.value == "changed"
        return wanted

    def _exported(self) -> tuple[Kind, ReceiptFilter]:
        """An export is for an audit, so the opening view does not narrow it."""
        return self._kind, replace(self._wanted(), changed=False)

    def _ask_for_page(self) -> Call[Page]:
        bridge, start = self._bridge, self._starts[-1] if self._starts else None
        return bridge.call(bridge.host.record.page, self._kind, self._wanted(), start)

    def _ask_for_counts(self) -> Call[list[Count]]:
        bridge = self._bridge
        return bridge.call(bridge.host.record.counts_by_status, self._kind, self._wanted())

    def _ask_for_detail(self) -> Call[ReceiptDetail] | None:
        bridge, id = self._bridge, self._selected
        return bridge.call(bridge.host.record.detail, id) if id else None

    def _refilter(self) -> None:
        self.total.setText("")  # or it would count the earlier rows for a moment
        self._turn_to([])
        self._counts.now()
        self._arrange()

    def _turn_to(self, starts: list[str]) -> None:
        self._starts = starts
        self.table.scrollToTop()
        self._page.now()

    def _turn_to_older(self) -> None:
        if self._older and self._older not in self._starts:
            self._turn_to([*self._starts, self._older])

    def _choose(self, id: str) -> None:
        if self._kind == "receipt":
            self._selected = id
            self._detail.now()

    def _show_page(self, page: Page) -> None:
        self._older = page.older
        if self._selected is None and page.entries:
            self._choose(page.entries[0].id)
        self.table.rows.titles = page.titles
        self.table.fill(page.entries, VIEWS[self.view.value][2], self._selected)
        is_filtered = self._wanted().given().keys() - {"changed"} or self._kind != "receipt"
        nothing = NO_CHANGE if self.view.value == "changed" else NOTHING_YET
        self._empty.setText(f"No {self._kind} matches." if is_filtered else nothing)
        self._empty.setVisible(not page.entries)
        for button, leads_on in (
            (self._newer_button, self._starts),
            (self._older_button, page.older),
        ):
            button.setVisible(bool(self._starts or page.older))
            button.setEnabled(bool(leads_on))
        sought, self._sought = self._sought, None
        if sought in self.table.ids:
            self.table.scrollTo(self.table.currentIndex())
        elif sought and page.older:
            self._turn_to([sought])

    def _show_counts(self, counts: list[Count]) -> None:
        self.filters.show_counts(counts)
        wanted, is_ledger = self._wanted(), self.view.value == "ledger"
        counts = [each for each in counts if wanted.source in (None, each.source)]
        shown = total([each for each in counts if wanted.status in (None, each.status)])
        noun = "call" if is_ledger else self._kind
        parts = [counted(shown.count, noun)]
        if is_ledger and shown.count:
            parts.append(f"reported cost {money(shown.known_cost)}")
            if shown.uncosted:
                parts.append(f"{shown.uncosted:,} answered with no cost reported")
        self.total.setText(" · ".join(parts))

    def _show_detail(self, detail: ReceiptDetail) -> None:
        if self._selected and self._kind == "receipt":
            self.pane.show_detail(detail)
            self.pane.show()
            self._arrange()


class ChainStatus(Pill):
    """Says whether the latest entries of the record hold, and checks all of them on a click."""

    def __init__(self, page: QWidget, bridge: Bridge) -> None:
        super().__init__("Checking the record…", on_click=self._check_all)
        self.damage = Note()
        self._bridge = bridge
        self._whole: ChainReport | TillerError | None = None  # what the last click found
        self._is_checking = False
        self.latest = LiveQuery(
            page,
            bridge,
            lambda: bridge.call(bridge.host.record.verify_in_background, quick=True),
            self._show,
            self._show,
            rest=10,
        )

    def _check_all(self) -> None:
        def done(report: ChainReport | TillerError) -> None:
            self._is_checking, self._whole = False, report
            self._show(report)

        if not self._is_checking:
            self._is_checking = True
            self.set("Checking the record…", "neutral")
            verify = self._bridge.host.record.verify_in_background
            self._bridge.call(verify, quick=False).then(done, done, owner=self)

    def _show(self, report: ChainReport | TillerError) -> None:
        if self._is_checking:
            return
        if isinstance(report, TillerError):
            self.set("Record not checked", "warning")
            self.damage.say(str(report), "bad")
            return
        whole = self._whole if report.unchecked and isinstance(self._whole, ChainReport) else None
        if problem := report.problem or (whole and whole.problem):
            self.set("Record broken", "bad")
            self.damage.say(f"{problem} Nothing from there on can be relied on.", "bad")
        else:
            self.set(
                "Latest entries intact" if report.unchecked and not whole else "Record intact",
                "good",
            )
            self.damage.say("")
        self.setToolTip(tooltip(f"{problem or report.in_words()} Click to check all of it."))


class ExportButton(MenuButton):
    def __init__(self, bridge: Bridge, shown: Callable[[], tuple[Kind, ReceiptFilter]]) -> None:
        super().__init__("Export", self._list)
        self._bridge, self._shown = bridge, shown

    def _list(self, menu: QMenu) -> None:
        for format, label in FORMATS.items():
            add_action(menu, label, partial(self._ask_where, format))

    def _ask_where(self, format: Format) -> None:
        dialog = QFileDialog(self, "Export", str(Path.home()), f"*.{format}")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(format)
        what = "record" if format == "html" else f"{self._shown()[0]}s"
        dialog.selectFile(f"tiller-{what}-{date.today()}.{format}")
        dialog.fileSelected.connect(lambda file: self.save(format, Path(file)))
        dialog.open()

    def save(self, format: Format, path: Path) -> None:
        kind, wanted = self._shown()

        def done(result: ChainReport | TillerError) -> None:
            self.setEnabled(True)
            self.setText("Export")
            if isinstance(result, TillerError):
                self._bridge.error.emit(str(result))
                return
            said = "It has only what the filters match. " if wanted.given() else ""
            said += f"The record is broken. {result.problem} " if result.problem else ""
            said += "Keep the head of the chain elsewhere, to check the record against it later:"
            inform(self, f"Exported {path.name}", f"{said}\n\n{result.head or 'none'}")

        self.setEnabled(False)
        self.setText("Exporting…")
        export = self._bridge.host.record.export_file
        self._bridge.call(export, format, path, wanted, kind).then(done, done, owner=self)
