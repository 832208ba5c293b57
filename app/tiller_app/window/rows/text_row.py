"""Paints one piece. The list handles the mouse, so that a selection can span rows."""

from functools import reduce
from math import ceil

from PySide6.QtCore import QMargins, QPoint, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import (
    QAbstractTextDocumentLayout,
    QColor,
    QPainter,
    QPaintEvent,
    QPalette,
    QRegion,
    QTextBlockFormat,
    QTextCursor,
)

from tiller_app.window.icons import icon
from tiller_app.window.rows.documents import document_of, highlighter
from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.row_list import Row
from tiller_app.window.theme import colors, font, zoomed

RADIUS = 8
PROMPT_SHARE = 0.8  # of the width


class TextRow(Row):
    def __init__(self, piece: Piece) -> None:
        super().__init__()
        self.piece = piece
        self.copy_label = ""  # shown on code while the pointer is over it
        self._selection = (0, 0)
        self._sought, self._current = "", -1
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        highlighter().loaded.connect(self._lexer_loaded)
        if piece.style in ("prose", "plain"):
            file_links().learned.connect(self._redraw)
        self.refresh()

    def refresh(self) -> bool:
        piece = self.piece
        self.document = document_of(piece)
        self._width = 0
        side, top = {"prose": (0, 0), "diff": (8, 4)}.get(piece.style, (13, 9))
        gutter = (54 if any(number for _, number in piece.marks) else 18) if piece.marks else 0
        bottom = max(top - 2, 0)  # the last line has room under it
        self._padding = QMargins(
            side + gutter, top if piece.is_first else 0, side, bottom if piece.is_last else 0
        )
        self.setAccessibleName(self.document.toPlainText())
        self.update()
        return not piece.is_hidden

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        padding, piece = self._padding, self.piece
        sides = padding.left() + padding.right()
        if width != self._width:
            self._width = self._box_width = width
            if piece.style == "prompt":
                self._box_width = int(width * PROMPT_SHARE)
            self.document.setTextWidth(self._box_width - sides)
            if piece.style == "prompt" and piece.is_first and piece.is_last:
                self._box_width = ceil(self.document.idealWidth()) + sides + 1
                self.document.setTextWidth(self._box_width - sides)
        return ceil(self.document.size().height()) + padding.top() + padding.bottom()

    def position_at(self, point: QPoint) -> int:
        layout = self.document.documentLayout()
        return max(0, layout.hitTest(self._in_document(point), Qt.HitTestAccuracy.FuzzyHit))

    def link_at(self, point: QPoint) -> str:
        return self.document.documentLayout().anchorAt(self._in_document(point))

    def copy_button(self) -> QRect:
        return QRect(self.width() - 62, 6, 56, 22) if self.piece.style == "code" else QRect()

    def select(self, start: int, end: int) -> None:
        last = self.document.characterCount() - 1
        if (selection := (min(start, last), min(end, last))) != self._selection:
            self._selection = selection
            self.update()

    def mark(self, words: str, current: int = -1) -> None:
        """Highlights each place of the words, and the `current` one of them more."""
        if (words, current) != (self._sought, self._current):
            self._sought, self._current = words, current
            self.update()

    def top_of_mark(self, number: int) -> int:
        if not (marks := self._marks()):
            return 0
        found = marks[min(number, len(marks) - 1)]
        block = found.block()
        line = block.layout().lineForTextPosition(found.positionInBlock())
        top = self.document.documentLayout().blockBoundingRect(block).top()
        return round(top + (line.y() if line.isValid() else 0))

    def _marks(self) -> list[QTextCursor]:
        marks, found = list[QTextCursor](), QTextCursor(self.document)
        while self._sought and not (found := self.document.find(self._sought, found)).isNull():
            marks.append(found)
        return marks

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_box(painter)
            if self.piece.marks:
                self._paint_gutter(painter)
            origin = self._origin()
            painter.translate(origin)
            context = QAbstractTextDocumentLayout.PaintContext()
            context.palette = self._palette()
            context.clip = QRectF(event.rect().translated(-origin))
            context.selections = self._selections()
            boxes = self._task_boxes()
            if boxes:  # in place of Qt's own
                hidden = (QRegion(box.adjusted(-3, -3, 6, 3)) for box, _ in boxes)
                painter.setClipRegion(
                    reduce(QRegion.subtracted, hidden, QRegion(context.clip.toRect()))
                )
            self.document.documentLayout().draw(painter, context)
            painter.setClipping(False)
            for box, is_done in boxes:
                icon(*("square-check", "good") if is_done else ("square", "faint")).paint(
                    painter, box
                )
            painter.translate(-origin)
            if self.copy_label:
                self._paint_copy_button(painter)

    def _task_boxes(self) -> list[tuple[QRect, bool]]:
        """Where each box of a task list stands, and whether it is ticked."""
        boxes, side, kinds = [], zoomed(14), QTextBlockFormat.MarkerType
        may_have = self.piece.style == "prose" and "] " in self.piece.text
        for number in range(self.document.blockCount() if may_have else 0):
            block = self.document.findBlockByNumber(number)
            if (
                kind := block.blockFormat().marker()
            ) != kinds.NoMarker and block.layout().lineCount():
                line = block.layout().lineAt(0).naturalTextRect()
                line.translate(self.document.documentLayout().blockBoundingRect(block).topLeft())
                left, top = round(line.left()) - side - 6, round(line.center().y() - side / 2)
                boxes.append((QRect(left, top, side, side), kind == kinds.Checked))
        return boxes

    def _palette(self) -> QPalette:
        palette = QPalette()
        palette.setColor(QPalette.ColorRole.Text, QColor(colors().text))
        return palette

    def _selections(self) -> list[QAbstractTextDocumentLayout.Selection]:
        c, (start, end) = colors(), self._selection
        looks = [
            (found, c.accent, c.on_accent) if number == self._current else (found, c.selection, "")
            for number, found in enumerate(self._marks())
        ]
        if start != end:
            looks.append((span(QTextCursor(self.document), start, end), c.selection, ""))
        selections = []
        for cursor, paper, ink in looks:
            selections.append(selection := QAbstractTextDocumentLayout.Selection())
            selection.cursor = cursor
            selection.format.setBackground(QColor(paper))
            if ink:
                selection.format.setForeground(QColor(ink))
        return selections

    def _paint_box(self, painter: QPainter) -> None:
        piece = self.piece
        if piece.style in ("code", "prompt"):
            box = self.rect().adjusted(self.width() - self._box_width, 0, 0, 0)
            box.adjust(0, 0 if piece.is_first else -RADIUS, 0, 0 if piece.is_last else RADIUS)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(
                QColor(colors().code if piece.style == "code" else colors().neutral_soft)
            )
            painter.drawRoundedRect(box, RADIUS, RADIUS)

    def _paint_gutter(self, painter: QPainter) -> None:
        c, layout = colors(), self.document.documentLayout()
        tones = {
            "+": (c.good, c.good_soft),
            "-": (c.bad, c.bad_soft),
            "@": (c.muted, c.neutral_soft),
        }
        painter.setFont(font(11, mono=True))
        for index, (sign, number) in enumerate(self.piece.marks):
            block = layout.blockBoundingRect(self.document.findBlockByNumber(index))
            top = round(block.top()) + self._padding.top()
            ink, paper = tones.get(sign, (c.muted, None))
            if paper:
                painter.fillRect(0, top - 1, self.width(), ceil(block.height()) + 3, QColor(paper))
            painter.setPen(QColor(ink))
            mark = f"{number} {sign.replace('@', ' ').replace('-', '−')}".replace("  ", " \u00a0")
            painter.drawText(
                QRect(0, top + 1, self._padding.left() - 8, 18), Qt.AlignmentFlag.AlignRight, mark
            )

    def _paint_copy_button(self, painter: QPainter) -> None:
        painter.setPen(QColor(colors().outline))
        painter.setBrush(QColor(colors().raised))
        painter.drawRoundedRect(QRectF(self.copy_button()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)
        painter.setPen(QColor(colors().text))
        painter.setFont(font(11))
        painter.drawText(self.copy_button(), Qt.AlignmentFlag.AlignCenter, self.copy_label)

    def _origin(self) -> QPoint:
        return QPoint(self.width() - self._box_width + self._padding.left(), self._padding.top())

    def _in_document(self, point: QPoint) -> QPointF:
        return QPointF(point - self._origin())

    def _lexer_loaded(self, language: str) -> None:
        is_nested = self.piece.style == "prose" and language in self.piece.text.lower()
        if language == self.piece.language or is_nested:
            self._redraw()

    def _redraw(self) -> None:
        self.refresh()
        self.heightForWidth(self.width())


def span(cursor: QTextCursor, start: int, end: int) -> QTextCursor:
    cursor.setPosition(start)
    cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
    return cursor
