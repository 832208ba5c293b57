"""How a turn is run, as far as the user has said. Every turn loads this, so it stays light."""

import re
from typing import Literal

from msgspec import Struct

from tiller.errors import UsageError
from tiller.turn.prompts import SlashCommand, command_name

Kind = Literal["single", "team", "multitask", "verification"]

#: Prompts: Lanes that one prompt can start.
MAX_LANES = 12
SIMPLE_WORDS = 25  # a shorter prompt is never weighed for more than one agent
MULTITASK = SlashCommand("multitask", "Split the prompt into N parallel lanes", "N PROMPT")
_SEATS = re.compile(r"agent|reviewer|\blane|\ba team", re.IGNORECASE)


class Strategy(Struct):
    request: str  # the prompt, without Tiller's own command
    kind: Kind = "single"
    lanes: int | None = None

    @property
    def has_lanes(self) -> bool:
        return self.kind in ("team", "multitask")

    @property
    def is_simple(self) -> bool:
        is_short = len(self.request.split(maxsplit=SIMPLE_WORDS)) < SIMPLE_WORDS
        return is_short or command_name(self.request) is not None

    @property
    def may_name_seats(self) -> bool:
        return bool(_SEATS.search(self.request)) and command_name(self.request) is None

    def may_be_promoted(self, *, is_fresh: bool) -> bool:
        return self.may_name_seats or (is_fresh and not self.is_simple)


def requested(prompt: str, collaborative: bool = False) -> Strategy:
    """Raises UsageError for a `/multitask` that cannot be carried out."""
    if (command_name(prompt.lstrip()) or "").lower() != MULTITASK.name:
        return Strategy(prompt, "team" if collaborative else "single")
    _, count, request = [*prompt.split(maxsplit=2), "", ""][:3]
    example = "as in `/multitask 3 Review this change`"
    if not (re.fullmatch(r"[0-9]{1,4}:?", count) and 0 < int(count.rstrip(":")) <= MAX_LANES):
        raise UsageError(f"/multitask takes a number of lanes from 1 to {MAX_LANES}, {example}.")
    if not request:
        raise UsageError(f"Say what the lanes should do, {example}.")
    return Strategy(request, "team" if collaborative else "multitask", int(count.rstrip(":")))
