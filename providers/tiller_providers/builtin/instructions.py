"""The system prompt, with the project's own instructions for agents."""

import platform
from datetime import date
from pathlib import Path
from string import Template

from tiller.errors import TillerError
from tiller.permissions.paths import is_open
from tiller.workspace.text_files import read_text
from tiller_providers.builtin.masks import masked
from tiller_resources import FOLDER

NAMES = ("agents.md", "claude.md")


def template(file: str, /, **values: str) -> str:
    text = (FOLDER / f"builtin/{file}.md").read_text("utf-8")
    return Template(text).substitute(values).strip()


def system_prompt(workspace: Path, read_only: bool, limit: int) -> str:
    has_git = any((folder / ".git").exists() for folder in (workspace, *workspace.parents))
    opening = template(
        "system",
        workspace=str(workspace).encode(errors="replace").decode(),
        repository="a git repository" if has_git else "not under git",
        system=f"{platform.system().replace('Darwin', 'macOS')} on {platform.machine()}",
        date=date.today().isoformat(),
    )
    access = [template("read-only")] if read_only else []
    return "\n\n".join([opening, *access, *project_instructions(workspace, workspace, limit)])


def project_instructions(workspace: Path, folder: Path, limit: int) -> list[str]:
    """From one folder, in `limit` characters. A link to a secret or to the outside is left out."""
    try:
        files = sorted(file for file in folder.iterdir() if file.name.lower() in NAMES)
    except OSError:
        return []
    names: dict[str, str] = {}  # by text, since one file is often a copy of the other
    for file in files:
        if is_open(workspace, file):
            try:
                text = masked(read_text(file).strip())
            except TillerError:
                continue
            if text:
                names.setdefault(text, str(file.relative_to(workspace)))
    sections = []
    for text, name in names.items():
        if len(text) > (share := limit // len(names)):
            text = f"{text[:share]}\n[Cut here. Read {name} for the rest.]"
        sections.append(template("project", name=name, text=text))
    return sections
