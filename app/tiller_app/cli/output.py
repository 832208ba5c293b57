"""Printing, and piped input. Printed text cannot drive the terminal."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from tiller.base import redaction
from tiller.errors import UsageError

if TYPE_CHECKING:
    from markdown_it.token import Token

JsonFlag = Annotated[bool, Parameter(negative="", help="Print one JSON object a line.")]

# Control characters other than tab and newline, those that reorder a line, and stray bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    text = redaction.mask(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", *, end: str = "\n") -> None:
    """What the command was asked for, on standard output."""
    print(inert(text), end=end, flush=True)


def say_markdown(text: str) -> None:
    """Rendered in a terminal, with each link's target in sight, and as it is in a pipe."""
    if not sys.stdout.isatty():
        say(text)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    # Rich would drop what looks like HTML, and decode `&#27;`.
    shown = Markdown("", hyperlinks=False)
    shown.parsed = _markdown_tokens(inert(text))
    Console().print(shown)


def _markdown_tokens(text: str) -> "list[Token]":
    from markdown_it import MarkdownIt

    return MarkdownIt(options_update={"html": False}).enable("table").disable("entity").parse(text)


def tell(text: str, *, end: str = "\n") -> None:
    """Progress or an error, on standard error."""
    print(inert(text), end=end, file=sys.stderr, flush=True)


def say_json(values: Iterable[object]) -> None:
    for value in values:
        sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> None:
    cells = [[" ".join(inert(str(cell)).split()) for cell in row] for row in rows]
    if not cells:
        tell(empty)
        return
    cells.insert(0, [name.upper() for name in header])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def piped_text(what: str, most: int, cure: str, error: type[UsageError] = UsageError) -> str:
    """Standard input with LF endings and no byte order mark. Reads at most `most` characters."""
    stream = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig")
    try:
        text = stream.read(most + 1)
    except UnicodeDecodeError:
        raise error(f"{what} is not UTF-8 text. Save or type it as UTF-8.") from None
    finally:
        stream.detach()
    if len(text) > most:
        raise error(f"{what} is longer than {most:,} characters. {cure}")
    return text
