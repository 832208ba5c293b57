"""Add or edit an MCP server."""

import re
import shlex

from PySide6.QtWidgets import QWidget

from tiller.base.redaction import is_secret_name
from tiller.errors import UsageError
from tiller.settings.schema import McpSettings
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Field, TextBox, Tick
from tiller_app.window.pages.form import Form, parse_command, parse_environment, parse_number
from tiller_providers.mcp.variables import VARIABLE


class ServerForm(Form):
    def __init__(
        self, bridge: Bridge, parent: QWidget, name: str = "", entry: McpSettings | None = None
    ) -> None:
        title = f"Edit {name}" if entry else "Add an MCP server"
        super().__init__(bridge, parent, title, "Save" if entry else "Add server")
        self._is_new = entry is None
        entry = entry or McpSettings(command=[])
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
        self.add(
            "Env or headers",
            self.values,
            "One a line. For a command, TOKEN=$MY_TOKEN. For a URL, Authorization: Bearer "
            "$MY_TOKEN. $MY_TOKEN is read from your environment.",
        )
        self.add("Timeout", self.timeout, "Seconds that one call may take.")
        self.add("", self.in_project, "There, npx or python -m can run the project's own code.")

    def submit(self) -> Call[None]:
        name, target = self.name.text().strip(), self.target.text().strip()
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise UsageError("Give it a name of letters, digits and hyphens, such as github.")
        if not target:
            raise UsageError("Give the command that starts the server, or its URL.")
        is_url = re.match("https?://", target) is not None
        values = (_headers if is_url else parse_environment)(self.values.toPlainText())
        for key, value in values.items():
            if is_secret_name(key) and len(value) >= 8 and not VARIABLE.search(value):
                raise UsageError(
                    f"{key} looks like a key, and keys stay out of config.toml. "
                    "Put it in an environment variable, and write $ and that name here."
                )
        entry = {
            "command": None if is_url else parse_command(target),
            "env": None if is_url else values or None,
            "in_project": (self.in_project.isChecked() and not is_url) or None,
            "url": target if is_url else None,
            "headers": (values or None) if is_url else None,
            "timeout_seconds": parse_number(self.timeout.text(), whole=False),
        }
        save = self.bridge.core.setup.config.save_server
        return self.bridge.call(save, name, entry, is_new=self._is_new)


def _headers(text: str) -> dict[str, str]:
    lines = [
        re.fullmatch(r"([\w-]+)\s*:\s*(.*)", line.strip())
        for line in text.splitlines()
        if line.strip()
    ]
    if not all(lines):
        raise UsageError("Write each header as Name: value, one a line.")
    return {line[1]: line[2] for line in lines if line}
