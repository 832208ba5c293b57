"""The file that `--predictions` names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tiller.base.files import write_atomically
from tiller.errors import UsageError


@contextmanager
def prediction_writer(path: Path | None) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Takes one line a decision. A run that fails leaves an earlier file as it was."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise UsageError(f"Cannot write {path}. Name a file in a folder that exists.")
    lines: list[dict[str, Any]] = []
    yield lines.append
    if path is None:
        return
    content = msgspec.json.Encoder().encode_lines(lines)
    try:
        if path.exists() and not path.is_file():  # a pipe or /dev/stdout
            path.write_bytes(content)
        else:
            write_atomically(path, content)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
