"""A run of tool calls and thoughts, which the chat folds into one line."""

from collections import Counter

from tiller.base.formatting import counted
from tiller.model.events import ToolCall
from tiller_app.window.rows.items import Item

RUNNING = ("pending", "in_progress")
_ON_FILES = {"read": "read", "edit": "edited", "delete": "deleted", "move": "moved"}
_COUNTED = {
    "execute": ("ran", "command"),
    "fetch": ("fetched", "page"),
    "subagent": ("used", "subagent"),
    "other": ("called", "tool"),
}
_ORDER = ("read", "search", "fetch", "edit", "delete", "move", "execute", "subagent", "other")


class Tally:
    """Counts each call as it ends, so that the line costs no more after thousands."""

    def __init__(self) -> None:
        self.failed = self.stopped = self.denied = 0
        self.parents: set[str] = set()  # the calls that have started a subagent
        self._calls = Counter[str]()
        self._files: dict[str, set[str]] = {kind: set() for kind in _ON_FILES}

    def count(self, call: ToolCall, *, is_denied: bool) -> None:
        if is_denied:
            self.denied += 1
            return
        kind = "subagent" if call.id in self.parents else call.kind
        self.failed += call.status == "failed"
        self.stopped += call.status == "cancelled"
        if call.status != "completed" and (kind != "execute" or call.status == "cancelled"):
            return
        if kind in _ON_FILES:
            paths = {*call.paths, *(diff.path for diff in call.diffs)}
            self._files[kind] |= paths or {call.id}
        self._calls[kind if kind in _ORDER else "other"] += 1

    def in_words(self) -> str:
        said = ", ".join(self._phrase(kind) for kind in _ORDER if self._calls[kind])
        return said[:1].upper() + said[1:]

    def _phrase(self, kind: str) -> str:
        count = self._calls[kind]
        if kind in _ON_FILES:
            return f"{_ON_FILES[kind]} {counted(len(self._files[kind]), 'file')}"
        if kind == "search":
            return "searched " + {1: "once", 2: "twice"}.get(count, f"{count:,} times")
        verb, noun = _COUNTED[kind]
        return f"{verb} {counted(count, noun)}"


class Steps(Item):
    """Its members are among the chat's items only while it is open."""

    tally: Tally
    members: list[Item] = []
    running: dict[Item, None] = {}  # in the order in which they began
    is_open: bool = False
    is_live: bool = True  # nothing else has been said since
