"""Turns a task's events, live or replayed, into the items of its chat."""

from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from tiller.decide import receipt_text
from tiller.model.enums import HANDED_OVER
from tiller.model.events import (
    BackgroundProcess,
    CheckRun,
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
    Request,
    Result,
    Started,
    Steer,
    Text,
    Thought,
    ToolCall,
    Undone,
    Usage,
)
from tiller.model.plans import edited_plan, is_build_prompt
from tiller.model.receipt import Receipt
from tiller.model.task import in_context
from tiller_app import wording
from tiller_app.window.chat.steps import RUNNING, Steps, Tally
from tiller_app.window.rows.items import GAP, Item, Piece, Shown, cut
from tiller_app.window.rows.markdown import Splitter

E = TypeVar("E", bound=Event)


class Entry(Item, Generic[E]):
    """An event, with what the user has done to its row."""

    event: E
    is_current: bool = True  # until a later turn, or a later decision, takes its place
    is_open: bool = False
    is_armed: bool = False  # its card has been in view long enough to take an answer
    is_allowed: bool = False  # by the user; the call's row then replaces the request's
    is_hidden: bool = False  # another row says it
    is_denied: bool = False  # a call, which therefore never ran
    label: str = ""  # of a decision's route, once that has started
    is_undone: bool = False  # of a result
    after: str = ""  # what came before a route, a check or a result, as `wording` names it
    draft: str | None = None  # a note or an answer that is being typed
    entered: dict[str, list[str]] | None = None  # in a form, by field
    edited: str | None = None  # a plan, while the user edits it
    edits: Shown | None = None
    turn: int = 0  # of a prompt, an attempt or a result
    model: str | None = None  # that a result's turn ran on


class Thinking(Item):
    pieces: list[Piece] = []
    is_open: bool = False


