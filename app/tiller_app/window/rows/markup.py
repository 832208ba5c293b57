"""Markdown as the HTML that Qt lays out. It holds no image, and no markup of the author's."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock, table
from markdown_it.token import Token

#: Agents: Columns of a Markdown table in the chat. It is shown as text.
MAX_COLUMNS = 60  # every row is filled up to their number, however short it is

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BARE_LINK = re.compile(r"""(https?://[^\s<>"]*[^\s<>".,;:!?')\]])""")

Tokens = Sequence[Token]


def is_safe_link(url: str) -> bool:
    return bool(_SAFE_LINK.match(url))


def to_html(markdown: str) -> str:
    return str(_PARSER.render(markdown)).rstrip()


def ends_in_own_fence(markdown: str) -> bool:
    """Whether the last block is a code fence that stands in no list or quote."""
    tokens: list[Token] = []
    _PARSER.block.parse(markdown.replace("\r\n", "\n"), _PARSER, {}, tokens)
    return bool(tokens) and tokens[-1].type == "fence"


def _anchor(url: object) -> str:
    return f'<a class="link" href="{escape(str(url))}">' if is_safe_link(str(url)) else "<a>"


class _Renderer(RendererHTML):
    def link_open(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        env["in_link"] = True
        return _anchor(tokens[idx].attrGet("href"))

    def link_close(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        env["in_link"] = False
        return "</a>"

    def text(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        content = tokens[idx].content
        parts = [content] if env.get("in_link") else _BARE_LINK.split(content)
        return "".join(
            f"{_anchor(part)}{escape(part)}</a>" if index % 2 else escape(part)
            for index, part in enumerate(parts)
        )

    def image(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        name = escape(f"[image: {tokens[idx].content}]" if tokens[idx].content else "[image]")
        return name if env.get("in_link") else f"{_anchor(tokens[idx].attrGet('src'))}{name}</a>"

    def fence(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        code = escape(tokens[idx].content.removesuffix("\n"))
        return f'<table width="100%"><tr><td class="code"><pre>{code}</pre></td></tr></table>\n'

    code_block = fence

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
