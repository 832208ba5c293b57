"""The Insights page."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from tiller.record.figures import Figure, Section, SectionName
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.charts import Calibration, Chart, Days, Latency, Table
from tiller_app.window.pages.elements import Note, Ordered, Scroller
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.receipts.filters import Behind, Scope
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, Header, add, column, row
from tiller_app.window.widgets.text import Label

TASKS = 50
FIRST_ROWS = 11
SIDE_BY_SIDE = 1080  # the width from which two cards share a line
LINES: list[list[SectionName]] = [
    ["days", "latency"],
    ["deciders"],
    ["decisions"],
    ["calibration", "approvers"],
    ["selector_usage"],
    ["worker_usage"],
    ["routes"],
    ["tasks"],
    ["menu_rules"],
    ["permission_rules"],
]
PLOTS: dict[str, type[Chart]] = {"days": Days, "latency": Latency, "calibration": Calibration}
NOTHING = {
    "calibration": "Too little to say: no pick has been followed by a step or a check.",
    "approvers": "Nobody was asked for approval.",
    "latency": "No selector was asked.",
    "selector_usage": "No selector was asked.",
}


class InsightsPage(Ordered):
    figure_opened = Signal(object)  # a Behind

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge, self.scope = bridge, Scope()
        self.cards = {name: SectionCard(name) for line in LINES for name in line}
        for card in self.cards.values():
            card.chart.opened.connect(partial(self._open, card))
        self._lines = [row(spacing=12) for _ in LINES]
        for line, names in zip(self._lines, LINES, strict=True):
            for name in names:
                line.addWidget(self.cards[name], 1)
        hint = Label("Click a figure to see the receipts behind it.", "small")
        column(
            hint,
            *self._lines,
            STRETCH,
            on=(content := QWidget()),
            spacing=12,
            margins=(20, 12, 20, 20),
        )
        self._title = Label("Insights", "title")
        header = Header(self._title, STRETCH, self.scope)
        column(header, Scroller("Insights", content), on=self, spacing=0)
        self.setMinimumWidth(1)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        figures = LiveQuery(self, bridge, self._ask, self._show, rest=10)
        choices = LiveQuery(
            self,
            bridge,
            lambda: bridge.call(bridge.host.record.filter_choices),
            self.scope.show_choices,
        )
        self.scope.changed.connect(figures.now)
        bridge.settings_changed.connect(figures.soon)
        bridge.grants_changed.connect(figures.soon)
        for each in (figures, choices):
            bridge.record_changed.connect(each.soon)
            bridge.tasks_changed.connect(each.soon)

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.setFocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        way = QBoxLayout.Direction
        self._title.setVisible(self.width() > 540)
        for line in self._lines:
            line.setDirection(way.LeftToRight if self.width() >= SIDE_BY_SIDE else way.TopToBottom)

    def _ask(self) -> Call[list[Section]]:
        bridge = self._bridge
        return bridge.call(bridge.host.record.titled_insights, self.scope.wanted(), TASKS)

    def _show(self, sections: list[Section]) -> None:
        for section in sections:
            self.cards[section.name].show_section(section)

    def _open(self, card: "SectionCard", figure: Figure) -> None:
        assert card.section
        name = " · ".join([card.section.title, *figure.cells[: card.section.text_columns]])
        self.figure_opened.emit(Behind(name, card.section.kind, self.scope.values, figure.behind))


class SectionCard(Card):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.section: Section | None = None
        self.chart = PLOTS.get(name, Table)()
        self._title, self._note = Label("", "strong"), Note()
        self._more = Button("", self._refill, "link")
        self._more.setCheckable(True)
        add(self.body, self._title, self._note, self.chart, self._more, STRETCH)
        self.body.setSpacing(4)
        self.setMinimumWidth(1)
        self._more.hide()
        self.chart.hide()  # it has no name until its section arrives

    def show_section(self, section: Section) -> None:
        if section != self.section:
            self.section = section
            self._refill()

    def _refill(self) -> None:
        section = self.section
        assert section
        figures, note = section.figures, section.note
        is_long = isinstance(self.chart, Table) and len(figures) > FIRST_ROWS + 1
        never = sum(figure.values.get("fired") == 0 for figure in figures)
        more = f"Show all {len(figures)}" + (f", of which {never} never fired" if never else "")
        self._more.setText("Show fewer" if self._more.isChecked() else more)
        self._more.setVisible(is_long)
        if is_long and not self._more.isChecked():
            figures = figures[:FIRST_ROWS]
        if isinstance(self.chart, Calibration):
            note = (
                f"Confidence across, share borne out up. A hollow point has too few picks. {note}"
            )
        self._title.setText(section.title)
        self._note.say(note if figures else NOTHING.get(section.name, "Nothing in this period."))
        self.chart.show_section(replace(section, figures=figures))
        self.chart.setVisible(bool(figures))
