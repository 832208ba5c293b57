"""The folders whose own settings the user lets an agent load."""

from tiller.store.database import KeyValues

_KEY = "trusted-projects"


class Trust:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    def all(self) -> list[tuple[str, str]]:
        """Each folder with an agent's id."""
        return self._memos.get(_KEY, list[tuple[str, str]]) or []

    def add(self, workspace: str, agent: str) -> None:
        self._memos.put(_KEY, sorted({*self.all(), (workspace, agent)}))

    def revoke(self, workspace: str, agent: str) -> None:
        self._memos.put(_KEY, [each for each in self.all() if each != (workspace, agent)])
