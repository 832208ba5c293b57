"""Renders Markdown for Qt, and splits a streaming reply into pieces.

The HTML never holds an image or the author's own markup.
"""

import re
from collections.abc import Callable, Sequence
from html import escape
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token

from tiller_app.window.rows import mentions, web_links
from tiller_app.window.rows.items import GAP, PIECE_CHARACTERS, Piece, Style
from tiller_app.window.rows.mentions import Exists, Mention

#: Agents: Columns of a Markdown table in the chat. It is shown as text.
MAX_COLUMNS = 60  # every row is filled up to their number, however short it is

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Markdown allows no space in a link's address, but agents write them so.
_SPACED_LINK = re.compile(r"\[([^][\n]{1,200})\]\(([^()\n]{1,500})\)")

Tokens = Sequence[Token]
Runs = Callable[[str, str], list[tuple[str, str]]]  # code and its language, to text and colours
_BOXES = {"[ ] ": "unchecked", "[x] ": "checked", "[X] ": "checked"}
# A piece's weight stands for the time to lay it out.
LINE_WEIGHT = 40
CUT_BETWEEN_BLOCKS = 500
CUT_BETWEEN_ITEMS = 3000
CUT_ANYWHERE = 5000
CUT_CODE = 3000
_OPENING = re.compile(r"( *)(`{3,}(?=[^`]*\Z)|~{3,})\s*(\S*)")
_CLOSING = re.compile(r"( *)(`{3,}|~{3,})[ \t\r\n]*\Z")
_LIST_ITEM = re.compile(r"(?:[-+*]|\d{1,9}[.)])(?:\s|\Z)")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+\s*\Z")


def is_safe_link(url: str) -> bool:
    return bool(_SAFE_LINK.match(url))


def to_html(markdown: str, exists: Exists | None = None, runs: Runs | None = None) -> str:
    """With `exists`, the names of files are links too. With `runs`, code has colours."""
    return str(_PARSER.render(markdown, {"exists": exists, "runs": runs})).rstrip()


def with_file_links(text: str, exists: Exists | None) -> str:
    """Plain text as HTML."""
    parts, done = [], 0
    for start, end, mention in mentions.in_text(text, exists) if exists else ():
        parts += [escape(text[done:start]), _file_anchor(mention), escape(text[start:end]), "</a>"]
        done = end
    return "".join([*parts, escape(text[done:])])


def ends_in_own_fence(markdown: str) -> bool:
    """Whether the last block is a code fence that stands in no list or quote."""
    tokens: list[Token] = []
    _PARSER.block.parse(markdown.replace("\r\n", "\n"), _PARSER, {}, tokens)
    return bool(tokens) and tokens[-1].type == "fence"


def _anchor(url: object, env: Any) -> str:
    if is_safe_link(str(url)):
        return f'<a class="link" href="{escape(str(url))}">'
    mention = mentions.of_address(str(url)) if env.get("exists") else None
    return _file_anchor(mention) if mention else "<a>"


def _file_anchor(mention: Mention) -> str:
    return f'<a class="file" href="{mention.link}">'


def _with_spaced_links(text: str, exists: Exists | None) -> str:
    parts, done = [], 0
    for link in _SPACED_LINK.finditer(text):
        if exists and (mention := mentions.of_address(link[2])) and exists(mention.path):
            before = with_file_links(text[done : link.start()], exists)
            parts += [before, _file_anchor(mention), escape(link[1]), "</a>"]
            done = link.end()
    return "".join([*parts, with_file_links(text[done:], exists)])


