"""MCP servers and skills."""

from functools import partial

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QDesktopServices

from tiller.base.formatting import first_few
from tiller.settings.schema import McpSettings
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Line, Note, Rows, Section, Tick
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.sections.controls import OwnFiles
from tiller_app.window.pages.setup.import_form import ImportForm
from tiller_app.window.pages.setup.server_form import ServerForm
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.dialogs import confirm
from tiller_app.window.widgets.layouts import STRETCH, row
from tiller_providers.mcp.server_setup import Offer, ServerState, target_of
from tiller_providers.mcp.variables import uses_oauth

SHOWN_TOOLS = 12
SHOWN_OFFERS = 5


class ToolsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._rows, self._offered = Rows(), Note()
        self._lines: list[ServerLine] = []
        self.group(
            "MCP servers",
            "Their tools reach every agent, the built-in one too. Each call is asked unless a rule "
            "or full access allows it. They run outside the sandbox, so read-only tasks get none.",
            self._rows,
            self._offered,
            row(
                Button("Add a server…", lambda: ServerForm(bridge, self).open(), picture="plus"),
                Button(
                    "Import from your agents…",
                    lambda: ImportForm(bridge, self).open(),
                    picture="import",
                ),
                STRETCH,
            ),
        )
        self.group(
            "Your skills",
            "Instructions that the built-in agent reads when it needs them. Each is a folder with "
            "a SKILL.md. A project's own are in its .agents/skills. Type / to use one yourself.",
            Rows(OwnFiles(bridge, "skill", lambda: bridge.call(bridge.core.setup.config.skills))),
        )
        servers = bridge.core.setup.servers
        for ask, show in ((servers.states, self._show), (servers.offers, self._show_offers)):
            live = LiveQuery(self, bridge, partial(bridge.call, ask), show, unsignalled=True)
            bridge.settings_changed.connect(live.soon)

    def _show(self, states: list[ServerState]) -> None:
        kept = {line.name: line for line in self._lines}  # one may be waiting for the browser
        self._lines = []
        for state in states:
            line = kept.get(state.name)
            if not line or line.entry != state.entry:
                line = ServerLine(self._bridge, state.name, state.entry)
            line.show_sign_in(state.is_signed_in)
            self._lines.append(line)
        nothing = "Add one by its command or its address. A project cannot add one."
        self._rows.set_rows([*self._lines] or [Line("None yet", nothing)])

    def _show_offers(self, offers: list[Offer]) -> None:
        names = first_few([offer.name for offer in offers if offer.entry], SHOWN_OFFERS)
        self._offered.say(f"Your agents also have {names}." if names else "", "muted")


class ServerLine(Line):
    browser_wanted = Signal(str)  # from the core's thread

    def __init__(self, bridge: Bridge, name: str, entry: McpSettings) -> None:
        self.enabled, self._trying = (
            Tick("On", entry.enabled),
            Button("Test", self._try, picture="plug"),
        )
        self._account = Button("Sign in…", self._sign_in_or_out)
        edit = Button(
            "Edit…", lambda: ServerForm(bridge, self, name, entry).open(), picture="pencil"
        )
        controls = [
            self._account,
            self.enabled,
            self._trying,
            edit,
            Button("Remove", self._remove, picture="trash-2"),
        ]
        super().__init__(name, target_of(entry), *controls)
        self._bridge, self.name, self.entry = bridge, name, entry
        self._is_signed_in = False
        self._signing_in: Call[list[str]] | None = None
        self._account.setVisible(uses_oauth(entry))
        for control in controls:
            control.setAccessibleDescription(name)
        self.enabled.clicked.connect(self._switch)
        self.browser_wanted.connect(self._open_browser)

    def show_sign_in(self, is_signed_in: bool) -> None:
        self._is_signed_in = is_signed_in
        idle = "Sign out" if is_signed_in else "Sign in…"
        self._account.setText("Cancel" if self._signing_in else idle)

    def _switch(self, is_on: bool) -> None:
        self._bridge.call(self._bridge.host.settings.update, {("mcp", self.name, "enabled"): is_on})

    def _remove(self) -> None:
        text = "It leaves config.toml, and its tokens the Keychain. Rules for its tools stay."
        remove = partial(self._bridge.call, self._bridge.core.setup.servers.remove, self.name)
        confirm(self, f"Remove {self.name}?", text, "Remove", remove)

    def _try(self) -> None:
        call = self._bridge.call(self._bridge.core.setup.servers.test, self.name)
        self._trying.setEnabled(False)
        self.note.attempt(call, self._list, lambda: self._trying.setEnabled(True))
        self.note.say("Starting…")

    def _list(self, tools: list[str]) -> None:
        self._trying.setEnabled(True)
        self.note.say(f"It works. Tools: {first_few(tools, SHOWN_TOOLS) or 'none'}.")

    def _sign_in_or_out(self) -> None:
        bridge, servers = self._bridge, self._bridge.core.setup.servers
        if self._signing_in:
            self._signing_in.cancel()
            self.note.say("")
            self._end_sign_in()
        elif self._is_signed_in:
            call = bridge.call(servers.sign_out, self.name)
            self.note.attempt(call, lambda _: self.show_sign_in(False))
        else:
            self._signing_in = bridge.call(servers.sign_in, self.name, self.browser_wanted.emit)
            self.note.attempt(self._signing_in, self._end_sign_in, self._end_sign_in)
            self.show_sign_in(False)

    def _open_browser(self, url: str) -> None:
        self.note.say(f"Sign in in your browser. If none opens, go to {url}")
        QDesktopServices.openUrl(QUrl(url))

    def _end_sign_in(self, tools: list[str] | None = None) -> None:
        self._signing_in = None
        self.show_sign_in(tools is not None)
        if tools is not None:
            self._list(tools)
