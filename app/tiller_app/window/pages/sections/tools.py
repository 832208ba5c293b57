"""MCP servers and skills."""

import shlex
from functools import partial

from PySide6.QtWidgets import QWidget

from tiller.base.formatting import first_few
from tiller.settings.schema import McpSettings
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Line, Rows, Section, Tick
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.sections.controls import OwnFiles
from tiller_app.window.pages.setup.server_form import ServerForm
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.dialogs import confirm
from tiller_app.window.widgets.layouts import STRETCH, row

SHOWN_TOOLS = 12


class ToolsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._rows = Rows()
        self.group(
            "MCP servers",
            "Their tools reach every agent, the built-in one too. Each call is asked unless a rule "
            "or full access allows it. They run outside the sandbox, so read-only tasks get none.",
            self._rows,
            row(Button("Add a server…", lambda: ServerForm(bridge, self).open()), STRETCH),
        )
        self.group(
            "Your skills",
            "Instructions that the built-in agent reads when it needs them. Each is a folder with "
            "a SKILL.md. A project's own are in its .agents/skills. Type / to use one yourself.",
            Rows(OwnFiles(bridge, "skill", lambda: bridge.call(bridge.core.setup.config.skills))),
        )
        live = LiveQuery(
            self, bridge, lambda: bridge.call(bridge.core.setup.config.servers), self._show
        )
        bridge.settings_changed.connect(live.soon)

    def _show(self, servers: dict[str, McpSettings]) -> None:
        lines: list[QWidget] = [ServerLine(self._bridge, *each) for each in servers.items()]
        nothing = "Add one by its command or its address. A project cannot add one."
        self._rows.set_rows(lines or [Line("None yet", nothing)])


class ServerLine(Line):
    def __init__(self, bridge: Bridge, name: str, entry: McpSettings) -> None:
        self.enabled, self._trying = Tick("On", entry.enabled), Button("Test", self._try)
        edit = Button("Edit…", lambda: ServerForm(bridge, self, name, entry).open())
        controls = [self.enabled, self._trying, edit, Button("Remove", self._remove)]
        super().__init__(name, entry.url or shlex.join(entry.command or []), *controls)
        self._bridge, self._name, self._entry = bridge, name, entry
        for control in controls:
            control.setAccessibleDescription(name)
        self.enabled.clicked.connect(lambda is_on: self._save(("mcp", name, "enabled"), is_on))

    def _save(self, place: tuple[str, ...], value: bool | None) -> None:
        self._bridge.call(self._bridge.host.settings.update, {place: value})

    def _remove(self) -> None:
        text = "Its entry leaves config.toml. Rules for its tools stay."
        place = ("mcp", self._name)
        confirm(self, f"Remove {self._name}?", text, "Remove", partial(self._save, place, None))

    def _try(self) -> None:
        call = self._bridge.call(
            self._bridge.core.setup.config.server_tools, self._name, self._entry
        )
        self._trying.setEnabled(False)
        self.note.attempt(call, self._list, lambda: self._trying.setEnabled(True))
        self.note.say("Starting…")

    def _list(self, tools: list[str]) -> None:
        self._trying.setEnabled(True)
        self.note.say(f"It works. Tools: {first_few(tools, SHOWN_TOOLS) or 'none'}.")
