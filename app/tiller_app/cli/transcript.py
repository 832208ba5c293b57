"""A task's events in the terminal, live or replayed, as text or as JSON lines."""

import sys
from textwrap import indent

from msgspec.structs import replace

from tiller.base.formatting import clipped
from tiller.model.events import (
    CheckRun,
    Compacted,
    Event,
    Evidence,
    Lane,
    Notice,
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
    Usage,
)
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_app.cli.output import say, say_json, say_markdown, tell

SHOWN_CHECK_LINES = 20
_CHANGE_MARKS = {"added": "A", "modified": "M", "deleted": "D"}


def say_json_events(events: list[Event]) -> None:
    """The lines of `tiller run --json`. They omit the prompt and give the route as a notice."""
    say_json(
        Notice(wording.describe(event)) if isinstance(event, Started) else event
        for event in events
        if not isinstance(event, Prompt)
    )


class Transcript:
    """Live, only the reply goes to standard output, so that it can be piped."""

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._aside = tell if live else say
        self._is_mid_line = False
        self._plans: dict[str, str] = {}  # as they were printed
        self._usage = Usage()
        self._last_output = ""

    def show(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Text):
                say(event.text, end="")
                self._is_mid_line = not event.text.endswith("\n")
            elif isinstance(event, Usage):
                self._usage = event
            elif isinstance(event, ProposedPlan):
                self._show_plan(event)
            elif line := self._line(event):
                self.end_line()
                self._aside(line)

    def end_line(self) -> None:
        if self._is_mid_line:
            sys.stdout.write("\n")
            sys.stdout.flush()
            self._is_mid_line = False

    def _show_plan(self, plan: ProposedPlan) -> None:
        self.end_line()
        if self._plans.get(plan.id, plan.text if plan.is_reply else "") != plan.text:
            say_markdown(plan.text)
        self._plans[plan.id] = plan.text
        if plan.state in ("approved", "revised"):
            self._aside(f"• {wording.describe(plan)}")

    def _line(self, event: Event) -> str | None:
        if isinstance(event, Prompt):
            self._usage = Usage()
        if not self._is_shown(event):
            return None
        text = wording.describe(event)
        match event:
            case Prompt() | Steer():
                return "\n> " + "\n".join([text, *wording.message_notes(event)]).replace(
                    "\n", "\n> "
                )
            case Plan():
                return indent(text, "  ")
            case ToolCall(step=int(), status="completed"):
                return f"  {event.output}"
            case ToolCall(step=None, status="in_progress"):
                return self._progress(event)
            case ToolCall(parent=str()):
                return f"  • {text}"
            case ToolCall(step=None, focus=str(focus)):
                return f"• [{focus}] {text}"
            case Compacted():
                return f"• {text} See `tiller tasks context {event.task}`."
            case CheckRun(baseline=False) if event.status != "passed":
                return "\n".join([f"• {text}", *event.output.splitlines()[-SHOWN_CHECK_LINES:]])
            case Notice(level="warning"):
                return f"• Warning: {text}"
            case Evidence() if self._live:
                brief = replace(event, text=clipped(" ".join(event.text.split()), 100))
                return f"  {wording.describe(brief)}"
            case Evidence():
                return f"  {text}"
            case Result():
                return self._summary(event, text)
        return f"• {text}"

    def _progress(self, call: ToolCall) -> str | None:
        """The latest line of a command that is still running."""
        lines = wording.TERMINAL_COLOR.sub("", call.output).strip().splitlines()
        if not lines or lines[-1] == self._last_output:
            return None
        self._last_output = lines[-1]
        return f"  │ {clipped(lines[-1], 200)}"

    def _is_shown(self, event: Event) -> bool:
        """A terminal cannot redraw, so what changes state is mostly shown once, when it ends."""
        match event:
            case Prompt() | Thought():
                return not self._live
            case Receipt():
                return wording.is_announced(event)
            case ToolCall(step=int(), status="completed"):
                return bool(event.output)
            case ToolCall(step=int()):
                return event.status == "in_progress"
            case ToolCall(command=str(), status="in_progress"):
                return self._live and sys.stderr.isatty()
            case ToolCall():
                return event.status not in ("pending", "in_progress")
            case Permission():
                return event.state == "denied"
            case Question():
                return event.state != "pending"
            case Lane():
                return not (event.doing and event.is_active)
            case CheckRun():
                return event.status != "running"
        return True

    def _summary(self, result: Result, text: str) -> str:
        lines = [f"  {_CHANGE_MARKS[change.change]} {change.path}" for change in result.changes]
        lines += [f"  Saved {file}" for file in result.artifacts]
        lines.append(f"• {text} · task {result.task} · {wording.describe(self._usage)}")
        return "\n".join([*lines, result.error] if result.error else lines)
