"""What the host does for a turn: its check, and the way on at a usage limit."""

from functools import partial

from msgspec.structs import replace

from tiller.base.phrases import first_few
from tiller.model.events import CheckRun, Limited
from tiller_app import event_words
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.step_rows import TERMINAL_COLOR, Folded
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import cut
from tiller_app.window.rows.row import Row
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.frames import Card
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.pill import Pill
from tiller_app.window.widgets.text import ElidedLabel, Label, one_line

LISTED_TESTS = 10

_STATES: dict[str, tuple[str, Tone]] = {
    "running": ("Checking…", "accent"),
    "passed": ("Check passed", "good"),
    "failed": ("Check failed", "bad"),
    "failed_before": ("Check failed before this turn too", "warning"),
    "cannot_run": ("Check could not run", "warning"),
    "cancelled": ("Check stopped", "neutral"),
}


class CheckCard(Row):
    def __init__(self, entry: Entry[CheckRun], actions: ChatActions) -> None:
        super().__init__()
        self._entry, check = entry, entry.event
        self._state, self._note = Pill(""), Label(role="small")
        self._output = _Output(entry, actions)
        command = ElidedLabel(visible(check.command), "mono")
        card = Card(row(self._state, command, STRETCH, self._note), self._output)
        card.body.setSpacing(4)
        card.body.setContentsMargins(14, 11, 14, 7)
        if tests := check.changed_tests:
            names = first_few(tests, LISTED_TESTS)
            words = f"This turn changed the tests themselves: {visible(names)}"
            add(card.body, Label(words, "warning", wrap=True, selectable=True))
        column(card, on=self)
        self.refresh()

    def refresh(self) -> bool:
        check = self._entry.event
        words, tone = _STATES[check.status]
        is_of_no_interest = check.baseline and check.status in ("passed", "cancelled")
        self._state.set(words, "neutral" if check.baseline and tone == "bad" else tone)
        notes = ["before the turn"] * check.baseline
        notes += [] if check.seconds is None else [f"{check.seconds:.1f} s"]
        self._note.setText(" · ".join(notes))
        self._output.refresh()
        self._output.setHidden(is_of_no_interest or not check.output.strip())
        return True


class _Output(Folded):
    """Folded, it shows its last line."""

    def __init__(self, entry: Entry[CheckRun], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry = entry

    def refresh(self) -> bool:
        is_open, output = self._entry.is_open, TERMINAL_COLOR.sub("", self._entry.event.output)
        said = output.rpartition("\n[Exit status ")[0] or output
        last = said.rstrip().rpartition("\n")[2].rpartition("\r")[2]
        self.line.is_open = is_open
        self.line.describe("Output", "" if is_open else visible(last), ink="muted")
        if is_open:
            self._show(cut(output, "plain"), follows=True)
        return True


class LimitCard(Row):
    def __init__(self, entry: Entry[Limited], actions: ChatActions) -> None:
        super().__init__()
        limit = entry.event
        may_go_on = limit.offer and not limit.moving and entry.is_current
        words = Label(event_words.limit(replace(limit, offer=None)), wrap=True)
        head = row(Pill("Usage limit", "warning"), words)
        head.setStretch(1, 1)
        card = Card(head, tone="warning" if may_go_on else "neutral")
        column(card, on=self)
        if not limit.reset:
            add(card.body, Label("It did not say when the limit resets.", "small", wrap=True))
        if may_go_on and not actions.is_read_only:
            name = one_line(limit.offer_label or "", 40)
            take = Button(
                f"Hand over to {name}", partial(actions.hand_over.emit, limit.offer), "primary"
            )
            about = "It gets your last prompt, the conversation, the plan and the changes so far."
            catch = f" {name} {limit.offer_catch}." if limit.offer_catch else ""
            add(card.body, row(take, STRETCH), Label(about + catch, "small", wrap=True))
