"""What a key or a paste sends to a program, as in xterm and in a Mac's own terminal."""

import re
import sys

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent

Key, Modifier = Qt.Key, Qt.KeyboardModifier
IS_MAC = sys.platform == "darwin"

_CURSOR: dict[int, str] = {
    Key.Key_Up: "A",
    Key.Key_Down: "B",
    Key.Key_Right: "C",
    Key.Key_Left: "D",
    Key.Key_Home: "H",
    Key.Key_End: "F",
}
_FIRST_FUNCTIONS = {Key.Key_F1 + n: letter for n, letter in enumerate("PQRS")}
_NUMBERED: dict[int, int] = {
    Key.Key_Insert: 2,
    Key.Key_Delete: 3,
    Key.Key_PageUp: 5,
    Key.Key_PageDown: 6,
    **{Key.Key_F5 + n: code for n, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24))},
}
_PLAIN: dict[int, str] = {
    Key.Key_Return: "\r",
    Key.Key_Enter: "\r",
    Key.Key_Backspace: "\x7f",
    Key.Key_Tab: "\t",
    Key.Key_Backtab: "\x1b[Z",
    Key.Key_Escape: "\x1b",
}
_CONTROLS: dict[int, str] = {
    **{code: chr(code - 64) for code in range(ord("@"), ord("_") + 1)},
    **{ord(key): chr(code) for key, code in {" ": 0, "2": 0, "6": 30, "-": 31, "/": 31}.items()},
}
_MAC_COMMAND: dict[int, str] = {
    Key.Key_Left: "\x01",
    Key.Key_Right: "\x05",
    Key.Key_Backspace: "\x15",
}
_MAC_OPTION: dict[int, str] = {Key.Key_Left: "\x1bb", Key.Key_Right: "\x1bf"}


def sent_by(event: QKeyEvent, *, application_cursor: bool = False) -> str:
    """Empty for a key that is the window's."""
    key, held = event.key(), event.modifiers()
    shift, alt = bool(held & Modifier.ShiftModifier), bool(held & Modifier.AltModifier)
    control, command = bool(held & Modifier.ControlModifier), bool(held & Modifier.MetaModifier)
    if IS_MAC:  # Qt swaps the two there
        control, command = command, control
    if command:
        return _MAC_COMMAND.get(key, "") if IS_MAC else ""
    if not IS_MAC and control and (shift or alt) and Key.Key_A <= key <= Key.Key_Z:
        return ""
    if IS_MAC and alt and key in _MAC_OPTION:
        return _MAC_OPTION[key]
    code = 1 + shift + 2 * alt + 4 * control
    if letter := _CURSOR.get(key) or _FIRST_FUNCTIONS.get(key):
        if code > 1:
            return f"\x1b[1;{code}{letter}"
        return f"\x1bO{letter}" if application_cursor or key not in _CURSOR else f"\x1b[{letter}"
    if number := _NUMBERED.get(key):
        return f"\x1b[{number};{code}~" if code > 1 else f"\x1b[{number}~"
    if text := _PLAIN.get(key) or (control and _CONTROLS.get(key)):
        return "\x1b" * alt + text
    # Option types characters, such as @ and | on many keyboards.
    return "\x1b" * (alt and not IS_MAC) + event.text() if event.text() else ""


def pasted(text: str, *, bracketed: bool) -> str:
    """Without control characters, one of which could end the bracket and run what follows."""
    text = re.sub(r"[\x00-\x08\x0b-\x0c\x0e-\x1f\x7f-\x9f]", "", re.sub(r"\r?\n", "\r", text))
    return f"\x1b[200~{text}\x1b[201~" if bracketed and text else text
