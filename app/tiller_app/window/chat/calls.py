"""What a tool's row and a permission card both show of a call."""

import asyncio
from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from tiller.model.events import Diff
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.diffs import Shown, show_edits

QUICK_CHARACTERS = 4000


def with_edits(
    entry: Entry[Any],
    diffs: list[Diff],
    bridge: Bridge,
    row: QWidget,
    then: Callable[[Shown], None],
) -> None:
    """Compares once for an entry, and off Qt's thread unless the texts are short."""
    version = entry.version

    def keep(edits: Shown) -> None:
        if entry.version == version:
            entry.edits = edits
            then(edits)

    if entry.edits:
        then(entry.edits)
    elif sum(len(diff.old or "") + len(diff.new) for diff in diffs) <= QUICK_CHARACTERS:
        keep(show_edits(diffs))
    else:
        bridge.run(lambda _: asyncio.to_thread(show_edits, diffs), keep, owner=row)
