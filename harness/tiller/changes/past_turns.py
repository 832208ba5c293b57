"""A task's ended turns and its undos, read from the transcript."""

from tiller.base.formatting import first_few
from tiller.model.events import Event, Result, Undone
from tiller.store.database import KeyValues
from tiller.store.tasks import TaskStore

MAX_NAMED = 50  # files


class History:
    def __init__(self, tasks: TaskStore, task: str, earlier: "History | None" = None) -> None:
        """With the task's `earlier` history, only what has come since is read."""
        after, events = (earlier._position, earlier.events) if earlier else (0, [])
        new = list(tasks.events_of_type(task, "result", "undo", after=after))
        self._position: int = new[-1][0] if new else after
        self.events: list[Event] = events + [event for _, event in new]
        self.results = [event for event in self.events if isinstance(event, Result)]
        undos = [event for event in self.events if isinstance(event, Undone)]
        redone = {undo.of for undo in undos}
        self.in_force = [undo for undo in undos if undo.action != "redo" and undo.id not in redone]

    def undos_of(self, turn: int) -> list[Undone]:
        return [undo for undo in self.in_force if undo.action == "undo" and undo.turn == turn]

    @property
    def changing_turns(self) -> list[int]:
        """The turns that have checkpoints. Those that a fork inherited have none."""
        return [turn for turn, r in enumerate(self.results, 1) if r.changes and r.checkpoints]

    @property
    def next_to_undo(self) -> int | None:
        return next((t for t in reversed(self.changing_turns) if not self.undos_of(t)), None)

    def since(self, turn: int) -> list[Undone]:
        later = self.events[self.events.index(self.results[turn - 1]) :]
        return [event for event in later if isinstance(event, Undone)]


class UndoNote:
    """Tells the agent, at its next turn, of the undos since its last."""

    def __init__(self, tasks: TaskStore, memos: KeyValues, task: str) -> None:
        self._memos, self._key = memos, f"undo-told:{task}"
        self._events = list(
            tasks.events_of_type(task, "undo", after=memos.get(self._key, int) or 0)
        )

    def prepend_to(self, prompt: str) -> str:
        """Put the note before the prompt, unless that is a slash command, which must come first."""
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

    def mark_sent(self) -> None:
        if self._events:
            self._memos.put(self._key, self._events[-1][0])


def _sentence(undo: Undone) -> str:
    files = first_few(undo.paths, MAX_NAMED)
    if undo.action == "undo":
        return f"The user undid turn {undo.turn}: its changes were taken back in {files}."
    if undo.action == "revert":
        return f"The user reverted changes in {files}."
    return f"The user brought back the changes that had been taken back in {files}."
