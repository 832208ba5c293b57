"""Which of the names in the open task's text are files. The host is asked in the background."""

from functools import cache

from PySide6.QtCore import QObject, QTimer, Signal

MOST_KEPT = 20_000


class FileLinks(QObject):
    wanted = Signal(list)  # names to look for; answer with `learn`
    learned = Signal()  # a name has become a link, or is one no longer
    opened = Signal(object)  # a Mention

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[str, bool] = {}
        self._asked: set[str] = set()
        self._waiting: list[str] = []
        self._batch = QTimer(self, singleShot=True, interval=20)
        self._batch.timeout.connect(self._ask)

    def exists(self, name: str) -> bool:
        """False until it is known."""
        if name not in self._asked:
            self._asked.add(name)
            self._waiting.append(name)
            if not self._batch.isActive():
                self._batch.start()
        return self._known.get(name, False)

    def learn(self, found: dict[str, list[str]]) -> None:
        is_news = any(bool(paths) != self._known.get(name, False) for name, paths in found.items())
        self._known |= {name: bool(paths) for name, paths in found.items()}
        if is_news:
            self.learned.emit()

    def doubt(self, *, forget: bool = False) -> None:
        """Files may have come or gone, so the text in view asks again."""
        self._asked.clear()
        if forget or len(self._known) > MOST_KEPT:
            self._known.clear()
        self.learned.emit()

    def _ask(self) -> None:
        names, self._waiting = self._waiting, []
        self.wanted.emit(names)


@cache
def file_links() -> FileLinks:
    return FileLinks()
