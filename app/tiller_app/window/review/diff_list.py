"""Files and their diffs. A diff is fetched only once its file is in view."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent

from tiller.host.review import Hunk, Review
from tiller_app.window.bridge import Bridge
from tiller_app.window.review.comments import Comment, among
from tiller_app.window.review.items import PREVIEW_FROM, File, HunkHead, Lines, Remark, body_of
from tiller_app.window.review.rows import CommentRow, FileRow, HunkRow, LinesRow, RemarkRow
from tiller_app.window.rows.items import Item
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextList

OPEN_AT_FIRST = 10  # files


class DiffList(TextList):
    revert_pressed = Signal(object, object)  # a FileDiff, and a Hunk or None
    open_pressed = Signal(object, int)  # a FileDiff, and a line
    comments_changed = Signal()

    def __init__(self, bridge: Bridge) -> None:
        super().__init__("Changed files", self._make)
        self.files: dict[str, File] = {}
        self.comments: list[Comment] = []
        self._bridge = bridge
        self._workspace = Path()
        self._can_revert = False
        self._stale: set[File] = set()  # shown with their earlier diff until the new one is here
        self._pressed_at = QPoint()
        self.laid_out.connect(self._fetch_what_is_in_view)

    def start_over(self, workspace: str, comments: list[Comment]) -> None:
        self._workspace, self.comments = Path(workspace), comments
        self.files, self._stale = {}, set()
        self.set_items([])

    def show_review(self, review: Review, *, can_revert: bool) -> None:
        """Files that are as they were keep their rows, and the view its place."""
        earlier, self.files = self.files, {}
        for index, diff in enumerate(review.files):
            file, is_marked = earlier.get(diff.path), diff.path in review.marked
            if not (file and file.diff == diff and file.is_marked == is_marked):
                is_open, body = (file.is_open, file.body) if file else (index < OPEN_AT_FIRST, None)
                file = File(diff, is_open, is_marked, body, gap=0, height=31)
                self._stale.add(file)
            self.files[diff.path] = file
        self._stale.intersection_update(self.files.values())
        if can_revert != self._can_revert:
            self._can_revert = can_revert
            self.remake_rows()
        if self.files != earlier or self.comments:
            self.fill()

    def show_file(self, path: str) -> None:
        if file := next((file for file in self.files.values() if path in file.diff.paths), None):
            file.is_open, file.version = True, file.version + 1
            self.fill()
            self.reveal(self.items.index(file))

    def fill(self) -> None:
        items: list[Item] = []
        commented = {comment.path for comment in self.comments}
        for path, file in self.files.items():
            body = (file.is_open and file.body) or []
            if body and path in commented:
                body = among(body, [comment for comment in self.comments if comment.path == path])
            items += [file, *body]
        items += [each.adrift(True) for each in self.comments if each.path not in self.files]
        top = self.items[min(self.rows)] if self.rows else None
        place = self.bar.value() if top and top not in items else 0
        self.rearrange(items)
        if place:  # the top row was replaced, so there is only the distance to go by
            self.bar.setValue(place)

    def comment_on(self, lines: Lines, index: int) -> None:
        sign, number = lines.marks[index]
        if not number:
            return
        comment = Comment(lines.path, sign, int(number), lines.lines[index], gap=0)
        self.comments[:] = [*(other for other in self.comments if other.text.strip()), comment]
        self.fill()
        if (place := self.items.index(comment)) not in self.rows:
            self.bar.setValue(self.bar.value() + self.height() // 3)
        if isinstance(made := self.rows.get(place), CommentRow):
            made.field.setFocus()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position().toPoint()
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """It selects a word, so its first click was not for a comment."""
        self._pressed_at = QPoint(-99, -99)
        if self.comments and not self.comments[-1].text:
            self._remove(self.comments[-1])
        super().mouseDoubleClickEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        is_click = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
        under = self._text_row_at(point)
        is_still = (point - self._pressed_at).manhattanLength() < 4
        if is_click and is_still and isinstance(under, LinesRow):
            self.comment_on(under.piece, under.line_at(point - under.pos()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """C comments on the first changed line in view."""
        if event.key() != Qt.Key.Key_C or event.modifiers():
            super().keyPressEvent(event)
            return
        for _, made in sorted(self.rows.items()):
            if isinstance(made, LinesRow):
                first = made.line_at(QPoint(0, max(0, -made.y())))
                for index, (sign, number) in enumerate(made.piece.marks):
                    if index >= first and number and sign != " ":
                        self.comment_on(made.piece, index)
                        return

    def _make(self, item: File | HunkHead | Lines | Remark | Comment) -> Row:
        if isinstance(item, Lines):
            return LinesRow(item)
        if isinstance(item, Remark):
            return RemarkRow(item)
        if isinstance(item, Comment):
            return CommentRow(item, self.comments_changed.emit, partial(self._remove, item))
        diff, hunk = item.diff, item.hunk if isinstance(item, HunkHead) else None
        can_revert = self._can_revert and not diff.unheld
        revert = partial(self.revert_pressed.emit, diff, hunk) if can_revert else None
        if isinstance(item, HunkHead):
            return HunkRow(item, revert)
        open = partial(self._open, item) if diff.new else None
        return FileRow(item, partial(self._toggle, item), open, revert)

    def _open(self, file: File) -> None:
        marks = (m for item in file.body or [] if isinstance(item, Lines) for m in item.marks)
        first = next((int(number) for sign, number in marks if number and sign != " "), 1)
        self.open_pressed.emit(file.diff, first)

    def _toggle(self, file: File) -> None:
        file.is_open, file.version = not file.is_open, file.version + 1
        self.fill()

    def _remove(self, comment: Comment) -> None:
        self.comments[:] = [other for other in self.comments if other is not comment]
        self.fill()
        self.comments_changed.emit()

    def _fetch_what_is_in_view(self) -> None:
        for item in [self.items[index] for index in self.rows]:
            file = self.files.get(item.path) if isinstance(item, Lines) else item
            if isinstance(file, File) and file.is_open and file in self._stale:
                self._stale.remove(file)
                self._fetch(file)

    def _fetch(self, file: File) -> None:
        def got(body: list[Item]) -> None:
            file.body = body
            if self.files.get(file.diff.path) is file:
                self.fill()
                if is_preview:
                    self._fetch(file)

        def cut_up(hunks: list[Hunk]) -> None:
            self._bridge.in_thread(body_of, diff, hunks, is_preview=is_preview).then(
                got, owner=self
            )

        diff = file.diff
        is_preview = file.body is None and (diff.added or 0) + (diff.removed or 0) > PREVIEW_FROM
        self._bridge.call(self._bridge.host.review.hunks, self._workspace, diff).then(
            cut_up, lambda error: got([Remark(str(error), gap=0)]), owner=self
        )
