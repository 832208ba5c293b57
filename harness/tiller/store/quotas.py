"""Each agent's last report of its quota."""

from datetime import UTC, datetime

from tiller.model.quota import Quota, QuotaWindow
from tiller.store.database import KeyValues

_PREFIX = "quota/"


class Quotas:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    def get(self, agent: str) -> Quota | None:
        quota = self._memos.get(_PREFIX + agent, Quota)
        return quota.as_of(datetime.now(UTC)) if quota and quota.windows else None

    def all(self) -> list[Quota]:
        now = datetime.now(UTC)
        return [quota.as_of(now) for quota in self._memos.under(_PREFIX, Quota) if quota.windows]

    def keep(self, agent: str, windows: list[QuotaWindow]) -> None:
        """With no windows, what was known is forgotten."""
        if windows or self.get(agent):
            self._memos.put(_PREFIX + agent, Quota(agent, windows, datetime.now(UTC)))
