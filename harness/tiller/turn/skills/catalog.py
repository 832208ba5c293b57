"""Finding the user's skills and the project's."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.base.paths import data_folder
from tiller.permissions.paths import is_open, resolve
from tiller.turn.skills.skill_file import BrokenSkill, read_skill

Scope = Literal["user", "project"]

PROJECT_FOLDERS = (".agents/skills", ".claude/skills")
#: Skills: Folders searched for skills in each place. The rest are not searched.
MAX_FOLDERS = 2000
#: Skills: Levels of folders searched for skills. Deeper ones are not searched.
MAX_DEPTH = 3


class Skill(Struct):
    name: str
    description: str
    scope: Scope
    file: Path
    is_for_the_model: bool


class Catalog(Struct):
    skills: dict[str, Skill] = {}
    problems: list[str] = []  # a sentence each, which names the file


def find_skills(workspace: Path) -> Catalog:
    """The first of a name wins, so a repository cannot stand in for one of the user's."""
    catalog = user_skills()
    for name in PROJECT_FOLDERS:
        _add_all(catalog, workspace / name, "project", partial(is_open, workspace))
    return catalog


def user_skills() -> Catalog:
    catalog = Catalog()
    for place in user_folders():
        _add_all(catalog, place, "user", lambda _: True)
    return catalog


def user_folders() -> list[Path]:
    shared = os.environ.get("TILLER_SHARED_SKILLS", "~/.agents/skills")
    others = [Path(os.path.expanduser(name)) for name in shared.split(os.pathsep) if name]
    return [data_folder() / "skills", *others]


def _add_all(catalog: Catalog, place: Path, scope: Scope, may_read: Callable[[Path], bool]) -> None:
    if not os.path.isdir(place):
        return
    folders = _folders(place, may_read, MAX_DEPTH)
    for file in filter(None, islice(folders, MAX_FOLDERS)):
        try:
            _add(catalog, file, scope, may_read)
        except BrokenSkill as problem:
            catalog.problems.append(f"The skill {_shown(file)} is left out: it {problem}.")
    if any(True for _ in folders):
        catalog.problems.append(
            f"Only the first {MAX_FOLDERS:,} folders of {_shown(place)} were searched for skills."
        )


def _add(catalog: Catalog, file: Path, scope: Scope, may_read: Callable[[Path], bool]) -> None:
    if not may_read(file):
        raise BrokenSkill("leads outside the project, or to a protected file")
    read = read_skill(file)
    skill = Skill(read.name, read.description, scope, file, read.is_for_the_model)
    first = catalog.skills.setdefault(skill.name, skill)
    # Installers link or copy one skill into the folders of several agents.
    if resolve(first.file) != resolve(file) and read_skill(first.file) != read:
        raise BrokenSkill(f"has the same name as {_shown(first.file)}")


def _folders(folder: Path, may_read: Callable[[Path], bool], depth: int) -> Iterator[Path | None]:
    """For each folder looked into, its SKILL.md or None."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        names = []
    own = [folder / name for name in names if name.casefold() == "skill.md"]
    yield next(iter(own), None)
    if depth and not own and may_read(folder):
        for name in names:
            if name[0] != "." and name != "node_modules" and os.path.isdir(folder / name):
                yield from _folders(folder / name, may_read, depth - 1)


def _shown(path: Path) -> str:
    return str(path).encode(errors="replace").decode()