class _Renderer(RendererHTML):
    def link_open(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        env["in_link"] = True
        return _anchor(tokens[idx].attrGet("href"), env)

    def link_close(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        env["in_link"] = False
        return "</a>"

    def text(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        content = tokens[idx].content
        if env.get("in_link"):
            return escape(content)
        return "".join(
            f"{_anchor(part, env)}{escape(part)}</a>"
            if index % 2
            else _with_spaced_links(part, env.get("exists"))
            for index, part in enumerate(web_links.split(content))
        )

    def code_inline(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        code, exists = tokens[idx].content, None if env.get("in_link") else env.get("exists")
        mention = Mention.read(code) if exists else None
        if mention and exists and exists(mention.path):
            return f"<code>{_file_anchor(mention)}{escape(code)}</a></code>"
        return f"<code>{with_file_links(code, exists)}</code>"

    def image(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        name = escape(f"[image: {tokens[idx].content}]" if tokens[idx].content else "[image]")
        anchor = _anchor(tokens[idx].attrGet("src"), env)
        return name if env.get("in_link") else f"{anchor}{name}</a>"

    def fence(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        text, info = tokens[idx].content.removesuffix("\n"), tokens[idx].info.lower().split()
        code = escape(text)
        if info and (runs := env.get("runs")):
            spans = (
                f'<span class="{ink}">{escape(run)}</span>' for run, ink in runs(text, info[0])
            )
            code = "".join(spans)
        return f'<table width="100%"><tr><td class="code"><pre>{code}</pre></td></tr></table>\n'

    code_block = fence

    def list_item_open(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        """Qt draws a box in place of the bullet for these classes."""
        is_paragraph = tokens[idx + 1].type == "paragraph_open"
        first = next(iter(tokens[idx + 2].children or []), None) if is_paragraph else None
        if first and first.type == "text" and (box := _BOXES.get(first.content[:4])):
            first.content = first.content[4:]
            return f'<li class="{box}">'
        return self.renderToken(tokens, idx, options, env)

    def td_open(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        """Qt drops the border of a cell that has a style of its own."""
        side = str(tokens[idx].attrGet("style") or "left").removeprefix("text-align:")
        return f'<{tokens[idx].tag} align="{side}">'

    th_open = td_open

    def table_open(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        return '<table class="grid" cellspacing="0">'


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A link that may not be opened still shows its words."""
        return True


def _narrow_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    rule = state.src[state.bMarks[start + 1] : state.eMarks[start + 1]]
    return rule.strip("> |\t").count("|") < MAX_COLUMNS and table(state, start, end, silent)


# A link's definition could stand in another piece than the link, so both stay as written.
_PARSER = _Parser("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
_PARSER.block.ruler.at("table", _narrow_table, {"alt": ["paragraph", "reference"]})
_PARSER.enable(["table", "strikethrough"]).disable("reference")


class _Fence(NamedTuple):
    indent: int
    marker: str
    language: str
    is_nested: bool = False

    def is_closed_by(self, line: str) -> bool:
        match = _CLOSING.match(line)
        deepest = 3 + (self.indent if self.is_nested else 0)
        return bool(match and len(match[1]) <= deepest and match[2].startswith(self.marker))

    def dedent(self, line: str) -> str:
        return line[: self.indent].lstrip(" ") + line[self.indent :]


class Splitter:
    """Cuts streaming Markdown into pieces that render on their own, so only the last one changes.

    The pieces depend on the text alone, never on how it was divided into chunks.
    """

    def __init__(self, add: Callable[[Piece], None]) -> None:
        self.source: list[str] = []
        self._add = add
        self._piece: Piece | None = None  # the open one
        self._lines: list[str] = []  # its finished lines
        self._weight = 0
        self._partial = ""
        self._is_mid_line = False
        self._fence: _Fence | None = None
        self._nested_fence: _Fence | None = None  # in a list, and so part of the prose
        self._code: list[str] = []
        self._table_head: list[str] = []

    def feed(self, chunk: str) -> None:
        self.source.append(chunk)
        text, start = self._partial + chunk, 0
        while True:
            limit = start + PIECE_CHARACTERS
            end = text.find("\n", start, limit) + 1
            if not end and len(text) < limit:
                break
            end = end or text.rfind(" ", limit - 100, limit) + 1 or limit
            self._take(text[start:end])
            start = end
        self._partial = text[start:]
        # Hide what may become a fence's marker, or it would flicker.
        self._show(self._partial if self._partial.strip("`~ ") else "")

    def finish(self) -> None:
        if self._partial:
            self._take(self._partial)
        self._partial = ""
        self._close()

    def _take(self, line: str) -> None:
        is_rest, self._is_mid_line = self._is_mid_line, not line.endswith("\n")
        if self._fence:
            self._take_code(self._fence, line, is_rest)
            return
        if not is_rest and (fence := self._opened_by(line)):
            self._begin_code(fence)
            return
        if self._weight >= CUT_ANYWHERE and self._nested_fence:
            self._begin_code(fence := self._nested_fence)
            self._take_code(fence, line, is_rest)
            return
        if self._weight >= CUT_ANYWHERE or (not is_rest and self._may_cut_before(line)):
            self._close()
            self._lines = self._table_head.copy() if line.strip() else []
        if not line.strip():
            self._table_head = []
        elif self._lines and not self._table_head and _TABLE_RULE.match(line):
            self._table_head = [self._lines[-1], line]
        if self._lines or line.strip():
            self._keep(line)

    def _opened_by(self, line: str) -> _Fence | None:
        """The fence that this line opens outside any list or quote."""
        nested = self._nested_fence if line[0].isspace() else None
        match = _OPENING.match(line)
        fence = _Fence(len(match[1]), match[2], match[3].lower()) if match else None
        if fence and (not fence.indent or ends_in_own_fence("".join([*self._lines, line]))):
            return fence
        if nested:
            self._nested_fence = None if nested.is_closed_by(line) else nested
        else:
            self._nested_fence = fence._replace(is_nested=True) if fence else None
        return None

    def _may_cut_before(self, line: str) -> bool:
        if self._weight < CUT_BETWEEN_BLOCKS or line[0].isspace():
            return False
        if _LIST_ITEM.match(line):
            return self._weight >= CUT_BETWEEN_ITEMS
        return not self._lines[-1].strip(" \t\r\n")

    def _begin_code(self, fence: _Fence) -> None:
        if self._lines:
            self._close()
        self._fence, self._nested_fence, self._code, self._table_head = fence, None, [], []
        self._open("code")

    def _take_code(self, fence: _Fence, line: str, is_rest: bool) -> None:
        if not is_rest and fence.is_closed_by(line):
            self._close()
            self._fence = None
            return
        if self._weight >= CUT_CODE and self._piece:
            self._piece.is_last = False
            self._close()
            piece = self._open("code")
            piece.is_first, piece.gap = False, 0
        self._code.append(line := line if is_rest else fence.dedent(line))
        self._keep(line)

    def _keep(self, line: str) -> None:
        self._lines.append(line)
        self._weight += len(line) + LINE_WEIGHT

    def _open(self, style: Style) -> Piece:
        """Reuses the open piece if it has shown only an unfinished line."""
        piece = self._piece or Piece(style, "", self.source, gap=GAP)
        if self._fence:
            piece.style, piece.source, piece.language = style, self._code, self._fence.language
        if self._piece is None:
            self._piece = piece
            self._add(piece)
        return piece

    def _show(self, partial: str) -> None:
        text = "".join([*self._lines, partial])
        if self._piece or text.strip():
            piece = self._piece or self._open("prose")
            piece.text = text
            piece.version += 1
            piece.guess_height()

    def _close(self) -> None:
        self._show("")
        self._piece, self._lines, self._weight = None, [], 0
