"""What stands in the composer's place under an authored task, which takes no messages."""

from collections.abc import Callable

from tiller.model.task import Task
from tiller_app.window.composer.composer import Activity
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, row
from tiller_app.window.widgets.text import ElidedLabel

_WORDS = {
    "running": "The selector picks each step, and code checks the result.",
    "stopping": "Stopping…",
    "elsewhere": "Another Tiller is running this task.",
    "budget_exceeded": "To resume grants its steps, time and money again.",
    "execution_uncertain": "Check what became of the effect. You are asked when you resume.",
}


class RunBar(Card):
    def __init__(self, stop: Callable[[], None], resume: Callable[[], None]) -> None:
        super().__init__()
        self._words = ElidedLabel(role="muted")
        self._stop, self._resume = Button("Stop", stop), Button("Resume", resume, "primary")
        add(self.body, row(self._words, STRETCH, self._stop, self._resume))

    def show_task(self, task: Task, activity: Activity) -> None:
        state = task.status if activity == "idle" else activity
        self._words.setText(_WORDS.get(state, "It can go on from its last stored step."))
        self._stop.setVisible(activity == "running")
        self._resume.setVisible(activity == "idle")
        self.setVisible(state != "done")
