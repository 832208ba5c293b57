"""Turns a program's output into a screen. pyte gets only the sequences that it can read."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress

import pyte

from tiller_app.window.terminal.screen import Screen
from tiller_app.window.theme import colors

_SEQUENCE = re.compile(
    r"(\x1b(?:\[[0-?]*[ -/]*[@-~]|[]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]+[0-~]|[0-OQ-WYZ\\`-~]))"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z")
_FOR_PYTE = re.compile(r"\x1b(?:\[\??[0-9;]{0,200}[@-~]|[()#].|[78DEHMc])")
_NO_TEXT = re.compile(r"[\x1b\x80-\x9f]")
_MAX_HELD = 4096  # a longer sequence is a picture or a clipboard, and neither is taken


class _Stream(pyte.Stream):
    escape = pyte.Stream.escape | {"E": "next_line"}
    csi = pyte.Stream.csi | {
        "S": "scroll_up",
        "T": "scroll_down",
        "Z": "back_tab",
        "`": "cursor_to_column",
        "b": "repeat",
    }


class Emulator:
    def __init__(self, answer: Callable[[str], object]) -> None:
        """`answer` takes the replies to a program's queries."""
        self.screen = Screen(80, 24, answer)
        self._answer = answer
        self._stream = _Stream(self.screen)
        self._stream.use_utf8 = False  # or it ignores the line-drawing set
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, output: bytes) -> None:
        text, self._held = self._held + self._decoder.decode(output), ""
        if rest := _UNFINISHED.search(text):
            text, held = text[: rest.start()], rest[0]
            self._held = held if len(held) < _MAX_HELD else held[:2] + held[-1]
        for index, part in enumerate(_SEQUENCE.split(text)):
            if index % 2:
                self._obey(part)
            elif part:
                self._stream.feed(_NO_TEXT.sub("", part))

    def _obey(self, sequence: str) -> None:
        if ":" in sequence and sequence[1] == "[" and sequence[-1] == "m":
            sequence = re.sub(r"(?<=[\[;])4:(\d)", lambda m: "24" if m[1] == "0" else "4", sequence)
            sequence = sequence.replace("::", ":").replace(":", ";")
        sequence = {"\x1b[s": "\x1b7", "\x1b[u": "\x1b8"}.get(sequence, sequence)
        if _FOR_PYTE.fullmatch(sequence):
            # pyte raises these at parameters that it does not expect.
            with suppress(TypeError, AssertionError):
                self._stream.feed(sequence)
        elif query := re.match(r"\x1b](1[01]);\?", sequence):  # is it light or dark?
            colour = colors().text if query[1] == "10" else colors().base
            red, green, blue = (colour[at : at + 2] * 2 for at in (1, 3, 5))
            self._answer(f"\x1b]{query[1]};rgb:{red}/{green}/{blue}\x1b\\")
