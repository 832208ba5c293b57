"""`tiller tasks`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from tiller.base.formatting import local_time
from tiller.base.paths import tasks_left_elsewhere
from tiller.errors import TillerError, UsageError
from tiller.turn.journal import join_chunks
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.cli.transcript import Transcript
from tiller_app.wiring import build_host

if TYPE_CHECKING:
    from tiller.host.review import Plan

Words = Annotated[str, Parameter(allow_leading_hyphen=True)]


def list_tasks(*, archived: bool = False, json: JsonFlag = False) -> None:
    """List tasks, the latest first.

    Args:
        archived: List the archived ones instead.
    """
    tasks = [task for task in build_host().tasks.listed() if task.archived == archived]
    if json:
        say_json(tasks)
        return
    rows = (
        (t.id, local_time(t.updated), t.status, t.route or "–", Path(t.project).name, t.title)
        for t in tasks
    )
    header = ("id", "updated", "status", "route", "project", "title")
    empty = "No task is archived." if archived else "No tasks yet. Start one with `tiller run`."
    say_table(header, rows, empty=empty)
    if elsewhere := tasks_left_elsewhere():
        tell(elsewhere)


def show(id: str, /, *, json: JsonFlag = False) -> None:
    """Print a task's transcript. With --json: the task, then each of its events.

    Args:
        id: The task, as `tiller tasks list` shows it.
    """
    tasks = build_host().tasks
    task = tasks.get(id)
    events = join_chunks([event for _, event in tasks.events(id)])
    if json:
        say_json([{"type": "task", **msgspec.structs.asdict(task)}, *events])
        return
    say(f"{task.title}\n{task.id} · {task.workspace} · {task.status}")
    transcript = Transcript(live=False)
    transcript.show(events)
    transcript.end_line()


def fork(id: str, /, *, turn: int | None = None) -> None:
    """Start a new task from a task's conversation, and print its id.

    Args:
        id: The task.
        turn: The last turn to take along, from 1. By default, all.
    """
    say(build_host().tasks.fork(id, turn).id)


async def search(*words: str, json: JsonFlag = False) -> None:
    """Find the tasks, archived ones too, whose title, prompts or replies hold every word.

    Args:
        words: The words that a task must all hold.
    """
    hits = await build_host().tasks.search(" ".join(words))
    if json:
        say_json({**msgspec.structs.asdict(hit.task), "snippet": hit.snippet} for hit in hits)
        return
    rows = ((h.task.id, Path(h.task.project).name, h.task.title, h.snippet) for h in hits)
    say_table(("id", "project", "title", "found in"), rows, empty="No task holds those words.")


async def export(id: str, /) -> None:
    """Print a task as Markdown.

    Args:
        id: The task, as `tiller tasks list` shows it.
    """
    from tiller_app.export import markdown

    say(markdown(*await build_host().tasks.read(id)), end="")


def rename(id: str, title: Words, /) -> None:
    """Give a task another title.

    Args:
        id: The task, as `tiller tasks list` shows it.
        title: The new title.
    """
    build_host().tasks.rename(id, title)
    tell(f"Renamed task {id}.")


async def archive(id: str, /) -> None:
    """Take a task off the list. Its worktree is removed only if no work goes with it.

    Args:
        id: The task, as `tiller tasks list` shows it.
    """
    remark = await build_host().tasks.archive(id)
    tell(f"Archived task {id}. {remark}".strip())


def unarchive(id: str, /) -> None:
    """Put an archived task back on the list.

    Args:
        id: The task, as `tiller tasks list` shows it.
    """
    build_host().tasks.unarchive(id)
    tell(f"Task {id} is back on the list.")


async def apply(
    id: str,
    /,
    *,
    resolve: bool = False,
    marks: bool = False,
    overwrite: bool = False,
    undo: bool = False,
    dry_run: bool = False,
    yes: bool = False,
    json: JsonFlag = False,
) -> int:
    """Merge the work in a task's worktree into your folder. A conflict changes nothing.

    Args:
        id: The task, as `tiller tasks list` shows it.
        resolve: On a conflict, have the agent resolve it in the worktree. Then apply again.
        marks: Write lines that conflict side by side, as git does, for you to resolve.
        overwrite: Also apply the changes that drop your uncommitted work.
        undo: Take back the latest apply. Your later edits stay.
        dry_run: Only show what would change.
        yes: Do not ask first in a terminal.
    """
    from tiller.host.review import MARKED, Options, patch_of
    from tiller_app.cli.asking import agrees, has_terminal

    if resolve and not (dry_run or undo):
        from tiller_app.cli.landing import resolve_apply

        if await resolve_apply(id, json):
            return 1
    host = build_host()
    options, agreed = Options(marks=marks, overwrite=overwrite, undo=undo), None
    if dry_run or (has_terminal() and not yes):
        plan = (await host.review.preview_apply(id, options)).plan
        if dry_run or (plan.writes and not plan.conflicts):
            for patch in filter(None, map(patch_of, plan.writes)):
                (tell if json else say)(f"{patch}\n")
            _list_steps(plan, json=json)
            if dry_run:
                return int(bool(plan.conflicts))
            if not agrees("Take these back?" if undo else f"Apply these to {plan.folder}?"):
                raise TillerError("Nothing was changed.")
            agreed = plan
    done = await host.review.apply(id, options, agreed)
    if not agreed:
        _list_steps(done.plan, json=json)
    tell(" ".join([done.summary, *_next_steps(id, done.plan, undo=undo)]))
    return int(any(s.action in ("conflict", "skip") or s.why == MARKED for s in done.plan.steps))


def _list_steps(plan: "Plan", *, json: bool) -> None:
    steps = plan.conflicts or plan.steps
    if json:
        say_json({"path": s.path, "action": s.action, "why": s.why or None} for s in steps)
    elif steps:
        say_table(("action", "file", "why"), ((s.action, s.path, s.why) for s in steps))
        for step in plan.conflicts:
            if step.lines:
                say(f"\n{step.path}:\n{step.lines}")


def _next_steps(id: str, plan: "Plan", *, undo: bool) -> Iterator[str]:
    from tiller.host.review import CLASHES, can_be_marked

    if plan.conflicts and undo:
        yield "Take back your later edits there, and try again."
    elif plan.conflicts:
        yield f"`tiller tasks apply {id} --resolve` has the agent resolve it in the worktree."
    elif plan.writes and not undo:
        yield f"`tiller tasks apply {id} --undo` takes it back."
    if can_be_marked(plan):
        yield "Or add --marks, and resolve them here."
    if any(step.why == CLASHES for step in plan.conflicts):
        yield "--overwrite takes the worktree's side, in place of your uncommitted work."


def setup(command: str | None = None, /, *, cwd: Path | None = None) -> None:
    """Show or set the command that runs, outside the sandbox, in each new worktree of a project.

    Args:
        command: Such as "npm ci". An empty one removes it.
        cwd: The project. By default, the current folder.
    """
    project = (cwd or Path()).expanduser().resolve()
    if not project.is_dir():
        raise UsageError(f"There is no folder {project}. Choose one that exists.")
    projects = build_host().projects
    if command is not None:
        projects.set_setup_command(str(project), command)
    if kept := projects.setup_command(str(project)):
        tell(f"Each new worktree of {project} first runs:")
        say(kept)
    else:
        tell(f"{project} has no set-up command.")


async def delete(id: str, /, *, keep_worktree: bool = False, discard: bool = False) -> None:
    """Delete a task, its transcript and what its decisions saw. Its receipts stay.

    Args:
        id: The task, as `tiller tasks list` shows it.
        keep_worktree: Leave its worktree where it is.
        discard: Remove its worktree even with work in it that was never applied.
    """

    if keep_worktree and discard:
        raise UsageError("Choose one of --keep-worktree and --discard.")
    remark = await build_host().tasks.delete(
        id, "keep" if keep_worktree else "discard" if discard else "refuse"
    )
    tell(f"Deleted task {id}. {remark}".strip())
