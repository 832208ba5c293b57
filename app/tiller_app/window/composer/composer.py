"""The composer: the prompt, the selector mode, the route, the access level, Send and Stop."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QFrame, QMenu, QSizePolicy, QWidget

from tiller.model.enums import Access
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.composer.attachments import AttachmentStrip
from tiller_app.window.composer.check_line import ABOUT, CheckLine
from tiller_app.window.composer.chip import Chip
from tiller_app.window.composer.draft import Draft
from tiller_app.window.composer.foresight import Foresight, Situation
from tiller_app.window.composer.menus import AccessButton, ModeButton, RouteButton
from tiller_app.window.composer.prompt_box import Completer, PromptBox
from tiller_app.window.composer.queue_list import QueueList
from tiller_app.window.icons import icon
from tiller_app.window.widgets.buttons import Button, add_action
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, one_line, restyle

if TYPE_CHECKING:
    from tiller.decide.routes.catalog import Listing

Activity = Literal["idle", "running", "stopping", "elsewhere"]

ROOM_BESIDE_MENUS = 100  # for Stop and Send, and the gaps
ROOM_FOR_THE_ROUTE = 140
PROGRESS = {"waiting": "Needs you", "queued": "Queued"}
HINTS = {
    "idle": "Send a follow-up. @ for files, / for commands",
    "running": "Queue a follow-up, or steer with {steer}",
    "stopping": "Stopping…",
    "new": "Describe a task. @ for files, / for commands",
    "elsewhere": "This task is running in another process.",
    "lane": "This lane is at work. Answer or stop it in its team's chat.",
}
TEAM = "A team answers your next message: members in parallel, then a leader. It costs more."
PLAN_FIRST = "Your next message gets a plan to edit, revise or build. No file is changed."
EDITING = "Editing turn {turn}. The agent forgets it and all after it. Files stay as they are."
MOVING = "Your next message moves the task to {name}, with the conversation so far."


class Composer(QWidget):
    submitted = Signal(bool)  # whether it must not wait for a running turn
    draft_edited = Signal()
    stop_pressed = Signal()
    mode_chosen = Signal(str)
    routes_named = Signal(object)  # each route's label, by its id

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.draft = Draft()
        self._bridge = bridge
        self._task: Task | None = None
        self._activity: Activity = "idle"
        self._listed_for: Access | None = None
        self.box = PromptBox()
        self._project = ""
        self._sent: list[str] = []  # that began a task
        self.foresight = Foresight(bridge, self)
        self.mode = ModeButton(bridge)
        self.queue = QueueList(bridge)
        self.files = AttachmentStrip(bridge)
        self.check = CheckLine(bridge)
        self.completer = Completer(bridge, self.box, self._possible_routes)
        self.more = Chip("plus", "Attach files, and more", self._list_more)
        self.more.setToolTip(self.more.accessibleName())
        self._editing, self._edit_note = QWidget(), ElidedLabel(role="small")
        row(self._edit_note, STRETCH, Button("Cancel", self._cancel_edit, "link"), on=self._editing)
        self.route = RouteButton()
        self.access = AccessButton(bridge)
        self.plan = Button("Plan first", self._choose_plan, "quiet")
        self.plan.setIcon(icon("list"))
        self.plan.setCheckable(True)
        self.plan.setToolTip(PLAN_FIRST)
        self.team = Button("Collaborative", self._choose_team, "quiet")  # shown while it is on
        self.team.setIcon(icon("users"))
        self.team.setCheckable(True)
        self.team.setToolTip(TEAM)
        self.send = Button("", self._submit, "primary")
        self.send.setIcon(icon("arrow-up", "on_accent"))
        self.stop = Button("", self.stop_pressed.emit)
        self.stop.setIcon(icon("circle-stop", "text"))
        self.stop.setToolTip(f"Stop (Esc, or {keys_of('stop')})")
        for button in (self.send, self.stop):
            button.setProperty("part", "round")
        self.progress = ElidedLabel(role="small")
        self.progress.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.progress.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.note = Label(role="small", wrap=True)
        self.note.setContentsMargins(4, 0, 4, 0)
        frame = QFrame()
        frame.setProperty("part", "composer")
        self._controls = row(
            row(self.more, self.route, self.access, self.plan, self.team, STRETCH, spacing=2),
            row(self.progress, self.mode, self.stop, self.send, spacing=6),
            spacing=2,
        )
        self._controls.setStretch(1, 1)
        column(
            self._editing,
            self.files,
            self.box,
            self._controls,
            on=frame,
            spacing=2,
            margins=(10, 8, 10, 8),
        )
        self.setMinimumWidth(1)
        column(self.queue, frame, self.note, self.check, on=self, spacing=6)
        self.foresight.changed.connect(self._show_route)
        self.check.left.connect(self.box.setFocus)
        self.box.escaped.connect(self.stop_pressed)
        self.box.focus_changed.connect(partial(restyle, frame, "focused"))
        self.box.submitted.connect(self._submit)
        self.box.edited.connect(self._keep_text)
        self.box.attached.connect(self.files.add)
        self.files.changed.connect(self._edited)
        self.completer.route_chosen.connect(self._choose_route)
        self.mode.chosen.connect(self._choose_mode)
        self.route.chosen.connect(self._choose_route)
        self.access.chosen.connect(self._choose_level)
        bridge.settings_changed.connect(self._settings_changed)
        bridge.memos_changed.connect(self.refresh_routes)
        bridge.policy_changed.connect(self.refresh_routes)
        self._show()

    def show_draft(self, draft: Draft) -> None:
        self.draft = draft
        if self.box.toPlainText() != draft.text:
            self.completer.close()
            self.box.set_text(draft.text)
        self._show()

    def show_task(self, task: Task | None, project: str, activity: Activity) -> None:
        self.files.task = id = task.id if task else ""
        self.files.workspace = self.completer.workspace = task.workspace if task else project
        self.check.show_project(project, task.verify if task else None)
        self.queue.show_task(id, is_running=activity != "idle")
        if task and task.pinned and self.draft.route == task.route:
            self.draft.route = None  # or a queued message would undo a later hand-over
        if task and self.draft.access == task.access:
            self.draft.access = None
        if activity == "idle" and self._activity != "idle":
            self._listed_for = None
        self._task, self._project, self._activity = task, project, activity
        self._show()

    def addressed(self, draft: Draft) -> Draft:
        """With the access and the route that are shown. Each prompt to a task passes here."""
        draft.route, draft.access = draft.route or self.draft.route, self._level
        return draft

    def likely_route(self) -> tuple[str, Access] | None:
        """With its access, for a draft that one agent would answer now."""
        draft, pick = self.draft, self.foresight.pick
        if draft.collaborative or draft.replaces or draft.is_sending or not draft.text.strip():
            return None
        picked = (pick.route or pick.likely) if pick else None
        route = draft.route or (self._task.route if self._task else None) or picked
        return (route, "read-only" if draft.plan else self._level) if route else None

    def recall_from(self, prompts: Callable[[], list[str]]) -> None:
        """Of the open task. With none open, Up recalls what began the tasks of this run."""
        self.box.history = lambda: prompts() if self._task else self._sent

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._wrap_controls()
        QTimer.singleShot(0, self, self.completer.keep_place)

    def _wrap_controls(self) -> None:
        """The pick is left out, or the controls would jump while the user types."""
        parts = [self.more, self.mode, self.access, self.plan, *[self.team] * self.team.isChecked()]
        needed = sum(part.sizeHint().width() for part in parts) + ROOM_FOR_THE_ROUTE
        is_narrow = self.width() < needed + ROOM_BESIDE_MENUS
        self._controls.setDirection(
            QBoxLayout.Direction.TopToBottom if is_narrow else QBoxLayout.Direction.LeftToRight
        )

    @property
    def _level(self) -> Access:
        settings = self._bridge.settings
        usual = (
            self._task.access if self._task else settings.permissions.access if settings else "ask"
        )
        level = self.draft.access or usual
        return settings.managed.access(level) if settings else level

    def _show(self) -> None:
        task, activity, settings = self._task, self._activity, self._bridge.settings
        steer = QKeySequence("Ctrl+Return").toString(QKeySequence.SequenceFormat.NativeText)
        hint = "lane" if task and task.parent and activity == "elsewhere" else activity
        self.box.setPlaceholderText(HINTS[hint if task else "new"].format(steer=steer))
        self.box.viewport().update()  # Qt does not repaint for a new placeholder
        self.files.show_draft(self.draft)
        self._edit_note.setText(EDITING.format(turn=self.draft.replaces))
        self._editing.setVisible(bool(self.draft.replaces))
        self.box.setReadOnly(self.draft.is_sending)
        self.mode.show_mode(settings.selector.mode if settings else "local")
        self._show_route()
        self.access.show_level(self._level)
        self.team.setChecked(self.draft.collaborative)
        self.team.setVisible(self.draft.collaborative)
        self.plan.setChecked(self.draft.plan)
        for control in (self.team, self.plan, self.route, self.access, self.more):
            control.setEnabled(activity != "elsewhere" and not self.draft.is_sending)
        self.stop.setAccessibleName("Stopping…" if activity == "stopping" else "Stop")
        self.stop.setEnabled(activity == "running")
        self.stop.setVisible(activity in ("running", "stopping"))
        self._allow_sending()
        self._wrap_controls()
        self._show_note()
        if settings and self._listed_for != self._level:
            self._list_routes()

    def _show_route(self) -> None:
        task, draft = self._task, self.draft
        routed, pinned = (task.route, task.pinned) if task else (None, False)
        pin, situation = draft.route or (routed if pinned else None), None
        if not pin and self._activity == "idle" and self._bridge.settings:
            access: Access = "read-only" if draft.plan else self._level
            situation = Situation(self._project, task.id if task else None, access, self.mode.value)
        self.foresight.follow(draft.text, situation)
        self.route.show_route(pin, routed, self.foresight.pick, may_unpin=not pinned)
        self.route.ladder = self.foresight.ladder or ([routed] if routed else [])

    def _list_more(self, menu: QMenu) -> None:
        add_action(menu, "Attach files…", self.files.pick)
        is_team = self.draft.collaborative
        add_action(menu, "Collaborative", self._choose_team, checked=is_team, tip=TEAM)
        command = self.check.command
        words = f"Check: {one_line(command, 50)}" if command else "Set a check…"
        edit = partial(self.check.edit, command)
        add_action(menu, words, edit, tip=ABOUT).setEnabled(self.check.can_change)

    def _show_note(self) -> None:
        lines = []
        if self._task and self._task.route and self.draft.route not in (None, self._task.route):
            lines.append(MOVING.format(name=self.route.name_of(self.draft.route or "")))
        settings = self._bridge.settings
        if not self._task and settings and (limits := settings.managed.in_words()):
            lines.append(f"Managed by your organisation. {' '.join(limits)}")
        self.note.setText("\n".join(lines))
        self.note.setVisible(bool(lines))

    def _allow_sending(self) -> None:
        draft, is_running = self.draft, self._activity in ("running", "stopping")
        is_free = self._activity != "elsewhere" and not (draft.is_sending or self.files.pending)
        self.send.setEnabled(is_free and bool(draft.text))
        self.send.setAccessibleName(
            "Resend" if draft.replaces else "Queue" if is_running else "Send"
        )
        self.send.setToolTip(self.send.accessibleName())
        self.send.setVisible(bool(draft.text) or not is_running)
        is_told = self._activity in ("running", "elsewhere") and not draft.text  # room for one
        status = self._task.status if self._task else ""
        self.progress.setText(PROGRESS.get(status, "Working…") if is_told else "")

    def _submit(self, at_once: bool = False) -> None:
        if self.send.isEnabled() and self.draft.text.strip():
            self.completer.close()
            self.draft.shown = pick.route if (pick := self.foresight.pick) else None
            self._sent += [] if self._task else [self.draft.text]
            self.submitted.emit(at_once)

    def _keep_text(self) -> None:
        self.draft.text = self.box.toPlainText()
        self._allow_sending()
        self._show_route()
        self.draft_edited.emit()

    def _edited(self) -> None:
        self.show_draft(self.draft)
        self.draft_edited.emit()

    def _cancel_edit(self) -> None:
        self.draft.clear()
        self._edited()

    def _possible_routes(self) -> dict[str, str]:
        if route := self.draft.route or (self._task and self._task.route):
            return {route: ""}
        offers = [listing.offer for listing in self.route.listings if not listing.reason]
        return {offer.route.id: offer.label for offer in offers}

    def _choose_mode(self, mode: str) -> None:
        self._show()  # the control shows the setting, and so moves once that is saved
        self.mode_chosen.emit(mode)

    def _choose_route(self, route: str | None) -> None:
        self.draft.route = route
        self._edited()

    def _choose_team(self) -> None:
        self.draft.collaborative = not self.draft.collaborative
        self._edited()

    def _choose_plan(self) -> None:
        self.draft.plan = self.plan.isChecked()
        self._edited()

    def _choose_level(self, level: Access) -> None:
        self.draft.access = level  # until the task has it
        self._edited()
        if self._task:
            self._bridge.call(self._bridge.host.turns.set_access, self._task.id, level)

    def _settings_changed(self) -> None:
        self._listed_for = None
        self._show()

    def refresh_routes(self) -> None:
        """An agent's models and its sign-in are learned as it runs."""
        if self._activity == "idle" and self._bridge.settings and not self.draft.is_sending:
            self._list_routes()

    def _list_routes(self) -> None:
        self._listed_for = level = self._level
        self.foresight.look_again()
        self._bridge.call(self._bridge.host.routes.listings, level).then(
            partial(self._got_routes, level), owner=self
        )

    def _got_routes(self, level: Access, listings: list["Listing"]) -> None:
        if level == self._level and listings != self.route.listings:
            self.route.listings = listings
            self.routes_named.emit({each.offer.route.id: each.offer.label for each in listings})
            self._show()
