"""Syntax colours for a file's lines, worked out on a thread as they come into view."""

from functools import partial

from PySide6.QtWidgets import QAbstractScrollArea

from tiller_app.window.bridge import Bridge
from tiller_app.window.files.text import Text
from tiller_app.window.rows.documents import coloured_runs, language_of, lexer_of

WHOLE_UP_TO = 150_000  # characters. A larger file is read in parts, which may cut a long string
PART_LINES = 200
LONGEST_LINE = 2_000  # characters; a longer one has no colours

Run = tuple[int, int, str]  # from and up to within a line, and the name of a colour


class Colouring:
    def __init__(self, bridge: Bridge, path: str, text: Text, view: QAbstractScrollArea) -> None:
        self._bridge, self._path, self._text, self._view = bridge, path, text, view
        self._lines = text.line_count if len(text.text) <= WHOLE_UP_TO else PART_LINES
        self._parts: dict[int, list[list[Run]]] = {}
        self._is_busy = False

    def of(self, line: int) -> list[Run]:
        """Nothing until they are ready."""
        part, index = divmod(line, self._lines)
        if part in self._parts:
            return self._parts[part][index]
        if not self._is_busy:  # so that a quick scroll leaves no queue behind
            self._is_busy = True
            self._bridge.in_thread(self._read, part).then(
                partial(self._keep, part), owner=self._view
            )
        return []

    def _keep(self, part: int, runs: list[list[Run]]) -> None:
        self._parts[part], self._is_busy = runs, False
        self._view.viewport().update()

    def _read(self, part: int) -> list[list[Run]]:
        start, end = (self._text.start_of(at * self._lines) for at in (part, part + 1))
        lines = self._text.text[start:end].replace("\r", " ").split("\n")
        code = "\n".join(line if len(line) <= LONGEST_LINE else "" for line in lines)
        runs: list[list[Run]] = [[]]
        at = 0
        for words, color in coloured_runs(code, lexer_of(language_of(self._path))):
            for index, piece in enumerate(words.split("\n")):
                if index:
                    runs.append([])
                    at = 0
                if piece and color != "text":
                    runs[-1].append((at, at + len(piece), color))
                at += len(piece)
        return runs
