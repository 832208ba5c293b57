"""What the list of changes holds."""

from functools import cache
from itertools import groupby, pairwise
from pathlib import PurePath

from tiller.host.review import FileDiff, Hunk, Stretch, changed_words
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item, Piece, show_patch

PREVIEW_FROM = 3_000  # changed lines
PREVIEW_HUNKS, PREVIEW_CHARACTERS = 20, 10_000


class File(Item):
    diff: FileDiff
    is_open: bool
    is_marked: bool = False
    body: list[Item] | None = None  # None until it is asked for


class Remark(Item):
    text: str


class HunkHead(Item):
    diff: FileDiff
    hunk: Hunk


class Lines(Piece):
    path: str = ""
    marked_words: list[list[Stretch]] | None = None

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

    def part(self, start: int, end: int) -> "Lines":
        text = "".join(f"{line}\n" for line in self.lines[start:end])
        part = Lines("diff", text, self.source, self.language, False, False, gap=0)
        part.marks, part.path, part.marked_words = (
            self.marks[start:end],
            self.path,
            self.words[start:end],
        )
        part.guess_height()
        return part


def body_of(diff: FileDiff, hunks: list[Hunk], *, is_preview: bool) -> list[Item]:
    """Slow, so not for Qt's thread. A preview is only the first screens."""
    path = PurePath(diff.path)
    language = _language(path.name if path.suffix in ("", ".txt") else f"a{path.suffix}")
    items: list[Item] = [Remark(text, gap=0) for text in diff.remarks]
    for hunk in hunks[:PREVIEW_HUNKS] if is_preview else hunks:
        body = hunk.body[:PREVIEW_CHARACTERS] if is_preview else hunk.body
        if len(hunks) > 1:
            items.append(HunkHead(diff, hunk, gap=0, height=24))
        patch = f"@@ -{hunk.old[0] + 1} +{hunk.new[0] + 1} @@\n{body}\n"
        for piece in show_patch(patch).pieces:
            lines = Lines("diff", piece.text, piece.source, language, False, False, piece.marks)
            lines.path, lines.gap, lines.height = diff.path, 0, piece.height
            items.append(lines)
    return items


@cache
def _language(name: str) -> str:
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(name)
    return lexer.aliases[0] if lexer and lexer.aliases else ""
