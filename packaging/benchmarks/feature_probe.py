"""The scenes of features.py, in the real window. Each is timed from the user's act."""

import json
import os
import time
from pathlib import Path

from feature_table import IDLE, team_prompt
from PySide6.QtCore import QMimeData, QUrl
from window_probe import Probe, Scene, play

from tiller_app.window.review.dialogs import UndoDialog

SIZE = int(os.environ["SIZE"])
ACT, _, PROMPT = os.environ["ACT"].partition(":")


class Features(Probe):
    def timed(self) -> Scene:
        self.page, ready = self.window.page, []
        self.window.bridge.selector_state.connect(lambda now: ready.append(now.status.state))
        if ACT == "listing":  # the tasks are read as the window opens
            self._start()
        else:
            yield lambda: "ready" in ready
            yield from self._settle(0.1)
            self._start()
        yield from getattr(self, ACT)()
        self.window.repaint()
        self.figures["seconds"] = time.perf_counter() - self._began

    def turn(self) -> Scene:
        yield from self._turn(PROMPT.format(SIZE))

    def team(self) -> Scene:
        yield from self._turn(team_prompt(SIZE))

    def history(self) -> Scene:
        self.window.open_task("t0")
        turns = self.page.task.turns
        yield lambda: len(self.page.conversation.chat.transcript.results) == turns

    def handover(self) -> Scene:
        yield from self.history()
        self._start()
        yield from self._turn("Go on")

    def fork(self) -> Scene:
        yield from self.history()
        self._start()
        self.window.run("fork")
        yield lambda: self.page.task.id != "t0" and self._shows_the_end()

    def listing(self) -> Scene:
        yield lambda: len(self.window.index.tasks) == SIZE

    def search(self) -> Scene:
        self.window.sidebar.search.setText("parser")
        yield lambda: self.window.sidebar.search.snippets

    def undo(self) -> Scene:
        yield from self.history()
        changes = self.page.conversation.pane.changes
        yield lambda: len(changes.list.files) == SIZE and changes.can_undo
        changes.undo()
        yield (go := self.window.findChild(UndoDialog).go).isEnabled
        go.click()
        yield lambda: self.page.conversation.chat.transcript.undos

    def receipts(self) -> Scene:
        self.window.run("decisions")
        self.window.decisions.view.choose("receipt")
        yield lambda: self.window.decisions.table.ids
        self.window.decisions.export.save("csv", file := Path("../receipts.csv").resolve())
        yield file.exists

    def skills(self) -> Scene:
        self.page.composer.box.insertPlainText("/skill-1")
        yield self.page.composer.completer.list.count

    def authored(self) -> Scene:
        inputs, goal = json.dumps({"steps": SIZE, "options": 5}), "Read each page"
        bridge = self.window.bridge
        bridge.call(bridge.core.create_run, IDLE, Path.cwd(), goal, inputs).then(
            lambda run: self.page.begin_run(*run)
        )
        yield lambda: self.page.task and self.page.conversation.chat.transcript.results
        assert self.page.conversation.chat.transcript.results[0].steps == SIZE

    def attachment(self) -> Scene:
        (dropped := QMimeData()).setUrls([QUrl.fromLocalFile(Path("../notes.md").resolve())])
        self.page.composer.files.add(dropped)
        yield lambda: self.page.composer.draft.attachments
        yield from self._turn("Sum it up")

    def _start(self) -> None:
        self._began = time.perf_counter()
        self._forget_stalls()


if __name__ == "__main__":
    play(Features)
