"""Carries a draft to the host, and a change of mode to the settings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from tiller.base.redaction import mask, mask_secrets
from tiller.errors import TillerError
from tiller.model.enums import Mode
from tiller.model.events import Event, Prompt
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge, Work
from tiller_app.window.composer.draft import Draft
from tiller_app.window.task.worktree_choice import WorktreeChoice

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class Sender(QObject):
    created = Signal(object, object)  # a draft, and the Task made for it
    draft_changed = Signal(object)

    def __init__(self, bridge: Bridge, parent: QWidget) -> None:
        super().__init__(parent)
        self._bridge, self._window = bridge, parent
        self._sending: dict[str, tuple[Draft, Work]] = {}
        bridge.events.connect(self._heard)

    def start(self, workspace: str, draft: Draft, choice: WorktreeChoice) -> None:
        text, route, access = draft.text, draft.route, draft.access

        def create(mode: Mode, worktree: bool | None) -> None:
            if worktree is None:
                self._mark(draft, is_sending=False)
                return
            self._bridge.run(
                lambda core: core.host.turns.create_task(
                    Path(workspace), text, route=route, access=access, worktree=worktree
                ),
                partial(send, mode),
                partial(self._refused, draft),
            )

        def send(mode: Mode, task: Task) -> None:
            self.created.emit(draft, task)
            self._send(task.id, draft, mode)

        self._once_cleared(
            draft, lambda mode: choice.decide(workspace, access, partial(create, mode))
        )

    def send(self, task: str, draft: Draft) -> None:
        self._once_cleared(draft, partial(self._send, task, draft))

    def queue(self, task: str, draft: Draft, *, at_once: bool) -> None:
        message = draft.message

        def queued(id: str) -> None:
            draft.clear()
            self._mark(draft, is_sending=False)
            if at_once:
                self._bridge.run(lambda core: core.host.follow_ups.send_now(task, id))

        self._mark(draft, is_sending=True)
        self._bridge.run(
            lambda core: core.host.follow_ups.add(task, message),
            queued,
            partial(self._refused, draft),
        )

    def overrule(self, task: str, draft: Draft) -> None:
        """Put the last prompt to the draft's route, at its access."""
        route, access = draft.route, draft.access
        assert route

        async def overrule(mode: Mode, core: "Core") -> None:
            core.host.turns.set_mode(task, mode)
            await core.host.turns.overrule(task, route, access)

        self._once_cleared(draft, lambda mode: self._begin(task, draft, partial(overrule, mode)))

    def switch_mode(self, mode: Mode, task: str | None, prompt: str) -> None:
        def switch(core: "Core") -> None:
            core.host.settings.update({("selector", "mode"): mode})
            if task:
                core.host.turns.set_mode(task, mode)

        self._with_consent(mode, prompt, lambda: self._bridge.run(switch))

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
        self._bridge.run(
            lambda core: core.host.settings.current.selector.mode,
            ask,
            partial(self._refused, draft),
        )

    def _with_consent(self, mode: Mode, prompt: str, then: Callable[[], None]) -> None:
        if mode == "hosted":
            from tiller_app.window.pages.hosted_consent import confirm_hosted

            confirm_hosted(self._bridge, self._window, prompt, then)
        else:
            then()

    def _send(self, task: str, draft: Draft, mode: Mode) -> None:
        message = draft.message

        async def send(core: "Core") -> None:
            if message.replaces:
                await core.host.turns.stop(task)
            await core.host.turns.send(
                task,
                message.text,
                route=message.route,
                access=message.access,
                mode=mode,
                attachments=message.attachments,
                replaces=message.replaces,
                collaborative=message.collaborative,
            )

        self._begin(task, draft, send)

    def _begin(self, task: str, draft: Draft, turn: Work) -> None:
        """The draft is on its way until the turn's prompt is stored, or the turn fails first."""
        if task in self._sending:  # another turn of this task is on its way
            self._mark(draft, is_sending=False)
            return
        self._sending[task] = attempt = (draft, turn)

        def ended(outcome: object) -> None:
            if self._sending.get(task) is attempt:
                del self._sending[task]
                self._mark(draft, is_sending=False)
            if isinstance(outcome, TillerError):
                self._bridge.error.emit(str(outcome))

        self._bridge.run(turn, ended, ended)

    def _heard(self, task: str, position: int, events: list[Event]) -> None:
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
