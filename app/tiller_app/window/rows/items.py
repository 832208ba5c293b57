"""The items of a list, and how text and diffs are cut into them. They hold no widgets."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from tiller.model.events import Diff
from tiller.workspace.text_diff import unified

Style = Literal["prose", "code", "plain", "diff", "prompt"]

GAP = 12
PIECE_CHARACTERS = 3000
PIECE_LINES = 40

_LINES = re.compile(rf"(?:[^\n]*(?:\n|\Z)){{1,{PIECE_LINES}}}")
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_Line = tuple[str, str, str]  # sign, number, text. The sign of a remark is "@"


class Item(Struct, eq=False, gc=False, kw_only=True):
    """Hidden from the cycle collector, whose pauses would otherwise grow with the history."""

    version: int = 0  # goes up when its row must be redrawn
    gap: int = GAP  # above it
    height: int = 32  # a guess, until it has been in view


class Piece(Item):
    """A stretch of text short enough to be laid out within a frame."""

    style: Style
    text: str
    source: list[str]  # the whole that it is part of, for copying
    language: str = ""
    is_first: bool = True
    is_last: bool = True
    marks: tuple[tuple[str, str], ...] = ()  # a diff line's sign and number
    is_hidden: bool = False  # a later row shows its text

    def guess_height(self) -> None:
        self.height = 18 * (self.text.count("\n") + len(self.text) // 120 + 1)


def cut(text: str, style: Style) -> list[Piece]:
    """A finished text as the pieces of one block."""
    pieces, source, start = [], [text], 0
    while start < len(text):
        match = _LINES.match(text, start, start + PIECE_CHARACTERS)
        assert match
        end = match.end()
        if end < len(text):
            end = text.rfind("\n", start, end) + 1 or end
        pieces.append(Piece(style, text[start:end], source))
        start = end
    return as_block(pieces)


def as_block(pieces: list[Piece]) -> list[Piece]:
    for index, piece in enumerate(pieces):
        piece.is_first, piece.is_last, piece.gap = index == 0, index == len(pieces) - 1, 0
        piece.guess_height()
    return pieces


class Shown(NamedTuple):
    pieces: list[Piece]
    added: int
    removed: int


def show_patch(patch: str) -> Shown:
    """Git's patch of one file."""
    return _shown(_lines(patch, numbered=True), patch)


def show_edits(diffs: list[Diff]) -> Shown:
    """A provider's edits. They may be excerpts, so the lines are not numbered."""
    lines: list[_Line] = []
    patches = []
    for diff in diffs:
        old, new = (
            text.removesuffix("\n").split("\n") if text else [] for text in (diff.old, diff.new)
        )
        patch = "\n".join(unified(diff.path, old, new))
        patches.append(patch)
        if len(diffs) > 1:
            lines.append(("@", "", diff.path.replace("\n", " ")))
        lines += _lines(patch, numbered=False)
    return _shown(lines, "\n".join(patches))


def _lines(patch: str, *, numbered: bool) -> list[_Line]:
    lines: list[_Line] = []
    head: list[_Line] = []
    old = new = -1
    for line in patch.removesuffix("\n").split("\n"):
        sign = line[:1]
        if hunk := _HUNK.match(line):
            lines += [("@", "", "⋯")] if old >= 0 else []
            old, new = int(hunk[1]), int(hunk[2])
        elif old < 0:
            if line and not line.startswith(("diff --git", "index ", "--- ", "+++ ")):
                head.append(("@", "", line))
        elif sign in ("+", "-", " "):
            lines.append((sign, str(old if sign == "-" else new) if numbered else "", line[1:]))
            old, new = old + (sign != "+"), new + (sign != "-")
        else:
            lines.append(("@", "", line.removeprefix("\\ ")))
    return lines or head


def _shown(lines: list[_Line], patch: str) -> Shown:
    pieces: list[Piece] = []
    source = [patch]
    for sign, number, text in lines:
        for start in range(0, len(text) or 1, PIECE_CHARACTERS):
            last = pieces[-1] if pieces else None
            is_full = last and (
                len(last.marks) >= PIECE_LINES or len(last.text) >= PIECE_CHARACTERS
            )
            # A split diff shows a removed line and the added one after it in one row.
            if not last or (is_full and (last.marks[-1][0], sign) != ("-", "+")):
                pieces.append(last := Piece("diff", "", source))
            last.text += text[start : start + PIECE_CHARACTERS] + "\n"
            last.marks += ((sign, "" if start else number),)
    signs = [sign for sign, _, _ in lines]
    return Shown(as_block(pieces), signs.count("+"), signs.count("-"))
