"""pyte's screen, with what it lacks of xterm: scrollback, rewrapping and the alternate screen."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import pyte
from pyte import charsets, modes
from pyte.screens import Char, Margins
from wcwidth import wcwidth

#: Workspaces: Lines that a terminal keeps above its screen. Older ones are dropped.
SCROLLBACK_LINES = 10_000
BLANK = Char(" ")
_ALTERNATE = {47, 1047, 1049}
_WRAPS = -1  # a key in pyte's line, which is a dict by column
_MAX_MARKS = 16  # in one cell


class Line(NamedTuple):
    cells: tuple[Char, ...]  # a wide character is followed by an empty cell
    wraps: bool = False  # it goes on in the next line


@lru_cache(maxsize=8192)
def _cell(style: Char, text: str) -> Char:
    """Shared, so that the scrollback costs one pointer a cell."""
    return style._replace(data=text)


class Screen(pyte.Screen):
    """pyte has no faint text, so a cell's `blink` stands for that."""

    def __init__(self, columns: int, lines: int, answer: Callable[[str], object]) -> None:
        self.history: deque[Line] = deque(maxlen=SCROLLBACK_LINES)
        self.scrolled = 0  # lines that have ever left the top
        self._answer = answer
        self._main: tuple[list[Line], int, int] | None = None  # with its cursor, while covered
        self._last = " "
        super().__init__(columns, lines)

    @property
    def is_alternate(self) -> bool:
        return self._main is not None

    @property
    def first(self) -> int:
        """The number of the oldest line in reach. The screen's top line is number `scrolled`."""
        return self.scrolled - (0 if self.is_alternate else len(self.history))

    def has(self, private_mode: int) -> bool:
        return private_mode << 5 in self.mode

    def line(self, number: int) -> Line:
        if not self.first <= number < self.scrolled + self.lines:
            return Line(())
        y = number - self.scrolled
        return self.history[y] if y < 0 else self._frozen(y)

    def text(self, start: tuple[int, int] | None = None, end: tuple[int, int] | None = None) -> str:
        """Between two places, each a line's number and a column. Wrapped lines are joined."""
        start = max(start or (0, 0), (self.first, 0))
        end = end or (self.scrolled + self.lines - 1, self.columns)
        parts = []
        for number in range(start[0], end[0] + 1):
            cells, wraps = self.line(number)
            cut = slice(start[1] if number == start[0] else 0, end[1] if number == end[0] else None)
            text = "".join([cell.data for cell in cells[cut]])
            parts.append(text if wraps else text.rstrip(" ") + "\n")
        return "".join(parts).rstrip("\n")

    def reset(self) -> None:
        super().reset()
        self._main, self.g1_charset = None, charsets.LAT1_MAP

    def write_process_input(self, data: str) -> None:
        self._answer(data)

    def draw(self, data: str) -> None:
        """pyte's own drops the text after an emoji's modifier, and does not note a wrap."""
        cursor = self.cursor
        for char in data.translate(self.g1_charset if self.charset else self.g0_charset):
            width = 1 if " " <= char <= "~" else wcwidth(char)
            if width <= 0:
                if width == 0:
                    self._combine(char)
                continue
            if cursor.x + width > self.columns:
                if modes.DECAWM in self.mode:
                    self.buffer[cursor.y][_WRAPS] = BLANK
                    self.next_line()
                else:
                    cursor.x = self.columns - width
            if modes.IRM in self.mode:
                self.insert_characters(width)
            line = self.buffer[cursor.y]
            line[cursor.x] = _cell(cursor.attrs, char)
            if width == 2:
                line[cursor.x + 1] = _cell(cursor.attrs, "")
            cursor.x += width
            self._last = char

    def repeat(self, count: int = 1) -> None:
        self.draw(self._last * min(count or 1, self.columns))

    def next_line(self) -> None:
        self.carriage_return()
        self.index()

    def back_tab(self, count: int = 1) -> None:
        stops = [0, *sorted(stop for stop in self.tabstops if stop < self.cursor.x)]
        self.cursor.x = stops[-min(count or 1, len(stops))]

    def index(self) -> None:
        if self.cursor.y == self._region.bottom:
            self.scroll_up()
        else:
            self.cursor_down()

    def scroll_up(self, count: int = 1) -> None:
        top, bottom = self._region
        count = min(count or 1, bottom - top + 1)
        if top == 0 and self._main is None:
            self.history.extend(map(self._frozen, range(count)))
            self.scrolled += count
        self._shift(top, -count)

    def scroll_down(self, count: int = 1) -> None:
        self._shift(self._region.top, count or 1)

    def delete_lines(self, count: int | None = None) -> None:
        """pyte's own keeps a line if the one that should replace it is empty."""
        if self._region.top <= self.cursor.y <= self._region.bottom:
            self._shift(self.cursor.y, -(count or 1))
            self.carriage_return()

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        spans = {0: (self.cursor.x, self.columns), 1: (0, self.cursor.x + 1), 2: (0, self.columns)}
        self._erase(self.cursor.y, *spans.get(how, (0, 0)))

    def erase_characters(self, count: int | None = None) -> None:
        self._erase(self.cursor.y, self.cursor.x, self.cursor.x + (count or 1))

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        if how == 3:
            self.history.clear()
            return
        y = self.cursor.y
        for each in {0: range(y + 1, self.lines), 1: range(y)}.get(how, range(self.lines)):
            self._erase(each, 0, self.columns)
        self.erase_in_line(how)

    def save_cursor(self) -> None:
        self.savepoints.clear()  # pyte keeps a stack, and xterm one place
        super().save_cursor()

    def restore_cursor(self) -> None:
        kept = [each._replace(cursor=copy.copy(each.cursor)) for each in self.savepoints]
        is_hidden = self.cursor.hidden
        super().restore_cursor()
        self.savepoints, self.cursor.hidden = kept, is_hidden

    def set_mode(self, *numbers: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE & {*numbers} and not self._main:
            self._main = self._shown(), self.cursor.x, self.cursor.y
            self.buffer.clear()
        super().set_mode(*(n for n in numbers if n != 3), **kwargs)  # 3 would set the width

    def reset_mode(self, *numbers: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE & {*numbers} and self._main:
            main, self._main = self._main, None
            self._lay_out(*main)
        super().reset_mode(*(n for n in numbers if n != 3), **kwargs)

    def select_graphic_rendition(self, *attrs: int) -> None:
        rest, known = list(attrs), []
        while rest:
            number = rest.pop(0)
            if number in (38, 48, 58):
                count = 2 if rest[:1] == [5] else 4
                colour, rest = [min(each, 255) for each in rest[:count]], rest[count:]
                if number != 58 and colour[:1] == [5] and (index := colour[-1]) < 16:
                    known.append(number - 8 + index + (52 if index > 7 else 0))  # the theme's
                elif number != 58:  # an underline's colour
                    known += [number, *colour]
            else:
                known += {2: [5], 22: [22, 25], 5: [], 25: []}.get(number, [number])
        if known or not attrs:
            super().select_graphic_rendition(*known)

    def resize(self, lines: int | None = None, columns: int | None = None) -> None:
        shown, width = self._shown(), self.columns
        self.lines, self.columns, self.margins = lines or self.lines, columns or width, None
        self.tabstops = set(range(8, self.columns, 8))
        if self.columns != width:
            self.history = deque(_rewrapped(list(self.history), self.columns), SCROLLBACK_LINES)
        if self._main:  # its program draws it again
            self.ensure_hbounds()
            self.ensure_vbounds()
        else:
            self._lay_out(shown, self.cursor.x, self.cursor.y)

    @property
    def _region(self) -> Margins:
        return self.margins or Margins(0, self.lines - 1)

    def _combine(self, mark: str) -> None:
        line, x = self.buffer[self.cursor.y], self.cursor.x - 1
        x -= x > 0 and not line[x].data
        if x >= 0 and len(line[x].data) < _MAX_MARKS:
            line[x] = line[x]._replace(data=line[x].data + mark)

    def _shift(self, top: int, by: int) -> None:
        bottom, buffer = self._region.bottom, self.buffer
        moved = {y + by: buffer.pop(y) for y in range(top, bottom + 1) if y in buffer}
        buffer.update({y: line for y, line in moved.items() if top <= y <= bottom})

    def _erase(self, y: int, start: int, end: int) -> None:
        line, columns = self.buffer[y], range(start, min(end, self.columns))
        if (colour := self.cursor.attrs.bg) != "default":
            line.update(dict.fromkeys(columns, Char(" ", bg=colour)))
        else:
            for x in line.keys() & columns:
                del line[x]
        if start < self.columns <= end:
            line.pop(_WRAPS, None)

    def _frozen(self, y: int) -> Line:
        line = self.buffer[y]
        width = min(max(line, default=-1) + 1, self.columns)
        return Line(tuple(map(line.__getitem__, range(width))), _WRAPS in line)

    def _shown(self) -> list[Line]:
        return [self._frozen(y) for y in range(self.lines)]

    def _lay_out(self, shown: list[Line], x: int, y: int) -> None:
        """Fit lines of any width to the screen, with the cursor on the character that it was on."""
        while len(shown) > y + 1 and not shown[-1].cells:
            shown.pop()
        before = Line((*shown[y].cells, *[BLANK] * x)[:x], wraps=True)
        above = list(_rewrapped([*shown[:y], before], self.columns))
        x, y = len(above[-1].cells), len(above) - 1
        shown = list(_rewrapped(shown, self.columns))
        gone = min(max(len(shown), y + 1) - self.lines, y)
        if gone > 0:
            self.history.extend(shown[:gone])
            shown = shown[gone:]
        else:
            gone = -min(-gone, len(self.history))
            shown[:0] = reversed([self.history.pop() for _ in range(-gone)])
        self.scrolled += gone
        self.buffer.clear()
        for number, (cells, wraps) in enumerate(shown[: self.lines]):
            self.buffer[number].update(enumerate(cells))
            if wraps:
                self.buffer[number][_WRAPS] = BLANK
        self.cursor.x, self.cursor.y = x, y - gone


def _rewrapped(lines: list[Line], columns: int) -> Iterator[Line]:
    cells: list[Char] = []
    for number, line in enumerate(lines, 1):
        if not (cells or line.wraps) and len(line.cells) <= columns:
            yield line
            continue
        cells += line.cells
        if line.wraps and number < len(lines):
            continue
        while not line.wraps and cells and cells[-1] == BLANK:
            cells.pop()
        start = 0
        while len(cells) - start > columns:
            end = start + columns - (not cells[start + columns].data)
            yield Line(tuple(cells[start:end]), True)
            start = end
        yield Line(tuple(cells[start:]), line.wraps)
        cells = []
