"""Types four prompts into the real window, and prints when Enter went down for each."""

import os

from PySide6.QtCore import Qt
from window_probe import Probe, Scene, play

PROMPT = "Explain what the modules under src are for"
KEY_SECONDS = float(os.environ.get("KEY_SECONDS", "0.12"))  # 100 words a minute


class Typist(Probe):
    def turns(self) -> Scene:
        page, bridge = self.window.page, self.window.bridge
        yield from self._settle()
        yield from self._send(0, KEY_SECONDS)
        assert page.task
        ended: list[None] = []
        bridge.call(bridge.host.turns.end_idle_session, page.task.id).then(ended.append)
        yield lambda: ended
        yield from self._send(1, KEY_SECONDS)
        page.show_new_task(page.workspace)
        yield from self._send(2, 0)
        page.show_new_task(page.workspace)
        page.start.worktree.box.setChecked(True)
        yield from self._send(3, KEY_SECONDS)

    def _send(self, number: int, key_seconds: float) -> Scene:
        for letter in PROMPT if key_seconds else "":
            self._press(Qt.Key.Key_A, letter)
            yield from self._pause(key_seconds)
        self.figures[str(number)] = yield from self._turn(PROMPT)


if __name__ == "__main__":
    play(Typist)
