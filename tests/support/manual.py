"""The manual's pages, with their code blocks, commands, links and anchors."""

import re
import shlex
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {page.stem: page for page in FILES}
WALK_THROUGHS = ("README", "getting-started")  # each step of these builds on the one before
SHELLS = ("sh", "bash", "shell", "zsh", "console")
_COMMENT = re.compile(r"(^|\s+)# .*")
_CALL = re.compile(r"(?:^|\|\s+|')(?:tiller|packaging/run)(?=\s|$)")


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page, *languages):
    return [t.content for t in _tokens(page) if t.type == "fence" and t.info in languages]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    kinds = {"link_open": "href", "image": "src"}
    return [token.attrs[kinds[token.type]] for token in _inline(page) if token.type in kinds]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens, seen = _tokens(page), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            slug = _slug(heading)
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def _slug(heading):
    text = "".join(child.content for child in heading.children)
    return re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")


def commands(pages=PAGES):
    """The commands of the shell blocks that call Tiller, by `page#section` or by walk-through."""
    found = {}
    for name, page in pages.items():
        place = name
        for before, token in pairwise(_tokens(page)):
            if before.type == "heading_open" and name not in WALK_THROUGHS:
                place = f"{name}#{_slug(token)}"
            elif token.type == "fence" and token.info in SHELLS:
                block = list(_commands_in(token.content))
                if any(map(calls_tiller, block)):
                    found.setdefault(place, []).extend(block)
    return found


def block(page, language, holding=""):
    return next(text for text in blocks(PAGES[page], language) if holding in text)


def calls_tiller(command):
    return bool(_CALL.search(command))


def arguments(command):
    """Those that the command gives to Tiller."""
    call = _CALL.search(command)
    rest = command[call.end() :]
    words = shlex.split(rest.partition("'")[0] if call[0].startswith("'") else rest)
    return words[: next((n for n, word in enumerate(words) if word in ("|", ">", "&")), None)]


def _commands_in(block):
    lines, command = block.replace("\\\n", "").splitlines(), ""
    if block.startswith("$ "):  # a transcript: the other lines are output
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    for line in lines:
        command = f"{command} {_COMMENT.sub('', line).strip()}".strip()
        try:
            words = shlex.split(command)
        except ValueError:  # a quote is still open
            continue
        if words and words[-1] != "|":
            yield command
            command = ""
    assert not command, f"unfinished: {command}"
