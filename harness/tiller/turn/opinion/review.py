"""Runs a review as a read-only child task, on request or at the end of a turn."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from tiller.base.ids import new_id, now
from tiller.changes import scopes
from tiller.changes.past_turns import History
from tiller.decide.routes import alternatives, ladder
from tiller.decide.routes.evidence import PRIORS_FILE
from tiller.errors import TillerError
from tiller.model.events import Event, Notice, Opinion, Prompt, Result, Steer
from tiller.model.route import Offer
from tiller.model.task import Task, in_context
from tiller.turn.budget import Meter
from tiller.turn.context import TurnContext
from tiller.turn.guardrail import FinalAnswer
from tiller.turn.handover import clip
from tiller.turn.lifecycle import LentSlot, Work, run_turn
from tiller.turn.loop import AgentLoop
from tiller.turn.opinion.findings import findings_in, review_prompt
from tiller.turn.services import Services
from tiller.turn.titles import title_of

NO_REVIEWER = (
    "A second opinion needs an agent of another vendor that Auto may use. Tick one in Settings, "
    "or run `tiller routes allow ID`."
)


def reviewer_for(services: Services, task: Task) -> Offer | None:
    """The best route of another vendor, and if possible one that adds no bill."""
    if not task.route or task.contract:
        return None
    author = services.routes.find(task.route, "read-only")[1]
    records, head = (
        services.receipts.route_records(),
        services.decisions.policy().heads.get(PRIORS_FILE),
    )
    vendor = ladder.vendor_of(author, head)
    others = [
        row.offer
        for row in services.routes.choices("read-only")
        if not row.reason and ladder.vendor_of(row.offer, head) != vendor
    ]

    rungs = ladder.rungs_of(others, records, head)

    def rank(offer: Offer) -> tuple[bool, float]:
        is_free = alternatives.consent_needed(author, offer) is None
        return is_free, rungs[offer.route.id].value

    return max(others, key=rank, default=None)


async def review(
    services: Services,
    task: Task,
    reviewer: Offer,
    emit: Callable[[Event], None],
    budget: Meter | None = None,
) -> Opinion:
    """Raises only before the reviewer starts. Its cost counts against `budget`, if given."""
    workspace, tasks = Path(task.workspace), services.tasks
    if not (files := (await scopes.review(task, History(tasks, task.id), "task")).files):
        raise TillerError("This task has changed no file, so there is nothing to review.")
    said = in_context(event for _, event in tasks.events_of_type(task.id, "prompt", "steer"))
    request = clip("\n\n".join(each.text for each in said if isinstance(each, Prompt | Steer)))
    prompt = await review_prompt(workspace, request, files)
    child = Task(
        id=new_id("t"),
        title=title_of(f"Review: {task.title}"),
        workspace=task.workspace,
        project=task.project,
        created=now(),
        updated=now(),
        route=reviewer.route.id,
        pinned=True,
        access="read-only",
        mode=task.mode,
        parent=task.id,
    )
    tasks.add(child)
    emit(running := Opinion(child.id, reviewer.route.id, reviewer.label))
    opinion = replace(running, status="cancelled")
    try:
        result, answer = await _run(services, child, prompt, budget)
        if result.status != "cancelled":
            findings = findings_in(answer, workspace, [file.path for file in files])
            # An agent that was refused a command may still have reviewed the diff.
            has_ended = result.status in ("done", "needs_approval") and answer
            error = None if has_ended else result.error or "It gave no answer."
            status = "failed" if error else "done"
            opinion = replace(running, status=status, findings=findings, error=error)
            opinion.answer = "" if findings else clip(answer)
        return opinion
    finally:
        emit(opinion)


async def _run(
    services: Services, child: Task, prompt: str, budget: Meter | None
) -> tuple[Result, str]:
    answer = FinalAnswer()

    def listen(_task: str, _position: int, events: list[Event]) -> None:
        for event in events:
            answer.note(event)

    own = dataclasses.replace(services, listener=listen, attended=False)
    with services.hold(child.id):
        child.turns = 1
        turn = services.children[child.id] = TurnContext(
            own, child, Prompt(prompt, now()), request=prompt
        )
        if budget:
            budget.share_with(turn.meter)
        try:
            # It is never queued: the turn that asks for it may hold the last slot.
            return await run_turn(turn, AgentLoop(turn, prompt), LentSlot()), answer.text
        finally:
            del services.children[child.id]
            await services.sessions.end(child.id)


class Reviewed:
    """A turn's work, followed by a review if it went well and changed files."""

    def __init__(self, turn: TurnContext, work: Work) -> None:
        self._turn, self._work = turn, work

    async def run(self) -> None:
        turn = self._turn
        await self._work.run()
        if turn.approvals.unapproved or not await turn.changes.so_far():
            return
        turn.journal.flush()
        try:
            await review(turn.services, turn.task, self._reviewer(), turn.emit, turn.meter)
        except TillerError as error:
            turn.emit(Notice(f"There is no second opinion. {error}", "warning"))
        turn.journal.emit(turn.meter.total())

    async def finish(self, result: Result) -> None:
        await self._work.finish(result)

    def _reviewer(self) -> Offer:
        services, task = self._turn.services, self._turn.task
        if not (reviewer := reviewer_for(services, task)):
            raise TillerError(NO_REVIEWER)
        author = services.routes.find(task.route or "", "read-only")[1]
        if catch := alternatives.consent_needed(author, reviewer):
            raise TillerError(f"{reviewer.label} {catch}, so it reviews only when you ask.")
        return reviewer
