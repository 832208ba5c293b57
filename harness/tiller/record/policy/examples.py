"""Training examples from the user's own receipts and their outcomes."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from tiller.errors import TillerError, UsageError
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore

LATEST = 20_000  # decisions
FEWEST_TASKS = 5


class Example(Struct):
    task: str
    state: dict[str, Any]
    truth: str


def examples(family: str, tasks: TaskStore, receipts: ReceiptStore) -> list[Example]:
    """Deleted tasks give no examples, since their states are deleted too."""
    if family not in _SOURCES:
        raise UsageError(f"The {family} head cannot learn from receipts. Name a file of rows.")
    source, fewest = _SOURCES[family]
    found = list(source(tasks, receipts))
    spread = len({example.task for example in found})
    if len(found) < fewest or spread < FEWEST_TASKS or len({e.truth for e in found}) < 2:
        raise TillerError(
            f"There are too few receipts to learn from: {len(found)} {family} decisions with a "
            f"known outcome, in {spread} tasks. It takes {fewest}, in {FEWEST_TASKS} tasks or "
            "more, that did not all end alike. Run more tasks, or name a file of rows."
        )
    return found


def _focus(tasks: TaskStore, receipts: ReceiptStore) -> Iterator[Example]:
    for id, task, observed in receipts.observed_focuses(LATEST):
        if state := tasks.state(id):
            yield Example(task, state, observed)


_SOURCES: dict[str, tuple[Callable[[TaskStore, ReceiptStore], Iterator[Example]], int]] = {
    "focus": (_focus, 200),
}
