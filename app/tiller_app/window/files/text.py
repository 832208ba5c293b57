"""A file's text by lines. Only its line breaks are counted ahead, so any size opens at once."""

import re
from bisect import bisect_left
from itertools import accumulate

BLOCK = 4096  # characters
#: Workspaces: Matches that Find counts in one file. Type more to reach the rest.
MAX_MATCHES = 100_000
_SEARCHED_AT_ONCE = 1 << 17  # characters; a search lets no other thread run


class Text:
    def __init__(self, text: str) -> None:
        self.text = text
        counts = (text.count("\n", at, at + BLOCK) for at in range(0, len(text), BLOCK))
        self._breaks = list(accumulate(counts, initial=0))  # before each block
        self.line_count = self._breaks[-1] + (not text.endswith("\n"))

    def start_of(self, line: int) -> int:
        """Lines count from 0. One past the last starts at the text's end."""
        if not 0 < line <= self._breaks[-1]:
            return 0 if line <= 0 else len(self.text)
        block = bisect_left(self._breaks, line) - 1
        end = (block + 1) * BLOCK
        parts = self.text[block * BLOCK : end].split("\n", line - self._breaks[block])
        return min(end, len(self.text)) - len(parts[-1])

    def span_of(self, line: int) -> tuple[int, int]:
        """Without its line break."""
        end = self.start_of(line + 1)
        return self.start_of(line), end - (line < self._breaks[-1])

    def line_of(self, position: int) -> int:
        block = position // BLOCK
        line = self._breaks[block] + self.text.count("\n", block * BLOCK, position)
        return min(line, self.line_count - 1)

    def find(self, words: str) -> list[int]:
        """Where each match starts. Letter case counts only if there is a capital in the words."""
        pattern = re.compile(re.escape(words), re.IGNORECASE if words == words.lower() else 0)
        found: list[int] = []
        for at in range(0, len(self.text) if words else 0, _SEARCHED_AT_ONCE):
            start = max(at, found[-1] + len(words)) if found else at
            end = at + _SEARCHED_AT_ONCE + len(words) - 1
            found += [match.start() for match in pattern.finditer(self.text, start, end)]
            if len(found) >= MAX_MATCHES:
                break
        return found[:MAX_MATCHES]
