"""Add or edit an MCP server."""

import re
import shlex

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from tiller.errors import UsageError
from tiller.settings.schema import McpSettings
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Field, KeyField, TextBox, Tick
from tiller_app.window.pages.form import Form, parse_command, parse_environment, parse_number
from tiller_app.window.widgets.layouts import row
from tiller_providers.mcp.variables import items_in


class ServerForm(Form):
    def __init__(
        self, bridge: Bridge, parent: QWidget, name: str = "", entry: McpSettings | None = None
    ) -> None:
        title = f"Edit {name}" if entry else "Add an MCP server"
        super().__init__(bridge, parent, title, "Save" if entry else "Add server")
        self._is_new = entry is None
        self._entry = entry = entry or McpSettings(command=[])
        self.name = Field("Name", name, "github")
        self.name.setEnabled(self._is_new)
        target = entry.url or shlex.join(entry.command or [])
        self.target = Field("Command or URL", target, "npx -y some-server, or https://…")
        lines = [f"{key}={value}" for key, value in entry.env.items()]
        lines += [f"{key}: {value}" for key, value in entry.headers.items()]
        self.values = TextBox("Variables or headers", "\n".join(lines), editable=True)
        self.values.setFixedHeight(68)
        self.in_project = Tick("Start it in the task's folder", entry.in_project)
        self.timeout = Field("Seconds for a call", f"{entry.timeout_seconds:g}")
        self.add("Name", self.name)
        self.add("Server", self.target)
        self.token = KeyField("Saved" if items_in(entry) else "Optional")
        self.token.setAccessibleName("Token")
        saved = (key for key, value in entry.env.items() if "${keychain:" in value)
        self.variable = Field("The token's variable", next(saved, ""), "Its variable: API_TOKEN")
        row(self.token, self.variable, on=(token := QWidget()))
        self.add("Token", token, "Kept in the Keychain. If a URL has a sign-in, leave this empty.")
        self.add(
            "Env or headers",
            self.values,
            "One a line: NAME=value for a command, Name: value for a URL. $NAME is read from "
            "your environment, and what looks like a secret goes to the Keychain.",
        )
        self.add("Timeout", self.timeout, "Seconds that one call may take.")
        self.add("", self.in_project, "There, npx or python -m can run the project's own code.")
        self.target.textChanged.connect(self._fit_to_target)
        self._fit_to_target()

    def submit(self) -> Call[None]:
        name, target = self.name.text().strip(), self.target.text().strip()
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise UsageError("Give it a name of letters, digits and hyphens, such as github.")
        if not target:
            raise UsageError("Give the command that starts the server, or its URL.")
        is_url = self._is_url()
        values = (_headers if is_url else parse_environment)(self.values.toPlainText())
        entry = replace(
            self._entry,
            command=None if is_url else parse_command(target),
            env={} if is_url else values,
            in_project=self.in_project.isChecked() and not is_url,
            url=target if is_url else None,
            sse=self._entry.sse
            if target == self._entry.url
            else is_url and target.endswith("/sse"),
            headers=values if is_url else {},
            timeout_seconds=parse_number(self.timeout.text(), whole=False),
        )
        return self.bridge.call(
            self.bridge.core.setup.servers.save,
            name,
            entry,
            is_new=self._is_new,
            token=self.token.text(),
            variable="" if is_url else self.variable.text().strip(),
        )

    def _is_url(self) -> bool:
        target = self.target.text().strip()
        return target == self._entry.url or re.match("https?://", target) is not None

    def _fit_to_target(self) -> None:
        self.variable.setVisible(not self._is_url())
        self.in_project.setEnabled(not self._is_url())


def _headers(text: str) -> dict[str, str]:
    lines = [
        re.fullmatch(r"([\w-]+)\s*:\s*(.*)", line.strip())
        for line in text.splitlines()
        if line.strip()
    ]
    if not all(lines):
        raise UsageError("Write each header as Name: value, one a line.")
    return {line[1]: line[2] for line in lines if line}
