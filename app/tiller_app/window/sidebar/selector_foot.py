"""How the selector stands: downloading, ready, paused or failed."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QProgressBar, QWidget

from tiller.base.formatting import clipped
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Role, tooltip

if TYPE_CHECKING:
    from tiller.model.selector import SelectorStatus
    from tiller_app.window.calls import SelectorState


class SelectorFoot(QWidget):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._state: SelectorState | None = None
        self._local: SelectorStatus | None = None
        self._dot = Label("●", "small")
        self._dot.setFixedWidth(12)
        self.words = ElidedLabel("Starting…", "small")
        self.detail = Label(role="small", wrap=True)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setAccessibleName("Download of the local selector")
        self.retry = Button("Retry", lambda: bridge.call(bridge.core.prepare_selector), "link")
        line = row(self._dot, self.words, self.retry, spacing=5)
        column(line, self.progress, self.detail, on=self, spacing=5, margins=(7, 4, 4, 4))
        for part in (self.progress, self.detail, self.retry):
            part.hide()
        bridge.selector_state.connect(self._heard_state)
        bridge.selector_status.connect(self._heard_local)
        bridge.problem_changed.connect(self._heard_problem)

    def _heard_problem(self, problem: str) -> None:
        if self._state is None:
            self.words.setText("Selector not started" if problem else "Starting…")

    def _heard_state(self, state: "SelectorState") -> None:
        if state.status.state == "loading" and self._local and self._local.state == "failed":
            self._local = None
        self._state = state
        self._show()

    def _heard_local(self, status: "SelectorStatus") -> None:
        self._local = status
        self._show()

    def _show(self) -> None:
        if not (state := self._state):
            return
        status = self._local if state.mode == "local" and self._local else state.status
        name = f"{state.mode.capitalize()} selector"
        dot: Role
        if state.mode == "normal":
            dot, words, detail = "small", "Normal mode: no selector", ""
        elif status.state == "failed":
            dot, words, detail = "bad", f"{name} failed", status.detail
        elif state.paused_seconds:
            dot, words = "warning", f"{name} paused"
            detail = f"It kept failing, so fallbacks decide for {state.paused_seconds} s more."
        elif status.state == "downloading":
            dot, words = "warning", "Downloading the selector"
            share = f"{status.done_bytes / 1e6:.0f} of {status.total_bytes / 1e6:.0f} MB"
            detail = f"{share}. Until then, tasks use your fallback."
            self.progress.setValue(100 * status.done_bytes // max(status.total_bytes, 1))
        elif status.state == "ready":
            dot, words, detail = "good", f"{name} ready", status.detail
        else:
            dot, words, detail = "warning", f"{name} starting…", ""
        self._dot.set_role(dot)
        self.words.setText(words)
        self.detail.setText(clipped(detail, 300))
        self.detail.setToolTip(tooltip(detail))
        self.detail.setVisible(bool(detail))
        self.progress.setVisible(status.state == "downloading")
        self.retry.setVisible(dot == "bad")
