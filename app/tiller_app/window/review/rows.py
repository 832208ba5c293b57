"""The rows of the list of changes."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAbstractTextDocumentLayout, QColor, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QLineEdit

from tiller.host.review import OUTSIDE
from tiller_app.window.chat.fold import FoldLine, Note, line_counts
from tiller_app.window.review.comments import Comment
from tiller_app.window.review.items import File, HunkHead, Lines, Remark
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_row import TextRow, span
from tiller_app.window.theme import colors
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip

Act = Callable[[], object] | None

WORD_ALPHA = 60


class FileRow(Row):
    def __init__(self, file: File, toggle: Callable[[], None], open: Act, revert: Act) -> None:
        super().__init__()
        diff = file.diff
        self._file, self._line = file, diff_line(file, toggle)
        band = QFrame()
        band.setProperty("part", "band")
        parts = row(self._line, on=band, margins=(6, 2, 14, 2), spacing=4)
        for words, act in (("Open", open), ("Revert", revert)):
            if act:
                add(parts, button := Button(words, act, "link"))
                button.setAccessibleDescription(diff.path)
        column(band, on=self, margins=(0, 0, 0, 1))
        self.refresh()

    def refresh(self) -> bool:
        self._line.is_open = self._file.is_open
        self._line.update()
        return True


class HunkRow(Row):
    def __init__(self, head: HunkHead, revert: Act) -> None:
        super().__init__()
        place = f"Line {head.hunk.new[0] + 1} · {visible(head.hunk.place)}".removesuffix(" · ")
        parts = row(ElidedLabel(place, "small"), STRETCH, on=self, margins=(16, 5, 14, 2))
        if revert:
            add(parts, Button("Revert hunk", revert, "link"))


class RemarkRow(Row):
    def __init__(self, remark: Remark) -> None:
        super().__init__()
        row(Label(visible(remark.text), "small", wrap=True), on=self, margins=(16, 6, 14, 6))


class LinesRow(TextRow):
    piece: Lines

    def line_at(self, point: QPoint) -> int:
        return self.document.findBlock(self.position_at(point)).blockNumber()

    def _selections(self) -> list[QAbstractTextDocumentLayout.Selection]:
        marks = []
        for index, stretches in enumerate(self.piece.words):
            block = self.document.findBlockByNumber(index)
            ink = QColor(colors().bad if self.piece.marks[index][0] == "-" else colors().good)
            ink.setAlpha(WORD_ALPHA)
            for stretch in stretches:
                start, end = (block.position() + _units(block.text()[:at]) for at in stretch)
                marks.append(mark := QAbstractTextDocumentLayout.Selection())
                mark.cursor = span(QTextCursor(self.document), start, end)
                mark.format.setBackground(ink)
        return marks + super()._selections()


class CommentRow(Row):
    def __init__(
        self, comment: Comment, edited: Callable[[], None], remove: Callable[[], None]
    ) -> None:
        super().__init__()
        self._comment, self._remove = comment, remove
        self.field = QLineEdit(comment.text, placeholderText=f"Comment on {comment.place}")
        self.field.setAccessibleName(f"Comment on {comment.place} of {comment.path}")
        self.field.textChanged.connect(partial(self._keep, edited))
        self.field.returnPressed.connect(self._leave)
        parts = column(on=self, margins=(16, 6, 14, 6), spacing=3)
        if comment.is_adrift:
            was = f"Was on {comment.path}: {comment.line.strip()}"
            add(parts, ElidedLabel(visible(was), "small"))
        add(parts, row(self.field, Button("Remove", remove, "link")))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._leave()
        else:
            super().keyPressEvent(event)

    def _keep(self, edited: Callable[[], None], text: str) -> None:
        self._comment.text = text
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


def _units(text: str) -> int:
    """Qt counts in UTF-16."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
