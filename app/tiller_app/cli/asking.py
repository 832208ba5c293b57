"""Asks the person at the terminal: yes or no, and a turn's requests and questions."""

import asyncio
import os
import sys
import termios
from collections.abc import Callable

from tiller.model.events import Event, ProposedPlan, Question, Request
from tiller.turn.inbox import Reply
from tiller.workspace.text_diff import unified
from tiller_app import wording
from tiller_app.cli.form import TerminalForm
from tiller_app.cli.output import tell

MAX_DIFF_LINES = 200


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(2)


def agrees(question: str) -> bool:
    """Anything but a yes is a no."""
    tell(f"{question} [y/N] ", end="")
    return os.read(0, 1024).strip().lower() in (b"y", b"yes")


class TerminalAsker:
    """Shows one request at a time, and moves on when it is answered or withdrawn."""

    def __init__(self, reply: Callable[[str, Reply], None], before: Callable[[], None]) -> None:
        self._reply = reply
        self._before = before
        self._waiting: dict[str, Request] = {}
        self._shown: Request | None = None
        self._form: TerminalForm | None = None

    def note(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Request):
                if event.state == "pending":
                    self._waiting[event.id] = event
                else:
                    self._waiting.pop(event.id, None)
        upcoming = next(iter(self._waiting.values()), None)
        if upcoming is self._shown:
            return
        self._shown = upcoming
        loop = asyncio.get_running_loop()
        loop.remove_reader(sys.stdin)
        if upcoming:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # earlier typing must approve nothing
            self._before()
            self._form = (
                TerminalForm(upcoming)
                if isinstance(upcoming, Question) and upcoming.fields
                else None
            )
            tell(self._form.opening() if self._form else _prompt_for(upcoming), end="")
            loop.add_reader(sys.stdin, self._read, upcoming)

    def _read(self, request: Request) -> None:
        typed = os.read(0, 65536).decode(errors="replace")
        answer = self._form.enter(typed) if self._form else _parse(request, typed.strip())
        if isinstance(answer, str):
            tell(answer, end="")
            return
        asyncio.get_running_loop().remove_reader(sys.stdin)
        self._reply(request.id, answer)


def _prompt_for(request: Request) -> str:
    if isinstance(request, ProposedPlan):
        return "\nBuild this plan? [y]es, [N]ot now, or say what should change: "
    if isinstance(request, Question):
        options = [f"  {number}. {option}" for number, option in enumerate(request.options, 1)]
        return "\n".join(["", request.text, *options, "Your answer: "])
    call = request.call
    lines = ["", f"Run: {call.command}" if call.command else call.title]
    for diff in call.diffs:
        old, new = (diff.old or "").splitlines(), diff.new.splitlines()
        patch = list(unified(diff.path, old, new))
        lines += patch[:MAX_DIFF_LINES]
        if len(patch) > MAX_DIFF_LINES:
            lines.append(f"… and {len(patch) - MAX_DIFF_LINES} more lines")
    if not (call.command or call.diffs):
        lines += [*call.paths, call.input]
    always = ", [a]lways" if request.rule else ""
    edits = ", [e]dits for this task" if request.offers_edits else ""
    lines.append(" ".join(filter(None, [request.reason, request.sandbox])))
    if request.rule:
        lines.append(wording.always_scope(request.rule))
    return "\n".join([*lines, f"Allow? [y]es{always}{edits}, [N]o, or say why not: "])


def _parse(request: Request, line: str) -> Reply:
    if isinstance(request, Question):
        options = {str(number): option for number, option in enumerate(request.options, 1)}
        return Reply(text=options.get(line, line))
    word = line.lower()
    if not isinstance(request, ProposedPlan) and request.offers_edits and word in ("e", "edits"):
        return Reply(allowed=True, edits=True)
    always = (
        not isinstance(request, ProposedPlan) and bool(request.rule) and word in ("a", "always")
    )
    if always or word in ("y", "yes"):
        return Reply(allowed=True, always=always)
    return Reply(text="" if word in ("n", "no") else line)
