"""The list of routes: each one's tick for Auto, its state and its cure, and the fallback."""

from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QProgressBar, QWidget

from tiller.host.routes import NOT_ALLOWED
from tiller.settings.schema import Account
from tiller_app.setup.agents import RouteState, Survey
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import ROW_MARGINS, Line, Note, Rows, TextBox, Tick
from tiller_app.window.pages.live import Job
from tiller_app.window.pages.setup.route_forms import AgentForm, ModelForm
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button, ChoiceButton, MenuButton, add_action
from tiller_app.window.widgets.dialogs import confirm
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import Pill

_AGENT_STATES: dict[str, tuple[str, Tone, str | None]] = {  # None: the host's text serves
    "ready": ("Ready", "good", ""),
    "unchecked": ("Installed", "good", ""),
    "needs_adapter": (
        "No adapter",
        "warning",
        "It needs an adapter, which Tiller installs into its own folder with npm.",
    ),
    "needs_sign_in": ("Not signed in", "warning", "It uses its own login; Tiller never sees it."),
    "disabled": ("Disabled", "neutral", "Its entry turns it off."),
    "missing": ("Not installed", "neutral", None),
    "broken": ("Did not start", "bad", None),
}
OUTPUT_LINES = 500
TICK_WIDTH = 24


def _status(route: RouteState) -> tuple[str, Tone]:
    if route.agent:
        word, tone, _ = _AGENT_STATES[route.agent.state]
        if tone != "good" or not route.offer.problem:
            return word, tone
    return ("Cannot run", "warning") if route.offer.problem else ("Available", "good")


def _detail(route: RouteState) -> str:
    offer, agent = route.offer, route.agent
    advice = _AGENT_STATES[agent.state][2] if agent else ""
    if agent and advice is None:
        is_obvious = agent.detail == "not installed"
        return (agent.cure or "") if is_obvious else _sentences(agent.detail, agent.cure)
    if advice or offer.problem:
        return advice or _sentences(offer.problem or "", offer.cure)
    version = agent and agent.version and f"version {agent.version}"
    off_menu = route.reason != NOT_ALLOWED and route.reason
    facts = [route.id, route.model and route.model.model, version, f"{offer.tier} tier", off_menu]
    return " · ".join(fact for fact in facts if isinstance(fact, str))


def _key_note(route: RouteState) -> str:
    if route.agent and (withheld := ", ".join(route.agent.withheld_keys)):
        return f"Uses its own login. Tiller withholds {withheld}: an API key is billed by use."
    if not (route.agent and route.agent.inherited_keys):
        return ""
    names = ", ".join(route.agent.inherited_keys)
    return f"Inherits {names} from your environment, and may bill that account."


def _sentences(problem: str, cure: str | None) -> str:
    return f"{problem[:1].upper()}{problem[1:].rstrip('.')}. {cure or ''}".strip()


