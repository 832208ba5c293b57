"""Limits, checks and prompts in plain words, the same in the window and the terminal."""

from datetime import datetime

from tiller.model.events import CheckRun, Compacted, Limited, Prompt, Started, Steer
from tiller.store.compaction import ContextEntry
from tiller.turn.prompts import is_mention

_CHOOSERS = {
    "selector": "by the selector",
    "rule": "by Tiller's rule",
    "pin": "as pinned",
    "room": "for lack of room",
}
_CHECK = {
    "running": "is running",
    "passed": "passed",
    "failed": "failed",
    "failed_before": "failed, as it did before this turn",
    "cannot_run": "could not run",
    "cancelled": "was stopped",
}


def started(event: Started) -> str:
    return f"{event.label}, access {event.access}. {event.caveat or ''}".strip()


def limit(event: Limited) -> str:
    reset = event.reset and datetime.fromisoformat(event.reset).astimezone()
    until = f" until {reset:%a %H:%M}" if reset else ""
    offer = f" {event.offer_label} ({event.offer}) could go on." if event.offer else ""
    return f"{event.label} is at its usage limit{until}.{'' if event.moving else offer}"


def compacted(event: Compacted) -> str:
    return f"Context compacted: {event.retained:,} retained, {event.dropped:,} dropped."


def fate(entry: ContextEntry) -> str:
    if entry.chooser == "user":
        return "Restored by you"
    return f"{entry.fate.title()} {_CHOOSERS[entry.chooser]}"


def about_message(event: Prompt | Steer) -> list[str]:
    """What there is to say of the user's message besides its text."""
    names = [each.name for each in event.attachments if not is_mention(each, event.text)]
    lines = [f"Attached: {', '.join(names)}"] if names else []
    if isinstance(event, Steer):
        lines.append("Sent into the running turn")
        return lines
    if event.collaborative:
        lines.append("Collaborative")
    if event.replaces:
        lines.append(f"Replaces turn {event.replaces}")
    return lines


def check(event: CheckRun) -> str:
    name = "Before the turn, the check" if event.baseline else "The check"
    tests = ", ".join(event.changed_tests[:10])
    caveat = f" This turn changed the tests themselves: {tests}." if tests else ""
    return f"{name} `{event.command}` {_CHECK[event.status]}.{caveat}"
