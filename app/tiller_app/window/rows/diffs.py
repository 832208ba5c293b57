"""A unified diff as pieces."""

import re
from typing import NamedTuple

from tiller.model.events import Diff
from tiller.workspace.text_diff import unified
from tiller_app.window.rows.items import PIECE_CHARACTERS, PIECE_LINES, Piece, as_block

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")

_Line = tuple[str, str, str]  # sign, number, text. The sign of a remark is "@"


class Shown(NamedTuple):
    pieces: list[Piece]
    added: int
    removed: int


def show_patch(patch: str) -> Shown:
    """What git wrote for one file."""
    return _shown(_lines(patch, numbered=True), patch)


def show_edits(diffs: list[Diff]) -> Shown:
    """What a provider says that it edits. That may be an excerpt, so no line has a number."""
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
            if not last or len(last.marks) >= PIECE_LINES or len(last.text) >= PIECE_CHARACTERS:
                pieces.append(last := Piece("diff", "", source))
            last.text += text[start : start + PIECE_CHARACTERS] + "\n"
            last.marks += ((sign, "" if start else number),)
    signs = [sign for sign, _, _ in lines]
    return Shown(as_block(pieces), signs.count("+"), signs.count("-"))
