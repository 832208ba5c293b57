"""What the sidebar says of each task."""

from collections.abc import Container, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from typing import NamedTuple

from tiller.model.task import ACTIVE, Task
from tiller_app.window import statuses

_DOTS = {"neutral": "faint", "warning": "attention_dot"}  # other tones are their own colour


class Line(NamedTuple):
    """A project's heading, or a task."""

    project: str
    title: str
    task: str = ""
    detail: str = ""
    dot: str = ""
    is_unread: bool = False


def project_name(workspace: str) -> str:
    return PurePath(workspace).name or workspace


class Lines:
    """It words only the tasks that have changed. Make a new one when their ages have."""

    def __init__(self, route_names: Mapping[str, str]) -> None:
        self.route_names = route_names
        self._worded: dict[str, tuple[Task, Line]] = {}

    def of(
        self,
        tasks: Iterable[Task],
        snippets: Mapping[str, str],
        unread: Container[str],
        limited: Container[str],
    ) -> list[Line]:
        projects: dict[str, list[Line]] = {}
        for task in tasks:
            known = self._worded.get(task.id)
            if known is None or known[0] != task:
                known = self._worded[task.id] = (task, self._word(task, task.id in limited))
            line = known[1]
            if (snippet := snippets.get(task.id)) or task.id in unread:
                line = line._replace(detail=snippet or line.detail, is_unread=task.id in unread)
            if task.project not in projects:
                projects[task.project] = [Line(task.project, project_name(task.project))]
            projects[task.project].append(line)
        return [line for lines in projects.values() for line in lines]

    def _word(self, task: Task, is_limited: bool) -> Line:
        state, tone = statuses.OF_WORK["limited" if is_limited else task.status]
        if task.status == "done":
            route = task.route or PurePath(task.contract or "").stem.replace("_", " ")
            state = self.route_names.get(route, route)
        facts = [
            "Archived" if task.archived else state,
            "worktree" if task.has_worktree else "",
            "" if task.status in ACTIVE else _age(task.updated),
        ]
        detail = " · ".join(filter(None, facts))
        return Line(task.project, task.title, task.id, detail, _DOTS.get(tone, tone))


def _age(time: str) -> str:
    then = datetime.fromisoformat(time)
    minutes = int((datetime.now(UTC) - then).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 24 * 60:
        return f"{minutes // 60} h ago"
    return f"{then.astimezone():%b} {then.astimezone().day}"
