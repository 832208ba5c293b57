"""A task's header, chat, composer and side pane; with no task, the screen that starts one."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QTextCursor
from PySide6.QtWidgets import QStackedWidget, QWidget

from tiller.model.authored import Fix
from tiller.model.enums import GO_ON, Mode
from tiller.model.events import ProposedPlan, Result
from tiller.model.plans import build_prompt
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.composer.attachments import holds_attachments
from tiller_app.window.composer.composer import Activity, Composer
from tiller_app.window.composer.draft import Draft, Drafts
from tiller_app.window.task.bars import RunBar, TaskHeader
from tiller_app.window.task.folding_split import FoldingSplit
from tiller_app.window.task.outbox import DraftEditor, Outbox
from tiller_app.window.task.start_screen import StartScreen
from tiller_app.window.task_index import TaskIndex
from tiller_app.window.widgets.layouts import centred, column

if TYPE_CHECKING:
    from tiller.turn.inbox import Reply
    from tiller_app.window.landing.button import LandingButton
    from tiller_app.window.task.conversation import Conversation
    from tiller_app.window.terminal.panel import TerminalPanel

EXPECT_EVERY_MS = 200
BUILD_EVERY_MS = 50


class TaskPage(FoldingSplit):
    changed = Signal()  # the task, the project, or what can be done with them
    receipt_requested = Signal(str)

    def __init__(self, bridge: Bridge, index: TaskIndex) -> None:
        super().__init__()
        self.task: Task | None = None
        self.workspace = ""
        self._bridge, self._index = bridge, index
        self.drafts = Drafts(bridge, self)
        self._stopping: dict[str, int] = {}  # each task's turn that Stop was pressed in
        self._outbox = Outbox(bridge, self)
        self.header = TaskHeader(bridge, self.toggle_pane)
        self.start = StartScreen(bridge, index)
        self.composer = Composer(bridge)
        self._editor = DraftEditor(self.composer, self.drafts)
        self.run_bar = RunBar(self.stop, self._go_on)
        self._feet = centred(self.composer), centred(self.run_bar)
        self._feet[1].hide()
        self._middle = QStackedWidget()
        self._middle.addWidget(self.start)
        parts = self.header, self._middle, *self._feet
        column(*parts, on=self.main, spacing=0, margins=(0, 0, 0, 16)).setStretch(1, 1)
        self.folded.connect(self.header.pane_button.setVisible)
        self.composer.submitted.connect(self.submit)
        self.composer.recall_from(lambda: self.conversation.chat.transcript.typed)
        self.setAcceptDrops(True)
        self.composer.stop_pressed.connect(self.stop)
        self.composer.mode_chosen.connect(self._switch_mode)
        self.header.back.clicked.connect(lambda: self._open_task(self.task and self.task.parent))
        self._outbox.set_up_needed.connect(self.start.ask_for_an_agent)
        self._outbox.created.connect(self._created)
        self._outbox.draft_changed.connect(self._editor.changed)
        index.changed.connect(self._follow_index)
        self._edited: Draft | None = None  # one that is only shown starts no agent
        self._expecting = QTimer(self, singleShot=True, interval=EXPECT_EVERY_MS)
        self._expecting.timeout.connect(self._expect)
        self.composer.draft_edited.connect(self._expect_soon)
        self.composer.foresight.changed.connect(self._expect)
        self.start.worktree.box.toggled.connect(self._expect)

    @cached_property
    def landing(self) -> "LandingButton":
        from tiller_app.window.landing.button import LandingButton

        return LandingButton(self._bridge, self._index)

    @cached_property
    def conversation(self) -> "Conversation":
        from tiller_app.window.task.conversation import Conversation

        conversation = Conversation(self._bridge, self)
        self._middle.addWidget(conversation.chat)
        self.add_pane(conversation.pane)
        conversation.pane.add_button(landing := self.landing)
        self.changed.connect(lambda: landing.show_task(self.task))
        conversation.pane.add_button(self.terminal.run_button, first=True)
        conversation.pane.add_terminal(self.terminal)
        landing.offered.connect(self.changed)
        landing.updated.connect(conversation.pane.changes.source.load)
        QWidget.setTabOrder(self.header.pane_button, conversation.chat)
        conversation.changed.connect(self._conversation_changed)
        conversation.pane.changes.prompted.connect(self._say)
        conversation.pane.changes.counted.connect(self.changed)
        conversation.pane.close_pressed.connect(self.toggle_pane)
        conversation.pane.widen_pressed.connect(self.toggle_wide)
        conversation.pane.needed.connect(self.open_pane)
        self.widened.connect(conversation.pane.show_as_wide)
        conversation.actions.show_receipt.connect(self.receipt_requested)
        conversation.actions.show_changes.connect(self._show_changes)
        conversation.actions.show_findings.connect(self._show_findings)
        conversation.actions.overrule.connect(self._overrule)
        conversation.actions.open_task.connect(self._open_task)
        conversation.actions.fix.connect(self._fix)
        conversation.actions.go_on.connect(self._go_on)
        conversation.actions.set_up_routes.connect(self.composer.route.setup_requested)
        conversation.actions.hand_over.connect(self._hand_over)
        conversation.actions.answer_plan.connect(self._answer_plan)
        conversation.actions.offers = self.composer.route.usable
        conversation.actions.edit.connect(self._editor.edit)
        conversation.actions.fork.connect(self.fork)
        conversation.chat.escaped.connect(self.stop)
        return conversation

    @cached_property
    def terminal(self) -> "TerminalPanel":
        from tiller_app.window.terminal.panel import TerminalPanel

        terminal = TerminalPanel(self._bridge, self._index)
        self.changed.connect(lambda: terminal.show_task(self.task))
        terminal.needed.connect(self.open_pane)
        terminal.quoted.connect(self._quote)
        return terminal

    def build_ahead(self) -> None:
        """What the first task needs, a part at a time, so that Enter does not wait for it."""
        for number, part in enumerate(("landing", "terminal", "conversation")):
            QTimer.singleShot(number * BUILD_EVERY_MS, self, partial(getattr, self, part))

    @property
    def activity(self) -> Activity:
        if not (task := self.task):
            return "idle"
        if task.id in self._index.running_here:
            return "stopping" if self._stopping.get(task.id) == task.turns else "running"
        return "elsewhere" if self._index.is_running_elsewhere(task.id) else "idle"

    def show_new_task(self, workspace: str) -> None:
        self.keep_stray_draft()
        if self.task:
            self.conversation.open(None)
        self.task, self.workspace, self._edited = None, workspace, None
        self.start.show_project(workspace)
        self._middle.setCurrentWidget(self.start)
        self.composer.show_draft(self.drafts[""])
        self._show()

    def show_task(self, task: Task) -> None:
        if not self.task or self.task.id != task.id:
            self.keep_stray_draft()
            self.task, self.workspace = task, task.project
            self.uncover_chat()
            self.conversation.open(task)
            self._middle.setCurrentWidget(self.conversation.chat)
            self.composer.show_draft(self.drafts[task.id])
            self._show()

    def prepare(self, prompt: str, route: str | None) -> None:
        self._editor.prepare(prompt, route)

    def start_with(self, prompt: str, route: str | None) -> None:
        """Start a task, and spare what the user has typed for another new one."""
        self.keep_stray_draft()
        self.composer.show_draft(Draft(prompt, route))
        self.submit()

    def begin_run(self, task: Task, goal: str) -> None:
        """Of an authored task."""
        self.show_task(task)
        self._say(goal)

    def keep_stray_draft(self) -> None:
        if not self.task:
            self._editor.keep_stray()

    def submit(self, at_once: bool = False) -> None:
        draft = self.composer.draft
        if self.task and self.activity != "idle" and not draft.replaces:
            self._outbox.queue(self.task.id, self.composer.addressed(draft), at_once=at_once)
        elif self.task:
            self._send(draft)
        elif self.workspace:
            self._outbox.start(self.workspace, draft, self.start.worktree)
        else:
            self.start.folder_requested.emit()

    def stop(self) -> None:
        if self.task and self.activity == "running":
            id = self.task.id
            self._stopping[id] = self.task.turns
            self._bridge.call(self._bridge.host.turns.stop, id)
            self._show()

    def go_to_changes(self) -> None:
        self.open_pane()
        self.conversation.pane.go_to_changes()

    def fork(self, turn: int | None = None) -> None:
        assert self.task
        self._bridge.call(self._bridge.host.tasks.fork, self.task.id, turn).then(self.show_task)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if holds_attachments(event.mimeData()) and self.composer.more.isEnabled():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.composer.files.add(event.mimeData())
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, its source would delete it
        event.accept()

    def _show(self) -> None:
        self.header.show_task(self.task, self.workspace)
        self.composer.show_task(self.task, self.workspace, self.activity)
        is_authored = bool(self.task and self.task.contract)
        composer_foot, run_foot = self._feet
        shown, hidden = (run_foot, composer_foot) if is_authored else self._feet
        shown.show()
        hidden.hide()
        if self.task and is_authored:
            self.run_bar.show_task(self.task, self.activity)
        if self.task:
            self.conversation.set_read_only(self.activity == "elsewhere")
        self.offer_pane(bool(self.task))
        self.changed.emit()

    def _expect_soon(self) -> None:
        self._edited = self.composer.draft
        if not self._expecting.isActive():
            self._expecting.start()

    def _expect(self) -> None:
        is_typed = self._edited is self.composer.draft and self.activity == "idle"
        if is_typed and self.workspace and (likely := self.composer.likely_route()):
            to = self.task.id if self.task else Path(self.workspace)
            self._outbox.expect(to, *likely, worktree=self.start.worktree.box.isChecked())

    def _follow_index(self) -> None:
        if self.task and (task := self._index.tasks.get(self.task.id)):
            self.task = task
            self._show()
        elif self.task:  # it was deleted
            gone = self.task.id
            self.show_new_task(self.workspace)
            self.drafts.forget(gone)

    def _conversation_changed(self) -> None:
        self.header.show_meters(self.conversation.meters())
        self.changed.emit()

    def _created(self, draft: Draft, task: Task) -> None:
        self._editor.give_to(task.id, draft)
        if self.composer.draft is draft:
            self.show_task(task)

    def _switch_mode(self, mode: Mode) -> None:
        is_mine = self.task and self.activity != "elsewhere"
        self._outbox.switch_mode(
            mode, self.task.id if self.task and is_mine else None, self.composer.box.toPlainText()
        )

    def _show_changes(self, result: Result, path: str) -> None:
        self.open_pane()
        self.conversation.pane.show_changes(result, path)

    def _show_findings(self, path: str) -> None:
        self.open_pane()
        self.conversation.pane.changes.choose(self.task, "task", path)
        self.conversation.pane.go_to_changes()

    def _open_task(self, id: str | None) -> None:
        if task := self._index.tasks.get(id or ""):
            self.show_task(task)
        else:
            self._bridge.error.emit("That task has been deleted. Only its receipts remain.")

    def _fix(self, run: str) -> None:
        def start(fix: Fix) -> None:
            self.show_new_task(fix.workspace)
            self.start_with(fix.prompt, None)

        self._bridge.call(self._bridge.core.fix_of, run).then(start, owner=self)

    def _overrule(self, route: str) -> None:
        assert self.task
        self.composer.draft.route = None  # the task's own pin counts from here on
        self._outbox.overrule(self.task.id, self.composer.addressed(Draft(route=route)))

    def _hand_over(self, route: str) -> None:
        if last := self.conversation.chat.transcript.last_prompt:
            self.composer.draft.route = None
            draft = Draft(last.text, route, attachments=last.attachments, plan=last.plan)
            draft.collaborative = last.collaborative
            self._send(draft)

    def _answer_plan(self, plan: ProposedPlan, reply: "Reply", route: str | None) -> None:
        """An agent that waits hears it at once. Otherwise the answer is the next prompt."""
        from tiller.turn.inbox import Reply

        assert self.task
        tell = partial(self._bridge.call, self._bridge.host.turns.reply, self.task.id, plan.id)
        if plan.state == "pending" and not route:
            tell(reply)
            return
        text = build_prompt(reply.text) if reply.allowed else reply.text
        draft = Draft(text, route, plan=not reply.allowed)
        if self.activity == "idle":
            self._send(draft)
        else:
            self._outbox.queue(self.task.id, self.composer.addressed(draft), at_once=False)
            tell(Reply())

    def _go_on(self) -> None:
        last = self.conversation.chat.transcript.last_prompt
        self._send(Draft(GO_ON, plan=bool(last and last.plan)))

    def _quote(self, text: str) -> None:
        self.uncover_chat()
        box = self.composer.box
        box.moveCursor(QTextCursor.MoveOperation.End)
        box.insertPlainText(f"\n\n{text}" if box.toPlainText() else text)
        box.setFocus()

    def _say(self, prompt: str) -> None:
        self._send(Draft(prompt))

    def _send(self, draft: Draft) -> None:
        """And show the place where the answer will come."""
        assert self.task
        self.uncover_chat()
        if self.composer.isVisible():  # what had the keyboard is about to go
            self.composer.box.setFocus()
        self.conversation.chat.follow()
        self._outbox.send(self.task.id, self.composer.addressed(draft))
