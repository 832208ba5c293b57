"""A suite of tasks, read and checked before anything runs."""

import os
import re
from pathlib import Path
from typing import Annotated, Self

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from tiller.base.ids import digest_of
from tiller.errors import TillerError, UsageError
from tiller.settings.documents import known, parse_toml, read_bytes
from tiller_app.compare.starts import AtCommit, FromFolder, Start
from tiller_resources import FOLDER

#: Suites: Tasks in a suite.
MAX_TASKS = 1000
SHIPPED = FOLDER / "suites"
_NAME = re.compile(r"\w[\w.-]{0,63}")
_EXPECTED = {"bool_type": "bool", "string_type": "str", "list_type": "array", "model_type": "table"}


class _Table(BaseModel):
    model_config = ConfigDict(strict=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: object) -> object:
        """A key may be in any letter case. An unknown one is refused, with the nearest."""
        if not isinstance(given, dict):
            return given
        table = {}
        for key, value in given.items():
            if (name := known(key, cls.model_fields, "key")) in table:
                raise ValueError(f"`{name}` is set twice")
            table[name] = value
        return table


class Entry(_Table):
    """One of the file's [[tasks]]. Paths are relative to the file."""

    name: str
    repository: str = ""
    commit: str = ""
    patch: str = ""
    folder: str = ""
    prompt: str
    check: str
    held_out: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, value in self:
            if isinstance(value, str) and "\0" in value:
                raise ValueError(f"`{key}` holds a NUL character")
        if not _NAME.fullmatch(self.name):
            raise ValueError("`name` takes 1 to 64 letters, digits, dots, hyphens and underscores")
        if not (self.prompt and self.check):
            raise ValueError(f"`{'check' if self.prompt else 'prompt'}` is empty")
        has_commit = self.repository and self.commit and not self.folder
        if not has_commit and (self.repository or self.commit or self.patch or not self.folder):
            raise ValueError("give either `repository` and `commit`, or `folder`")
        return self


class _Document(_Table):
    tasks: Annotated[list[Entry], Field(max_length=MAX_TASKS)] = []


class SuiteTask(Struct):
    name: str
    prompt: str
    check: str
    held_out: bool
    start: Start


class Suite(Struct):
    path: Path
    tasks: list[SuiteTask]

    @property
    def digest(self) -> str:
        """Of what is run, so that a comment or another line ending changes nothing."""
        facts = [(t.name, t.prompt, t.check, t.held_out, t.start.digest) for t in self.tasks]
        return digest_of(facts)


def locate(argument: Path) -> Path:
    """A file, or else the shipped suite of that name."""
    shipped = {file.stem: file for file in SHIPPED.glob("*.toml")}
    path = argument.expanduser()
    return path.resolve() if path.is_file() else shipped.get(str(path).lower(), path.resolve())


def read_entries(path: Path) -> list[Entry]:
    """Raises UsageError, which names the first mistake and its place."""
    try:
        return _Document.model_validate(parse_toml(read_bytes(path))).tasks
    except ValueError as error:
        mistake = _first_mistake(error) if isinstance(error, ValidationError) else error
        raise UsageError(f"{path} has a mistake: {mistake}.") from error


def _first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    keys = [part for part in first["loc"] if isinstance(part, str)]
    place = "".join(f" in [tasks #{part + 1}]" for part in first["loc"] if isinstance(part, int))
    match first["type"]:
        case "value_error":
            cause = first["ctx"]["error"]
        case "missing":
            cause = f"missing required field `{keys[-1]}`"
        case "too_long":
            cause = f"it has over {MAX_TASKS:,} tasks"
        case kind if kind in _EXPECTED:
            cause = f"Expected `{_EXPECTED[kind]}` for `{keys[-1]}`"
        case _:
            cause = first["msg"]
    return f"{cause}{place}"


async def read_suite(path: Path) -> Suite:
    if not path.exists():
        raise UsageError(f"There is no suite {path}. `tiller compare starter` runs Tiller's own.")
    entries = read_entries(path)
    if not entries:
        raise UsageError(f"{path} has no tasks. Add a [[tasks]] table.")
    tasks, numbers = [], dict[str, int]()
    for number, entry in enumerate(entries, 1):
        try:
            if (first := numbers.setdefault(entry.name.casefold(), number)) != number:
                raise UsageError(f"[tasks #{first}] has the same name. Rename one.")
            start = await find_start(entry, path.parent)
        except TillerError as error:
            place = f"[tasks #{number}], `{entry.name}`"
            raise UsageError(f"{path} has a mistake in {place}: {error}") from error
        tasks.append(SuiteTask(entry.name, entry.prompt, entry.check, entry.held_out, start))
    return Suite(path, tasks)


async def find_start(entry: Entry, base: Path) -> Start:
    def at(name: str) -> Path:
        return Path(os.path.realpath(base / os.path.expanduser(name)))

    if entry.folder:
        return FromFolder.find(at(entry.folder))
    patch = at(entry.patch) if entry.patch else None
    return await AtCommit.find(at(entry.repository), entry.commit, patch)
