"""`tiller tasks undo`."""

import os
import shlex
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from tiller.errors import TillerError, UsageError
from tiller.host.review import Proposal
from tiller_app import wording
from tiller_app.cli.asking import agrees, has_terminal
from tiller_app.cli.output import JsonFlag, say, say_json, tell
from tiller_app.wiring import build_host

Paths = Annotated[Sequence[str], Parameter(negative_iterable="", show_default=False)]


async def undo(
    id: str,
    /,
    *,
    turn: int | None = None,
    to_attempt: int | None = None,
    include: Paths = (),
    include_marked: bool = False,
    keep: Paths = (),
    redo: bool = False,
    dry_run: bool = False,
    json: JsonFlag = False,
) -> int:
    """Take back one turn's changes. Your own edits stay.

    Args:
        id: The task.
        turn: Its number. By default the latest that changed files and is not undone.
        to_attempt: Undo only the attempts after this one, so the files are as it left them.
        include: Take this marked file back whole.
        include_marked: Take every marked file back whole.
        keep: Leave this file as it is.
        redo: Undo the latest undo.
        dry_run: Only list what would change.
    """
    if redo and (include or include_marked):
        raise UsageError("--include goes with an undo, not with --redo.")
    if redo and to_attempt is not None:
        raise UsageError("--to-attempt goes with an undo, not with --redo.")
    host = build_host()
    task = host.tasks.get(id)
    include, keep = ([os.path.normpath(path) for path in paths] for paths in (include, keep))
    propose = partial(
        host.review.propose_undo,
        id,
        turn,
        redo=redo,
        keep=keep,
        dry_run=dry_run,
        attempt=to_attempt,
    )
    proposal = await propose(include=include)
    if include_marked:
        include = [*include, *proposal.marked]
        proposal = await propose(include=include)
    plan = proposal.plan
    (_list_as_json if json else _list)(proposal)
    if proposal.git_note:
        tell(proposal.git_note)
    if plan.conflicts:
        rest = shlex.join(word for step in plan.conflicts[:10] for word in ("--keep", step.path))
        raise TillerError(f"Nothing was changed. Settle the conflict, or leave it out with {rest}")
    if spared := sorted(proposal.marked.keys() - set(include) - set(keep)):
        which = ["--to-attempt", str(to_attempt)] if to_attempt else ["--turn", str(proposal.turn)]
        option = shlex.join([*which, "--include", spared[0]])
        tell(f"To take a marked file back whole: {option} (or --include-marked for all)")
    if spared and not (plan.writes or dry_run):
        raise TillerError("Nothing was undone, since the marked files may hold your own work.")
    if not plan.writes:
        tell("There is nothing to change.")
    if dry_run or not plan.writes:
        return 0
    if has_terminal() and not agrees("Go ahead?"):
        raise TillerError("Nothing was changed.")
    done = await host.review.carry_out(id, proposal)
    if json:
        say_json([done])
    back = "" if redo else f" `tiller tasks undo {id} --redo` brings it back."
    tell(wording.describe(done) + back)
    if task.has_worktree:
        tell(wording.UNDO_IN_WORKTREE)
    return 0


def _list(proposal: Proposal) -> None:
    say(f"{wording.undo_title(proposal)}:")
    for step in proposal.plan.steps:
        name = step.path.replace("\n", "\\n")
        say(f"  {step.action:<8} {name}  {wording.undo_remark(step, proposal)}".rstrip())
        if step.lines:
            say("\n".join(f"      {line}" for line in step.lines.splitlines()))


def _list_as_json(proposal: Proposal) -> None:
    say_json(
        {
            "type": "file",
            "turn": proposal.turn,
            "path": step.path,
            "action": step.action,
            "marked": step.path in proposal.marked,
            "why": wording.undo_remark(step, proposal) or None,
            "conflict": step.lines or None,
        }
        for step in proposal.plan.steps
    )
