"""The status tiles, the search field and the menus that narrow the table."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace
from PySide6.QtCore import QSize, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QLineEdit, QSizePolicy, QWidget

from tiller.base.formatting import sentence_case
from tiller.base.ids import days_ago
from tiller.host.record import Count, FilterChoices
from tiller.model.enums import AGREED, Mode
from tiller.model.receipt import Kind, ReceiptFilter
from tiller_app.window.statuses import kind_of_decision
from tiller_app.window.widgets.buttons import Button, ChoiceButton
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import ElidedLabel, Pill, one_line, tooltip

TYPING_MS = 150
ONE_LINE = 570  # the width from which the search field and the menus share a line
PERIODS = {
    "": "All time",
    "1 hour": "Last hour",
    "24 hours": "Last 24 hours",
    "7 days": "Last 7 days",
    "30 days": "Last 30 days",
}
_FOR_ANY_KIND = {"task", "since", "until"}
MEANINGS = {
    "selected": "The selector's pick passed every check. Tiller used it.",
    "agreed": "The selector picked what the fallback would have.",
    "observed": "The selector's pick was only recorded.",
    "pinned": "You chose, so nothing was asked.",
    "abstained": "The selector said that it cannot choose.",
    "below_threshold": "The selector picked, too weakly.",
    "rejected": "The answer was off the menu, malformed, stale or expired.",
    "unavailable": "No answer came: a timeout, an error, or a model that is not there yet.",
    "skipped": "Nothing was asked, since there was no need.",
}
_TOLD_APART = {
    "selected": {"status": "selected", "source": "selector"},
    "agreed": {"status": "selected", "source": AGREED},
    "observed": {"status": "selected", "source": "fallback"},
    "pinned": {"status": "skipped", "source": "user"},
    "skipped": {"status": "skipped", "source": "fallback"},
}


class Behind(NamedTuple):
    """The entries behind a figure of Insights."""

    name: str
    kind: Kind
    scope: list[str]  # the values of a Scope
    fields: dict[str, Any]  # of a ReceiptFilter


class Scope(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        modes = {mode: sentence_case(mode) for mode in get_args(Mode)}
        self.family = ChoiceButton("Family", {"": "All families"})
        self.mode = ChoiceButton("Selector mode", {"": "All modes"} | modes)
        self.project = ChoiceButton("Project", {"": "All projects"})
        self.project.setMaximumWidth(160)
        self.period = ChoiceButton("Period", PERIODS)
        self._menus = (self.family, self.mode, self.project, self.period)
        for menu in self._menus:
            menu.chosen.connect(self.changed)
        row(*self._menus, on=self)
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)

    @property
    def values(self) -> list[str]:
        return [menu.value for menu in self._menus]

    def set_values(self, values: Iterable[str]) -> None:
        for menu, value in zip(self._menus, values, strict=False):
            menu.set_value(value)

    def wanted(self) -> ReceiptFilter:
        family, mode, project, period = (value or None for value in self.values)
        since = period and _start_of(period)
        return ReceiptFilter(family=family, mode=mode, project=project, since=since)

    def show_choices(self, choices: FilterChoices) -> None:
        before = self.values
        families = {name: sentence_case(name) for name in choices.families}
        self.family.set_options({"": "All families"} | families)
        self.project.set_options({"": "All projects"} | choices.projects)
        if before != self.values:
            self.changed.emit()


def _start_of(period: str) -> str:
    count, unit = period.split()
    if unit == "days":
        return days_ago(int(count))
    return (datetime.now(UTC) - timedelta(hours=int(count))).isoformat(timespec="milliseconds")


class Filters(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tiles = {status: Tile(status) for status in MEANINGS}
        self._counts: dict[str, int] = {}
        self._has_room = False
        for status, tile in self.tiles.items():
            tile.clicked.connect(partial(self._keep_only, status))
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search receipts")
        typing = QTimer(self, singleShot=True, interval=TYPING_MS)
        typing.timeout.connect(self.changed)
        self.search.textEdited.connect(lambda: typing.start())
        self.scope = Scope()
        self.scope.changed.connect(self.changed)
        self._figure: dict[str, Any] = {}
        self.chip = Pill("", "accent", self._drop_figure)
        self.chip.setAccessibleDescription("Shows only what is behind this figure. Click to undo.")
        self._bar = row(self.search, self.scope)
        self._bar.setStretch(0, 1)
        tiles = row(*self.tiles.values())
        column(tiles, self._bar, self.chip, on=self, spacing=12, margins=(20, 12, 20, 6))
        self.chip.hide()

    def resizeEvent(self, event: QResizeEvent) -> None:
        way = QBoxLayout.Direction
        self._bar.setDirection(way.LeftToRight if self.width() > ONE_LINE else way.TopToBottom)

    def wanted(self) -> ReceiptFilter:
        kind = next((kind for kind, tile in self.tiles.items() if tile.isChecked()), "")
        fields: dict[str, Any] = _TOLD_APART.get(kind) or {"status": kind or None}
        search = self.search.text().strip() or None
        return replace(self.scope.wanted(), search=search, **fields | self._figure)

    def reset(self, behind: Behind | None = None) -> None:
        """To no filter, or to a figure's."""
        self.search.clear()
        self.scope.set_values(behind.scope if behind else repeat(""))
        self._figure = dict(behind.fields if behind else {})
        self.chip.set(f"{one_line(behind.name, 70)}  ✕" if behind else "", "accent")
        self.chip.setVisible(behind is not None)
        if family := self._figure.pop("family", None):
            self.scope.family.set_value(family)
        # A status that has no tile, or more than one, stays with the figure.
        has_tile = self._figure.get("status") in self.tiles.keys() - _TOLD_APART.keys()
        status = self._figure.pop("status") if has_tile else None
        for each, tile in self.tiles.items():
            tile.setChecked(each == status)
        self.changed.emit()

    def forget_for_another_kind(self) -> None:
        self._figure = {name: self._figure[name] for name in self._figure.keys() & _FOR_ANY_KIND}
        self.chip.setVisible(bool(self._figure))
        self._keep_only(None)

    def show_tiles(self, has_room: bool) -> None:
        """They stay while one of them is narrowing the table. An empty one is left out."""
        self._has_room = has_room
        is_narrowing = any(tile.isChecked() for tile in self.tiles.values())
        for kind, tile in self.tiles.items():
            is_wanted = bool(self._counts.get(kind)) and (has_room or is_narrowing)
            tile.setVisible(is_wanted or tile.isChecked())

    def show_counts(self, counts: list[Count]) -> None:
        self._counts = Counter()
        for each in counts:
            if self._figure.get("status") in (None, each.status) and self._figure.get("source") in (
                None,
                each.source,
            ):
                self._counts[kind_of_decision(each.status, each.source)] += each.count
        for kind, tile in self.tiles.items():
            tile.set_count(self._counts[kind])
        self.show_tiles(self._has_room)

    def _drop_figure(self) -> None:
        self.reset(Behind("", "receipt", self.scope.values, {}))
        self.chip.hide()

    def _keep_only(self, chosen: str | None, *_: object) -> None:
        for status, tile in self.tiles.items():
            tile.setChecked(tile.isChecked() and status == chosen)
        self.changed.emit()


class Tile(Button):
    def __init__(self, status: str) -> None:
        super().__init__("")
        self.setProperty("kind", "tile")
        self.setCheckable(True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setToolTip(tooltip(MEANINGS[status]))
        self._name = ElidedLabel(sentence_case(status), "small")
        self.count = ElidedLabel("–", "big")
        column(self._name, self.count, on=self, spacing=1, margins=(10, 10, 2, 9))
        self.setAccessibleName(self._name.text())

    def set_count(self, count: int) -> None:
        self.count.setText(f"{count:,}" if count < 10_000 else f"{count // 1000:,}k")
        self.setAccessibleDescription(f"{count:,} receipts. Show only these.")

    def sizeHint(self) -> QSize:
        return QSize(max(self._name.sizeHint().width(), 46) + 22, 66)

    def minimumSizeHint(self) -> QSize:
        return QSize(44, self.sizeHint().height())
