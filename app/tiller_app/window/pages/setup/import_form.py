"""Import the MCP servers that the user's agents already have."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from tiller.errors import UsageError
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Tick
from tiller_app.window.pages.form import Form
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.text import Label
from tiller_providers.mcp.server_setup import Offer

_LEAD = (
    "Every agent gets the servers that you tick, in every project. Their secrets go to the "
    "Keychain, and your agents' own settings stay as they are."
)


class ImportForm(Form):
    def __init__(self, bridge: Bridge, parent: QWidget) -> None:
        super().__init__(bridge, parent, "Import MCP servers", "Import", scrolls=True)
        self.heading.addWidget(Label(_LEAD, "muted", wrap=True))
        look = Button("Look in a project too…", self._choose_project, "link")
        look.setAutoDefault(False)
        self.buttons.insertWidget(0, look)
        self.ticks: list[tuple[Tick, Offer]] = []
        self.look_in(None)

    def look_in(self, project: Path | None) -> None:
        self._project = project
        self.note.attempt(
            self.bridge.call(self.bridge.core.setup.servers.offers, project), self._show
        )

    def submit(self) -> Call[None]:
        if not (chosen := [offer for tick, offer in self.ticks if tick.isChecked()]):
            raise UsageError("Tick the servers that you want.")
        return self.bridge.call(self.bridge.core.setup.servers.accept, chosen, self._project)

    def _choose_project(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Look for MCP servers in"):
            self.look_in(Path(folder).resolve())

    def _show(self, offers: list[Offer]) -> None:
        while self.fields.rowCount():
            self.fields.removeRow(0)
        self.ticks = []
        for offer in offers:
            is_own = bool(offer.entry and offer.entry.enabled) and not offer.in_repository
            self.ticks.append((tick := Tick(offer.name, is_own), offer))
            tick.setEnabled(offer.entry is not None)
            about = Label(f"{offer.summary}\n{offer.origin}", "small", wrap=True)
            about.setContentsMargins(22, 0, 0, 8)
            self.fields.addRow(tick)
            self.fields.addRow(about)
        self.note.say("" if offers else "Your agents have no MCP server that Tiller lacks.")
