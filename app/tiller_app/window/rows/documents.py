"""Turns a piece of text into a Qt document, with syntax colours for code."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import groupby
from pathlib import PurePath

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
from pygments.util import ClassNotFound
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import (
    QColor,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextLayout,
    QTextOption,
)

from tiller_app.window.rows import mentions
from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.markdown import to_html
from tiller_app.window.theme import Colors, colors, font, mono_family, zoomed

# Characters that would hide or reorder what stands beside them.
HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufdd0\ufdd1\ufeff]"
)
_COLORS = {  # the names are the theme's
    token.Comment: "muted",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "number",
    token.Name.Function: "function",
    token.Name.Class: "function",
    token.Name.Decorator: "function",
    token.Name.Tag: "function",
    token.Name.Builtin: "accent",
    token.Name.Attribute: "accent",
    token.Generic.Inserted: "good",
    token.Generic.Deleted: "bad",
    token.Generic.Heading: "function",
    token.Generic.Subheading: "muted",
}


def visible(text: str) -> str:
    return HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def units(text: str) -> int:
    """Its length as Qt counts, in UTF-16."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def text_range(
    start: int, end: int, *, ink: QColor | None = None, paper: QColor | None = None
) -> QTextLayout.FormatRange:
    made, style = QTextLayout.FormatRange(), QTextCharFormat()
    if ink:
        style.setForeground(ink)
    if paper:
        style.setBackground(paper)
    made.start, made.length, made.format = start, end - start, style
    return made


def language_of(path: str) -> str:
    """Slow at first, so not for Qt's thread."""
    file = PurePath(path)
    return _language(file.name if file.suffix in ("", ".txt") else f"a{file.suffix}")


@cache
def _language(name: str) -> str:
    lexer = find_lexer_class_for_filename(name)
    return lexer.aliases[0] if lexer and lexer.aliases else ""


def document_of(piece: Piece) -> QTextDocument:
    document = QTextDocument()
    document.setUndoRedoEnabled(False)
    document.setDocumentMargin(0)
    is_words = piece.style in ("prose", "prompt")
    code_size = 12 if piece.style == "diff" else zoomed(12)  # its gutter has a fixed size
    document.setDefaultFont(font(zoomed(13)) if is_words else font(code_size, mono=True))
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    option.setTabStopDistance(29)
    document.setDefaultTextOption(option)
    if piece.style == "prose":
        document.setIndentWidth(zoomed(22))
        document.setDefaultStyleSheet(_sheet(colors(), code_size))
        document.setHtml(to_html(piece.text, file_links().exists, highlighter().runs))
        return document
    cursor = QTextCursor(document)
    block = cursor.blockFormat()
    block.setLineHeight(3, block.LineHeightTypes.LineDistanceHeight.value)
    cursor.setBlockFormat(block)
    text = visible(piece.text).removesuffix("\n")
    cursor.beginEditBlock()
    for run, color in highlighter().runs(text, piece.language):
        cursor.insertText(run, _format(getattr(colors(), color)))
    if piece.style == "plain":
        _link_files(cursor, text)
    elif piece.style == "prompt":
        _set_code_apart(cursor, text)
    cursor.endEditBlock()
    return document


def _set_code_apart(cursor: QTextCursor, text: str) -> None:
    """A prompt stays as it was typed, so the backticks stay too."""
    code = QTextCharFormat()
    code.setFont(font(zoomed(12), mono=True))
    for found in re.finditer(r"`[^`\n]+`", text):
        cursor.setPosition(units(text[: found.start()]))
        cursor.setPosition(units(text[: found.end()]), QTextCursor.MoveMode.KeepAnchor)
        cursor.mergeCharFormat(code)


def _link_files(cursor: QTextCursor, text: str) -> None:
    for start, end, mention in mentions.in_text(text, file_links().exists):
        link = QTextCharFormat(_format(colors().accent))
        link.setAnchor(True)
        link.setAnchorHref(mention.link)
        cursor.setPosition(units(text[:start]))
        cursor.setPosition(units(text[:end]), QTextCursor.MoveMode.KeepAnchor)
        cursor.mergeCharFormat(link)


@cache
def _format(color: str) -> QTextCharFormat:
    made = QTextCharFormat()
    made.setForeground(QColor(color))
    return made


@cache
def _sheet(c: Colors, code_size: int) -> str:
    inks = (f"span.{ink} {{ color: {getattr(c, ink)}; }}" for ink in set(_COLORS.values()))
    return f"""
        {" ".join(inks)}
        p, li {{ line-height: 4px; -qt-line-height-type: line-distance; }}
        p, ul, ol {{ margin-top: 8px; margin-bottom: 0; }}
        li {{ margin-top: 2px; }}
        h1, h2, h3, h4, h5, h6 {{ margin-top: 14px; margin-bottom: 0; font-weight: 600; }}
        h1 {{ font-size: x-large; }}
        h2, h3 {{ font-size: large; }}
        h4, h5, h6 {{ font-size: medium; }}
        strong, th {{ font-weight: 600; }}
        code, pre {{ font-family: "{mono_family()}"; font-size: {code_size}px; }}
        code {{ background-color: {c.neutral_soft}; }}
        pre {{ white-space: pre-wrap; margin: 0; }}
        a.link {{ color: {c.accent}; text-decoration: underline; }}
        a.file {{ color: {c.accent}; text-decoration: none; }}
        blockquote {{ color: {c.muted}; margin-left: 16px; margin-right: 0; }}
        table {{ margin-top: 8px; }}
        table.grid {{ border-collapse: collapse; }}
        th, td {{ padding: 5px 10px; border: 1px solid {c.border}; }}
        th {{ background-color: {c.code}; }}
        td.code {{ background-color: {c.code}; padding: 8px 12px; border: none; }}
    """


class Highlighter(QObject):
    """Loads lexers on a thread, since one takes longer than a frame to load."""

    loaded = Signal(str)  # a language

    def __init__(self) -> None:
        super().__init__()
        self._lexers: dict[str, Lexer | None] = {"": None}
        self._loader = ThreadPoolExecutor(1, "lexers")

    def runs(self, code: str, language: str) -> list[tuple[str, str]]:
        """Each stretch of the code with the name of its colour."""
        if language not in self._lexers:
            self._lexers[language] = None
            self._loader.submit(self._load, language)
        return coloured_runs(code, self._lexers[language])

    def _load(self, language: str) -> None:
        if lexer := lexer_of(language):
            self._lexers[language] = lexer
            self.loaded.emit(language)


def lexer_of(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def coloured_runs(code: str, lexer: Lexer | None) -> list[tuple[str, str]]:
    if not lexer:
        return [(code, "text")]
    tokens = groupby(lexer.get_tokens(code), lambda each: _color(each[0]))
    runs = [("".join(text for _, text in run), color) for color, run in tokens]
    if runs and not code.endswith("\n"):  # the lexer adds a last line break
        runs[-1] = (runs[-1][0].removesuffix("\n"), runs[-1][1])
    is_faithful = "".join(text for text, _ in runs) == code
    return runs if is_faithful else [(code, "text")]


@cache
def highlighter() -> Highlighter:
    return Highlighter()


@cache
def _color(kind: token._TokenType) -> str:
    return _COLORS.get(kind) or ("text" if kind.parent is None else _color(kind.parent))
