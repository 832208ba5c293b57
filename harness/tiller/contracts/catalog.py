"""Finds tasks (shipped, the user's own, or any file), and lists their inputs as form fields."""

import ast
import difflib
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from tiller.base.paths import data_folder
from tiller.base.untrusted import decode_json
from tiller.errors import UsageError

SHIPPED = Path(__file__).with_name("shipped")
#: Authored: A task's file, in bytes.
MAX_FILE = 1_000_000

Shape = Literal["text", "a number", "true or false", "lines", "pairs", "JSON"]

_BOOLEANS = {"true": True, "false": False}


class Entry(Struct):
    name: str
    description: str
    file: str
    shipped: bool


def own_folder() -> Path:
    """The folder of the user's own tasks. No agent can write to it."""
    return data_folder("tasks")


def entries() -> list[Entry]:
    """List tasks without importing them. A user's task hides a shipped one of its name."""
    return [
        Entry(name, _description(file), str(file), file.parent == SHIPPED)
        for name, file in _files().items()
    ]


def name_of(contract: str | Path) -> str:
    return Path(contract).stem.replace("_", "-").lower()


def find(given: str) -> Path:
    """A bare name never means a file in the current folder, which may be untrusted."""
    files = _files()
    is_name = "/" not in given and not given.lower().endswith(".py")
    if is_name and (file := files.get(name_of(given.strip()))):
        return file
    if is_name:
        near = difflib.get_close_matches(given, files, n=1)
        cure = f"Did you mean {near[0]}?" if near else "`tiller task list` shows them."
        raise UsageError(f"There is no task {given!r}. {cure}")
    file = Path(given).expanduser().resolve()
    if not file.is_file():
        raise UsageError(f"There is no task file {given}. `tiller task init {given}` writes one.")
    if file.stat().st_size > MAX_FILE:
        raise UsageError(f"{given} is over {MAX_FILE:,} bytes, which is too large for a task file.")
    return file


def contract_of(file: Path) -> str:
    """What a run stores for its file. A shipped task has no path, since Tiller may move."""
    return file.name if file.parent == SHIPPED else str(file)


def file_of(contract: str) -> Path:
    return SHIPPED / contract


def _files() -> dict[str, Path]:
    files = [file for folder in (SHIPPED, own_folder()) for file in sorted(folder.iterdir())]
    return {
        name_of(file): file
        for file in files
        if file.suffix.lower() == ".py" and file.name[0] not in "._" and file.is_file()
    }


def _description(file: Path) -> str:
    try:
        with file.open("rb") as source:
            text = ast.get_docstring(ast.parse(source.read(MAX_FILE))) or ""
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return "It cannot be read. `tiller task check` says why."
    return " ".join(text.partition("\n\n")[0].split())


class InputField(Struct):
    name: str
    shape: Shape
    required: bool
    description: str
    default: Any
    options: list[str]
    takes_booleans: bool = False  # as the values of its pairs

    def read(self, typed: str) -> Any:
        """Raises UsageError."""
        lines = [line.strip() for line in typed.splitlines() if line.strip()]
        match self.shape:
            case "text":
                return typed.strip()
            case "lines":
                return lines
            case "pairs":
                return dict(map(self._pair, lines))
        try:
            return decode_json(typed)
        except ValueError:
            raise UsageError(f"`{self.name}` must be {self.shape}.") from None

    def _pair(self, line: str) -> tuple[str, str | bool]:
        name, is_pair, value = (part.strip() for part in line.partition("="))
        if not (name and is_pair):
            raise UsageError(f"Write each line of `{self.name}` as name = value.")
        return name, _BOOLEANS.get(value.lower(), value) if self.takes_booleans else value


def fields_of(schema: dict[str, Any]) -> list[InputField]:
    fields = []
    for name, part in schema.get("properties", {}).items():
        kinds = [kind for kind in _kinds(part) if kind.get("type") != "null"] or [{}]
        values = {kind.get("type") for kind in _kinds(kinds[0].get("additionalProperties") or {})}
        fields.append(
            InputField(
                name,
                _shape(kinds, values),
                name in schema.get("required", ()),
                next(filter(None, (each.get("description") for each in (part, *kinds))), ""),
                part.get("default"),
                [option for option in kinds[0].get("enum", ()) if isinstance(option, str)],
                "boolean" in values,
            )
        )
    return fields


def _kinds(part: dict[str, Any]) -> list[dict[str, Any]]:
    kinds: list[dict[str, Any]] = part.get("anyOf", [part])
    return kinds


def _shape(kinds: list[dict[str, Any]], values: set[Any]) -> Shape:
    types, first = {kind.get("type") for kind in kinds}, kinds[0]
    if "string" in types or any(isinstance(option, str) for option in first.get("enum", ())):
        return "text"
    if types <= {"integer", "number"}:
        return "a number"
    if types == {"boolean"}:
        return "true or false"
    if types == {"array"} and (first.get("items") or {}).get("type") == "string":
        return "lines"
    return "pairs" if types == {"object"} and "string" in values else "JSON"
