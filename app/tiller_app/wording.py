"""What each event reads as, for the terminal, the export, the ACP server and the window.

`describe` words every kind of event. A view chooses which events to show and how to lay them
out. The other functions give the parts of a description, for views that show them apart.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, assert_never

from tiller.base import markdown
from tiller.base.formatting import counted, first_few, money, sentence_case
from tiller.decide import receipt_text
from tiller.model import lanes
from tiller.model.events import (
    BackgroundProcess,
    CheckRun,
    Compacted,
    Event,
    Evidence,
    FailedAttempt,
    Lane,
    Limited,
    Notice,
    Opinion,
    Permission,
    Plan,
    Prompt,
    ProposedPlan,
    Question,
    Result,
    Started,
    Steer,
    Text,
    Thought,
    ToolCall,
    Undone,
    Usage,
)
from tiller.model.receipt import Receipt

if TYPE_CHECKING:
    from tiller.changes.undo import Proposal
    from tiller.model.task import ContextEntry
    from tiller.workspace.plans import Step

NAMED_FILES = 10
NAMED_UNDONE_FILES = 5
NAMED_EVIDENCE = 20

STATUSES = {  # of a task, a turn or a lane
    "new": "Not started",
    "queued": "Queued",
    "running": "Working…",
    "waiting": "Needs your answer",
    "done": "Done",
    "merged": "Merged",
    "conflict": "Conflict",
    "cancelled": "Stopped",
    "limited": "Usage limit",
    "failed": "Failed",
    "hung": "Hung",
    "budget_exceeded": "Budget used up",
    "needs_approval": "Needed approval",
    "unresolved": "Unresolved",
    "needs_review": "Needs review",
    "needs_confirmation": "Needed approval",
    "blocked": "Blocked",
    "stale": "Stale",
    "execution_uncertain": "Effect unknown",
}
CALL_STATUSES = {  # a completed call needs no label
    "pending": "Waiting",
    "in_progress": "Running…",
    "failed": "Failed",
    "cancelled": "Stopped",
}
CHECK_STATUSES = {  # the end of a sentence
    "running": "is running",
    "passed": "passed",
    "failed": "failed",
    "failed_before": "failed, as it did before this turn",
    "cannot_run": "could not run",
    "cancelled": "was stopped",
}
ACCESS = {  # a label, and what the level means
    "read-only": ("Read-only", "No edits, and only commands that cannot write."),
    "ask": ("Ask", "Edits are asked. So are commands, unless a rule allows them."),
    "edit": (
        "Edit",
        "Edits in the project go ahead. Commands are asked, unless a rule allows them.",
    ),
    "full": ("Full", "Nothing is asked. Only a deny rule stops a command."),
}
UNDO_KEEPS_YOUR_EDITS = "Your own edits stay, unless you saved them while the agent ran a command."
UNDO_IN_WORKTREE = "This changes only the worktree. If you have applied it, apply it again."

TERMINAL_COLOR = re.compile(r"\x1b\[[0-9;]*[mK]")
_PLAN_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_PROCESS_ENDINGS = {"running": "was left running", "exited": "exited", "stopped": "was stopped"}
_REQUESTS = {
    "execute": "Run this command?",
    "edit": "Make this edit?",
    "delete": "Delete this?",
    "move": "Move this?",
    "read": "Read this?",
    "search": "Run this search?",
    "fetch": "Fetch this?",
    "page": "Do this in the browser?",
}
_TAKEOVERS = {
    "check": "takes over, with the failure in hand.",
    "limit": "takes over, with the conversation so far.",
}
_COMPACTED_BY = {
    "selector": "by the selector",
    "rule": "by Tiller's rule",
    "pin": "as pinned",
    "room": "for lack of room",
}


class Quoting(NamedTuple):
    """How a view writes text that it cannot trust: as prose, and as a command or a path."""

    text: Callable[[str], str]
    code: Callable[[str], str]


PLAIN = Quoting(str, str)
MARKDOWN = Quoting(markdown.escaped, markdown.literal)


def describe(event: Event, quote: Quoting = PLAIN) -> str:
    """One line for most events. A message, a thought and a plan keep their lines."""
    match event:
        case Prompt() | Steer() | Text() | Notice():
            text = event.text
        case Thought():
            text = f"Thought: {event.text.strip()}"
        case Started():
            text = f"{event.label}, access {event.access}. {event.caveat or ''}".strip()
        case Receipt():
            text = f"{decision(event)} Receipt {event.id}."
        case Plan():
            return "\n".join(f"{_PLAN_MARKS[e.status]} {quote.text(e.text)}" for e in event.entries)
        case ToolCall():
            return _call(event, quote)
        case BackgroundProcess():
            code = "" if event.exit_status is None else f" with status {event.exit_status}"
            ending = _PROCESS_ENDINGS[event.status] + code
            return f"The background command {quote.code(event.command)} {ending}."
        case Permission():
            subject = quote.code(call_subject(event.call))
            return f"{ruling(event)}: {subject}. {quote.text(ruling_reason(event))}".strip()
        case Question():
            text = f"Asked: {event.text} {answer(event)}".strip()
        case ProposedPlan():
            text = f"Plan: {plan_status(event).lower()}. {event.answer}".strip()
        case Usage():
            ran = f"{event.model}, " if event.model else ""
            text = f"{ran}cost {money(event.cost, estimated=event.estimated)}"
        case Compacted():
            text = f"Context compacted: {event.retained:,} retained, {event.dropped:,} dropped."
        case Limited():
            may_go_on = event.offer and not event.moving
            offer = f" {event.offer_label} ({event.offer}) could go on." if may_go_on else ""
            text = usage_limit(event) + offer
        case CheckRun():
            name = "Before the turn, the check" if event.baseline else "The check"
            ending = CHECK_STATUSES[event.status]
            text = f"{name} `{event.command}` {ending}. {changed_tests(event)}".strip()
        case FailedAttempt():
            text = _failed_attempt(event)
        case Opinion():
            lines = [opinion(event), *(f"{f.number}. {f.place}: {f.text}" for f in event.findings)]
            return "\n".join(map(quote.text, filter(None, [*lines, event.answer, event.error])))
        case Evidence():
            return f"Evidence {event.id}, from {quote.code(event.source)}: {quote.text(event.text)}"
        case Lane():
            text = _lane(event)
        case Result():
            text = " · ".join([STATUSES[result_status(event)], *result_facts(event)])
        case Undone():
            text = _undone(event)
        case _:
            assert_never(event)
    return quote.text(text)


def attachments(message: Prompt | Steer, quote: Quoting = PLAIN) -> str:
    """Leaves out the files that the message's own text mentions."""
    if not message.attachments:
        return ""
    from tiller.turn.prompts import is_mention

    names = [each.name for each in message.attachments if not is_mention(each, message.text)]
    return f"Attached: {', '.join(map(quote.code, names))}" if names else ""


