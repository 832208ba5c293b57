"""Comments on lines: their place in a diff, their storage, and the prompt that they become."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from textwrap import dedent

from msgspec import Struct

from tiller.base.formatting import clipped
from tiller_app.window.bridge import Bridge
from tiller_app.window.review.items import Gap, Lines
from tiller_app.window.rows.items import Item

OPENING = "I have reviewed your changes. Please address each of these comments."
LONGEST_QUOTE = 300  # characters of a line
QUOTED_LINES = 20


class Comment(Item):
    path: str
    sign: str
    number: int
    line: str
    text: str = ""
    is_adrift: bool = False  # its line is no longer in the diff
    above: list[str] = []  # the lines of its range before that one
    reach: int = 0  # how many lines earlier its range begins
    author: str = ""  # an agent's name; empty for the user's own
    finding: tuple[str, int] | None = None  # the review that it is from, and its number there

    @property
    def place(self) -> str:
        first = self.number - self.reach
        lines = f"lines {first}–{self.number}" if self.reach else f"line {self.number}"
        return f"removed {lines}" if self.sign == "-" else lines

    def covers(self, path: str, sign: str, number: int) -> bool:
        is_my_side = path == self.path and (sign == "-") == (self.sign == "-")
        return is_my_side and not self.is_adrift and 0 <= self.number - number <= self.reach

    def is_about(self, line: str, number: int) -> bool:
        """An agent may quote its line loosely, or not at all."""
        if not self.author:
            return line == self.line
        return line.strip() == self.line.strip() if self.line.strip() else number == self.number

    def adrift(self, is_adrift: bool) -> "Comment":
        if is_adrift != self.is_adrift:
            self.is_adrift, self.version = is_adrift, self.version + 1
        return self


def on_lines(chosen: list[tuple[Lines, int]]) -> Comment:
    """An empty comment on these numbered lines of one file."""
    marks = [lines.marks[index] for lines, index in chosen]
    *above, line = (lines.lines[index] for lines, index in chosen)
    sign, number = marks[-1]
    first = next(n for other, n in marks if (other == "-") == (sign == "-"))
    comment = Comment(chosen[0][0].path, sign, int(number), line, gap=0)
    comment.above, comment.reach = above, int(number) - int(first)
    return comment


def as_prompt(comments: list[Comment]) -> str:
    parts = [
        f"{comment.path}, {comment.place}{comment.author and f', from {comment.author}'}:\n"
        f"{_quote(comment)}\n{comment.text.strip()}"
        for comment in sorted(comments, key=lambda comment: (comment.path, comment.number))
    ]
    return "\n\n".join([OPENING, *parts])


def _quote(comment: Comment) -> str:
    lines = dedent("\n".join([*comment.above, comment.line])).split("\n")
    if len(lines) > QUOTED_LINES:
        lines[QUOTED_LINES // 2 : -QUOTED_LINES // 2] = ["…"]
    return "\n".join(f"> {clipped(line.rstrip(), LONGEST_QUOTE)}" for line in lines)


def uncover(body: list[Item], comments: list[Comment]) -> None:
    """Show the unchanged lines that comments are on."""
    for comment in (comment for comment in comments if comment.sign != "-"):
        at = comment.number - 1
        for index, gap in enumerate(body):
            if isinstance(gap, Gap) and gap.start <= at < gap.end:
                if comment.is_about(gap.file_lines[at], comment.number):
                    start = max(gap.start, at - comment.reach - 2)
                    body[index : index + 1] = gap.opened(start, min(gap.end, at + 3))
                break


def among(body: list[Item], comments: list[Comment], *, is_split: bool) -> list[Item]:
    """Each comment under its line, which it follows when the file changes."""
    places: defaultdict[Item, defaultdict[int, list[Comment]]]
    places = defaultdict(lambda: defaultdict(list))
    items: list[Item] = []
    for comment in comments:
        found = _find(body, comment)
        comment.adrift(found is None)
        if found:
            lines, index = found
            comment.number = int(lines.marks[index][1])
            places[lines][index + (is_split and lines.faces_next(index))].append(comment)
        else:
            items.append(comment)
    for item in body:
        if not (isinstance(item, Lines) and item in places):
            items.append(item)
            continue
        start = 0
        for index, there in sorted(places[item].items()):
            items += [item.part(start, index + 1), *there]
            start = index + 1
        items += [item.part(start, len(item.marks))] if start < len(item.marks) else []
    return items


def _find(body: list[Item], comment: Comment) -> tuple[Lines, int] | None:
    matches = [
        (abs(int(number) - comment.number), item, index)
        for item in body
        if isinstance(item, Lines) and comment.line.strip() in item.text
        for index, (line, (sign, number)) in enumerate(zip(item.lines, item.marks, strict=True))
        if number and (sign == "-") == (comment.sign == "-") and comment.is_about(line, int(number))
    ]
    return min(matches, key=lambda match: match[0])[1:] if matches else None


class Notes(Struct):
    """What a review has left on one task."""

    comments: list[Comment] = []
    viewed: set[str] = set()  # the `state` of each file, as it was when it was viewed


class KeptNotes:
    def __init__(self, bridge: Bridge, changed: Callable[[], None]) -> None:
        self._bridge, self._changed = bridge, changed
        self._by_task = {"": Notes()}
        self._is_loaded: set[str] = set()

    def of(self, task: str) -> Notes:
        """The same each time. The stored ones join it as soon as they are read."""

        def got(kept: Notes | None) -> None:
            notes = self._by_task[task]
            is_ahead = notes.comments or notes.viewed
            self._is_loaded.add(task)
            if kept:
                notes.comments[:0] = kept.comments
                notes.viewed |= kept.viewed
                self._changed()
            if is_ahead:
                self.save(task)

        if task not in self._by_task:
            self._by_task[task] = Notes()
            self._bridge.call(self._bridge.host.review.comments, task, Notes).then(got)
        return self._by_task[task]

    def save(self, task: str) -> None:
        notes = self.of(task)
        if task in self._is_loaded:
            written = [copy(comment) for comment in notes.comments if comment.text.strip()]
            kept = Notes(written, set(notes.viewed))
            self._bridge.call(self._bridge.host.review.keep_comments, task, kept)
