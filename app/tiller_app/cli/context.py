"""What the built-in agent has to work with: `tiller skills`, and a task's compacted entries."""

from pathlib import Path

import msgspec

from tiller.base.formatting import clipped
from tiller.errors import UsageError
from tiller_app import wording
from tiller_app.cli.output import JsonFlag, inert, say_json, say_table, tell
from tiller_app.wiring import build_host

WIDTH = 70


def skills(*, cwd: Path | None = None, json: JsonFlag = False) -> int:
    """List your skills and the project's, and name each file that is left out.

    Args:
        cwd: The project. By default, the current folder.
    """
    from tiller.turn.skills import find_skills, user_folders
    from tiller.workspace.project import workspace_at

    catalog = find_skills(workspace_at(cwd or Path()))
    found = sorted(catalog.skills.values(), key=lambda skill: skill.name)
    if json:
        say_json({**msgspec.structs.asdict(s), "file": inert(str(s.file))} for s in found)
    else:
        rows = ((s.name, s.scope, clipped(s.description, WIDTH)) for s in found)
        empty = f"No skills. Add NAME/SKILL.md to {user_folders()[0]} or to .agents/skills."
        say_table(("name", "from", "description"), rows, empty=empty)
    for problem in catalog.problems:
        tell(problem)
    return int(bool(catalog.problems))


def list_entries(id: str, /, *, json: JsonFlag = False) -> None:
    """List the entries that compaction has retained or dropped, and who chose.

    Args:
        id: The task, as `tiller tasks list` shows it.
    """
    entries = build_host().tasks.context(id)
    if json:
        tables = map(msgspec.structs.asdict, entries)
        say_json({k: v for k, v in table.items() if k not in ("call", "text")} for table in tables)
        return
    rows = (
        (e.number, wording.context_fate(e), f"{e.size:,}", clipped(e.title, WIDTH)) for e in entries
    )
    empty = "This task's context has not been compacted."
    say_table(("entry", "now", "characters", "what"), rows, empty=empty)


def restore(id: str, /, *entries: int) -> None:
    """Bring dropped entries back into the agent's context, at its next step.

    Args:
        id: The task.
        entries: Their numbers, from `tiller tasks context`.
    """
    if not entries:
        raise UsageError(f"Name an entry by its number. `tiller tasks context {id}` lists them.")
    for entry in build_host().tasks.restore_context(id, entries):
        state = "is in the context" if entry.fate == "retained" else "returns at the next step"
        tell(f"Entry {entry.number} {state}: {clipped(entry.title, WIDTH)}")
