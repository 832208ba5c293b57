"""A task's events in the terminal, live or replayed, as text or as JSON lines."""

import sys

from tiller.base.formatting import clipped, counted, money, sentence_case
from tiller.decide import receipt_text
from tiller.model import lanes
from tiller.model.events import (
    CheckRun,
    Compacted,
    Event,
    Evidence,
    Lane,
    Limited,
    Notice,
    Permission,
    Plan,
    Prompt,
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
from tiller_app import event_words, undo_words
from tiller_app.cli.output import say, say_json, tell

_PLAN_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}
_CHANGE_MARKS = {"added": "A", "modified": "M", "deleted": "D"}


def say_json_events(events: list[Event]) -> None:
    """The lines of `tiller run --json`. The caller knows its prompt; the route is a notice."""
    say_json(
        Notice(event_words.started(event)) if isinstance(event, Started) else event
        for event in events
        if not isinstance(event, Prompt)
    )


class Transcript:
    """Live, only the reply goes to standard output, so that it can be piped."""

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._aside = tell if live else say
        self._is_mid_line = False
        self._usage = Usage()

    def show(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Text):
                say(event.text, end="")
                self._is_mid_line = not event.text.endswith("\n")
            elif isinstance(event, Usage):
                self._usage = event
            elif line := self._line(event):
                self.end_line()
                self._aside(line)

    def end_line(self) -> None:
        if self._is_mid_line:
            sys.stdout.write("\n")
            sys.stdout.flush()
            self._is_mid_line = False

    def _line(self, event: Event) -> str | None:
        match event:
            case Prompt():
                self._usage = Usage()
                return None if self._live else _quoted(event)
            case Steer():
                return _quoted(event)
            case Started():
                return f"• {event_words.started(event)}"
            case Receipt(family="route"):
                return f"• {receipt_text.story(event)} Receipt {event.id}."
            case Receipt() if headline := receipt_text.headline(event):
                return f"• {headline} Receipt {event.id}."
            case Thought() if not self._live:
                return f"• Thought: {event.text.strip()}"
            case Plan():
                return "\n".join(f"  {_PLAN_MARKS[e.status]} {e.text}" for e in event.entries)
            case ToolCall(step=int(), status="in_progress"):
                return f"• {event.step}. {event.title}"
            case ToolCall(step=int()):
                return f"  {event.output}" if event.status == "completed" and event.output else None
            case ToolCall(status="completed" | "failed" | "cancelled"):
                focus = f"[{event.focus}] " if event.focus else ""
                ending = "" if event.status == "completed" else f" ({event.status})"
                return f"• {focus}{event.title}{ending}"
            case Permission(state="denied"):
                return f"• Denied: {event.call.command or event.call.title}. {event.reason}"
            case Question(state="answered" | "cancelled"):
                return f"• Asked: {event.text} Answer: {event.answer or 'none'}"
            case Lane() if news := lanes.news(event):
                return f"• {news}"
            case Compacted():
                return f"• {event_words.compacted(event)} See `tiller tasks context {event.task}`."
            case Limited():
                return f"• {event_words.limit(event)}"
            case CheckRun(status="passed") | CheckRun(baseline=True) if event.status != "running":
                return f"• {event_words.check(event)}"
            case CheckRun() if event.status != "running":
                return "\n".join(
                    [f"• {event_words.check(event)}", *event.output.splitlines()[-20:]]
                )
            case Notice():
                return f"• {'Warning: ' if event.level == 'warning' else ''}{event.text}"
            case Evidence():
                text = clipped(" ".join(event.text.split()), 100) if self._live else event.text
                return f"  {event.id} {event.source}: {text}"
            case Undone():
                return f"• {undo_words.done(event)}"
            case Result():
                return self._summary(event)
        return None

    def _summary(self, result: Result) -> str:
        lines = [f"  {_CHANGE_MARKS[change.change]} {change.path}" for change in result.changes]
        lines += [f"  Saved {file}" for file in result.artifacts]
        facts = [
            sentence_case(result.status),
            *filter(None, [result.reason]),
            f"task {result.task}",
        ]
        if result.steps is not None:
            facts.append(counted(result.steps, "step"))
        if result.seconds is not None:
            facts.append(f"{result.seconds:.1f} s")
        facts.append(f"cost {money(self._usage.cost)}")
        lines.append(f"• {' · '.join(facts)}")
        return "\n".join([*lines, result.error] if result.error else lines)


def _quoted(event: Prompt | Steer) -> str:
    lines = [event.text, *event_words.about_message(event)]
    return "\n> " + "\n".join(lines).replace("\n", "\n> ")
