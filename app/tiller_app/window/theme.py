"""Light and dark: the colours, the fonts and the stylesheet made from them."""

from functools import cache
from string import Template
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QPalette
from PySide6.QtWidgets import QApplication

from tiller_resources import FOLDER

Tone = Literal["neutral", "accent", "good", "warning", "bad"]

SMALLEST, LARGEST = 80, 200


class Colors(NamedTuple):
    """Each tone is a colour for text, with a `_soft` one to go behind it."""

    name: str
    base: str
    side: str
    raised: str
    code: str
    border: str
    outline: str
    text: str
    muted: str
    faint: str
    hover: str
    selected: str
    selection: str
    on_accent: str
    neutral: str
    neutral_soft: str
    accent: str
    accent_soft: str
    good: str
    good_soft: str
    warning: str
    warning_soft: str
    bad: str
    bad_soft: str
    attention: str
    attention_border: str
    attention_dot: str
    keyword: str
    string: str
    number: str
    function: str


@cache
def _load(name: str) -> Colors:
    lines = (FOLDER / "styles" / f"{name}.colors").read_text(encoding="utf-8").splitlines()
    return Colors(name, **dict(line.split() for line in lines))


class Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colors = _load("light")
        self.zoom = 100  # of the chat and the prompt, in percent
        self._is_applied = False
        self._choice = "system"
        QApplication.styleHints().colorSchemeChanged.connect(self._apply)

    def choose(self, choice: str) -> None:
        """`light`, `dark`, or else the system's."""
        if choice != self._choice:
            self._choice = choice
            schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
            # So that the title bar and the system's dialogs follow.
            QApplication.styleHints().setColorScheme(schemes.get(choice, Qt.ColorScheme.Unknown))
        self._apply()

    def set_zoom(self, percent: int) -> None:
        if (percent := max(SMALLEST, min(percent, LARGEST))) != self.zoom:
            self.zoom = percent
            self.changed.emit()

    def _apply(self) -> None:
        is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        system = "dark" if is_dark else "light"
        wanted = _load(self._choice if self._choice in ("light", "dark") else system)
        if self._is_applied and wanted is self.colors:
            return
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        if not self._is_applied:
            app.setStyle("Fusion")
            app.setFont(font())
        self.colors, self._is_applied = wanted, True
        app.setPalette(_palette(wanted))
        sheet = Template((FOLDER / "styles/window.qss").read_text(encoding="utf-8"))
        icons = (FOLDER / "icons").as_posix()
        app.setStyleSheet(sheet.substitute(wanted._asdict(), mono=mono_family(), icons=icons))
        self.changed.emit()


@cache
def theme() -> Theme:
    return Theme()


def colors() -> Colors:
    """Ask each time that you paint: the theme changes while the window is open."""
    return theme().colors


def tone_colors(tone: Tone) -> tuple[QColor, QColor]:
    """For the text, and for behind it."""
    return QColor(getattr(colors(), tone)), QColor(getattr(colors(), f"{tone}_soft"))


def zoomed(pixels: int) -> int:
    return round(pixels * theme().zoom / 100)


def font(size: int = 13, *, bold: bool = False, mono: bool = False) -> QFont:
    made = QFont(mono_family() if mono else _text_family())
    made.setPixelSize(size)
    made.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    if mono:  # code is shown as it is written
        made.setFeature(QFont.Tag("calt"), 0)
    return made


@cache
def mono_family() -> str:
    return _family("JetBrains Mono", QFontDatabase.SystemFont.FixedFont)


@cache
def _text_family() -> str:
    return _family("Inter", QFontDatabase.SystemFont.GeneralFont)


def _family(liked: str, system: QFontDatabase.SystemFont) -> str:
    """A Mac always gets its own."""
    is_used = QApplication.platformName() != "cocoa" and liked in QFontDatabase.families()
    return liked if is_used else QFontDatabase.systemFont(system).family()


def _palette(c: Colors) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(c.raised), QColor(c.base))
    for color, roles in (
        (c.base, [role.Window, role.Base]),
        (c.code, [role.AlternateBase]),
        (c.raised, [role.Button, role.ToolTipBase]),
        (c.text, [role.WindowText, role.Text, role.ButtonText, role.ToolTipText]),
        (c.text, [role.HighlightedText]),
        (c.selection, [role.Highlight]),
        (c.muted, [role.PlaceholderText]),
        (c.accent, [role.Link, role.LinkVisited, role.Accent]),
    ):
        for each in roles:
            palette.setColor(each, QColor(color))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(c.faint))
    return palette
