"""Buttons, menu buttons and the segmented control."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QIcon, QKeyEvent, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import (
    QFrame,
    QMenu,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyleOptionButton,
)

from tiller_app.window.icons import icon
from tiller_app.window.widgets.layouts import row
from tiller_app.window.widgets.text import literal, one_line, tooltip

Kind = Literal["", "primary", "danger", "link", "nav", "menu", "segment", "quiet", "icon"]


class Button(QPushButton):
    def __init__(
        self,
        text: str,
        on_click: Callable[[], object] | None = None,
        kind: Kind = "",
        *,
        picture: str = "",
    ) -> None:
        super().__init__()
        self.setProperty("kind", kind)
        self.setText(text)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the caret where it was
        if kind != "nav":
            self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        if kind == "link":
            self.setCursor(Qt.CursorShape.PointingHandCursor)
        if picture:
            self.setIcon(icon(picture, "on_accent" if kind == "primary" else "muted"))
        if on_click:
            self.clicked.connect(lambda: on_click())

    def setText(self, text: str) -> None:
        super().setText(literal(text))

    def setIcon(self, picture: QIcon | QPixmap) -> None:
        super().setIcon(picture)
        self.setIconSize(QSize(18, 14) if self.text() else QSize(16, 16))  # room before the words

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not event.isAutoRepeat():
            self.click()
        else:
            super().keyPressEvent(event)


class IconButton(Button):
    """An icon alone. `name` is its tooltip, and what a screen reader says."""

    def __init__(self, picture: str, name: str, on_click: Callable[[], object] | None) -> None:
        super().__init__("", on_click, "icon")
        self.set(picture, name)

    def set(self, picture: str, name: str) -> None:
        self.setIcon(icon(picture))
        self.setAccessibleName(name)
        self.setToolTip(tooltip(name))


def add_action(
    menu: QMenu,
    text: str,
    on_click: Callable[[], object],
    *,
    checked: bool | None = None,
    tip: str = "",
) -> QAction:
    action = menu.addAction(literal(one_line(text, 100)))
    action.triggered.connect(lambda: on_click())
    if checked is not None:
        action.setCheckable(True)
        action.setChecked(checked)
    if tip:
        action.setToolTip(tooltip(tip))
        menu.setToolTipsVisible(True)
    return action


class ElidedButton(Button):
    def paintEvent(self, event: QPaintEvent) -> None:
        """Elides a label that does not fit. Qt would cut off both of its ends."""
        self.initStyleOption(option := QStyleOptionButton())
        if (lack := self.sizeHint().width() - self.width()) > 0:
            metrics, mnemonic = self.fontMetrics(), Qt.TextFlag.TextShowMnemonic
            room = metrics.size(mnemonic, option.text).width() - lack
            option.text = metrics.elidedText(
                option.text, Qt.TextElideMode.ElideRight, room, mnemonic
            )
        with QPainter(self) as painter:
            self.style().drawControl(QStyle.ControlElement.CE_PushButton, option, painter, self)


class MenuButton(ElidedButton):
    """`fill` writes the menu each time that it opens."""

    def __init__(self, text: str, fill: Callable[[QMenu], object]) -> None:
        super().__init__(text, kind="menu")
        self._fill = fill
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._refill)
        self.setMenu(self._menu)

    def _refill(self) -> None:
        self._menu.clear()
        for submenu in self._menu.findChildren(QMenu):
            submenu.deleteLater()
        self._fill(self._menu)


class ChoiceButton(MenuButton):
    """One of several values, each with its label."""

    chosen = Signal(str)  # only when the user chooses

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        super().__init__("", self._list)
        self.setAccessibleDescription(name)
        self.value = ""
        self.set_options(options)

    def set_options(self, options: Mapping[str, str]) -> None:
        self._options = dict(options)
        self.set_value(self.value if self.value in options else next(iter(options), ""))

    def set_value(self, value: str) -> None:
        self.value = value
        self.setText(one_line(self._options.get(value, value), 40))

    def choose(self, value: str) -> None:
        self.set_value(value)
        self.chosen.emit(value)

    def _list(self, menu: QMenu) -> None:
        for value, label in self._options.items():
            add_action(menu, label, partial(self.choose, value), checked=value == self.value)


class Segmented(QFrame):
    chosen = Signal(str)  # only when the user chooses

    def __init__(self, name: str, options: Mapping[str, str]) -> None:
        super().__init__()
        self.setProperty("part", "segmented")
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.buttons = {
            value: Button(label, partial(self.choose, value), "segment")
            for value, label in options.items()
        }
        for button in self.buttons.values():
            button.setCheckable(True)
            button.setAccessibleDescription(name)
        row(*self.buttons.values(), on=self, spacing=0, margins=2)
        self.set_value(next(iter(options)))

    def set_value(self, value: str) -> None:
        self.value = value
        for each, button in self.buttons.items():
            button.setChecked(each == value)

    def choose(self, value: str) -> None:
        self.set_value(value)
        self.chosen.emit(value)
