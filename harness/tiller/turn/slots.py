"""The one limit on turns that run at once, over every Tiller process on a data folder."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress

from tiller.base.files import locked
from tiller.base.paths import data_folder

POLL_SECONDS = 0.1


class LentSlot:
    """A parent's own slot, which its lanes take in turn. So they run even where all are held."""

    def __init__(self) -> None:
        self._is_free = True

    def take(self, held: ExitStack) -> bool:
        was_free, self._is_free = self._is_free, False
        if was_free:
            held.callback(self._give_back)
        return was_free

    def _give_back(self) -> None:
        self._is_free = True


@asynccontextmanager
async def slot(
    limit: Callable[[], int],
    queueing: Callable[[], AbstractContextManager[None]],
    lent: LentSlot | None = None,
) -> AsyncIterator[None]:
    """Waits, inside `queueing`, while all slots are taken."""
    with ExitStack() as held:
        if not _take(held, limit(), lent):
            with queueing():
                while not _take(held, limit(), lent):
                    await asyncio.sleep(POLL_SECONDS)
        yield


def _take(held: ExitStack, limit: int, lent: LentSlot | None) -> bool:
    if lent and lent.take(held):
        return True
    folder = data_folder("locks")
    for number in range(limit):
        with suppress(BlockingIOError):
            held.enter_context(locked(folder / f"slot-{number}", wait=False))
            return True
    return False