def message_notes(message: Prompt | Steer) -> list[str]:
    notes = [attached] if (attached := attachments(message)) else []
    if isinstance(message, Steer):
        return [*notes, "Sent into the running turn"]
    if message.plan:
        notes.append("Plan first")
    if message.by_agent:
        notes.append("The agent went back to work by itself")
    if message.collaborative:
        notes.append("Collaborative")
    if message.replaces:
        notes.append(f"Replaces turn {message.replaces}")
    return notes


def is_announced(receipt: Receipt) -> bool:
    """Transcripts show every route, and other decisions only if they changed what happens."""
    return receipt.family == "route" or bool(receipt_text.headline(receipt))


def decision(receipt: Receipt) -> str:
    if receipt.family == "route":
        return receipt_text.story(receipt)
    headline = receipt_text.headline(receipt)
    return headline or f"{sentence_case(receipt.family)}: {receipt_text.story(receipt)}"


def route_line(receipt: Receipt, after: str = "", label: str = "") -> tuple[str, str]:
    """The route's name, and a few words on why. `after` is what ended the last one's work."""
    listed = receipt_text.label(receipt, receipt.applied)
    name = label or listed  # a pinned route may not be on the menu
    if not receipt.applied:
        return "", "No agent took this task." if receipt.candidates else "No agent is ready."
    if after:
        return name, _TAKEOVERS[after]
    if receipt.source == "user":
        why = "Your choice."
    elif receipt_text.is_explained(receipt):
        why = receipt.reason.partition(f"{listed}: ")[2].partition(". ")[0].rstrip(".") + "."
    else:
        why = "The only one that is ready." if len(receipt.candidates) == 1 else "Auto's pick."
    return f"{name}.", why[:1].upper() + why[1:]


