"""The box that a prompt is typed in, and the list that completes `@` and `/`."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QEvent, QMimeData, QObject, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QDropEvent, QFocusEvent, QInputMethodEvent, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QListWidget, QPlainTextEdit

from tiller.errors import TillerError
from tiller.model.route import Route
from tiller_app.window.bridge import Bridge
from tiller_app.window.composer.attachments import holds_attachments
from tiller_app.window.theme import font, theme, zoomed
from tiller_app.window.widgets.text import one_line

if TYPE_CHECKING:
    from tiller.turn.prompts import SlashCommand

FEWEST_LINES = 1
MOST_LINES = 10


class PromptBox(QPlainTextEdit):
    submitted = Signal(bool)  # whether it must not wait for a running turn
    edited = Signal()  # by the user
    attached = Signal(object)  # QMimeData
    focus_changed = Signal(bool)
    escaped = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.take_key: Callable[[QKeyEvent], bool] = lambda _: False
        self.history: Callable[[], list[str]] = list  # earlier prompts, the latest last
        self._recalled = 0  # how far back
        self._is_setting = False
        self._is_composing = False
        self._has_just_committed = False
        self.setProperty("part", "bare")
        self.setAccessibleName("Prompt")
        self.setTabChangesFocus(True)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.textChanged.connect(self._tell_of_edit)
        theme().changed.connect(self._follow_zoom)
        self._follow_zoom()

    def set_text(self, text: str) -> None:
        self._is_setting = True
        self.setPlainText(text)
        self.moveCursor(QTextCursor.MoveOperation.End)
        self._is_setting = False

    def toPlainText(self) -> str:
        """Qt's own makes a no-break space a plain one, and a file's name would no longer fit."""
        return re.sub("[\u2028\u2029]", "\n", self.document().toRawText())

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return holds_attachments(source) or super().canInsertFromMimeData(source)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if holds_attachments(source):
            self.attached.emit(source)
        else:
            super().insertFromMimeData(source)

    def dropEvent(self, event: QDropEvent) -> None:
        super().dropEvent(event)
        if holds_attachments(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # not a move: the file must stay

    def event(self, event: QEvent) -> bool:
        """Here, since Tab would move the focus before it is a key press."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            is_input_methods = self._is_composing or self._has_just_committed
            if not is_input_methods and self.take_key(event):
                return True
        return super().event(event)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        was_composing, self._is_composing = self._is_composing, bool(event.preeditString())
        if was_composing and not self._is_composing:
            # Some input methods commit, and then hand on the very Enter that did it.
            self._has_just_committed = True
            QTimer.singleShot(0, self, self._forget_commit)
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and not (self._is_composing or event.isAutoRepeat()):
            self.escaped.emit()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if not self._recall(event):
                super().keyPressEvent(event)
        elif self._is_composing or self._has_just_committed:
            return
        elif event.modifiers() & (
            Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.AltModifier
        ):
            if not self.isReadOnly():
                self.insertPlainText("\n")
                self.ensureCursorVisible()
        elif not event.isAutoRepeat():
            self.submitted.emit(bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier))

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self.focus_changed.emit(True)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self._is_composing = False
        self.focus_changed.emit(False)

    def _recall(self, event: QKeyEvent) -> bool:
        """Only in an empty box, or on an unchanged recalled prompt: nothing typed is lost."""
        step = -_MOVES.get(event.key(), 0)
        is_plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if not (step and is_plain) or self.isReadOnly() or self._is_composing:
            return False
        texts, shown = ["", *dict.fromkeys(reversed(self.history()))], self.toPlainText()
        back = self._recalled if shown else 0
        if texts[back : back + 1] != [shown] or not self.textCursor().atEnd():
            return False
        if not 0 <= back + step < len(texts):
            return False
        self._recalled = back + step
        self.set_text(texts[self._recalled])
        self.edited.emit()
        return True

    def _follow_zoom(self) -> None:
        self.setFont(font(zoomed(13)))
        self._fit()

    def _tell_of_edit(self) -> None:
        if not self._is_setting:
            self.edited.emit()

    def _forget_commit(self) -> None:
        self._has_just_committed = False

    def _fit(self) -> None:
        lines = int(self.document().documentLayout().documentSize().height())
        self.setFixedHeight(
            max(FEWEST_LINES, min(lines, MOST_LINES)) * (self.fontMetrics().lineSpacing() + 1) + 10
        )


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
    known: dict[str, list["SlashCommand"]], routes: dict[str, str], query: str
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
