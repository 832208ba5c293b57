"""Finds and reads skills: folders with a SKILL.md, in the Agent Skills format."""

import json
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.base import redaction
from tiller.base.formatting import clipped
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.permissions.paths import is_open, resolve
from tiller.workspace.project import folders_from_top
from tiller.workspace.text_files import read_text

#: Skills: A `SKILL.md`, in bytes. It is named and left out.
MAX_BYTES = 1_000_000
#: Skills: A skill's front matter, in characters. The skill is named and left out.
MAX_FRONTMATTER = 20_000
#: Skills: Opening brackets in a skill's front matter. The skill is named and left out.
MAX_BRACKETS = 100  # the parser takes time by the square of their depth
MAX_DESCRIPTION = 1024

_READ = ("name", "description", "disable-model-invocation")
_DASHES = re.compile(r"^---[ \t]*$", re.MULTILINE)
_NAME = re.compile(r"[^\W_][\w.:-]{0,63}")
# Other agents take `description: Use when: …`, which is not YAML.
_PLAIN_VALUE = re.compile(r"""^([\w-]+):[ \t]+([^\s"'|>\[{].*(?:\n[ \t]+\S.*)*)""", re.MULTILINE)


class BrokenSkill(TillerError):
    """Its message ends a sentence that begins with the file's name."""


class SkillFile(Struct):
    name: str
    description: str
    body: str
    is_for_the_model: bool  # if not, only the user can ask for it


def read_skill(file: Path) -> SkillFile:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise BrokenSkill(f"is over {MAX_BYTES:,} bytes")
        return parse_skill(redaction.mask(read_text(file)), file.parent.name)
    except BrokenSkill:
        raise
    except (OSError, TillerError) as error:
        raise BrokenSkill("is not a text file that can be read") from error


def parse_skill(text: str, folder: str) -> SkillFile:
    """`allowed-tools` and other fields are passed over: a skill adds no permission."""
    parts = _DASHES.split(text.replace("\r", "\n").lstrip(), maxsplit=2)
    if len(parts) < 3 or parts[0]:
        raise BrokenSkill("does not start with `name` and `description` between two `---` lines")
    if len(parts[1]) > MAX_FRONTMATTER:
        raise BrokenSkill(f"has over {MAX_FRONTMATTER:,} characters between its `---` lines")
    if sum(map(parts[1].count, "[{")) > MAX_BRACKETS:
        raise BrokenSkill(f"opens over {MAX_BRACKETS} brackets between its `---` lines")
    fields = _fields(parts[1].replace("\xa0", " "))  # as pasted from a web page
    name = "-".join((fields.get("name") or folder).split()).casefold()
    if not _NAME.fullmatch(name):
        raise BrokenSkill("needs a `name` of up to 64 letters, digits and hyphens")
    if not (description := fields.get("description")):
        raise BrokenSkill("has no `description`")
    is_for_the_model = fields.get("disable-model-invocation", "").casefold() not in ("true", "yes")
    return SkillFile(
        name, clipped(description, MAX_DESCRIPTION), parts[2].strip(), is_for_the_model
    )


@lru_cache(2048)
def _fields(frontmatter: str) -> dict[str, str]:
    """The fields that Tiller reads, each joined into one line."""
    import yaml

    for attempt in (frontmatter, _PLAIN_VALUE.sub(_quoted, frontmatter)):
        try:
            found = yaml.load(attempt, yaml.BaseLoader)  # which makes text, lists and tables only
            break
        except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            if isinstance(error, yaml.reader.ReaderError):
                where = f", since it holds the character U+{error.character:04X}"
    else:
        raise BrokenSkill(f"is not valid YAML{where}")
    return {
        key.casefold(): " ".join(redaction.whole_characters(value).split())
        for key, value in (found.items() if isinstance(found, dict) else ())
        if isinstance(value, str) and key.casefold() in _READ  # aliases can repeat a long one
    }


def _quoted(match: re.Match[str]) -> str:
    return f"{match[1]}: {json.dumps(match[2])}" + "\n" * match[2].count("\n")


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
    folders = folders_from_top(workspace)
    for folder in reversed(folders):  # the nearest first
        for name in PROJECT_FOLDERS:
            _add_all(catalog, folder / name, "project", partial(is_open, folders[0]))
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
