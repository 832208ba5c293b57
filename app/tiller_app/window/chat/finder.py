"""Finds words in the chat, also in steps that are folded."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tiller.model.events import CheckRun, Lane, Prompt, ProposedPlan, Result, Steer, ToolCall
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.steps import Steps
from tiller_app.window.chat.transcript import Entry, Thinking
from tiller_app.window.rows.items import Item, Piece
from tiller_app.window.rows.text_list import TextBox, TextList
from tiller_app.window.widgets.find_box import FindBox

Match = tuple[Item, int, Steps | None]  # which of the item's places, and the run that holds it

MOST_MATCHES = 5000  # the latest
WIDTH = 340
_MARKUP = re.compile(r"\*\*|`|(?<=\])\([^()\s]{0,500}\)")


def matches_in(items: Sequence[Item], words: str) -> list[Match]:
    """A row that is not plain text counts once."""
    found: list[Match] = []
    words = words.lower()
    for item, steps in _backwards(items) if words else ():
        count = _text_of(item).lower().count(words)
        count = count if isinstance(item, Piece) else min(count, 1)
        found += [(item, number, steps) for number in reversed(range(count))]
        if len(found) >= MOST_MATCHES:
            break
    return found[:MOST_MATCHES][::-1]


def _backwards(items: Sequence[Item]) -> Iterator[tuple[Item, Steps | None]]:
    members = {step for item in items if isinstance(item, Steps) for step in item.members}
    for item in reversed(items):
        if isinstance(item, Steps):
            yield from ((step, item) for step in item.members[::-1])
        elif item not in members:
            yield item, None


def _text_of(item: Item) -> str:
    if isinstance(item, Thinking):
        return "".join(map(_text_of, item.pieces))
    if not isinstance(item, Piece | Entry) or item.is_hidden:
        return ""
    if isinstance(item, Piece):
        return _MARKUP.sub("", item.text) if item.style == "prose" else item.text
    match event := item.event:
        case ToolCall():
            edits = (diff.new for diff in event.diffs)
            return "\n".join([wording.call_subject(event), event.input, event.output, *edits])
        case CheckRun():
            return f"{event.command}\n{event.output}"
        case ProposedPlan():
            return event.text
        case Lane():
            return f"{event.role} {event.part}\n{event.answer}"
        case Result():
            return event.error or ""
        case Receipt(family="route"):
            return " ".join(wording.route_line(event, item.after, item.label))
        case Prompt() | Steer():  # its text is in pieces of its own
            return ""
    return wording.describe(event)


class Finder(FindBox):
    """Floats over the chat. It begins at the latest match, which is nearest to the reader."""

    def __init__(self, bridge: Bridge, view: TextList, unfold: Callable[[Steps], None]) -> None:
        super().__init__("Find in the chat")
        self._bridge, self._view, self._unfold = bridge, view, unfold
        self._matches: list[Match] = []
        self._index = 0
        self._is_busy = False
        self._searched: object = None
        self.setParent(view)
        self.setProperty("part", "floating")
        self.hide()
        view.laid_out.connect(self._keep_place)

    def begin(self) -> None:
        self.show()
        self._keep_place()
        selected = self._view.selected_text()
        if 0 < len(selected) < 200 and "\n" not in selected:
            self.box.setText(selected)
        self.search(goes_there=True)
        self.box.selectAll()
        self.box.setFocus()

    def go_to(self, query: str) -> None:
        """The whole query, or else its longest word that is here. Without one it stays shut."""
        items = list(self._view.items)
        tries = [query, *sorted(query.split(), key=len, reverse=True)]

        def show(words: str) -> None:
            if words and items[0] is next(iter(self._view.items), None):
                self.show()
                self._keep_place()
                self.box.setText(words)
                self.search(goes_there=True)

        first = partial(next, (words for words in tries if matches_in(items, words)), "")
        self._bridge.in_thread(first).then(show, owner=self)

    def search(self, *, goes_there: bool) -> None:
        def found(words: str, first: object, matches: list[Match]) -> None:
            self._is_busy = False
            if (words, first) != (self.box.text(), self._first):
                self.search(goes_there=goes_there)
            elif not self.isHidden():
                self._matches, self._index, self._searched = matches, len(matches) - 1, first
                self.step(0)

        if not (self._is_busy or self.isHidden()):
            self._is_busy, words = True, self.box.text()
            self._bridge.in_thread(matches_in, list(self._view.items), words).then(
                partial(found, words, self._first), owner=self
            )

    def step(self, by: int) -> None:
        view, count, words = self._view, len(self._matches), self.box.text()
        if self._searched is not self._first:  # the whole task has replaced its end
            self.search(goes_there=True)
            return
        self._index = (self._index + by) % (count or 1)
        self.show_count(self._index, count, is_cut=count == MOST_MATCHES)
        if not count:
            self._mark_nothing()
            return
        item, number, steps = self._matches[self._index]
        if steps and not steps.is_open:
            self._unfold(steps)
        if isinstance(item, Entry | Thinking) and not item.is_open:
            item.is_open = True
            view.remake_rows()
        view.mark(words, item, number)
        view.show_mark(index := view.items.index(item), number)
        for box in view.rows[index].findChildren(TextBox) if index in view.rows else ():
            inner = next(iter(matches_in(box.items, words)), None)
            box.mark(words, inner[0] if inner else None, 0)
            if inner:
                box.show_mark(box.items.index(inner[0]), 0)

    def end(self) -> None:
        self._view.setFocus()
        self.close_quietly()

    def close_quietly(self) -> None:
        if not self.isHidden():
            self._matches = []
            self._mark_nothing()
            self.hide()

    @property
    def _first(self) -> Item | None:
        """Tells one transcript from another."""
        return next(iter(self._view.items), None)

    def _mark_nothing(self) -> None:
        for view in (self._view, *self._view.findChildren(TextBox)):
            view.mark("")

    def _keep_place(self) -> None:
        if not self.isHidden():
            width = min(WIDTH, self._view.width() - 28)
            self.setGeometry(self._view.width() - width - 14, 8, width, self.sizeHint().height())
            self.raise_()