class Transcript:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.decisions: list[Entry[Receipt]] = []
        self.evidence: list[Entry[Evidence]] = []
        self.opinions: dict[str, Entry[Opinion]] = {}
        self.plan: Plan | None = None
        self.usages: dict[int, Usage] = {}  # of each turn that reached a route
        self.results: list[Result] = []
        self.prompts = 0
        self.undos = 0
        self.last_reply: list[str] = []
        self.pending: dict[str, int] = {}  # where each open request stands among the items
        self._route = ""
        self._prompts: list[Entry[Prompt]] = []
        self._known: dict[tuple[type, str], Entry[Any]] = {}
        self._decisions: dict[str, Entry[Receipt]] = {}
        self._latest: dict[type, Entry[Any]] = {}
        self._stream: Splitter | None = None
        self._reply_pieces: list[Piece] = []
        self._thinking: Thinking | None = None
        self._steps: Steps | None = None  # the latest run
        self._steps_of: dict[Item, Steps] = {}
        self._ends: dict[int, Entry[Result]] = {}  # by turn
        self._ended_by = ""  # what a route that is chosen now would take over from
        self._was_red = self._has_failed = False  # the check: before the turn, and in this attempt
        self._is_named = False  # the next route to start, by a decision

    @property
    def last_prompt(self) -> Prompt | None:
        return self._prompts[-1].event if self._prompts else None

    @property
    def typed(self) -> list[str]:
        return [entry.event.text for entry in self._prompts if not entry.event.by_agent]

    def steps_of(self, item: Item) -> Steps | None:
        return self._steps_of.get(item)

    def toggle(self, steps: Steps) -> None:
        """Opens or folds a run. `items` is another list afterwards."""
        waiting = {id: self.items[index] for id, index in self.pending.items()}
        steps.is_open, steps.version = not steps.is_open, steps.version + 1
        if steps.is_open:
            at = self.items.index(steps) + 1
            self.items = [*self.items[:at], *steps.members, *self.items[at:]]
        else:
            self.items = [item for item in self.items if self._steps_of.get(item) is not steps]
        self.pending = {id: self.items.index(item) for id, item in waiting.items()}

    def apply(self, event: Event) -> None:
        match event:
            case Text():
                self._reply().feed(event.text)
            case Thought():
                self._think(event.text)
            case Prompt():
                self._begin_turn(event)
            case Steer():
                self._say(event, event.text)
            case Limited():
                self._add(entry := Entry(event))
                self._supersede(Limited, entry)
                self._ended_by = "limit"
            case Started():
                self._start(event)
            case Usage():
                self._note_usage(event)
            case CheckRun():
                self._check(event)
            case Notice(is_standing=True):
                pass  # Settings says it
            case Notice() if event.text == HANDED_OVER and self._ended_by:
                pass  # the route's line has said it
            case Lane():
                self._put(event, event.id)
            case Receipt():
                self._decide(event)
            case Plan():
                self.plan = event
                self._put(event, "")
            case ToolCall(step=None):
                self._call(event)
            case ToolCall():
                self._put(event, event.id)
            case Permission() | Question():
                self._request(event)
            case ProposedPlan():
                self._propose(event)
            case Result():
                self._end_turn(event)
            case Evidence():
                self.evidence.append(Entry(event, gap=0))
                self._add(Entry(event, gap=0))
            case BackgroundProcess():
                self._add(Entry(Notice(wording.describe(event))))
            case FailedAttempt():
                self._add(Entry(event, turn=self.prompts))
            case Opinion() if event.id in self.opinions:  # it can outlast the turn it began in
                _replace(self.opinions[event.id], event)
            case Opinion():
                self._add(self.opinions.setdefault(event.id, Entry(event)))
            case Undone():
                self.undos += 1
                if end := self._ends.get(event.turn or 0):
                    end.is_undone, end.version = event.action == "undo", end.version + 1
                self._add(Entry(event))
            case _:
                self._add(Entry(event))

    def _start(self, started: Started) -> None:
        """It gets a line only where the route is new, and no decision has named it."""
        self._note_usage(None)
        if started.route != self._route:
            self._route = started.route
            self._forget_context()
            if not self._is_named:
                self._add(Entry(started))
        if self._is_named and (decision := self._latest.get(Receipt)):
            decision.label, decision.version = started.label, decision.version + 1
        self._is_named = self._has_failed = False
        self._end_stream()

    def _check(self, check: CheckRun) -> None:
        entry = self._put(check, check.id)
        if check.baseline:
            self._was_red = check.status == "failed"
            if check.status != "running":  # the check after the turn speaks for both
                _hide(entry)
        elif check.status == "failed":
            entry.after = "repair" if self._has_failed else ""
            self._has_failed, self._ended_by = True, "check"
        elif self._was_red:
            entry.after = "task" if self.prompts == 1 else "turn"

    def _call(self, call: ToolCall) -> None:
        entry = self._known.get((ToolCall, call.id))
        if entry is None:
            entry = self._known[ToolCall, call.id] = Entry(call, gap=0, height=26)
            self._add_step(entry).running[entry] = None
        steps = self._steps_of[entry]
        _replace(entry, call)
        steps.version += 1
        if call.parent and (parent := self._known.get((ToolCall, call.parent))):
            self._steps_of.get(parent, steps).tally.parents.add(call.parent)
        if call.status not in RUNNING and entry in steps.running:
            del steps.running[entry]
            steps.tally.count(call, is_denied=entry.is_denied)

    def _add_step(self, step: Item) -> Steps:
        self._end_stream()
        last = next((item for item in reversed(self.items) if not _is_hidden(item)), None)
        steps = self._steps
        if steps is None or not (last is steps or last in self._steps_of):
            self._add(steps := Steps(Tally(), gap=GAP - 4))
        steps.members.append(step)
        steps.is_live, steps.version = True, steps.version + 1
        self._steps = self._steps_of[step] = steps
        if steps.is_open:
            self.items.append(step)
        return steps

    def _settle_steps(self) -> None:
        if self._steps and self._steps.is_live:
            self._steps.is_live, self._steps.version = False, self._steps.version + 1

    def _note_usage(self, usage: Usage | None) -> None:
        """A turn can go through several routes, and its latest usage covers them all."""
        self.usages[self.prompts] = usage or self.usages.get(self.prompts) or Usage()

    def _forget_context(self) -> None:
        """A new session's context is unknown until it reports one."""
        self.usages = {turn: replace(u, context_used=None) for turn, u in self.usages.items()}

    def _reply(self) -> Splitter:
        if self._stream is None or self._thinking:
            self._end_stream()
            self._reply_pieces = []
            self._stream = Splitter(self._add_to_reply)
            self.last_reply = self._stream.source
        return self._stream

    def _add_to_reply(self, piece: Piece) -> None:
        self._settle_steps()
        self.items.append(piece)
        self._reply_pieces.append(piece)

    def _think(self, text: str) -> None:
        if not (self._stream and self._thinking):
            self._add_step(thinking := Thinking(gap=0, height=26))
            self._thinking, self._stream = thinking, Splitter(thinking.pieces.append)
        self._stream.feed(text)
        self._touch(self._thinking)

    def _touch(self, item: Item) -> None:
        item.version += 1
        if steps := self._steps_of.get(item):
            steps.version += 1

    def _begin_turn(self, prompt: Prompt) -> None:
        self.prompts += 1
        self._known.clear()
        self._ended_by, self._was_red, self._is_named = "", False, False
        self._supersede(Result)
        self._supersede(Limited)
        words = prompt.text
        if (plan := self._latest.get(ProposedPlan)) and plan.event.state in ("open", "pending"):
            is_built = is_build_prompt(prompt.text)
            plan.event = replace(plan.event, state="approved" if is_built else "open", by="user")
            if edited := edited_plan(prompt.text):  # the card shows it, rendered
                plan.event, words = (
                    replace(plan.event, text=edited),
                    "Build the plan as I edited it.",
                )
        self._supersede(ProposedPlan)
        self._prompts.append(self._say(prompt, words))
        if prompt.replaces:
            self._forget_context()
            kept = set(map(id, in_context(entry.event for entry in self._prompts)))
            for entry in self._prompts:
                entry.is_current = id(entry.event) in kept
                entry.version += 1

    def _say(self, message: Prompt | Steer, words: str) -> Entry[Any]:
        is_typed = not (isinstance(message, Prompt) and message.by_agent)
        for piece in cut(words.strip(), "prompt") if is_typed else []:
            piece.gap = 2 * GAP if piece.is_first else 0
            self._add(piece)
        self._add(entry := Entry(message, gap=2 if is_typed else 2 * GAP, turn=self.prompts))
        return entry

    def _end_turn(self, result: Result) -> None:
        for entry in list(self._known.values()):
            if (steps := self._steps_of.get(entry)) and entry in steps.running:  # Tiller died
                self._call(replace(entry.event, status="cancelled"))
        if (
            plan := self._latest.get(ProposedPlan)
        ) and plan.event.state == "pending":  # Tiller died
            _replace(plan, replace(plan.event, state="open"))
        self.pending.clear()
        if self.prompts and (unstored := self._latest.get(Result)):  # the disk was full
            self.results[-1] = result
            _replace(unstored, result)
            return
        self.results.append(result)
        model = self.usages.get(self.prompts, Usage()).model
        self._add(entry := Entry(result, turn=self.prompts, model=model, after=self._ended_by))
        self._supersede(Result, entry)
        self._ends[self.prompts] = entry

    def _decide(self, receipt: Receipt) -> None:
        if receipt_text.is_routine(receipt):
            return
        is_new = receipt.id not in self._decisions
        if is_new:
            self._decisions[receipt.id] = Entry(receipt, gap=0)
            self.decisions.append(self._decisions[receipt.id])
        else:
            _replace(self._decisions[receipt.id], receipt)
        is_shown = (Receipt, receipt.id) in self._known  # a pick can be taken back
        is_route = receipt.family == "route"
        is_kept = is_route and receipt.source != "user" and receipt.applied == self._route
        if is_shown or (wording.is_announced(receipt) and not is_kept):
            entry = self._put(receipt, receipt.id)
            if is_new and is_route:
                entry.after, self._is_named = self._ended_by, True
                self._supersede(Receipt, entry)

    def _request(self, request: Request) -> None:
        is_known = (type(request), request.id) in self._known
        if not is_known and isinstance(request, Permission) and request.state == "allowed":
            return  # a rule allowed it, and the call has its own row
        entry = self._put(request, request.id)
        if isinstance(request, Permission) and request.state == "allowed":
            self._fold_into_call(entry)
        is_denied = isinstance(request, Permission) and request.state == "denied"
        if is_denied and (call := self._known.get((ToolCall, entry.event.call.id))):
            call.is_denied = True
        if request.state != "pending":
            self.pending.pop(request.id, None)
        elif not is_known:
            self.pending[request.id] = len(self.items) - 1

    def _propose(self, plan: ProposedPlan) -> None:
        is_new = (ProposedPlan, plan.id) not in self._known
        self._request(plan)
        if is_new:
            self._supersede(ProposedPlan, self._known[ProposedPlan, plan.id])
        if is_new and plan.is_reply:  # the card takes its place
            for piece in self._reply_pieces:
                piece.is_hidden, piece.gap, piece.version = True, 0, piece.version + 1

    def _fold_into_call(self, request: Entry[Permission]) -> None:
        if call := self._known.get((ToolCall, request.event.call.id)):
            call.is_allowed = True
            self._touch(call)
            _hide(request)

    def _put(self, event: Event, id: str) -> Entry[Any]:
        if entry := self._known.get((type(event), id)):
            _replace(entry, event)
            return entry
        self._end_stream()
        last = self.items[-1] if self.items else None
        follows_call = isinstance(last, Entry) and (
            last.is_hidden or type(last.event) in (ToolCall, Evidence)
        )
        is_in_a_run = follows_call and type(event) is ToolCall
        entry = self._known[type(event), id] = Entry(event, gap=0 if is_in_a_run else GAP)
        self._add(entry)
        return entry

    def _supersede(self, kind: type, entry: Entry[Any] | None = None) -> None:
        if earlier := self._latest.pop(kind, None):
            earlier.is_current = False
            earlier.version += 1
        if entry:
            self._latest[kind] = entry

    def _add(self, item: Item) -> None:
        self._end_stream()
        self._settle_steps()
        self.items.append(item)

    def _end_stream(self) -> None:
        if self._stream:
            self._stream.finish()
        if self._thinking:
            self._touch(self._thinking)
        self._stream = self._thinking = None


def _hide(entry: Entry[Any]) -> None:
    entry.is_hidden, entry.gap, entry.version = True, 0, entry.version + 1


def _is_hidden(item: Item) -> bool:
    return isinstance(item, Entry) and item.is_hidden


def _replace(entry: Entry[E], event: E) -> None:
    if (
        isinstance(event, ToolCall)
        and isinstance(entry.event, ToolCall)
        and event.diffs != entry.event.diffs
    ):
        entry.edits = None
    entry.event = event
    entry.version += 1
