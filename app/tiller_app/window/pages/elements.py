"""Small widgets that several pages use."""

from collections.abc import Callable, Iterator, Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Any, Generic, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLineEdit, QPlainTextEdit, QScrollArea, QWidget

from tiller.base.formatting import clipped
from tiller.errors import TillerError
from tiller_app.window.calls import Call
from tiller_app.window.theme import font
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, Divider, Part, add, column, row
from tiller_app.window.widgets.text import Label, Role, literal, one_line

NOTE_LIMIT = 1200  # characters
ROW_MARGINS = (14, 10, 14, 10)
AT_ONCE = 50
T = TypeVar("T")
WIDTH = 760


class Note(Label):
    """A remark or an error, which takes no room while it is empty."""

    def __init__(self) -> None:
        super().__init__(wrap=True, selectable=True)
        self.setProperty("part", "note")
        self.hide()

    def say(self, text: str, role: Role = "small") -> None:
        self.set_role(role)
        self.setText(clipped(text, NOTE_LIMIT))
        self.setVisible(bool(text))

    def fail(self, error: TillerError) -> None:
        self.say(str(error), "bad")

    def attempt(
        self,
        call: Call[Any],
        then: Callable[[Any], object] | None = None,
        undo: Callable[[], object] | None = None,
    ) -> None:
        """Follow a call to the core, and show here why it failed if it does."""

        def failed(error: TillerError) -> None:
            self.fail(error)
            if undo:
                undo()

        self.say("")
        call.then(then, failed, owner=self)


class Tick(QCheckBox):
    def __init__(self, text: str = "", checked: bool = False) -> None:
        super().__init__()
        self.setText(text)
        self.setChecked(checked)
        self.setMinimumWidth(22)  # a long name must not widen the page
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def setText(self, text: str) -> None:
        super().setText(literal(one_line(text, 60)))


class Field(QLineEdit):
    def __init__(self, name: str, text: str | None = "", hint: str = "") -> None:
        super().__init__(text or "", placeholderText=hint)
        self.setAccessibleName(name)


class KeyField(Field):
    def __init__(self, hint: str) -> None:
        super().__init__("API key", hint=hint)
        self.setEchoMode(self.EchoMode.Password)


class TextBox(QPlainTextEdit):
    def __init__(self, name: str, text: str = "", *, editable: bool = False) -> None:
        super().__init__(readOnly=not editable, tabChangesFocus=True)
        self.setAccessibleName(name)
        self.setFont(font(12, mono=True))
        self.setPlainText(text)


class Scroller(QScrollArea):
    def __init__(self, name: str, content: QWidget | None = None) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        if content:
            self.setWidget(content)


class Rows(Card):
    """A card of rows, with a line between each two."""

    def __init__(self, *rows: QWidget) -> None:
        super().__init__()
        self.body.setContentsMargins(0, 0, 0, 0)
        self.body.setSpacing(0)
        self._rows: list[QWidget] = []
        self._dividers: list[Divider] = []
        self.set_rows(list(rows))

    def set_rows(self, rows: list[QWidget]) -> None:
        """Rows that stay keep their focus and their state; the others are deleted."""
        if rows == self._rows:
            return
        for widget in [*self._rows, *self._dividers]:
            self.body.removeWidget(widget)
            if widget not in rows:
                widget.hide()
                widget.deleteLater()
        self._rows, self._dividers = rows, [Divider() for _ in rows[1:]]
        for above, each in zip([None, *self._dividers], rows, strict=False):
            add(self.body, *([above] if above else []), each)

    def show_row(self, row: QWidget, is_shown: bool) -> None:
        """Any but the first."""
        row.setVisible(is_shown)
        self._dividers[self._rows.index(row) - 1].setVisible(is_shown)


class Line(QWidget):
    """A row of a card: what it is about on the left, its controls on the right."""

    def __init__(self, title: str, hint: str = "", *controls: Part) -> None:
        super().__init__()
        self.title, self.hint, self.note = Label(title, wrap=True), Note(), Note()
        self.top = row(spacing=8)
        self.top.addLayout(column(self.title, self.hint, spacing=2, margins=(0, 0, 12, 0)), 1)
        add(self.top, *controls)
        self.body = column(self.top, self.note, on=self, spacing=6, margins=ROW_MARGINS)
        self.hint.say(hint)  # shown before it had a parent, it would open a window


class Ordered(QWidget):
    """Tab goes through it as the eye does, whenever its rows were made."""

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Every Tab inside it comes here first, before the window looks up the order."""
        order_tabs(self)
        return super().focusNextPrevChild(forward)


def order_tabs(widget: QWidget) -> None:
    for first, second in pairwise(list(_tab_stops(widget))):
        QWidget.setTabOrder(first, second)


def _tab_stops(parent: QWidget) -> Iterator[QWidget]:
    children = [each for each in parent.children() if isinstance(each, QWidget)]
    shown = [each for each in children if each.isVisible() and not each.isWindow()]
    for child in sorted(shown, key=cmp_to_key(_reading_order)):
        if child.focusPolicy() & Qt.FocusPolicy.TabFocus:
            yield child
        if not child.focusPolicy() & Qt.FocusPolicy.TabFocus or isinstance(child, Scroller):
            yield from _tab_stops(child)


def _reading_order(one: QWidget, other: QWidget) -> int:
    share_a_line = one.y() < other.geometry().bottom() and other.y() < one.geometry().bottom()
    return one.x() - other.x() if share_a_line else one.y() - other.y()


class LongList(Rows, Generic[T]):
    def __init__(self, line: Callable[[T], QWidget], empty: tuple[str, str] = ("", "")) -> None:
        super().__init__()
        self._line, self._empty = line, empty
        self._items: Sequence[T] | None = None
        self._limit = AT_ONCE

    def show_items(self, items: Sequence[T]) -> None:
        if items != self._items:
            self._items = items
            self._build()

    def _build(self) -> None:
        items = self._items or []
        rows = [self._line(item) for item in items[: self._limit]]
        if (rest := len(items) - len(rows)) > 0:
            rows.append(Line(f"{rest:,} more", "", Button("Show more", self._extend)))
        self.set_rows(rows or [Line(*self._empty)])

    def _extend(self) -> None:
        self._limit *= 2
        self._build()


class Section(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._groups = column(spacing=24)
        column(self._groups, STRETCH, on=(content := QWidget()), margins=20)
        content.setMaximumWidth(WIDTH)
        centred = row(STRETCH, STRETCH, on=self, spacing=0)
        centred.insertWidget(1, content, WIDTH)

    def group(self, title: str, hint: str, *parts: Part) -> None:
        about = [Label(hint, "muted", wrap=True)] if hint else []
        add(self._groups, column(column(Label(title, "title"), *about, spacing=3), *parts))
