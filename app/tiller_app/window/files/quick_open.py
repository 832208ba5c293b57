"""Opens a file by a few letters of its name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from tiller_app.window.bridge import Bridge
from tiller_app.window.palette import Entry, Palette
from tiller_app.window.rows.mentions import Mention
from tiller_app.window.widgets.text import one_line


class QuickOpen(Palette):
    PROMPT, NOTHING = "Type a file's name, and :12 for a line", "No file matches."
    NAMES = ("File's name", "Files")

    def __init__(
        self, window: QWidget, bridge: Bridge, workspace: Path, open: Callable[[Mention], None]
    ) -> None:
        self._bridge, self._workspace, self._open = bridge, workspace, open
        self._answered: str | None = None  # what was typed for the entries that are shown
        self._runs_next = False
        bridge.call(bridge.host.projects.files.refresh, workspace).then(self._listed)
        super().__init__(window, [])

    def _listed(self, _: object) -> None:
        self._fill()

    def _fill(self) -> None:
        typed = self.box.text()
        wanted = Mention.read(typed.strip()) or Mention(typed.strip())

        def entry(path: str) -> Entry:
            folder, _, name = path.rpartition("/")
            hint = one_line(folder if len(folder) <= 45 else f"…{folder[-44:]}")
            return Entry(name, hint, partial(self._open, wanted._replace(path=path)))

        def found(paths: list[str]) -> None:
            if typed == self.box.text():
                entries = [entry(path) for path in paths if not path.endswith("/")]
                if typed != self._answered or not self._is_showing(entries):
                    self._answered = typed
                    self._show(entries)
                if self._runs_next:
                    self._run()

        query = wanted.path.removeprefix(f"{self._workspace}/").removeprefix("./")
        search = self._bridge.host.projects.files.search
        self._bridge.call(search, self._workspace, query).then(found, owner=self)

    def _is_showing(self, entries: list[Entry]) -> bool:
        return [entry[:2] for entry in entries] == [entry[:2] for entry in self.shown]

    def _run(self) -> None:
        """Return may be pressed before the matches are here."""
        self._runs_next = self._answered != self.box.text()
        if not self._runs_next:
            super()._run()
