"""Loading a skill's instructions, or a file that comes with it."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from tiller.base.formatting import first_few
from tiller.model.events import ToolCall
from tiller.permissions.paths import inside, is_open, is_protected, resolve
from tiller.turn.skills import BrokenSkill, Skill, read_skill
from tiller.workspace.project import folders_from_top
from tiller.workspace.text_files import read_text
from tiller_providers.builtin.instructions import may_load, template
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.tool import Done, PathText, Tool, ToolError, Workbench

MAX_LISTED = 50
#: Skills: Files of a skill that is copied for commands. The rest are not copied.
MAX_FILES = 1000
#: Skills: A skill that is copied for commands, in bytes. The rest is not copied.
MAX_COPIED = 50_000_000


class UseSkill(Tool):
    """Load a skill's instructions. With `file`, read a file in that skill's folder instead."""

    name = "skill"
    group = "read"

    skill: Annotated[str, Field(max_length=200)]
    file: PathText = ""
    offset: Annotated[int, Field(ge=0, description="Characters of the file to pass over")] = 0

    @classmethod
    def is_offered(cls, bench: Workbench) -> bool:
        return bool(bench.skills)

    def subject(self) -> str:
        return self.skill

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        """A project's skill is read under the same rules as any other of its files."""
        skill = self._find(bench)
        title = f"Skill {skill.name}" + (f": {self.file}" if self.file else "")
        if skill.scope == "user":
            return replace(call, kind="think", title=title)
        path = skill.file.parent / self.file if self.file else skill.file
        if inside(bench.workspace, skill.file):
            return replace(call, kind="read", title=title, paths=[str(path)])
        if not may_load(bench.workspace, path, bench.host.settings):  # it is above the workspace
            raise ToolError(f"{title} lies outside the repository, or is protected.")
        return replace(call, kind="think", title=title)

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        skill = self._find(bench)
        if self.file:
            return Done(await asyncio.to_thread(self._read, skill, bench))
        return Done(await asyncio.to_thread(instructions_of, skill, bench))

    def _find(self, bench: Workbench) -> Skill:
        usable = bench.usable_skills
        if skill := usable.get(self.skill.strip().removeprefix("/").casefold()):
            return skill
        names = first_few(list(usable), MAX_LISTED) or "none"
        raise ToolError(f"There is no skill {self.skill!r} for you to load. There are: {names}.")

    def _read(self, skill: Skill, bench: Workbench) -> str:
        folder = resolve(skill.file.parent)
        if not is_open(folder, folder / self.file):
            raise ToolError(f"{self.file} lies outside the skill's folder, or is protected.")
        text = masked(read_text(folder / self.file), self.file)
        end = self.offset + bench.text_limit
        more = f"\n[Go on with offset {end}.]" if end < len(text) else ""
        return (text[self.offset : end] + more) or "There is nothing more in it."


def instructions_of(skill: Skill, bench: Workbench) -> str:
    if skill.scope == "project" and not is_open(folders_from_top(bench.workspace)[0], skill.file):
        raise ToolError(f"The skill {skill.name} now leads outside the project.")
    try:
        body = masked(read_skill(skill.file).body)
    except BrokenSkill as problem:
        raise ToolError(f"The skill {skill.name} cannot be loaded: it {problem}.") from problem
    folder = resolve(skill.file.parent)
    files = list(islice(_files_in(folder), MAX_FILES))
    others = [str(file) for file in files if str(file) != skill.file.name]
    if others and skill.scope == "user" and is_protected(bench.workspace, folder):
        folder = _copy(folder, files, bench.scratch)
    if len(body) > (room := bench.text_limit * 3 // 4):
        body = f"{body[:room]}\n[Cut here. The file {skill.file.name} has the rest.]"
    listing = first_few(others, MAX_LISTED)[: bench.text_limit // 8] or "none"
    text = template(
        "skill", name=skill.name, scope=skill.scope, body=body, folder=str(folder), files=listing
    )
    return text.encode(errors="replace").decode()


def _files_in(folder: Path) -> Iterator[Path]:
    """A skill's files by relative path, without secrets and without links that lead out."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "node_modules")
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and is_open(folder, path):
                yield path.relative_to(folder)


def _copy(folder: Path, files: list[Path], scratch: Path) -> Path:
    """Copies a skill that the sandbox hides to the scratch folder, so its scripts can run."""
    copy, room = Path(tempfile.mkdtemp(prefix="skill-", dir=scratch)), MAX_COPIED
    for file in files:
        if (size := (folder / file).stat().st_size) <= room:
            room -= size
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / file, copy / file)
    return copy