class RouteRow(QWidget):
    changed = Signal()  # in a way that neither the settings nor the stores need show
    ticked = Signal()

    def __init__(self, bridge: Bridge, route: RouteState, *, editable: bool) -> None:
        super().__init__()
        self._bridge, self._editable = bridge, editable
        self._agents = bridge.core.setup.agents
        self._job: Job | None = None
        self.tick, self.state = Tick(), Pill()
        self.tick.setAccessibleDescription("Auto may send your code to it")
        self.tick.clicked.connect(self._save_tick)
        self.detail, self.keys, self.note = Note(), Note(), Note()
        self.install = Button("Install adapter", self._install, "primary", picture="download")
        self.sign_in = Button("Sign in", self._sign_in, "primary", picture="log-in")
        self.check = Button("Check", self._check, picture="refresh-cw")
        self.use_key = Button("Use the API key", lambda: self._choose_account("key"))
        self.use_login = Button("Use its login", lambda: self._choose_account("login"))
        self.repair = Button("Edit…", self.edit, picture="pencil")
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
        top.addLayout(name, 1)
        add(top, *self._buttons)
        below = column(
            self.detail, self.keys, self.note, self._busy, self.output, spacing=4, margins=indent
        )
        column(top, below, on=self, spacing=2, margins=ROW_MARGINS)
        self.show_route(route)

    def show_route(self, route: RouteState) -> None:
        self.route = route
        self.tick.setText(route.offer.label)
        self.tick.setChecked(route.allowed)
        self.state.set(*_status(route))
        self.detail.say(_detail(route))
        agent = route.agent
        is_withheld, is_passed = (
            bool(agent and agent.withheld_keys),
            bool(agent and agent.inherited_keys),
        )
        self.keys.say(_key_note(route), "small" if is_withheld else "warning")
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
        bridge = self._bridge

        def remove() -> None:
            if route.model:
                bridge.call(bridge.core.setup.models.remove, route.offer.route.model or "")
            else:
                bridge.call(bridge.host.routes.remove_agent, id, is_known=is_known)

        verb = "Reset" if is_known else "Remove"
        what = "Its entry leaves config.toml. Tasks, receipts and installed files stay."
        question = f"{verb} {route.offer.label}?"
        confirm(self.window(), question, what, verb, remove)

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
            self._bridge.call(self._bridge.host.routes.tick, id, allowed),
            lambda _: self.changed.emit(),
            lambda: self.show_route(self.route),
        )

    def _choose_account(self, account: Account) -> None:
        call = self._bridge.call(self._agents.choose_account, self.route.id, account)
        self.note.attempt(call, lambda _: self.changed.emit())

    def _install(self) -> None:
        self.output.clear()
        self.output.show()
        job = Job(self._bridge)
        job.progressed.connect(self._show_line)
        self._follow(
            job, self._bridge.call(self._agents.install_adapter, self.route.id, job.report)
        )

    def _sign_in(self) -> None:
        call = self._bridge.call(self._agents.sign_in, self.route.id, in_this_terminal=False)
        meanwhile = "Finish the sign-in in the terminal or the browser that opens."
        self._follow(Job(self._bridge), call, meanwhile)

    def _check(self) -> None:
        self._follow(Job(self._bridge), self._bridge.call(self._agents.check, self.route.id))

    def _follow(self, job: Job, call: Call[Any], meanwhile: str = "") -> None:
        self._job = job
        job.ended.connect(self._end)
        job.follow(call)
        self.note.say(meanwhile)
        self.show_route(self.route)

    def _show_line(self, progress: tuple[str]) -> None:
        self.output.appendPlainText(*progress)

    def _end(self, error: str) -> None:
        self._job = None
        self.output.hide()  # an error quotes the end of it
        self.note.say(error, "bad")
        self.show_route(self.route)
        self.changed.emit()


class RouteList(Rows):
    changed = Signal()
    ticked = Signal()

    def __init__(self, bridge: Bridge, *, editable: bool) -> None:
        super().__init__()
        self._bridge, self._editable = bridge, editable
        self.rows: dict[str, RouteRow] = {}
        self.hide()

    def show_routes(self, routes: list[RouteState]) -> None:
        self.rows = {route.id: self.rows.get(route.id) or self._row(route) for route in routes}
        self.set_rows(list(self.rows.values()))
        for route in routes:
            self.rows[route.id].show_route(route)
        self.setVisible(bool(routes))

    def _row(self, route: RouteState) -> RouteRow:
        made = RouteRow(self._bridge, route, editable=self._editable)
        made.changed.connect(self.changed)
        made.ticked.connect(self.ticked)
        return made


class AbsentList(RouteList):
    """Known agents that are not installed. Its owner places `switch`, which unfolds it."""

    def __init__(self, bridge: Bridge, *, editable: bool) -> None:
        super().__init__(bridge, editable=editable)
        self._absent: list[RouteState] = []
        self._first = 0
        self.switch = Button("", lambda: self.show_routes(self._absent, self._first), "link")
        self.switch.setCheckable(True)
        self.switch.hide()

    def show_routes(self, routes: list[RouteState], first: int = 0) -> None:
        """The `first` few are shown while it is folded too."""
        self._absent, self._first, is_open = routes, first, self.switch.isChecked()
        super().show_routes(routes if is_open else routes[:first])
        rest = f"{len(routes) - first} more" if first else f"{len(routes)} not installed"
        self.switch.setText(f"{'Hide' if is_open else 'Show'} {rest}")
        self.switch.setVisible(bool(routes))


class Fallback(Line):
    def __init__(self, bridge: Bridge) -> None:
        self.choice = ChoiceButton("Fallback", {"": "Best value"})
        super().__init__(
            "Fallback", "Runs when the selector is off, unsure or not ready.", self.choice
        )
        self._bridge, self._saved = bridge, ""
        self.choice.chosen.connect(self._save)

    def show_survey(self, found: Survey) -> None:
        ticked = {route.id: route.offer.label for route in found.routes if route.allowed}
        self._saved = found.default_route or "" if found.default_route in ticked else ""
        first = f": {found.fallback}" if found.fallback and not self._saved else ""
        self.choice.set_options({"": f"Best value{first}"} | ticked)
        self.choice.set_value(self._saved)
        self.choice.setEnabled(bool(ticked))

    def _save(self, id: str) -> None:
        self.note.attempt(
            self._bridge.call(self._bridge.host.routes.set_fallback, id or None),
            undo=lambda: self.choice.set_value(self._saved),
        )
