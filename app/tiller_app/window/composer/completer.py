"""The list that opens over the composer for `@` and `/`. The keyboard stays in the prompt."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QListWidget

from tiller.errors import TillerError
from tiller.model.route import Route
from tiller.turn.prompts import SlashCommand
from tiller_app.window.bridge import Bridge
from tiller_app.window.composer.prompt_box import PromptBox
from tiller_app.window.widgets.text import one_line

ROWS = 8
LONGEST_TOKEN = 200

_TOKEN = re.compile(r'(?<![^\s(\[])@(?:"[^"]*|[^\s"]*)\Z')
_MOVES: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
_ACCEPTS = (Qt.Key.Key_Tab, Qt.Key.Key_Return, Qt.Key.Key_Enter)


class Suggestion(NamedTuple):
    words: str
    insertion: str
    route: str | None = None  # of the agent that a command belongs to, if none is chosen yet


class Completer(QObject):
    route_chosen = Signal(str)

    def __init__(
        self, bridge: Bridge, box: PromptBox, routes: Callable[[], dict[str, str]]
    ) -> None:
        """`routes` gives the label of each route that the prompt could go to."""
        super().__init__(box)
        self.workspace = ""
        self.list = QListWidget(box)
        self.list.setProperty("part", "suggestions")
        self.list.setAccessibleName("Suggestions")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.hide()
        self._bridge, self._box, self._routes = bridge, box, routes
        self._suggestions: list[Suggestion] = []
        self._token = self._shown_for = ""
        self._is_asking = self._accepts_next = False
        box.take_key = self._take_key
        box.edited.connect(self._follow)
        box.cursorPositionChanged.connect(self._close_if_left)
        box.focus_changed.connect(self.close)
        self.list.itemClicked.connect(self._accept)

    def close(self) -> None:
        self._token, self._accepts_next = "", False
        self.list.hide()

    def keep_place(self) -> None:
        if self.list.isVisible():
            self._place()

    def _token_at_caret(self) -> str:
        cursor = self._box.textCursor()
        end = cursor.position()
        cursor.setPosition(max(end - LONGEST_TOKEN, 0))
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        before = cursor.selectedText()
        if end < LONGEST_TOKEN and re.fullmatch(r"/[^\s/]*", before):
            return before
        return match[0] if (match := _TOKEN.search(before.rpartition("\u2029")[2])) else ""

    def _close_if_left(self) -> None:
        if self._token and not self._token_at_caret():
            self.close()

    def _follow(self) -> None:
        earlier, self._token = self._token, self._token_at_caret() if self.workspace else ""
        if self._token[:1] == "@" and not earlier:
            self._bridge.call(self._bridge.host.projects.files.refresh, Path(self.workspace)).then(
                self._ask_again, self._failed
            )
        self._ask() if self._token else self.close()

    def _ask_again(self, _index: object) -> None:
        if self._token and self.list.currentRow() <= 0:
            self._ask()

    def _ask(self) -> None:
        """One search at a time, so that fast typing builds no backlog."""
        if self._is_asking:
            return
        self._is_asking, token = True, self._token
        bridge, projects, show = (
            self._bridge,
            self._bridge.host.projects,
            partial(self._show, token),
        )
        if token[0] == "@":
            bridge.call(projects.files.search, Path(self.workspace), token[1:].lstrip('"')).then(
                lambda paths: show(_files(paths)), self._failed, owner=self
            )
        else:
            routes = self._routes()
            providers = {Route.parse(route).provider for route in routes}
            bridge.call(projects.slash_commands, self.workspace, providers).then(
                lambda known: show(_commands(known, routes, token[1:])), self._failed, owner=self
            )

    def _failed(self, error: TillerError) -> None:
        self._is_asking = False
        self.close()
        self._bridge.error.emit(str(error))

    def _show(self, token: str, suggestions: list[Suggestion]) -> None:
        self._is_asking = False
        if token != self._token:
            if self._token:
                self._ask()
            return
        self._suggestions, self._shown_for = suggestions, token
        self.list.clear()
        self.list.addItems([one_line(each.words) for each in suggestions])
        self.list.setCurrentRow(0)
        if not suggestions:
            self._accepts_next = False
            self.list.hide()
        elif self._accepts_next:
            self._accept()
        else:
            self._place()

    def _place(self) -> None:
        window, frame = self._box.window(), self._box.parentWidget() or self._box
        if self.list.parent() is not window:
            self.list.setParent(window)
        self.list.ensurePolished()
        rows = min(self.list.count(), ROWS)
        height = rows * self.list.sizeHintForRow(0) + 2 * self.list.frameWidth()
        corner = frame.mapTo(window, QPoint(0, -height - 4))
        self.list.setGeometry(corner.x(), corner.y(), frame.width(), height)
        self.list.show()
        self.list.raise_()

    def _take_key(self, event: QKeyEvent) -> bool:
        if not self.list.isVisible() or event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            return False
        if step := _MOVES.get(event.key()):
            self.list.setCurrentRow((self.list.currentRow() + step) % self.list.count())
        elif event.key() == Qt.Key.Key_Escape:
            self.close()
        elif event.key() not in _ACCEPTS:
            return False
        elif self._shown_for == self._token:
            self._accept()
        else:
            self._accepts_next = True
        return True

    def _accept(self) -> None:
        chosen, cursor = self._suggestions[self.list.currentRow()], self._box.textCursor()
        length = len(self._token_at_caret().encode("utf-16-le")) // 2  # as Qt counts
        cursor.setPosition(cursor.position() - length, QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(f"{chosen.insertion} ")
        self.close()
        if chosen.route:
            self.route_chosen.emit(chosen.route)


def _files(paths: list[str]) -> list[Suggestion]:
    from tiller.turn.prompts import spell

    return [Suggestion(path, spell(path)) for path in paths]


def _commands(
    known: dict[str, list[SlashCommand]], routes: dict[str, str], query: str
) -> list[Suggestion]:
    from tiller.teams.strategy import MULTITASK

    is_open = len(routes) > 1
    offered = [
        (each, label, route) if is_open else (each, "", None)
        for route, label in routes.items()
        for each in known[Route.parse(route).provider]
        if each.name != MULTITASK.name
    ]
    found = []
    for each, label, route in [*offered, (MULTITASK, "", None)]:
        if query.casefold() in each.name.casefold():
            parts = (f"/{each.name} {each.hint}".strip(), label, each.description)
            found.append(Suggestion(" · ".join(filter(None, parts)), f"/{each.name}", route))
    return sorted(
        found, key=lambda each: (not each.insertion[1:].startswith(query), each.insertion)
    )
