"""What the agent must hear at its next turn: its picture of the files is out of date."""

from tiller.events import Undone
from tiller.phrases import first_few
from tiller.store.database import KeyValues
from tiller.store.tasks import TaskStore

MAX_NAMED = 50  # files


class Untold:
    def __init__(self, tasks: TaskStore, memos: KeyValues, task: str) -> None:
        self._memos, self._key = memos, f"undo-told:{task}"
        self._events = list(
            tasks.events_of_type(task, "undo", after=memos.get(self._key, int) or 0)
        )

    def before(self, prompt: str) -> str:
        """An agent's own command must come first and alone, so the news then waits."""
        if prompt.startswith("/"):
            self._events = []
        undos = [event for _, event in self._events if isinstance(event, Undone)]
        ids, redone = {undo.id for undo in undos}, {undo.of for undo in undos}
        undos = [undo for undo in undos if undo.id not in redone and undo.of not in ids]
        news = [line for undo in undos for line in (_sentence(undo), undo.git_note) if line]
        if not news:
            return prompt
        advice = "Read those files again before you edit them. Redo nothing unless asked to."
        return "\n".join(["<host_note>", *news, advice, "</host_note>", "", prompt])

    def mark_told(self) -> None:
        if self._events:
            self._memos.put(self._key, self._events[-1][0])


def _sentence(undo: Undone) -> str:
    files = first_few(undo.paths, MAX_NAMED)
    if undo.action == "undo":
        return f"The user undid turn {undo.turn}: its changes were taken back in {files}."
    if undo.action == "revert":
        return f"The user reverted changes in {files}."
    return f"The user brought back the changes that had been taken back in {files}."
