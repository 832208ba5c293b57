"""An agent's own record of a conversation, which its terminal and Tiller can both continue."""

import zlib
from collections.abc import Sequence

from msgspec import Struct

from tiller.model.events import Event

_MARKED = 200  # characters


class OwnSession(Struct, kw_only=True):
    session: str
    agent: str
    label: str  # the agent's name
    title: str
    updated: str
    cwd: str
    task: str | None = None  # that continues it


class PastTurn(Struct):
    prompt: str
    events: list[Event] = []


class Replay(Struct):
    turns: list[PastTurn]
    route: str  # the agent, and the session's model if that is not the agent's default


class Mark(Struct, array_like=True):
    """Recognises a prompt in a replay, where an agent may have added to its end."""

    length: int
    checksum: int
    events: int | None = None  # that followed it, if it was read from a replay

    @classmethod
    def of(cls, prompt: str, events: int | None = None) -> "Mark":
        start = _start(prompt, _MARKED)
        return cls(len(start), zlib.crc32(start.encode(errors="replace")), events)

    def fits(self, prompt: str) -> bool:
        return zlib.crc32(_start(prompt, self.length).encode(errors="replace")) == self.checksum


def unseen(turns: Sequence[PastTurn], marks: Sequence[Mark]) -> list[PastTurn]:
    """What follows the last marked turn. A compaction may have dropped any of the marked ones."""
    first, next_mark = 0, 0
    for number, turn in enumerate(turns):
        later = range(next_mark, len(marks))
        if (found := next((i for i in later if marks[i].fits(turn.prompt)), None)) is not None:
            first, next_mark = number + 1, found + 1
    new = list(turns[first:])
    if first and (seen := marks[next_mark - 1].events) is not None:
        last = turns[first - 1]  # it may have been read while the agent was still at work
        new[:0] = [PastTurn(last.prompt, last.events[seen:])] if last.events[seen:] else []
    return new


def _start(prompt: str, length: int) -> str:
    return "".join(prompt[: 10 * _MARKED].split())[:length]