def check_remark(check: CheckRun, after: str = "") -> str:
    """What follows the command. `after` is "repair", or the task or turn that began red."""
    from tiller.turn.check_output import stated_count

    if check.status not in ("passed", "failed"):
        return "before the turn" if check.baseline else CHECK_STATUSES[check.status]
    count = stated_count(check.output, of_passed=check.status == "passed")
    said = f"{count:,} {check.status}" if count else check.status
    if check.status == "failed":
        return f"{said}, also after one repair" if after == "repair" else said
    return f"{said}. It failed before this {after}." if after in ("task", "turn") else said


def plan_progress(plan: Plan) -> str:
    done = sum(entry.status == "completed" for entry in plan.entries)
    return f"To do · {done} of {len(plan.entries)} done"


def plan_status(plan: ProposedPlan) -> str:
    if plan.state == "approved":
        return "Approved" if plan.by == "user" else "Approved, since nobody was there to ask"
    return {"pending": "Waiting for you", "revised": "Sent back", "open": "Not built"}[plan.state]


def call_subject(call: ToolCall) -> str:
    return call.command or call.title


def _call(call: ToolCall, quote: Quoting) -> str:
    if call.step is not None:
        return f"Step {call.step}: {quote.text(call.title)}"
    verb = "Run" if call.status in ("pending", "in_progress") else "Ran"
    what = f"{verb} {quote.code(call.command)}" if call.command else quote.text(call.title)
    what = f"Subagent: {what}" if call.parent else what
    label = CALL_STATUSES.get(call.status)
    return f"{what} ({label.lower()})" if label else what


def permission_question(call: ToolCall) -> str:
    kind = "execute" if call.command else "page" if call.site else call.kind
    return _REQUESTS.get(kind, "Allow this?")


ALLOW_EDITS = "Allow edits for this task"


def always_scope(rule: str) -> str:
    from tiller.permissions.verdicts import scope_of

    return f"Always allow covers {scope_of(rule)}, in this project."


def ruling(request: Permission) -> str:
    if request.state in ("pending", "cancelled"):
        return "Not answered"
    return f"You {request.state}" if request.by == "user" else request.state.capitalize()


def ruling_reason(request: Permission) -> str:
    return request.comment if request.by == "user" else request.reason


def answer(question: Question) -> str:
    return "Not answered." if question.answer is None else f"You answered: {question.answer}"


def context_fate(entry: ContextEntry) -> str:
    if entry.chooser == "user":
        return "Restored by you"
    return f"{entry.fate.title()} {_COMPACTED_BY[entry.chooser]}"


def usage_limit(limit: Limited) -> str:
    if limit.overloaded:
        return f"{limit.label} is overloaded for now."
    reset = limit.reset and datetime.fromisoformat(limit.reset).astimezone()
    until = f" until {reset:%a %H:%M}" if reset else ""
    return f"{limit.label} is at its usage limit{until}."


def changed_tests(check: CheckRun) -> str:
    tests = first_few(check.changed_tests, NAMED_FILES)
    return f"This turn changed the tests themselves: {tests}." if tests else ""


