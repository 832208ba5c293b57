"""Each project's check, as the user confirmed it. Nothing in a repository can set one."""

from tiller.store.database import KeyValues


class StandingChecks:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    def get(self, project: str) -> str | None:
        """None until the user has answered; empty where they want no check."""
        return self._memos.get(f"check:{project}", str)

    def set(self, project: str, command: str) -> None:
        self._memos.put(f"check:{project}", command.strip())
