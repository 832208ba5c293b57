"""Finds words in the open file."""

from bisect import bisect_left
from functools import partial

from tiller_app.window.bridge import Bridge
from tiller_app.window.files.text import MAX_MATCHES, Text
from tiller_app.window.files.text_view import TextView
from tiller_app.window.widgets.find_box import FindBox


class FindBar(FindBox):
    def __init__(self, bridge: Bridge, view: TextView) -> None:
        super().__init__("Find in the file")
        self._bridge, self._view = bridge, view
        self._matches: list[int] = []
        self._index = 0
        self._is_busy = False
        self.setProperty("part", "header")

    def begin(self) -> None:
        self.show()
        selected = self._view.selected_text()
        if 0 < len(selected) < 200 and "\n" not in selected:
            self.box.setText(selected)
        self.search(goes_there=True)
        self.box.selectAll()
        self.box.setFocus()

    def search(self, *, goes_there: bool) -> None:
        def found(text: Text, words: str, matches: list[int]) -> None:
            self._is_busy = False
            view = self._view
            if (text, words) != (view.text, self.box.text()):
                self.search(goes_there=True if words != self.box.text() else goes_there)
            elif not self.isHidden():
                at = min(view.selection) or text.start_of(view.top_line)
                self._matches, self._index = matches, bisect_left(matches, at)
                view.show_matches(matches, len(words))
                self.step(0, goes_there=goes_there)

        if not (self._is_busy or self.isHidden()):
            self._is_busy, text, words = True, self._view.text, self.box.text()
            self._bridge.in_thread(text.find, words).then(partial(found, text, words), owner=self)

    def step(self, by: int, *, goes_there: bool = True) -> None:
        if not (count := len(self._matches)):
            self.show_count(0, 0)
            return
        self._index = (self._index + by) % count
        self.show_count(self._index, count, is_cut=count == MAX_MATCHES)
        if goes_there:
            start = self._matches[self._index]
            self._view.select(start, start + len(self.box.text()))

    def end(self) -> None:
        self._view.setFocus()
        self._view.show_matches([], 0)
        self.hide()
