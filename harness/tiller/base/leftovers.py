"""Notes of work outside the data folder that the next Tiller clears away if this one dies."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import TillerError


@contextmanager
def noted(kind: str, what: bytes) -> Iterator[None]:
    """Keep a note of the work until it succeeds. On a full disk the work goes on without one."""
    with ExitStack() as held:
        note = None
        with suppress(OSError, TillerError):
            note = data_folder("unfinished") / f"{kind}-{os.urandom(8).hex()}"
            held.enter_context(locked(note))
            with note.open("r+b") as file:  # a new file would not hold the lock
                file.write(what)
        yield
        if note:
            with suppress(OSError):
                note.unlink()


def clear_abandoned(kind: str, clear: Callable[[bytes], None]) -> None:
    """Clean up after processes that died. A note that fails is tried again next time."""
    for note in (data_folder() / "unfinished").glob(f"{kind}-*"):
        with suppress(OSError, TillerError, ValueError), locked(note, wait=False):
            if what := note.read_bytes():
                clear(what)
            note.unlink()
