"""Comments on lines: their place in a diff, their storage, and the prompt that they become."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy

from msgspec import Struct

from tiller.base.formatting import clipped
from tiller_app.window.bridge import Bridge
from tiller_app.window.review.items import Lines
from tiller_app.window.rows.items import Item

OPENING = "I have reviewed your changes. Please address each of these comments."
LONGEST_QUOTE = 300


class Comment(Item):
    path: str
    sign: str
    number: int
    line: str
    text: str = ""
    is_adrift: bool = False  # its line is no longer in the diff

    @property
    def place(self) -> str:
        return f"removed line {self.number}" if self.sign == "-" else f"line {self.number}"

    def adrift(self, is_adrift: bool) -> "Comment":
        if is_adrift != self.is_adrift:
            self.is_adrift, self.version = is_adrift, self.version + 1
        return self


def as_prompt(comments: list[Comment]) -> str:
    parts = [
        f"{comment.path}, {comment.place}:\n> {clipped(comment.line.strip(), LONGEST_QUOTE)}\n"
        f"{comment.text.strip()}"
        for comment in sorted(comments, key=lambda comment: (comment.path, comment.number))
    ]
    return "\n\n".join([OPENING, *parts])


def among(body: list[Item], comments: list[Comment]) -> list[Item]:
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
            places[lines][index].append(comment)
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
        if isinstance(item, Lines) and f"{comment.line}\n" in item.text
        for index, (line, (sign, number)) in enumerate(zip(item.lines, item.marks, strict=True))
        if number and line == comment.line and (sign == "-") == (comment.sign == "-")
    ]
    return min(matches, key=lambda match: match[0])[1:] if matches else None


class _Kept(Struct):
    comments: list[Comment]


class KeptComments:
    def __init__(self, bridge: Bridge, loaded: Callable[[], None]) -> None:
        self._bridge, self._loaded = bridge, loaded
        self._by_task: dict[str, list[Comment]] = {"": []}

    def of(self, task: str) -> list[Comment]:
        """The same list each time. The stored ones join it as soon as they are read."""

        def got(kept: _Kept | None) -> None:
            if kept:
                self._by_task[task][:0] = kept.comments
                self._loaded()

        if task not in self._by_task:
            self._by_task[task] = []
            self._bridge.call(self._bridge.host.review.comments, task, _Kept).then(got)
        return self._by_task[task]

    def save(self, task: str) -> None:
        kept = _Kept([copy(comment) for comment in self.of(task) if comment.text.strip()])
        self._bridge.call(self._bridge.host.review.keep_comments, task, kept)
