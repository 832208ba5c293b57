"""Writing files so that a crash or a second process cannot damage them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FILE_CLOCK_NS = 20_000_000  # a file's times come from a coarser clock


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def draft_for(path: Path) -> Path:
    return path.resolve().with_name(f".tiller-{os.urandom(6).hex()}.tmp")


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[BinaryIO]:
    """Replace the file in one step. It keeps its mode, and a link to it stays a link."""
    target, draft = path.resolve(), draft or draft_for(path)
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), target.stat().st_mode & 0o7777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock that the kernel frees if we die. Without `wait`, raises BlockingIOError."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            # Closing is not enough: a child that another thread is starting shares the file.
            fcntl.flock(file, fcntl.LOCK_UN)
