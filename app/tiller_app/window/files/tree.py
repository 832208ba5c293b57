"""The workspace's folders. Each is read only when it is opened."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.path_list import PathLine, PathList


class FileTree(PathList):
    """A folder's path ends in a slash, and the top's is empty."""

    file_chosen = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__("Files of the task's folder")
        self._bridge = bridge
        self._workspace: Path | None = None
        self._open: dict[str, list[PathLine]] = {}
        self._wanted = ""
        self.chosen.connect(self._act_on)

    def start_over(self, workspace: Path | None) -> None:
        self._workspace, self._open, self._wanted = workspace, {"": []}, ""
        self.show_lines([])

    def refresh(self) -> None:
        for folder in self._open:
            self._read(folder)

    def reveal(self, path: str) -> None:
        self._wanted = path
        for folder in (path[: at + 1] for at, letter in enumerate(path) if letter == "/"):
            if folder not in self._open:
                self._open[folder] = []
                self._read(folder)
        self._fill()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        path = self.current
        if event.key() not in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            super().keyPressEvent(event)
        elif path.endswith("/") and (path in self._open) == (event.key() == Qt.Key.Key_Left):
            self._act_on(path)
        elif event.key() == Qt.Key.Key_Left:
            self.mark(path[: path.rstrip("/").rfind("/") + 1])

    def _act_on(self, path: str) -> None:
        if not path.endswith("/"):
            self.file_chosen.emit(path)
        elif path in self._open:
            self._open = {each: v for each, v in self._open.items() if not each.startswith(path)}
            self._fill()
        else:
            self._open[path] = []
            self._read(path, reports=True)

    def _read(self, folder: str, *, reports: bool = False) -> None:
        def listed(names: list[str]) -> None:
            self._bridge.in_thread(_lines, folder, names).then(keep, owner=self)

        def keep(lines: list[PathLine]) -> None:
            if workspace == self._workspace and folder in self._open:
                self._open[folder] = lines
                self._fill()

        def failed(error: TillerError) -> None:
            if workspace == self._workspace and folder:
                self._open.pop(folder, None)
                self._fill()
            if reports:
                self._bridge.error.emit(str(error))

        if workspace := self._workspace:
            ask = partial(self._bridge.call, self._bridge.host.files.folder)
            ask(workspace, folder).then(listed, failed, owner=self)

    def _fill(self) -> None:
        self.show_lines(list(self._below("")))
        self.mark(self._wanted)
        if self.current == self._wanted:
            self._wanted = ""

    def _below(self, folder: str) -> Iterator[PathLine]:
        for line in self._open[folder]:
            if line.path in self._open:
                yield line._replace(picture="chevron-down")
                yield from self._below(line.path)
            else:
                yield line


def _lines(folder: str, names: list[str]) -> list[PathLine]:
    depth = folder.count("/")
    return [
        PathLine(folder + name, name.rstrip("/"), depth, "chevron-right" if "/" in name else "file")
        for name in names
    ]
