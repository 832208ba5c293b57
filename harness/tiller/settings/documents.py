"""Any TOML file that people write, as a struct or as an error that names the place and the cure."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from tiller.base.untrusted import MAX_NESTING, cure_at, is_too_deep
from tiller.errors import UsageError

#: Files: A file of settings, a policy, scenarios or a suite, in bytes.
MAX_BYTES = 1_000_000
#: Files: Dotted parts of a TOML key.
MAX_KEY_PARTS = 32  # tomllib takes time and memory by the square of their number
T = TypeVar("T")

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_KEY_PARTS}}}"


def read_toml(path: Path, kind: type[T]) -> T:
    """Raises UsageError. A ValueError from a struct's `__post_init__` gets its place too."""
    try:
        return convert(parse_toml(read_bytes(path)), kind)
    except ValueError as error:
        raise UsageError(f"{path} has a mistake: {error}.") from error


def read_bytes(path: Path, *, optional: bool = False) -> bytes:
    """Enough to tell that a file is too large. An optional file that is missing is empty."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        if optional and isinstance(error, FileNotFoundError):
            return b""
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def parse_toml(content: bytes, most: int = MAX_BYTES) -> dict[str, Any]:
    """Raises ValueError."""
    if len(content) > most:
        raise ValueError(f"it is larger than {most:,} bytes")
    try:
        text = content.decode("utf-8-sig")
        if text.count(".") >= MAX_KEY_PARTS and re.search(_LONG_KEY, text):
            raise ValueError(f"a key has over {MAX_KEY_PARTS} parts")
        if not is_too_deep(document := tomllib.loads(text)):
            return document
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}{_cure(text, str(error))}") from error
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from error
    except RecursionError:
        pass
    raise ValueError(f"its values are nested too deeply, over {MAX_NESTING} levels")


def convert(document: object, kind: type[T]) -> T:
    """Raises ValueError. Keys and choices may be in any letter case."""
    return msgspec.convert(_tidy(document, inspect.type_info(kind), ""), kind)


def known(word: str, choices: Iterable[str], what: str) -> str:
    """The word as `choices` spell it. Raises ValueError, which names the nearest."""
    names = {name.lower(): name for name in choices}
    if (spelled := word.strip().lower()) in names:
        return names[spelled]
    nearest = difflib.get_close_matches(spelled[:100], names, n=1, cutoff=0)
    hint = f"Did you mean `{names[nearest[0]]}`? Known: " if nearest else "There are none"
    raise ValueError(f"unknown {what} `{word[:100]}`. {hint}{', '.join(names.values())}")


def _cure(text: str, error: str) -> str:
    if not (place := re.search(r"at line (\d+), column (\d+)", error)):
        return ""
    return cure_at(text.split("\n")[int(place[1]) - 1].removesuffix("\r")[int(place[2]) - 1 :])


def _tidy(value: Any, kind: inspect.Type, place: str) -> Any:
    """Spell keys and choices as the schema does, and check each value where its place is known."""
    if isinstance(kind, inspect.UnionType):  # `X | None`, and TOML has no null
        kind = kind.types[0]
    if isinstance(kind, inspect.LiteralType) and isinstance(value, str):
        return known(value, map(str, kind.values), f"value for `{place}`:")
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {key: _tidy(item, kind.value_type, f"{place}.{key}") for key, item in value.items()}
    if isinstance(kind, inspect.ListType) and isinstance(value, list):
        return [_tidy(item, kind.item_type, f"{place} #{n}") for n, item in enumerate(value, 1)]
    if not (isinstance(kind, inspect.StructType) and isinstance(value, dict)):
        return value
    fields = {field.encode_name: field.type for field in kind.fields}
    where = f" in [{place}]" if place else ""
    table = {}
    for key, item in value.items():
        name = known(key, fields, f"key{where}:")
        if name in table:
            raise ValueError(f"`{name}` is set twice{where}")
        table[name] = _tidy(item, fields[name], f"{place}.{name}".lstrip("."))
    try:
        return msgspec.convert(table, kind.cls)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`") + where) from error
