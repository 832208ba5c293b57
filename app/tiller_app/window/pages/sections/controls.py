"""Rows that each stand for one key of config.toml, and show what is saved there."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from tiller.base.formatting import counted, first_few
from tiller.errors import UsageError
from tiller.settings.managed import FORBIDDEN, Managed
from tiller.settings.schema import Settings
from tiller_app.setup.config import FoundFiles, value_at
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Field, Line, Tick
from tiller_app.window.pages.form import parse_number
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.buttons import Button, ChoiceButton, Segmented
from tiller_app.window.widgets.layouts import STRETCH, add, clear, column, row
from tiller_app.window.widgets.text import ElidedLabel

LISTED_NAMES = 20


class Setting(Line):
    """A change is saved at once. One that is refused shows why, and the saved value comes back."""

    def __init__(self, bridge: Bridge, key: str, title: str, hint: str, *controls: QWidget) -> None:
        super().__init__(title, hint, *controls)
        self.setObjectName(key)
        self.bridge, self.path = bridge, tuple(key.split("."))
        bridge.settings_changed.connect(self._show_settings)
        self.revert()

    def show_value(self, value: Any) -> None:
        raise NotImplementedError

    def show_managed(self, managed: Managed) -> None:
        self.setEnabled(self.objectName() not in managed.fixed())

    def save(self, value: object) -> None:
        call = self.bridge.call(self.bridge.host.settings.update, {self.path: value})
        self.note.attempt(call, undo=self.revert)

    def revert(self) -> None:
        self._show_settings(self.bridge.settings or Settings())

    def _show_settings(self, settings: Settings) -> None:
        self.show_value(value_at(settings, self.path))
        self.show_managed(settings.managed)


class Switch(Setting):
    def __init__(self, bridge: Bridge, key: str, title: str, hint: str) -> None:
        self.tick = Tick()
        self.tick.setAccessibleName(title)
        super().__init__(bridge, key, title, hint, self.tick)
        self.tick.clicked.connect(lambda: self.save(self.tick.isChecked()))

    def show_value(self, value: bool) -> None:
        self.tick.setChecked(value)


class Member(Switch):
    """Whether a list holds one word."""

    def __init__(self, bridge: Bridge, key: str, word: str, title: str, hint: str) -> None:
        self._word = word
        super().__init__(bridge, key, title, hint)

    def show_value(self, value: Any) -> None:
        super().show_value(self._word in value)

    def save(self, value: object) -> None:
        config = self.bridge.core.setup.config
        change = config.add_entry if value else config.remove_entry
        self.note.attempt(self.bridge.call(change, self.path, self._word), undo=self.revert)


class Choice(Setting):
    def __init__(
        self,
        bridge: Bridge,
        key: str,
        title: str,
        options: Mapping[str, tuple[str, str]],
        *,
        default: str = "",
        as_menu: bool = False,
    ) -> None:
        """Each option has its label, and what it means. `default` stands for an absent key."""
        labels = {value: label for value, (label, _) in options.items()}
        self.control = ChoiceButton(title, labels) if as_menu else Segmented(title, labels)
        self._options, self._default = options, default
        super().__init__(bridge, key, title, "", self.control)
        self.control.chosen.connect(lambda value: self.save(value))

    def show_value(self, value: str | None) -> None:
        self.control.set_value(value or self._default)
        self.hint.say(self._options.get(self.control.value, ("", ""))[1])

    def show_managed(self, managed: Managed) -> None:
        for value, button in getattr(self.control, "buttons", {}).items():
            is_forbidden = (self.objectName(), value) in managed.forbidden_values()
            button.setEnabled(not is_forbidden)
            button.setToolTip(FORBIDDEN.capitalize() if is_forbidden else "")


class Text(Setting):
    def __init__(self, bridge: Bridge, key: str, title: str, hint: str, width: int = 240) -> None:
        self.field = Field(title)
        self.field.setFixedWidth(width)
        super().__init__(bridge, key, title, hint, self.field)
        self.field.editingFinished.connect(self._commit)

    def read(self, text: str) -> object:
        return text.strip() or None

    def show_value(self, value: object) -> None:
        if not self.field.isModified():  # another key's change must not take away typing
            self.field.setText("" if value is None else str(value))

    def _commit(self) -> None:
        if self.field.isModified():
            self.field.setModified(False)
            try:
                self.save(self.read(self.field.text()))
            except UsageError as error:
                self.note.fail(error)
                self.revert()


class Number(Text):
    def __init__(
        self, bridge: Bridge, key: str, title: str, hint: str, *, whole: bool = False
    ) -> None:
        super().__init__(bridge, key, title, hint, 96)
        self._whole = whole
        self.field.setAlignment(Qt.AlignmentFlag.AlignRight)

    def read(self, text: str) -> float:
        return parse_number(text, whole=self._whole)

    def show_value(self, value: object) -> None:
        super().show_value(str(value).removesuffix(".0"))


class Entries(Setting):
    def __init__(
        self,
        bridge: Bridge,
        key: str,
        title: str,
        hint: str,
        example: str,
        insert: Callable[[str], Call[None]],
    ) -> None:
        self._entries, self._shown = column(spacing=2), list[str]()
        super().__init__(bridge, key, title, hint)
        self._insert = insert
        self.field = Field(f"New entry for: {title}", hint=f"Add one, such as {example}")
        self.field.returnPressed.connect(self._add)
        self.body.insertLayout(1, self._entries)
        self.body.insertLayout(2, row(self.field, Button("Add", self._add, picture="plus")))

    def show_value(self, value: list[str]) -> None:
        if value != self._shown:
            self._shown = value
            clear(self._entries)
            for entry in value:
                add(self._entries, removable(entry, "Remove", partial(self._remove, entry)))

    def _add(self) -> None:
        if entry := self.field.text().strip():
            self.note.attempt(self._insert(entry), lambda _: self.field.clear())

    def _remove(self, entry: str) -> None:
        self.field.setFocus()
        remove = self.bridge.core.setup.config.remove_entry
        self.note.attempt(self.bridge.call(remove, self.path, entry))


def removable(entry: str, verb: str, remove: Callable[[], None]) -> QWidget:
    button = Button(verb, remove, "link")
    button.setAccessibleDescription(entry)
    row(ElidedLabel(entry, "mono"), STRETCH, button, on=(line := QWidget()), margins=(0, 2, 0, 2))
    return line


class OwnFiles(Line):
    """The user's skills or roles. It looks again when the user comes back from their folder."""

    def __init__(self, bridge: Bridge, noun: str, find: Callable[[], Call[FoundFiles]]) -> None:
        show = Button("Show the folder", self._open_folder, picture="folder-open")
        show.setAccessibleDescription(f"Of {noun}s")
        super().__init__("Looking…", "", show)
        self._bridge, self._noun = bridge, noun
        LiveQuery(self, bridge, find, self._show, self.note.fail, unsignalled=True)

    def _open_folder(self) -> None:
        call = self._bridge.call(self._bridge.core.setup.config.folder, f"{self._noun}s")
        call.then(lambda folder: QDesktopServices.openUrl(QUrl.fromLocalFile(folder)))

    def _show(self, found: FoundFiles) -> None:
        count = len(found.names)
        self.title.setText(counted(count, self._noun) if count else f"No {self._noun}s yet")
        self.hint.say(visible(first_few(found.names, LISTED_NAMES)))
        self.note.say(visible("\n".join(found.problems)), "warning")
