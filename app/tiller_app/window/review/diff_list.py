"""Files and their diffs. A diff is fetched only once its file is in view."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent

from tiller.host.review import Hunk, Review
from tiller_app.window.bridge import Bridge
from tiller_app.window.review.comments import Comment, Notes, among, on_lines, uncover
from tiller_app.window.review.file_list import folder_of
from tiller_app.window.review.items import PREVIEW_FROM, File, Gap, Lines, Remark, Room, body_of
from tiller_app.window.review.line_rows import LinesRow
from tiller_app.window.review.rows import CommentRow, FileRow, GapRow, RemarkRow, RoomRow
from tiller_app.window.rows.documents import units, visible
from tiller_app.window.rows.items import Item
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextList
from tiller_app.window.rows.text_row import TextRow


class DiffList(TextList):
    revert_pressed = Signal(object, object)  # a FileDiff, and a Hunk or None
    open_pressed = Signal(object, int)  # a FileDiff, and a line
    removed = Signal(object)  # a Comment
    notes_changed = Signal()
    filled = Signal()

    def __init__(self, bridge: Bridge) -> None:
        super().__init__("Changed files", self._make)
        self.files: dict[str, File] = {}
        self.notes = Notes()
        self.is_split = False
        self._bridge = bridge
        self._workspace = Path()
        self._can_revert = False
        self._stale: set[File] = set()  # shown with their earlier diff until the new one is here
        self._pressed_at = QPoint()
        self._is_choosing_lines = False  # by a drag along the line numbers
        self._side = 0
        self._wanted: File | None = None  # to be brought to the top
        self._rooms: dict[str, Room] = {}
        self._viewed: set[File] = set()  # as last shown
        self._pinned: tuple[File, Row] | None = None
        self.laid_out.connect(self._fetch_what_is_in_view)
        self.laid_out.connect(self._pin_heading)

    @property
    def comments(self) -> list[Comment]:
        return self.notes.comments

    @property
    def path_in_view(self) -> str:
        above = reversed(self.items[: min(self.rows, default=0) + 1])
        return next((item.diff.path for item in above if isinstance(item, File)), "")

    def start_over(self, workspace: str, notes: Notes) -> None:
        self._workspace, self.notes = Path(workspace), notes
        self.files, self._stale, self._rooms = {}, set(), {}
        self.set_items([])

    def show_review(self, review: Review, *, can_revert: bool) -> None:
        """Files that are as they were keep their rows, and the view its place."""
        earlier, self.files = self.files, {}
        for diff in sorted(review.files, key=lambda diff: folder_of(diff.path)):
            file, is_marked = earlier.get(diff.path), diff.path in review.marked
            if not (file and file.diff == diff and file.is_marked == is_marked):
                is_open = not file or file.is_open or file in self._viewed
                file = File(diff, is_open, is_marked, file.body if file else None, gap=0, height=34)
                self._stale.add(file)
            self.files[diff.path] = file
        self._stale.intersection_update(self.files.values())
        if can_revert != self._can_revert:
            self._can_revert = can_revert
            self._unpin()
            self.remake_rows()
        if self.files != earlier or self.comments:
            self.fill()

    def set_split(self, is_split: bool) -> None:
        if is_split != self.is_split:
            path, self.is_split, self._side = self.path_in_view, is_split, 0
            self._stale = set(self.files.values())
            for file in self._stale:
                file.body = None
            self.show_file(path)

    def show_file(self, path: str) -> None:
        files = self.files
        if file := files.get(path) or next(
            (f for f in files.values() if path in f.diff.paths), None
        ):
            file.is_open, file.version, self._wanted = True, file.version + 1, file
        self.fill()

    def toggle_viewed(self, path: str) -> None:
        if (file := self.files.get(path)) and not file.diff.unheld:
            self.notes.viewed ^= {file.state}
            if path == self.path_in_view:
                self._wanted = file
            self.fill()
            self.notes_changed.emit()

    def fill(self) -> None:
        items: list[Item] = []
        commented = {comment.path for comment in self.comments}
        viewed = {file for file in self.files.values() if file.state in self.notes.viewed}
        for file in viewed ^ self._viewed:
            file.is_open, file.version = file not in viewed, file.version + 1
        self._viewed = viewed
        for path, file in self.files.items():
            body = (file.is_open and file.body) or []
            if body and path in commented:
                comments = [comment for comment in self.comments if comment.path == path]
                uncover(body, comments)
                body = among(body, comments, is_split=self.is_split)
            items += [file, *body]
            if file.is_open and file.body is None:
                items.append(self._room_for(file))
        items += [each.adrift(True) for each in self.comments if each.path not in self.files]
        top = self.items[min(self.rows)] if self.rows else None
        if isinstance(top, Room) and (below := min(self.rows) + 1) in self.rows:
            top, self._anchor = self.items[below], (below, -self.rows[below].y())
        place = self.bar.value() if top and top not in items else 0
        self.rearrange(items)
        if wanted := self._wanted:
            self._wanted = None
            self.reveal(items.index(wanted))
        elif place:  # the top row was replaced, so there is only the distance to go by
            self.bar.setValue(place)
        self.filled.emit()

    def comment_on(self, chosen: list[tuple[Lines, int]]) -> None:
        """A range ends with the file that it begins in."""
        path = chosen[0][0].path if chosen else ""
        chosen = [(lines, at) for lines, at in chosen if lines.path == path and lines.marks[at][1]]
        if not chosen:
            return
        comment = on_lines(chosen)
        self.comments[:] = [*(other for other in self.comments if other.text.strip()), comment]
        self.fill()
        if (place := self.items.index(comment)) not in self.rows:
            self.reveal(place)
            self.bar.setValue(self.bar.value() - self.height() // 2)
        if isinstance(made := self.rows.get(place), CommentRow):
            self.bar.setValue(self.bar.value() + max(0, made.geometry().bottom() - self.height()))
            made.field.setFocus()
        self.update()

    def selected_text(self) -> str:
        if not self.is_split:
            return super().selected_text()
        return "\n".join(text for _, _, text in self._selected_lines())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = self._pressed_at = event.position().toPoint()
        under, self._is_choosing_lines = self._text_row_at(point), False
        if isinstance(under, LinesRow) and event.button() == Qt.MouseButton.LeftButton:
            self._is_choosing_lines = under.is_gutter(point - under.pos())
            self._side = under.side_at(point - under.pos())
            for made in self.findChildren(LinesRow):
                made.selected_side = self._side
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """It selects a word, so its first click was not for a comment."""
        self._pressed_at = QPoint(-99, -99)
        if self.comments and not self.comments[-1].text:
            self._remove(self.comments[-1])
        super().mouseDoubleClickEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton:
            return
        under = self._text_row_at(point)
        is_still = (point - self._pressed_at).manhattanLength() < 4
        if is_still and isinstance(under, LinesRow):
            clicked = (under.piece, under.line_at(point - under.pos()))
            if not event.modifiers():
                self.comment_on([clicked])
            elif self.comments and not self.comments[-1].text:
                self._extend(self.comments[-1], clicked)
        elif self._is_choosing_lines:
            self._comment_on_selection()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        keys: dict[int, Callable[[], None]] = {
            Qt.Key.Key_C: self._comment_by_key,
            Qt.Key.Key_V: lambda: self.toggle_viewed(self.path_in_view),
            Qt.Key.Key_N: partial(self._step, 1),
            Qt.Key.Key_P: partial(self._step, -1),
        }
        if event.key() in keys and not event.modifiers():
            keys[event.key()]()
        else:
            super().keyPressEvent(event)

    def _pin_heading(self) -> None:
        """The heading of the file that is being read stays at the top."""
        file = self.files.get(self.path_in_view)
        rows = [made for _, made in sorted(self.rows.items())]
        if not (file and file.is_open and rows) or (type(rows[0]) is FileRow and not rows[0].y()):
            self._unpin()
            return
        if not self._pinned or self._pinned[0] is not file:
            self._unpin()
            self._pinned = file, self._make(file)
            self._pinned[1].setParent(self)
        heading = self._pinned[1]
        heading.refresh()
        heading.show()
        height = heading.sizeHint().height()
        next_top = next((made.y() for made in rows[1:] if type(made) is FileRow), height)
        heading.setGeometry(0, min(0, next_top - height), self.width(), height)
        heading.stackUnder(self.bar)

    def _unpin(self) -> None:
        if self._pinned:
            self._pinned[1].hide()
            self._pinned[1].deleteLater()
            self._pinned = None

    def _text_row_at(self, point: QPoint) -> TextRow | None:
        is_covered = self._pinned and self._pinned[1].geometry().contains(point)
        return None if is_covered else super()._text_row_at(point)

    def _step(self, by: int) -> None:
        if paths := list(self.files):
            at = paths.index(self.path_in_view or paths[0]) + by
            self.show_file(paths[max(0, min(at, len(paths) - 1))])

    def _comment_by_key(self) -> None:
        """On the selection, or else on the first changed line in view."""
        if self.selected_text():
            self._comment_on_selection()
            return
        for _, made in sorted(self.rows.items()):
            if isinstance(made, LinesRow):
                first = made.line_at(QPoint(0, max(0, -made.y())))
                for index, (sign, number) in enumerate(made.piece.marks):
                    if index >= first and number and sign != " ":
                        self.comment_on([(made.piece, index)])
                        return

    def _comment_on_selection(self) -> None:
        self.comment_on([(lines, index) for lines, index, _ in self._selected_lines()])

    def _extend(self, comment: Comment, clicked: tuple[Lines, int]) -> None:
        """Over the lines up to the one that was clicked."""
        path = comment.path
        pieces = (item for item in self.items if isinstance(item, Lines) and item.path == path)
        every = [(lines, at) for lines in pieces for at in range(len(lines.marks))]
        ends = [
            place
            for place, (lines, at) in enumerate(every)
            if (lines, at) == clicked
            or comment.covers(path, lines.marks[at][0], int(lines.marks[at][1] or 0))
        ]
        if ends:
            self.comment_on(
                [each for each in every[ends[0] : ends[-1] + 1] if self._is_mine(*each)]
            )

    def _is_mine(self, lines: Lines, index: int) -> bool:
        """Whether the line is on the side that was pressed."""
        return not self.is_split or lines.marks[index][0] != "+-"[self._side]

    def _selected_lines(self) -> Iterator[tuple[Lines, int, str]]:
        """Each line that the selection touches, with what is selected of it."""
        (first, _), (last, _) = sorted(self._selection)
        for row, lines in enumerate(self.items[first : last + 1], first):
            if isinstance(lines, Lines):
                (start, end), at = self._selected_of(row), 0
                for index, line in enumerate(visible(lines.text).split("\n")[:-1]):
                    if at <= end and start <= at + units(line) and self._is_mine(lines, index):
                        part = line.encode("utf-16-le")[2 * max(0, start - at) : 2 * (end - at)]
                        yield lines, index, part.decode("utf-16-le", "ignore")
                    at += units(line) + 1

    def _is_commented(self, path: str, sign: str, number: int) -> bool:
        return any(comment.covers(path, sign, number) for comment in self.comments)

    def _make(self, item: File | Gap | Lines | Remark | Comment | Room) -> Row:
        if isinstance(item, Lines):
            made = LinesRow(item, self.is_split, self._is_commented)
            made.selected_side = self._side
            return made
        if isinstance(item, Room):
            return RoomRow(item)
        if isinstance(item, Remark):
            return RemarkRow(item)
        if isinstance(item, Comment):
            return CommentRow(item, self.notes_changed.emit, partial(self._remove, item))
        diff, hunk = item.diff, item.hunk if isinstance(item, Gap) else None
        can_revert = self._can_revert and not diff.unheld
        revert = partial(self.revert_pressed.emit, diff, hunk) if can_revert else None
        if isinstance(item, Gap):
            more = partial(self._show_context, item, item.narrowed)
            whole = partial(self._show_context, item, partial(item.opened, item.start, item.end))
            return GapRow(item, more, whole, revert if hunk else None)
        open = partial(self._open, item) if diff.new or diff.unheld else None
        view = None if diff.unheld else partial(self.toggle_viewed, diff.path)
        toggle = partial(self._toggle, item)
        return FileRow(item, toggle, self.notes.viewed, view, open=open, revert=revert)

    def _room_for(self, file: File) -> Room:
        diff = file.diff
        if diff.path not in self._rooms:
            lines = (diff.added or 0) + (diff.removed or 0) + 6
            self._rooms[diff.path] = Room(diff.path, gap=0, height=18 * min(lines, 1000))
        return self._rooms[diff.path]

    def _show_context(self, gap: Gap, replacement: Callable[[], list[Item]]) -> None:
        if gap in (body := self.files[gap.diff.path].body or []):
            body[(at := body.index(gap)) : at + 1] = replacement()
            self.fill()

    def _open(self, file: File) -> None:
        marks = (m for item in file.body or [] if isinstance(item, Lines) for m in item.marks)
        first = next((int(number) for sign, number in marks if number and sign != " "), 1)
        self.open_pressed.emit(file.diff, first)

    def _toggle(self, file: File) -> None:
        file.is_open, file.version = not file.is_open, file.version + 1
        self._wanted = file if file.diff.path == self.path_in_view else None
        self.fill()

    def _remove(self, comment: Comment) -> None:
        self.removed.emit(comment)
        self.comments[:] = [other for other in self.comments if other is not comment]
        self.fill()
        self.update()
        self.notes_changed.emit()

    def _fetch_what_is_in_view(self) -> None:
        for item in [self.items[index] for index in self.rows]:
            file = self.files.get(item.path) if isinstance(item, Lines | Room) else item
            if isinstance(file, File) and file.is_open and file in self._stale:
                self._stale.remove(file)
                self._fetch(file)

    def _fetch(self, file: File) -> None:
        def got(body: list[Item]) -> None:
            if self.files.get(file.diff.path) is file and is_split == self.is_split:
                file.body = body
                self.fill()
                if is_preview:
                    self._fetch(file)

        def cut_up(read: tuple[list[Hunk], str]) -> None:
            cut = partial(body_of, diff, *read, is_preview=is_preview, is_split=is_split)
            self._bridge.in_thread(cut).then(got, owner=self)

        diff, is_split = file.diff, self.is_split
        is_preview = file.body is None and (diff.added or 0) + (diff.removed or 0) > PREVIEW_FROM
        self._bridge.call(self._bridge.host.review.hunks, self._workspace, diff).then(
            cut_up, lambda error: got([Remark(str(error), gap=0)]), owner=self
        )
