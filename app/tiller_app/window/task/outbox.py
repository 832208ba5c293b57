"""Edits the composer's drafts, and takes them to the host."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from tiller.base.ids import new_id
from tiller.errors import TillerError
from tiller.model.enums import Access, Mode
from tiller.model.events import Event, Prompt, Result
from tiller.model.task import Message, NewTask, Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.composer.composer import Composer
from tiller_app.window.composer.draft import Draft, Drafts
from tiller_app.window.task.start_screen import WorktreeChoice


class Outbox(QObject):
    created = Signal(object, object)  # a draft, and the Task made for it
    draft_changed = Signal(object)
    set_up_needed = Signal()  # a new task was not started, since no agent could take it

    def __init__(self, bridge: Bridge, parent: QWidget) -> None:
        super().__init__(parent)
        self._bridge, self._window = bridge, parent
        self._sending: dict[str, tuple[Draft, Call[Result]]] = {}  # by task
        self._next_task = new_id("t")  # an agent that starts early must know its task
        bridge.events.connect(self._heard)
        bridge.task_created.connect(self._created)

    def expect(self, to: str | Path, route: str, access: Access, *, worktree: bool) -> None:
        """Has the agent started for a task, or for a new one in a folder."""
        task = NewTask(to, worktree, self._next_task) if isinstance(to, Path) else to
        self._bridge.call(self._bridge.host.turns.expect, task, route, access)

    def start(self, workspace: str, draft: Draft, choice: WorktreeChoice) -> None:
        def send(mode: Mode, worktree: bool | None) -> None:
            if worktree is None:
                self._mark(draft, is_sending=False)
            else:
                id, self._next_task = self._next_task, new_id("t")
                self._send(NewTask(Path(workspace), worktree, id), draft, mode)

        def place(mode: Mode, is_set_up: bool) -> None:
            if is_set_up or draft.route:
                choice.decide(workspace, draft.access, partial(send, mode))
            else:
                self._mark(draft, is_sending=False)
                self.set_up_needed.emit()

        def look(mode: Mode) -> None:
            self._bridge.call(self._bridge.host.routes.is_set_up).then(
                partial(place, mode), partial(self._refused, draft)
            )

        self._once_cleared(draft, look)

    def send(self, task: str, draft: Draft) -> None:
        self._once_cleared(draft, partial(self._send, task, draft))

    def queue(self, task: str, draft: Draft, *, at_once: bool) -> None:
        def queued(id: str) -> None:
            draft.clear()
            self._mark(draft, is_sending=False)
            if at_once:
                self._bridge.call(self._bridge.host.follow_ups.send_now, task, id)

        self._mark(draft, is_sending=True)
        self._bridge.call(self._bridge.host.follow_ups.add, task, draft.message).then(
            queued, partial(self._refused, draft)
        )

    def overrule(self, task: str, draft: Draft) -> None:
        """Put the last prompt to the draft's route, at its access."""
        route, access = draft.route, draft.access
        assert route

        def overrule(mode: Mode) -> None:
            if self._is_free(task, draft):
                turn = self._bridge.call(
                    self._bridge.host.turns.overrule, task, route, access, mode
                )
                self._follow(task, draft, turn)

        self._once_cleared(draft, overrule)

    def switch_mode(self, mode: Mode, task: str | None, prompt: str) -> None:
        def switch() -> None:
            self._bridge.call(self._bridge.host.turns.choose_mode, mode, task)

        self._with_consent(mode, prompt, switch)

    def _once_cleared(self, draft: Draft, then: Callable[[Mode], None]) -> None:
        """With the mode that the settings have now, once a hosted one has the user's yes."""

        def go(mode: Mode) -> None:
            if not draft.is_sending:  # or Enter was pressed twice
                self._mark(draft, is_sending=True)
                then(mode)

        def ask(mode: Mode) -> None:
            self._mark(draft, is_sending=False)  # the user may say no
            self._with_consent(mode, draft.text, partial(go, mode))

        self._mark(draft, is_sending=True)
        self._bridge.call(self._bridge.host.turns.default_mode).then(
            ask, partial(self._refused, draft)
        )

    def _with_consent(self, mode: Mode, prompt: str, then: Callable[[], None]) -> None:
        if mode == "hosted":
            from tiller_app.window.pages.hosted_consent import confirm_hosted

            confirm_hosted(self._bridge, self._window, prompt, then)
        else:
            then()

    def _send(self, to: str | NewTask, draft: Draft, mode: Mode) -> None:
        task, message = to.id if isinstance(to, NewTask) else to, draft.message
        message.mode = mode
        if self._is_free(task, draft):
            self._follow(task, draft, self._bridge.call(self._bridge.host.turns.send, to, message))

    def _is_free(self, task: str, draft: Draft) -> bool:
        """Gives the draft back if another turn of this task is on its way."""
        if task in self._sending:
            self._mark(draft, is_sending=False)
        return task not in self._sending

    def _follow(self, task: str, draft: Draft, turn: Call[Result]) -> None:
        """The draft is on its way until the turn's prompt is stored, or the turn fails first."""
        self._sending[task] = attempt = (draft, turn)

        def ended(outcome: object) -> None:
            if self._sending.get(task) is attempt:
                del self._sending[task]
                self._mark(draft, is_sending=False)
            if isinstance(outcome, TillerError):
                self._bridge.error.emit(str(outcome))

        turn.then(ended, ended)

    def _created(self, task: Task) -> None:
        if task.id in self._sending:
            self.created.emit(self._sending[task.id][0], task)

    def _heard(self, task: str, position: int, events: list[Event]) -> None:
        from tiller.base.redaction import mask, mask_secrets  # slow for the first screen

        if task in self._sending and isinstance(events[0], Prompt):
            draft, _ = self._sending[task]
            if draft.text and mask_secrets(mask(draft.text), typed=True) != events[0].text:
                return  # a queued message came first
            del self._sending[task]
            draft.clear()
            self._mark(draft, is_sending=False)

    def _refused(self, draft: Draft, error: TillerError) -> None:
        self._mark(draft, is_sending=False)
        self._bridge.error.emit(str(error))

    def _mark(self, draft: Draft, *, is_sending: bool) -> None:
        draft.is_sending = is_sending
        self.draft_changed.emit(draft)


