"""What output does to the screen, and what keys send."""

import random

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtGui import QKeyEvent

from tiller_app.window.terminal import keys
from tiller_app.window.terminal.emulator import Emulator
from tiller_app.window.terminal.keys import Key, Modifier
from tiller_app.window.terminal.screen import SCROLLBACK_LINES


def fed(text, lines=4, columns=10):
    emulator = Emulator(lambda _: None)
    emulator.screen.resize(lines, columns)
    for byte in text.encode():
        emulator.feed(bytes([byte]))
    return emulator.screen


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("a\x1b[?1049hvim\x1b[?1049lb", "ab"),
        ("a\x1bPzz\x1b\\\x1b[>4;2m\x1b[?4m\x1b[!p\x1b[2 q\x1b]52;c;aGk=\x07\x1b[=1ub", "ab"),
        ("⚠\ufe0f on", "⚠\ufe0f on"),
        ("123456789日本", "123456789日本"),
        ("\x1b(0lqk\x1b(Bq", "┌─┐q"),
        ("-\x1b[3b", "----"),
        ("a\r\nb\x1b[H\x1b[2M", ""),
        ("a\x1b7bc\x1b8X\x1b8Y", "aYc"),
        ("1\r\n2\r\n3\r\n4\r\n5\r\n6", "1\n2\n3\n4\n5\n6"),
    ],
)
def test_output(output, shown):
    assert fed(output).text() == shown


def test_colours():
    output = "\x1b[38;5;196ma\x1b[38;2;1;2;3mb\x1b[38:2::4:5:6mc\x1b[38;5;9md\x1b[0;2me"
    cells = fed(output).line(0).cells
    assert [cell.fg for cell in cells] == ["ff0000", "010203", "040506", "brightred", "default"]


def test_resizing_loses_no_text():
    text = "\n".join(f"{n} 日本語 and a line that wraps" for n in range(9)) + "\n$ ls"
    screen, chance = fed(text.replace("\n", "\r\n")), random.Random(1)
    for _ in range(60):
        screen.resize(chance.randint(2, 30), chance.randint(10, 50))
        assert screen.text() == text
    screen.draw("!")
    assert screen.text() == text + "!"


def test_any_output_is_survived_and_scrollback_is_bounded():
    emulator, chance = Emulator(lambda _: None), random.Random(2)
    parts = [*"\r\n\t\b\x07\x0e;?:0159 日\u0301\x9d", *["\x1b["] * 9, "\x1b", "\x1b[?1049h"]
    parts += ["\x1b[?1049l", "\x1b[?6h", "\x1b[2;5r", *map(chr, range(64, 127))]
    for _ in range(300):
        emulator.feed("".join(chance.choices(parts, k=100)).encode())
        emulator.screen.resize(chance.randint(2, 9), chance.randint(10, 20))
    emulator.feed(b"\x07\x1bc" + b"y\r\n" * (SCROLLBACK_LINES + 50))
    assert len(emulator.screen.history) == SCROLLBACK_LINES


@pytest.mark.parametrize(
    ("key", "held", "text", "sent"),
    [
        (Key.Key_C, Modifier.MetaModifier, "", "\x03"),
        (Key.Key_C, Modifier.ControlModifier, "c", ""),
        (Key.Key_L, Modifier.AltModifier, "@", "@"),
        (Key.Key_Left, Modifier.AltModifier | Modifier.KeypadModifier, "", "\x1bb"),
        (Key.Key_Up, Modifier.KeypadModifier, "", "\x1b[A"),
        (Key.Key_Backspace, Modifier.AltModifier, "", "\x1b\x7f"),
        (Key.Key_Escape, Modifier.NoModifier, "", "\x1b"),
    ],
)
def test_a_macs_keys(qapp, monkeypatch, key, held, text, sent):
    monkeypatch.setattr(keys, "IS_MAC", True)
    assert keys.sent_by(QKeyEvent(QEvent.Type.KeyPress, key, held, text)) == sent


def test_a_paste_cannot_end_its_bracket():
    assert keys.pasted("a\x1b[201~\r\nb", bracketed=True) == "\x1b[200~a[201~\rb\x1b[201~"
