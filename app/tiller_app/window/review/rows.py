"""The rows of the list of changes."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCheckBox, QFrame, QPlainTextEdit, QSizePolicy

from tiller.base.formatting import counted, sentence_case
from tiller.host.review import OUTSIDE
from tiller_app.window.chat.fold import FoldLine, Note, line_counts
from tiller_app.window.icons import icon
from tiller_app.window.review.comments import Comment
from tiller_app.window.review.items import MORE_CONTEXT, File, Gap, Remark, Room
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.buttons import Button, IconButton
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip

Act = Callable[[], object] | None

TALLEST_COMMENT = 300


class FileRow(Row):
    def __init__(
        self, file: File, toggle: Callable[[], None], viewed: set[str], view: Act, **acts: Act
    ) -> None:
        super().__init__()
        self._file, self._viewed, self._line = file, viewed, diff_line(file, toggle)
        band = QFrame()
        band.setProperty("part", "file")
        parts = row(self._line, on=band, margins=(6, 3, 14, 3), spacing=2)
        for picture, name, act in (
            ("file-text", "Open the file", acts["open"]),
            ("undo-2", "Revert the file", acts["revert"]),
        ):
            if act:
                add(parts, button := IconButton(picture, name, act))
                button.setAccessibleDescription(file.diff.path)
        self._box = QCheckBox("Viewed")
        if view:
            self._box.setProperty("role", "small")
            self._box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            self._box.setAccessibleDescription(file.diff.path)
            self._box.clicked.connect(lambda: view())
            add(parts, 6, self._box)
        column(band, on=self)
        self.refresh()

    def refresh(self) -> bool:
        self._line.is_open = self._file.is_open
        self._line.update()
        self._box.setChecked(self._file.state in self._viewed)
        return True


class GapRow(Row):
    def __init__(self, gap: Gap, more: Act, whole: Act, revert: Act) -> None:
        super().__init__()
        if not ((count := gap.end - gap.start) or revert):
            return
        band = QFrame()
        band.setProperty("part", "band")
        parts = row(on=band, margins=(12, 2, 14, 2))
        if count:
            add(parts, button := Button(counted(count, "more line"), more, "link"))
            button.setIcon(icon("unfold-vertical", "accent"))
        if count > 2 * MORE_CONTEXT:
            add(parts, Button("Show all", whole, "link"))
        add(parts, ElidedLabel(visible(gap.place), "code"), STRETCH)
        if revert:
            add(parts, Button("Revert hunk", revert, "link"))
        column(band, on=self)


class RoomRow(Row):
    def __init__(self, room: Room) -> None:
        super().__init__()
        self._height = room.height

    def sizeHint(self) -> QSize:
        return QSize(0, self._height)


class RemarkRow(Row):
    def __init__(self, remark: Remark) -> None:
        super().__init__()
        row(Label(visible(remark.text), "small", wrap=True), on=self, margins=(16, 6, 14, 6))


class _Field(QPlainTextEdit):
    """Grows with its text. Return ends it, and Shift+Return begins a line."""

    ended = Signal()

    def __init__(self, text: str) -> None:
        super().__init__(text, tabChangesFocus=True)
        self.setProperty("part", "bare")
        self.document().setDocumentMargin(0)
        self.moveCursor(self.textCursor().MoveOperation.End)
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.setMinimumHeight(1)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.textChanged.connect(self.updateGeometry)

    def heightForWidth(self, width: int) -> int:
        room, text = QRect(0, 0, width - 4, 0), f"{self.toPlainText()} "
        needed = self.fontMetrics().boundingRect(room, Qt.TextFlag.TextWordWrap, text).height()
        return min(TALLEST_COMMENT, needed + needed // 12 + 4)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_return = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        is_shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.key() == Qt.Key.Key_Escape or (is_return and not is_shifted):
            self.ended.emit()
        else:
            super().keyPressEvent(event)


class CommentRow(Row):
    def __init__(
        self, comment: Comment, edited: Callable[[], None], remove: Callable[[], None]
    ) -> None:
        super().__init__()
        self._comment, self._remove = comment, remove
        self.field = _Field(comment.text)
        self.field.setPlaceholderText("What should change?")
        self.field.setAccessibleName(f"Comment on {comment.place} of {comment.path}")
        self.field.textChanged.connect(partial(self._keep, edited))
        self.field.ended.connect(self._leave)
        place = sentence_case(comment.place)
        if comment.is_adrift:
            place = f"Was on {comment.path}: {comment.line.strip()}"
        author = [ElidedLabel(comment.author, "strong")] if comment.author else []
        close = IconButton("x", "Remove the comment", remove)
        close.setIconSize(QSize(13, 13))
        card = Card(row(*author, ElidedLabel(visible(place), "small"), STRETCH, close), self.field)
        card.body.setContentsMargins(12, 5, 6, 8)
        card.body.setSpacing(1)
        column(card, on=self, margins=(16, 8, 16, 8))

    def _keep(self, edited: Callable[[], None]) -> None:
        self._comment.text = self.field.toPlainText()
        edited()

    def _leave(self) -> None:
        if parent := self.parentWidget():
            parent.setFocus()
        if not self._comment.text.strip():
            self._remove()


def diff_line(file: File, on_click: Callable[[], None]) -> FoldLine:
    diff, line = file.diff, FoldLine(on_click)
    kinds: dict[Note, object] = {
        ("marked", "warning"): file.is_marked,
        ("renamed", "muted"): diff.is_renamed,
        ("new", "good"): diff.new and not diff.old,
        ("deleted", "bad"): diff.old and not diff.new,
    }
    notes = [note for note, applies in kinds.items() if applies]
    line.describe("", visible(diff.path))
    line.set_notes([*notes, *line_counts(diff.added, diff.removed)])
    path = visible(diff.path)
    line.setToolTip(tooltip(f"{path}\n{OUTSIDE}" if file.is_marked else path))
    return line