def opinion(event: Opinion) -> str:
    found = f": {counted(len(event.findings), 'finding')}" if event.findings else ""
    return {
        "running": f"{event.label} is reviewing the diff…",
        "done": f"{event.label} reviewed the diff{found}.",
        "failed": f"{event.label} could not review the diff.",
        "cancelled": f"The review by {event.label} was stopped.",
    }[event.status]


def agreement(reviewer: str, agreed: int, dismissed: int) -> str:
    judged = counted(agreed + dismissed, "finding")
    return f"You have agreed with {agreed} of {judged} by {reviewer}." if agreed + dismissed else ""


def _failed_attempt(event: FailedAttempt) -> str:
    name = f"Attempt {event.number}, by {event.label},"
    if event.is_kept:
        return f"{name} made more tests pass, so the next one builds on it."
    paths, left = (first_few(each, NAMED_UNDONE_FILES) for each in (event.paths, event.left))
    what = f"is taken back in {paths}." if paths else "left nothing to take back."
    return f"{name} {what}" + (f" Left alone, as it may be your work: {left}." if left else "")


def lane_title(lane: Lane) -> str:
    part = f": {lane.part}" if lane.part else ""
    return f"{lane.title}, chosen by {lanes.CHOOSERS[lane.chooser]}{part}"


def _lane(lane: Lane) -> str:
    if lane.status == "queued" and not lane.route:
        part = f": {lane.part}" if lane.part else ""
        return f"{lane.title}, chosen by {lanes.CHOOSERS[lane.chooser]}, is task {lane.id}{part}"
    return f"{lane.title} {lanes.outcome(lane)}"


def lane_problem(lane: Lane) -> str:
    """For a view in which the lane can be opened. `describe` names the command instead."""
    parts = [lane.error]
    if lane.status == "conflict":
        parts.append(f"Not merged: it clashes in {first_few(lane.files, NAMED_FILES)}.")
    if lane.has_worktree and not lane.is_active and lane.status not in lanes.FINISHED:
        parts.append("Its worktree keeps its work: open the lane to apply it.")
    return " ".join(filter(None, parts))


def result_status(result: Result) -> str:
    """A key of STATUSES."""
    return "limited" if result.limited else result.status


def result_facts(result: Result) -> list[str]:
    facts = [result.reason] if result.reason else []
    if result.steps is not None:
        facts.append(counted(result.steps, "step"))
    if (seconds := result.seconds) is not None and seconds >= 1:
        facts.append(f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min")
    return facts


def files_changed(count: int) -> str:
    return f"{counted(count, 'file')} changed" if count else "No files changed"


def cited_evidence(result: Result) -> str:
    return f"Verified from the evidence in {first_few(result.cites, NAMED_EVIDENCE)}."


def undo_title(proposal: Proposal) -> str:
    if proposal.attempt:
        return f"Go back to attempt {proposal.attempt}"
    if proposal.action == "undo":
        return f"Undo turn {proposal.turn}"
    return f"Bring back turn {proposal.turn}" if proposal.turn else "Bring back what was reverted"


def undo_remark(step: Step, proposal: Proposal) -> str:
    mark = proposal.marked.get(step.path)
    why = step.why or ("Later edits stay." if step.action == "merge" else "")
    if step.action == "move":
        why = f"From {step.source.decode(errors='backslashreplace')}."
    if mark and step.action != "keep":
        return f"{why} Marked: {mark}".strip()
    return f"Marked: {mark}" if mark else why


def _undone(event: Undone) -> str:
    if event.action == "redo":
        what = f"turn {event.turn}" if event.turn else "the reverted changes"
        opening = f"Brought back {what} in"
    else:
        opening = f"Undid turn {event.turn} in" if event.turn else "Reverted changes in"
    kept = f" Left alone: {first_few(event.kept, NAMED_UNDONE_FILES)}." if event.kept else ""
    return f"{opening} {first_few(event.paths, NAMED_UNDONE_FILES)}.{kept}"
