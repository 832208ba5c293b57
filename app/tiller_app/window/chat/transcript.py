"""Turns a task's events, live or replayed, into the items of its chat."""

from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from tiller.decide import receipt_text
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
from tiller.model.plans import is_build_prompt
from tiller.model.receipt import Receipt
from tiller.model.task import in_context
from tiller_app import wording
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
        self._unshown_focus: Receipt | None = None

    @property
    def last_prompt(self) -> Prompt | None:
        return self._prompts[-1].event if self._prompts else None

    def apply(self, event: Event) -> None:
        match event:
            case Text():
                self._reply().feed(event.text)
            case Thought():
                self._think(event.text)
            case Prompt():
                self._begin_turn(event)
            case Steer():
                self._say(event)
            case Limited():
                self._add(entry := Entry(event))
                self._supersede(Limited, entry)
            case Started():
                self._note_usage(None)
                if event.route != self._route:
                    self._route = event.route
                    self._forget_context()
                self._add(Entry(event, gap=GAP + 4))
            case Usage():
                self._note_usage(event)
            case CheckRun() | Lane():
                self._put(event, event.id)
            case Receipt():
                self._decide(event)
            case Plan():
                self.plan = event
                self._put(event, "")
            case ToolCall():
                if self._unshown_focus and self._unshown_focus.id == event.receipt:
                    self._unshown_focus = None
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
                self._add(Entry(event))
            case _:
                self._add(Entry(event))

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
        self.items.append(piece)
        self._reply_pieces.append(piece)

    def _think(self, text: str) -> None:
        if not (self._stream and self._thinking):
            self._add(thinking := Thinking())
            self._thinking, self._stream = thinking, Splitter(thinking.pieces.append)
        self._stream.feed(text)
        self._thinking.version += 1

    def _begin_turn(self, prompt: Prompt) -> None:
        self.prompts += 1
        self._known.clear()
        self._supersede(Result)
        self._supersede(Limited)
        if (plan := self._latest.get(ProposedPlan)) and plan.event.state in ("open", "pending"):
            is_built = is_build_prompt(prompt.text)
            plan.event = replace(plan.event, state="approved" if is_built else "open", by="user")
        self._supersede(ProposedPlan)
        self._prompts.append(self._say(prompt))
        if prompt.replaces:
            self._forget_context()
            kept = set(map(id, in_context(entry.event for entry in self._prompts)))
            for entry in self._prompts:
                entry.is_current = id(entry.event) in kept
                entry.version += 1

    def _say(self, message: Prompt | Steer) -> Entry[Any]:
        is_typed = not (isinstance(message, Prompt) and message.by_agent)
        for piece in cut(message.text.strip(), "prompt") if is_typed else []:
            piece.gap = 2 * GAP if piece.is_first else 0
            self._add(piece)
        self._add(entry := Entry(message, gap=2 if is_typed else 2 * GAP, turn=self.prompts))
        return entry

    def _end_turn(self, result: Result) -> None:
        self._show_focus()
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
        self._add(entry := Entry(result, turn=self.prompts, model=model))
        self._supersede(Result, entry)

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
        if is_shown or wording.is_announced(receipt):
            entry = self._put(receipt, receipt.id)
            if is_new and receipt.family == "route":
                self._supersede(Receipt, entry)
        elif is_new and receipt.family == "focus":
            self._show_focus()
            self._unshown_focus = receipt

    def _show_focus(self) -> None:
        """A step's calls carry its focus. One that made no call gets a line for it."""
        if receipt := self._unshown_focus:
            self._unshown_focus = None
            if receipt.stage != "off" and receipt.mode != "normal":
                self._add(Entry(self._decisions[receipt.id].event, gap=GAP // 2))

    def _request(self, request: Request) -> None:
        is_known = (type(request), request.id) in self._known
        if not is_known and isinstance(request, Permission) and request.state == "allowed":
            return  # a rule allowed it, and the call has its own row
        entry = self._put(request, request.id)
        if isinstance(request, Permission) and request.state == "allowed":
            self._fold_into_call(entry)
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
            call.is_allowed = request.is_allowed = True
            call.version += 1
            request.gap = 0

    def _put(self, event: Event, id: str) -> Entry[Any]:
        if entry := self._known.get((type(event), id)):
            _replace(entry, event)
            return entry
        self._end_stream()
        last = self.items[-1] if self.items else None
        follows_call = isinstance(last, Entry) and (
            last.is_allowed or type(last.event) in (ToolCall, Evidence)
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
        self.items.append(item)

    def _end_stream(self) -> None:
        if self._stream:
            self._stream.finish()
        if self._thinking:
            self._thinking.version += 1
        self._stream = self._thinking = None


def _replace(entry: Entry[E], event: E) -> None:
    if (
        isinstance(event, ToolCall)
        and isinstance(entry.event, ToolCall)
        and event.diffs != entry.event.diffs
    ):
        entry.edits = None
    entry.event = event
    entry.version += 1
