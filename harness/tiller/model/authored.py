"""The parts of `tiller.contracts.api` that the browser and diagnosis packages use too."""

from typing import Literal

from msgspec import Struct

StopStatus = Literal["unresolved", "needs_review", "blocked", "stale", "budget_exceeded", "failed"]


class Evidence(Struct, frozen=True):
    id: str  # e1, e2…
    source: str
    text: str


FIX_FILE = ".fix.json"  # in a run's folder


class Fix(Struct):
    """What a run offers to hand to an agent."""

    prompt: str
    workspace: str


class Stop(Exception):
    """Raise it anywhere to end the run. `reason` is a short name, such as `cursor_loop`."""

    def __init__(self, status: StopStatus, reason: str, detail: str = "") -> None:
        super().__init__(status, reason, detail)
        self.status, self.reason, self.detail = status, reason, detail
