"""What the list of changes holds."""

import re
from itertools import chain, groupby, pairwise, zip_longest

from tiller.host.review import FileDiff, Hunk, Stretch, changed_words
from tiller_app.window.rows.documents import language_of, visible
from tiller_app.window.rows.items import Item, Piece, show_patch

PREVIEW_FROM = 3_000  # changed lines
PREVIEW_HUNKS, PREVIEW_CHARACTERS = 20, 10_000
MORE_CONTEXT = 20  # lines

_REPLACEMENT = re.compile(r"(?m)((?:^-.*\n)+)((?:^\+.*\n)*)")


class File(Item):
    diff: FileDiff
    is_open: bool
    is_marked: bool = False
    body: list[Item] | None = None  # None until it is asked for

    @property
    def state(self) -> str:
        """Differs once either side of the diff does."""
        sides = (self.diff.old, self.diff.new)
        blobs = (b"%s %s" % side[:2] if side else b"" for side in sides)
        return f"{b' '.join(blobs).decode()} {self.diff.path}"


class Remark(Item):
    text: str


class Room(Item):
    """Stands for a diff that is not read yet, so that only the files in view are fetched."""

    path: str


class Gap(Item):
    """The unchanged lines that are left out before a hunk, or after the last."""

    diff: FileDiff
    hunk: Hunk | None  # set where it can be reverted apart from the rest of the file
    place: str  # such as the function that the next line is in
    file_lines: list[str]
    start: int  # in the new file, counted from 0
    end: int
    shift: int  # how much further down these lines were in the old file

    def opened(self, start: int, end: int) -> list[Item]:
        """What takes its place once these of its lines are shown."""
        body = "".join(f" {line}\n" for line in self.file_lines[start:end])
        lines = _lines(self.diff, start + self.shift, start, body)
        above = Gap(self.diff, None, "", self.file_lines, self.start, start, self.shift, gap=0)
        below = Gap(self.diff, self.hunk, "", self.file_lines, end, self.end, self.shift, gap=0)
        return [*above.if_needed(), *lines, *below.if_needed()]

    def narrowed(self) -> list[Item]:
        """With some more lines at each end that touches a change."""
        if self.end - self.start <= 2 * MORE_CONTEXT:
            return self.opened(self.start, self.end)
        items: list[Item] = [self]
        if self.start:
            items = self.opened(self.start, self.start + MORE_CONTEXT)
        if self.end < len(self.file_lines) and isinstance(rest := items[-1], Gap):
            items[-1:] = rest.opened(self.end - MORE_CONTEXT, self.end)
        return items

    def if_needed(self) -> list[Item]:
        return [self] if self.hunk or self.start < self.end else []


class Lines(Piece):
    path: str = ""
    old_start: int = 0  # the lines of the old file before these
    marked_words: list[list[Stretch]] | None = None
    parts: dict[Stretch, "Lines"] = {}  # kept, so that their rows and the view's place are too

    @property
    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]

    @property
    def words(self) -> list[list[Stretch]]:
        """In each line as it is shown, those that differ from the line that it faces."""
        if self.marked_words is None:
            lines = visible(self.text).split("\n")
            self.marked_words = [[] for _ in self.marks]
            signs = [sign for sign, _ in self.marks]
            runs = [list(run) for _, run in groupby(range(len(signs)), signs.__getitem__)]
            for gone, come in pairwise(runs):
                if (signs[gone[0]], signs[come[0]]) == ("-", "+"):
                    for old, new in zip(gone, come, strict=False):
                        self.marked_words[old], self.marked_words[new] = changed_words(
                            lines[old], lines[new]
                        )
        return self.marked_words

    def old_lines_before(self, index: int) -> int:
        return self.old_start + sum(bool(n) and sign != "+" for sign, n in self.marks[:index])

    def faces_next(self, index: int) -> bool:
        """Whether it shares a row with the next line, when the two sides are split."""
        return [sign for sign, _ in self.marks[index : index + 2]] == ["-", "+"]

    def part(self, start: int, end: int) -> "Lines":
        if (start, end) in self.parts:
            return self.parts[start, end]
        text = "".join(f"{line}\n" for line in self.lines[start:end])
        part = Lines("diff", text, self.source, self.language, False, False, gap=0)
        part.marks, part.marked_words = self.marks[start:end], self.words[start:end]
        part.path, part.old_start = self.path, self.old_lines_before(start)
        part.guess_height()
        self.parts[start, end] = part
        return part


def body_of(
    diff: FileDiff, hunks: list[Hunk], text: str, *, is_preview: bool, is_split: bool
) -> list[Item]:
    """Slow, so not for Qt's thread. `text` is the new file. A preview is the first screens."""
    file_lines = text.removesuffix("\n").split("\n") if text else []
    items: list[Item] = [Remark(remark, gap=0) for remark in diff.remarks]
    end = 0
    for hunk in hunks[:PREVIEW_HUNKS] if is_preview else hunks:
        (old, _), (new, _) = hunk.old, hunk.new
        apart = hunk if len(hunks) > 1 else None
        items += Gap(diff, apart, hunk.place, file_lines, end, new, old - new, gap=0).if_needed()
        body = (hunk.body[:PREVIEW_CHARACTERS] if is_preview else hunk.body) + "\n"
        items += _lines(diff, old, new, _REPLACEMENT.sub(_facing, body) if is_split else body)
        end = hunk.new[1]
    if hunks and not (is_preview or hunks[-1].is_cut_short):
        shift = hunks[-1].old[1] - end
        items += Gap(diff, None, "", file_lines, end, len(file_lines), shift, gap=0).if_needed()
    return items


def _lines(diff: FileDiff, old: int, new: int, body: str) -> list[Item]:
    language, items = language_of(diff.path), list[Item]()
    for piece in show_patch(f"@@ -{old + 1} +{new + 1} @@\n{body}").pieces:
        lines = Lines("diff", piece.text, piece.source, language, False, False, piece.marks)
        lines.path, lines.old_start, lines.gap, lines.height = diff.path, old, 0, piece.height
        old = lines.old_lines_before(len(lines.marks))
        items.append(lines)
    return items


def _facing(replacement: re.Match[str]) -> str:
    """Each removed line followed by the added one that faces it."""
    gone, come = (side.split("\n")[:-1] for side in replacement.groups())
    return "".join(f"{line}\n" for line in chain(*zip_longest(gone, come)) if line)
