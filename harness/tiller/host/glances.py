"""Sums up a task for a list, from the last events of its transcript."""

from itertools import takewhile

from tiller.model.events import CheckRun, Prompt, Request, Result, Undone
from tiller.model.task import Glance
from tiller.store.tasks import TaskStore

_TAGS = ("prompt", "permission", "question", "proposal", "check", "result", "undo")
_MOST = 60


def glances(ids: list[str]) -> dict[str, Glance]:
    """For a thread of its own."""
    with TaskStore.briefly() as tasks:
        return {id: _glance(tasks, id) for id in ids}


def _glance(tasks: TaskStore, id: str) -> Glance:
    glance, settled = Glance(), set[str]()
    is_past_the_work = False
    for event in tasks.latest_events(id, _TAGS, _MOST):
        if isinstance(event, Undone):
            is_past_the_work = True
        elif isinstance(event, Prompt):
            glance.began = glance.began or event.time
            if is_past_the_work or glance.lines:
                break
        elif isinstance(event, Request):
            is_waiting = event.id not in settled and event.state in ("pending", "open")
            settled.add(event.id)
            if is_waiting and not (glance.began or glance.request):
                glance.request = str(event.__struct_config__.tag)
        elif is_past_the_work:
            continue
        elif isinstance(event, CheckRun):
            has_ended = event.status in ("passed", "failed", "failed_before")
            if has_ended and not (event.baseline or glance.check):
                glance.check, glance.has_passed = event.command, event.status == "passed"
        elif isinstance(event, Result) and event.changes:
            added = sum(change.added or 0 for change in event.changes)
            glance.lines = added, sum(change.removed or 0 for change in event.changes)
    if glance.lines and len(turns := _changed_by_turn(tasks, id)) > 1:
        glance.lines, glance.files = None, len(set().union(*turns))  # their lines do not add up
    return glance


def _changed_by_turn(tasks: TaskStore, id: str) -> list[list[str]]:
    """Since the last undo."""
    latest = tasks.latest_events(id, ("result", "undo"), _MOST)
    kept = takewhile(lambda event: not isinstance(event, Undone), latest)
    return [event.changed_files for event in kept if isinstance(event, Result) and event.changes]
