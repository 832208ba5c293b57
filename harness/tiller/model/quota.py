"""How much of an agent's plan is used, as the agent last said."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from tiller.base.formatting import words_in


class QuotaWindow(Struct, kw_only=True, omit_defaults=True):
    label: str  # such as "5-hour" or "Opus weekly"
    used: float | None = None  # from 0 to 1, where the agent says
    resets: datetime | None = None
    seconds: float | None = None  # its length
    model: str | None = None  # it counts only the models with these words in their name
    paid: bool = False  # credits or extra usage, which are spent once the plan is

    @property
    def is_spent(self) -> bool:
        return self.used is not None and self.used >= 1

    def counts(self, model: str | None) -> bool:
        """Whether a turn on that model uses up this part of the plan."""
        return not self.paid and {*words_in(self.model or "")} <= {*words_in(model or "")}


class Quota(Struct):
    """Of the login that one agent uses."""

    agent: str
    windows: list[QuotaWindow]
    read: datetime  # work done elsewhere since then is not in it

    def as_of(self, now: datetime) -> "Quota":
        """A window whose reset has passed is unused again."""
        windows = [
            replace(each, used=0.0, resets=None) if each.resets and each.resets <= now else each
            for each in self.windows
        ]
        return replace(self, windows=windows)

    def tightest(self, model: str | None = None) -> QuotaWindow | None:
        """The fullest window that counts the model. Among equals, the one that resets last."""
        known = [each for each in self.windows if each.counts(model) and each.used is not None]
        return max(known, key=lambda each: (each.used, each.resets or self.read), default=None)

    def spent_until(self, model: str | None = None) -> datetime | None:
        """When the model can run again, if a window that counts it is full and has a reset."""
        window = self.tightest(model)
        return window.resets if window and window.is_spent else None
