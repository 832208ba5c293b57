"""Recorded tasks and turns for training and evaluation, as JSON lines, gzipped or not."""

import codecs
import gzip
import zlib
from collections import deque
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from tiller.decide.families.focus import FocusFamily, Step
from tiller.errors import UsageError
from tiller.model.enums import Focus

#: Training: A file of rows when unpacked, in bytes.
MAX_BYTES = 256_000_000
#: Training: Lines in a file of rows.
MAX_LINES = 200_000
#: Training: One line of a file of rows, in bytes.
MAX_LINE_BYTES = 32_000_000
_GZIP_MAGIC = b"\x1f\x8b"
T = TypeVar("T")


class Attempt(Struct):
    resolved: bool | None = None  # None where nothing checked it
    cost: Annotated[float, Meta(ge=0)] | None = None


class RouteRow(Struct):
    id: str | int
    task: str
    outcomes: Annotated[dict[str, Attempt], Meta(min_length=1)]  # by `SCAFFOLD/MODEL`


def model_of(route: str) -> str:
    return route.rpartition("/")[2]


class FocusRow(Struct):
    """A row's other fields, such as its agent and its result, are not known in a live task."""

    id: str
    task: str
    steps: list[Step]
    group: str = ""  # the conversation

    def decisions(self) -> Iterator[tuple[int, FocusFamily, Focus]]:
        """Each step's index, its decision and what the agent did. Use each before the next."""
        earlier: list[Step] = []
        for index, step in enumerate(self.steps):
            if not step.batch:
                yield index, FocusFamily(self.task, earlier, "full", str, "recorded"), step.focus
            earlier.append(step)


def read_rows(file: Path, kind: type[T]) -> Generator[T]:
    """Raises UsageError, with the line's number, and also where the file holds no row."""
    decoder, found = msgspec.json.Decoder(kind), False
    if file.is_file():  # so that a small gzip file is refused before its rows fill the memory
        deque(_bounded(file), 0)
    for number, line in _bounded(file):
        if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            row = decoder.decode(line)
        except msgspec.ValidationError as error:
            hint = ". Write one row a line, in no list" if line.startswith(b"[") else ""
            raise UsageError(f"{file}, line {number}: {error}{hint}.") from error
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UsageError(
                f"{file}, line {number}: {error}. Each line must be one row, as JSON in UTF-8."
            ) from error
        found = True
        yield row
    if not found:
        raise UsageError(f"{file} holds no rows.")


def _bounded(file: Path) -> Iterator[tuple[int, bytes]]:
    size = 0
    for number, line in enumerate(_lines(file), 1):
        if len(line) > MAX_LINE_BYTES:
            raise UsageError(f"{file}, line {number} is longer than {MAX_LINE_BYTES:,} bytes.")
        if number > MAX_LINES:
            raise UsageError(f"{file} has over {MAX_LINES:,} lines. Use a sample of it.")
        if (size := size + len(line)) > MAX_BYTES:
            raise UsageError(f"{file} holds over {MAX_BYTES:,} bytes. Use a sample of it.")
        yield number, line


def _lines(file: Path) -> Iterator[bytes]:
    try:
        with file.open("rb") as raw:
            stream = gzip.open(raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw  # noqa: SIM115
            while line := stream.readline(MAX_LINE_BYTES + 1):
                yield line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{file} is a damaged gzip file: {error}.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
