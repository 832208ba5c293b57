"""The last thing that an agent said, without its remarks between calls."""

from tiller.model.events import CheckRun, Event, Started, Text, ToolCall


class FinalAnswer:
    def __init__(self) -> None:
        self.words: list[str] = []  # since the last call
        self._earlier_words: list[str] = []
        self._calls: set[str] = set()

    @property
    def text(self) -> str:
        return "".join(self.words).strip() or "".join(self._earlier_words).strip()

    def note(self, event: Event) -> None:
        if isinstance(event, Text):
            self.words.append(event.text)
        elif isinstance(event, Started):  # another route answers from here on
            self.forget()
        elif isinstance(event, ToolCall | CheckRun) and event.id not in self._calls:
            self._calls.add(event.id)
            self._earlier_words, self.words = self.words or self._earlier_words, []

    def forget(self) -> None:
        self.words, self._earlier_words = [], []
