"""A suite of tasks, read and checked before anything runs."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tiller.base.ids import digest_of
from tiller.errors import TillerError, UsageError
from tiller.settings.documents import read_toml
from tiller.settings.schema import Table
from tiller_app.compare.starts import AtCommit, FromFolder, Start
from tiller_resources import FOLDER

#: Suites: Tasks in a suite.
MAX_TASKS = 1000
SHIPPED = FOLDER / "suites"
_NAME = re.compile(r"\w[\w.-]{0,63}")


class Entry(Table, kw_only=True, omit_defaults=True):
    """One of the file's [[tasks]]. Paths are relative to the file."""

    name: str
    repository: str = ""
    commit: str = ""
    patch: str = ""
    folder: str = ""
    prompt: str
    check: str
    held_out: bool = False

    def __post_init__(self) -> None:
        for key, value in msgspec.structs.asdict(self).items():
            if isinstance(value, str):
                if "\0" in value:
                    raise ValueError(f"`{key}` holds a NUL character")
                setattr(self, key, value.strip())
        if not _NAME.fullmatch(self.name):
            raise ValueError("`name` takes 1 to 64 letters, digits, dots, hyphens and underscores")
        if not (self.prompt and self.check):
            raise ValueError(f"`{'check' if self.prompt else 'prompt'}` is empty")
        has_commit = self.repository and self.commit and not self.folder
        if not has_commit and (self.repository or self.commit or self.patch or not self.folder):
            raise ValueError("give either `repository` and `commit`, or `folder`")


class Document(Table):
    tasks: Annotated[list[Entry], Meta(max_length=MAX_TASKS)] = []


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


async def read_suite(path: Path) -> Suite:
    if not path.exists():
        raise UsageError(f"There is no suite {path}. `tiller compare starter` runs Tiller's own.")
    entries = read_toml(path, Document).tasks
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
