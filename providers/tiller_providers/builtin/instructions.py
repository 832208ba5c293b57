"""The system prompt, with the project's own instructions for agents."""

import os
import platform
import re
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path
from string import Template

from tiller.errors import TillerError
from tiller.model.events import ToolCall
from tiller.permissions.denials import denial
from tiller.permissions.paths import is_open
from tiller.settings.schema import Settings
from tiller.workspace.project import folders_from_top
from tiller.workspace.text_files import read_text
from tiller_providers.builtin.masks import masked
from tiller_resources import FOLDER

#: Built-in: Files of instructions for one folder and those above it. The rest are not read.
MAX_FILES = 100
MAX_IMPORT_DEPTH = 5
_IMPORT = re.compile(r"(?<!\S)@(\S+)")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


def template(file: str, /, **values: str) -> str:
    text = (FOLDER / f"builtin/{file}.md").read_text("utf-8")
    return Template(text).substitute(values).strip()


def system_prompt(workspace: Path, read_only: bool, limit: int, settings: Settings) -> str:
    has_git = any((folder / ".git").exists() for folder in (workspace, *workspace.parents))
    opening = template(
        "system",
        workspace=str(workspace).encode(errors="replace").decode(),
        repository="a git repository" if has_git else "not under git",
        system=f"{platform.system().replace('Darwin', 'macOS')} on {platform.machine()}",
        date=date.today().isoformat(),
    )
    access = [template("read-only")] if read_only else []
    project = project_instructions(workspace, folders_from_top(workspace), limit, settings)
    return "\n\n".join([opening, *access, *project])


def may_load(workspace: Path, file: Path, settings: Settings) -> bool:
    """Whether it is in the workspace's repository, and neither a secret nor denied by a rule."""
    top, deny = folders_from_top(workspace)[0], [*settings.managed.deny, *settings.permissions.deny]
    call = ToolCall("", "", "read", paths=[str(file)])
    return is_open(top, file) and not any(denial(call, deny, root) for root in {workspace, top})


def project_instructions(
    workspace: Path, folders: list[Path], limit: int, settings: Settings
) -> list[str]:
    """Those of `folders`, in `limit` characters, with the files that they import by `@path`."""
    names: dict[str, str] = {}  # by text, since one file is often a copy of another
    pending = [(file, 0) for folder in folders for file in _files_in(folder)][MAX_FILES::-1]
    while pending and len(names) < MAX_FILES:
        file, depth = pending.pop()
        if not (os.path.isfile(file) and may_load(workspace, file, settings)):
            continue
        with suppress(TillerError):
            if (text := masked(read_text(file).strip(), file.name)) and text not in names:
                names[text] = os.path.relpath(file, workspace)
                imports = _imports(text[:limit]) if depth < MAX_IMPORT_DEPTH else []
                pending += [(file.parent / name, depth + 1) for name in reversed(imports)]
    share, sections = _longest_share(list(map(len, names)), limit), []
    for text, name in names.items():
        if len(text) > share:
            text = f"{text[:share]}\n[Cut here. Read {name} for the rest.]"
        sections.append(template("project", name=name, text=text))
    return sections


def _files_in(folder: Path) -> list[Path]:
    """What Codex and Claude Code read there."""
    try:
        found = {file.name.lower(): file for file in folder.iterdir()}
    except OSError:
        return []
    agents = found.get("agents.override.md") or found.get("agents.md")
    rules = sorted(islice((folder / ".claude/rules").rglob("*.md"), MAX_FILES))
    claude = [found.get("claude.md"), folder / ".claude/CLAUDE.md", *rules]
    return list(filter(None, [agents, *claude, found.get("claude.local.md")]))


def _imports(text: str) -> list[str]:
    return [name.rstrip(".,;:)") for name in _IMPORT.findall(_CODE.sub("", text))][:MAX_FILES]


def _longest_share(lengths: list[int], limit: int) -> int:
    """What the short files leave over goes to the long ones."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := limit // (len(lengths) - done)):
            return share
        limit -= length
    return max(lengths, default=0)
