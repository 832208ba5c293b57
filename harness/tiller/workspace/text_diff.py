"""difflib with a bound on its work, which is cubic at worst."""

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import takewhile

CONTEXT = 3  # lines
_STEPS_AN_ITEM = 200
_MOST_STEPS = 3_000_000


class Matcher(SequenceMatcher[str]):
    """Once its steps are spent, what is not aligned yet counts as replaced."""

    def __init__(self, old: Sequence[str], new: Sequence[str], *, autojunk: bool = True) -> None:
        super().__init__(None, old, new, autojunk)
        places: dict[str, list[int]] = vars(self)["b2j"]
        self._steps = [1 + len(places.get(item, ())) for item in old]
        self._left = min(_MOST_STEPS, _STEPS_AN_ITEM * (len(old) + len(new)))

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        if self._left >= 0:
            self._left -= sum(self._steps[alo:ahi])
        if self._left < 0:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines both start with, and how many of the rest both end with."""
    head = _common(old, new)
    return head, _common(old[head:][::-1], new[head:][::-1])


def unified(path: str, old: list[str], new: list[str]) -> Iterator[str]:
    """The lines of a unified diff."""
    # difflib overlooks lines that repeat often, so it gets only the part that differs.
    start, spare = (max(0, count - CONTEXT) for count in common_ends(old, new))
    old, new = old[start : len(old) - spare], new[start : len(new) - spare]
    for number, group in enumerate(Matcher(old, new).get_grouped_opcodes(CONTEXT)):
        if not number:
            yield from (f"--- {path}", f"+++ {path}")
        (_, i, _, k, _), (_, _, j, _, m) = group[0], group[-1]
        yield f"@@ -{_range(start + i, j - i)} +{_range(start + k, m - k)} @@"
        for tag, i, j, k, m in group:
            sign = " " if tag == "equal" else "-"
            yield from (sign + line for line in old[i:j])
            if tag != "equal":
                yield from ("+" + line for line in new[k:m])


def _range(start: int, length: int) -> str:
    """Lines count from 1, and an empty range names the line before it."""
    return f"{start + 1 if length else start},{length}"


def _common(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))
