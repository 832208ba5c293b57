"""One agent, model route or model: its tick for Auto, its state, and the cure for that state."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QProgressBar, QWidget

from tiller.settings.schema import Account
from tiller_app.window.bridge import Bridge, Work
from tiller_app.window.pages.core_calls import models
from tiller_app.window.pages.core_calls.survey import RouteState, agent_setup, choices
from tiller_app.window.pages.parts import ROW_MARGINS, Note, TextBox, Tick
from tiller_app.window.pages.setup.agent_form import AgentForm
from tiller_app.window.pages.setup.job import Job, LongWork
from tiller_app.window.pages.setup.model_form import ModelForm
from tiller_app.window.pages.setup.route_words import detail, inherited, standing
from tiller_app.window.widgets.buttons import Button, MenuButton, add_action
from tiller_app.window.widgets.dialogs import confirm
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import Pill

OUTPUT_LINES = 500
TICK_WIDTH = 24


class RouteRow(QWidget):
    changed = Signal()  # in a way that neither the settings nor the stores need show
    ticked = Signal()

    def __init__(self, bridge: Bridge, route: RouteState, *, editable: bool) -> None:
        super().__init__()
        self._bridge, self._editable = bridge, editable
        self._job: Job | None = None
        self.tick, self.state = Tick(), Pill()
        self.tick.setAccessibleDescription("Auto may send your code to it")
        self.tick.clicked.connect(self._save_tick)
        self.detail, self.keys, self.note = Note(), Note(), Note()
        self.install = Button("Install adapter", self._install)
        self.sign_in = Button("Sign in", self._sign_in)
        self.check = Button("Check", self._check)
        self.use_key = Button("Use the API key", lambda: self._choose_account("key"))
        self.use_login = Button("Use its login", lambda: self._choose_account("login"))
        self.repair = Button("Edit…", self.edit)
        self.cancel = Button("Cancel", lambda: self._job.cancel() if self._job else None)
        self.more = MenuButton("More", self._list_more)
        self._busy = QProgressBar(minimum=0, maximum=0)
        self.output = TextBox("The installer's output")
        self.output.setMaximumBlockCount(OUTPUT_LINES)
        self.output.setFixedHeight(96)
        self.output.hide()
        self._buttons = (
            self.use_key,
            self.use_login,
            self.install,
            self.sign_in,
            self.check,
            self.repair,
            self.cancel,
            self.more,
        )
        indent = (TICK_WIDTH, 0, 0, 0)
        top = row(spacing=6)
        name = row(self.tick, self.state, STRETCH)
        top.addLayout(column(name, column(self.detail, margins=indent), spacing=2), 1)
        add(top, *self._buttons)
        below = column(self.keys, self.note, self._busy, self.output, spacing=4, margins=indent)
        column(top, below, on=self, spacing=4, margins=ROW_MARGINS)
        self.show_route(route)

    def show_route(self, route: RouteState) -> None:
        self.route = route
        self.tick.setText(route.offer.label)
        self.tick.setChecked(route.allowed)
        self.state.set(*standing(route))
        self.detail.say(detail(route))
        agent = route.agent
        is_withheld, is_passed = (
            bool(agent and agent.withheld_keys),
            bool(agent and agent.inherited_keys),
        )
        self.keys.say(inherited(route), "small" if is_withheld else "warning")
        self.use_key.setVisible(is_withheld)
        self.use_login.setVisible(is_passed and bool(agent and agent.is_account_chosen))
        state = route.agent.state if route.agent and not self._job else None
        self.install.setVisible(state == "needs_adapter")
        self.sign_in.setVisible(state == "needs_sign_in")
        self.check.setVisible(state in ("unchecked", "needs_sign_in", "broken"))
        self.repair.setVisible(bool(route.model and route.offer.problem) or state == "disabled")
        self.cancel.setVisible(self._job is not None)
        self._busy.setVisible(self._job is not None)
        self.more.setVisible(self._editable and not self._job)
        for button in self._buttons:
            button.setAccessibleDescription(route.offer.label)

    def edit(self) -> None:
        (ModelForm if self.route.model else AgentForm)(self._bridge, self, self.route).open()

    def remove(self) -> None:
        route, id, is_known = self.route, self.route.id, self.route.known_command is not None
        name = route.offer.route.model or ""
        work: Work = (
            (lambda core: models.remove(core, name))
            if route.model
            else (lambda core: choices(core).remove_agent(id, is_known=is_known))
        )
        verb = "Reset" if is_known else "Remove"
        what = "Its entry leaves config.toml. Tasks, receipts and installed files stay."
        question = f"{verb} {route.offer.label}?"
        confirm(self.window(), question, what, verb, partial(self._bridge.run, work))

    def _list_more(self, menu: QMenu) -> None:
        route = self.route
        if route.agent and route.agent.state not in ("missing", "needs_adapter", "disabled"):
            add_action(menu, "Check", self._check)
            add_action(menu, "Sign in", self._sign_in)
        if route.agent and (route.agent.inherited_keys or route.agent.withheld_keys):
            add_action(menu, "Always use its login", lambda: self._choose_account("login"))
        if route.agent or route.model:
            add_action(menu, "Edit…", self.edit)
        else:
            add_action(menu, "Remove", lambda: self._save_tick(False))
        if route.entry or route.model:
            add_action(menu, "Reset…" if route.known_command else "Remove…", self.remove)

    def _save_tick(self, allowed: bool) -> None:
        id = self.route.id
        self.ticked.emit()
        self.note.attempt(
            self._bridge,
            lambda core: choices(core).tick(id, allowed),
            lambda _: self.changed.emit(),
            lambda: self.show_route(self.route),
        )

    def _choose_account(self, account: Account) -> None:
        id = self.route.id
        self.note.attempt(
            self._bridge,
            lambda core: agent_setup(core).choose_account(id, account, core.host.settings),
            lambda _: self.changed.emit(),
        )

    def _install(self) -> None:
        id = self.route.id
        self.output.clear()
        self.output.show()
        self._run("", lambda core, report: agent_setup(core).install_adapter(id, report))

    def _sign_in(self) -> None:
        id = self.route.id
        self._run(
            "Finish the sign-in in the terminal or the browser that opens.",
            lambda core, _: agent_setup(core).sign_in(
                id, core.host.settings.current, in_this_terminal=False
            ),
        )

    def _check(self) -> None:
        id = self.route.id
        self._run("", lambda core, _: agent_setup(core).check(id, core.host.settings.current))

    def _run(self, meanwhile: str, work: LongWork) -> None:
        self._job = Job(self._bridge, work)
        self._job.progressed.connect(self._show_line)
        self._job.ended.connect(self._end)
        self._job.start()
        self.note.say(meanwhile)
        self.show_route(self.route)

    def _show_line(self, line: str) -> None:
        self.output.appendPlainText(line)

    def _end(self, error: str) -> None:
        self._job = None
        self.output.hide()  # an error quotes the end of it
        self.note.say(error, "bad")
        self.show_route(self.route)
        self.changed.emit()
