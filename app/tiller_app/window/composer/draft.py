"""What is in the composer for each task, and for the next new one. It outlasts a restart."""

from msgspec import structs
from PySide6.QtCore import QObject, QTimer, Signal

from tiller.model.task import Message
from tiller_app.window.bridge import Bridge

SAVE_AFTER_MS = 600


class Draft(Message, eq=False):
    is_sending: bool = False  # it stays until the host has stored it

    @property
    def message(self) -> Message:
        message = Message(*structs.astuple(self)[:-1])
        message.attachments = list(self.attachments)
        return message

    def take_in(self, message: Message) -> None:
        """Before what is there already, so that neither is lost."""
        self.text = "\n\n".join(filter(None, [message.text, self.text]))
        self.attachments = [*message.attachments, *self.attachments]
        self.route, self.access = self.route or message.route, self.access or message.access
        self.collaborative |= message.collaborative
        self.plan |= message.plan

    def begin_edit(self, turn: int, message: Message) -> None:
        self.shelved = self.shelved or self.message
        self.text, self.attachments, self.replaces = message.text, message.attachments, turn
        self.collaborative, self.plan = message.collaborative, message.plan

    def clear(self) -> None:
        """What an edit has put aside comes back."""
        shelved = self.shelved or Message()
        self.text, self.attachments = shelved.text, shelved.attachments
        self.collaborative = shelved.collaborative  # a follow-up must not multiply the bill
        self.plan = shelved.plan
        self.replaces = self.shelved = self.shown = None


class Drafts(QObject):
    """By the task's id, which is "" for the next new task."""

    loaded = Signal(object)

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self._bridge = bridge
        self._drafts: dict[str, Draft] = {}
        self._saved: dict[str, Message] | None = None
        self._timer = QTimer(self, singleShot=True, interval=SAVE_AFTER_MS)
        self._timer.timeout.connect(self.save)
        bridge.call(bridge.host.follow_ups.drafts).then(self._load, self._go_without)

    def __getitem__(self, task: str) -> Draft:
        return self._drafts.setdefault(task, Draft())

    def __setitem__(self, task: str, draft: Draft) -> None:
        self._drafts[task] = draft
        self.save_soon()

    def forget(self, task: str) -> None:
        self._drafts.pop(task, None)

    def save_soon(self) -> None:
        self._timer.start()

    def save(self) -> None:
        if self._saved is None:  # or it would replace what is not read yet
            return
        for task, draft in self._drafts.items():
            if (message := draft.message) != self._saved.get(task, Message()):
                self._saved[task] = message
                self._bridge.call(self._bridge.host.follow_ups.keep_draft, task, message)

    def _load(self, saved: dict[str, Message]) -> None:
        self._saved = saved
        for task, message in saved.items():
            if (draft := self[task]).is_sending:
                self._drafts[task] = draft = Draft()
            draft.take_in(message)
            draft.replaces, draft.shelved = message.replaces, message.shelved
            self.loaded.emit(draft)
        self.save_soon()

    def _go_without(self, _error: object) -> None:
        """The banner already says what is wrong with the data folder or the settings."""
        self._saved = {}