class DraftEditor:
    """Chooses the composer's draft, and makes every change to a draft that is not typed."""

    def __init__(self, composer: Composer, drafts: Drafts) -> None:
        self._composer, self._drafts = composer, drafts
        composer.draft_edited.connect(drafts.save_soon)
        composer.queue.taken.connect(self._take_in)
        drafts.loaded.connect(self.changed)

    def prepare(self, prompt: str, route: str | None) -> None:
        """Fill the composer of the new task, and spare what its draft holds."""
        draft = self._drafts[""] if prompt == self._drafts[""].text else Draft(prompt)
        draft.route = route
        self._composer.show_draft(draft)

    def keep_stray(self) -> None:
        """A prompt from the command line that did not start joins the new task's draft."""
        draft, kept = self._composer.draft, self._drafts[""]
        if not (draft is kept or draft.is_sending):
            kept.take_in(draft.message)
            self._composer.show_draft(kept)
            self._drafts.save_soon()

    def give_to(self, task: str, draft: Draft) -> None:
        """Hand a draft to the task that it has started."""
        self._drafts[task] = draft
        if self._drafts[""] is draft:
            self._drafts[""] = Draft(route=draft.route)

    def edit(self, turn: int, prompt: Prompt) -> None:
        from tiller.turn.prompts import is_mention

        if not (draft := self._composer.draft).is_sending:
            copies = [each for each in prompt.attachments if not is_mention(each, prompt.text)]
            message = Message(prompt.text, attachments=copies, collaborative=prompt.collaborative)
            message.plan = prompt.plan
            draft.begin_edit(turn, message)
            self.changed(draft)
            self._composer.box.setFocus()

    def changed(self, draft: Draft) -> None:
        self._drafts.save_soon()
        if draft is self._composer.draft:
            self._composer.show_draft(draft)

    def _take_in(self, task: str, message: Message) -> None:
        self._drafts[task].take_in(message)
        self.changed(self._drafts[task])
        self._drafts.save()
        self._composer.box.setFocus()
