"""A task's context, for a provider that does not have it: goal, conversation, plan and diff."""

from collections.abc import Sequence

from tiller.model.events import Event, Lane, Plan, Prompt, ProposedPlan, Result, Steer, Text
from tiller.model.lanes import outcome
from tiller.model.task import in_context
from tiller.turn.context import TurnContext

BUDGET = 24_000  # characters of conversation
MESSAGE_BUDGET = 6_000


async def with_conversation(turn: TurnContext, prompt: str) -> str:
    turn.journal.flush()
    events = in_context(event for _, event in turn.services.tasks.events(turn.task.id))
    return briefing(prompt, events, await turn.changes.task_diff(events))


def briefing(prompt: str, events: Sequence[Event], diff: str) -> str:
    """`events` run up to the present, in the turn that `prompt` opened."""
    messages, unfinished, steered = _messages(events)
    prompt += steered
    plan = next((event for event in reversed(events) if isinstance(event, Plan)), Plan([]))
    proposed = [event.text for event in events if isinstance(event, ProposedPlan)]
    sections = {
        "earlier_conversation": _within_budget(messages),
        "unfinished_reply": clip(unfinished),
        "proposed_plan": "".join(proposed[-1:]),
        "plan": clip("\n".join(f"- ({entry.status}) {entry.text}" for entry in plan.entries)),
        "changes_so_far": diff,
    }
    if not (parts := [f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text]):
        return prompt
    opening = "You are taking over a task. Here is its context. The changes are on the disk."
    return "\n\n".join([opening, *parts, "The user's request:", prompt])


def _messages(events: Sequence[Event]) -> tuple[list[str], str, str]:
    """The messages of ended turns, and this turn's replies and additions from the user."""
    messages: list[str] = []
    asked, steered, reply = "", "", list[str]()
    lanes: dict[str, Lane] = {}
    for event in events:
        if isinstance(event, Prompt):
            asked, steered, reply = _said(event), "", []
        elif isinstance(event, Steer):
            steered += f"\n\n{_said(event)}"
        elif isinstance(event, Text):
            reply.append(event.text)
        elif isinstance(event, Lane):
            lanes[event.id] = event
        elif isinstance(event, Result):
            if not reply:  # no leader has summed them up
                reply = [f"\n{lane.title} {outcome(lane)} {lane.answer}" for lane in lanes.values()]
            if event.changed_files:
                reply.append(f"\n(Files changed: {', '.join(event.changed_files[:50])})")
            if event.status != "done":
                reply.append(f"\n(The turn ended: {event.status})")
            messages += [
                clip(f"User: {asked}{steered}"),
                clip(f"Agent: {''.join(reply).strip()}"),
            ]
            reply, lanes = [], {}
    return messages, "".join(reply).strip(), steered


def _said(event: Prompt | Steer) -> str:
    names = ", ".join(attachment.name for attachment in event.attachments)
    return f"{event.text}\n(Attached, and not repeated here: {names})" if names else event.text


def _within_budget(messages: list[str]) -> str:
    """The goal, and as many of the latest messages as fit."""
    goal, rest = messages[:1], messages[1:]
    kept: list[str] = []
    room = BUDGET - sum(map(len, goal))
    while rest and (room := room - len(rest[-1])) >= 0:
        kept.insert(0, rest.pop())
    gap = [f"({len(rest)} messages are left out here.)"] if rest else []
    return "\n\n".join(goal + gap + kept)


def clip(message: str, length: int = MESSAGE_BUDGET) -> str:
    """Shorten a text to its start and its end."""
    half = length // 2
    return message if len(message) <= length else f"{message[:half]} […] {message[-half:]}"
