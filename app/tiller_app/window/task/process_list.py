"""A task's background processes, above the composer."""

from PySide6.QtWidgets import QWidget

from tiller.model.events import BackgroundProcess
from tiller_app.window.bridge import Bridge
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, clear, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label

ROW_HEIGHT = 24
ROWS = 5  # the others move up as these end


class ProcessList(QWidget):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._task = ""
        self._shown: list[BackgroundProcess] = []
        self._card = Card()
        self._card.body.setContentsMargins(12, 7, 10, 5)
        self._card.body.setSpacing(0)
        column(self._card, on=self, margins=(0, 0, 0, 6))
        self.hide()
        bridge.memos_changed.connect(self._read)

    def show_task(self, task: str) -> None:
        if task != self._task:
            self._task = task
            self._show({})
            self._read()

    def _read(self) -> None:
        if self._task:
            self._bridge.call(self._bridge.host.processes.running).then(self._show, owner=self)

    def _show(self, by_task: dict[str, list[BackgroundProcess]]) -> None:
        if (processes := by_task.get(self._task, [])) == self._shown:
            return
        self._shown = processes
        more = f", with {len(processes) - ROWS} more" if len(processes) > ROWS else ""
        clear(self._card.body)
        heading = Label(f"Running in the background{more}", "small")
        add(self._card.body, heading, *map(self._line, processes[:ROWS]))
        self.setVisible(bool(processes))

    def _line(self, process: BackgroundProcess) -> QWidget:
        def stop() -> None:
            button.setText("Stopping…")
            button.setEnabled(False)
            self._bridge.call(self._bridge.host.processes.stop, process.id)

        command = visible(process.command[:1000])
        button = Button("Stop", stop, "link")
        button.setAccessibleName(f"Stop {command}")
        line = QWidget()
        line.setFixedHeight(ROW_HEIGHT)
        row(ElidedLabel(command), STRETCH, button, on=line)
        return line
