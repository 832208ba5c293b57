"""Notes of work outside the data folder that the next Tiller clears away if this one dies."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import TillerError


@contextmanager
def noted(kind: str, what: bytes) -> Iterator[None]:
    """The note stays if the work fails. On a full disk the work goes on without one."""
    with ExitStack() as held:
        note = None
        with suppress(OSError, TillerError):
            note = data_folder("unfinished") / f"{kind}-{os.urandom(8).hex()}"
            held.enter_context(locked(note))
            with note.open("r+b") as file:  # never made anew, which would be without the lock
                file.write(what)
        yield
        if note:
            with suppress(OSError):
                note.unlink()


def clear_abandoned(kind: str, clear: Callable[[bytes], None]) -> None:
    """A note that cannot be acted on now stays for the next time."""
    for note in (data_folder() / "unfinished").glob(f"{kind}-*"):
        with suppress(OSError, TillerError, ValueError), locked(note, wait=False):
            if what := note.read_bytes():
                clear(what)
            note.unlink()
