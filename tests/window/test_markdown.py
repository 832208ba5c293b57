import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiller.model.events import Diff
from tiller_app.window.rows.items import PIECE_CHARACTERS, cut, show_edits, show_patch
from tiller_app.window.rows.markdown import Splitter, to_html
from tiller_app.window.rows.row_list import Heights

LINES = [
    *["", "", "", "plain words " * 25, "# Title", "===", "---", "**bold** and `code`", "> quote"],
    *["- item", "  - inner", "1. first", "   more", "    indented", "| a | b |", "|---|---|"],
    *["```", "```python", "````", "~~~", "  ```", "   ```sh", "``` a ` b", "> ```", "<b>raw</b>"],
]
documents = st.builds(
    str.join, st.sampled_from(["\n", "\r\n"]), st.lists(st.sampled_from(LINES), max_size=25)
)


def split(*chunks):
    pieces = []
    splitter = Splitter(pieces.append)
    for chunk in chunks:
        splitter.feed(chunk)
    splitter.finish()
    return pieces


def rendered(pieces):
    """As one page, a block of code as the parser would write it."""
    html = ""
    for piece in pieces:
        if piece.style == "prose":
            html += to_html(piece.text) + "\n"
        elif piece.is_first:
            code = "".join(piece.source)
            html += to_html(f"{'`' * 9}\n{code}") + "\n"
    return html.rstrip()


def shape(pieces):
    return [(p.style, p.text, p.language, p.is_first, p.is_last, p.gap) for p in pieces]


@settings(max_examples=600)
@given(documents, st.integers(1, 40))
def test_streamed_markdown_renders_like_the_whole_text(text, size):
    pieces = split(*(text[at : at + size] for at in range(0, len(text), size)))
    assert shape(pieces) == shape(split(text))
    assert rendered(pieces) == to_html(text)


@pytest.mark.parametrize(
    "text",
    [
        "word " * 20_000,
        "x" * 100_000,
        "line\n" * 20_000,
        "- item\n" * 20_000,
        "```\n" + "code\n" * 20_000 + "```\nafter",
        "1. step\n   ```\n" + "   code\n" * 20_000 + "   ```\nafter",
    ],
    ids=["a line", "a word", "a paragraph", "a list", "a fence", "a fence in a list"],
)
def test_one_huge_block_is_cut_small_and_loses_nothing(qapp, text):
    pieces = split(text)
    assert max(len(piece.text) for piece in pieces) < 10_000
    assert shape(pieces) == shape(split(*re.findall(r".{1,777}", text, re.S)))
    letters = lambda words: re.sub(r"[\s`]", "", words)  # noqa: E731
    assert letters("".join(piece.text for piece in pieces)) == letters(text)
    assert pieces[-1].style == "prose"


def test_a_long_table_stays_a_table():
    pieces = split("| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 1000)
    assert len(pieces) > 1
    assert sum(to_html(piece.text).count(">1</td>") for piece in pieces) == 1000


@given(
    st.lists(
        st.sampled_from(
            [
                "<img src=x>",
                "![a](file:///x)",
                "[",
                "](",
                ")",
                "javascript:x",
                "https://a.b/",
                '"',
                "<",
                ">",
                "`",
                "\n",
                " ",
            ]
        )
    ).map("".join)
)
def test_no_text_yields_an_image_or_an_unsafe_link(text):
    html = to_html(text)
    assert set(re.findall(r"<(\w+)", html)) <= {
        "p",
        "a",
        "br",
        "code",
        "pre",
        "blockquote",
        "table",
        "tr",
        "td",
    }
    assert all(unescape(url).startswith("https://") for url in re.findall(r'href="([^"]*)"', html))


@given(st.lists(st.sampled_from(["a", "\n", "\n" * 50, "b" * 2000])).map("".join))
def test_cutting_plain_text_keeps_it_whole(text):
    pieces = cut(text, "plain")
    assert "".join(piece.text for piece in pieces) == text
    assert all(len(piece.text) <= PIECE_CHARACTERS for piece in pieces)


def test_a_patch_has_its_line_numbers_even_where_a_line_looks_like_a_header():
    shown = show_patch("--- a/x\n+++ b/x\n@@ -7,2 +7,2 @@\n keep\n--- old\n+++ new\n")
    assert shown.pieces[0].marks == ((" ", "7"), ("-", "8"), ("+", "8"))
    assert shown.pieces[0].text == "keep\n-- old\n++ new\n"


def test_a_new_file_is_all_additions():
    assert show_edits([Diff("/a", None, "1\n2\n")])[1:] == (2, 0)


@given(st.lists(st.integers(1, 50), min_size=1), st.data())
def test_heights_add_up_after_any_change(values, data):
    heights = Heights()
    heights.extend(values)
    for _ in range(3):
        index = data.draw(st.integers(0, len(values) - 1))
        values[index] = data.draw(st.integers(1, 50))
        heights.set(index, values[index])
        assert heights.top(len(values)) == sum(values)
        assert heights.find(sum(values[:index])) == (index, 0)


@pytest.mark.parametrize(
    "before, address, after",
    [
        ("见", "https://example.com/a", "。然后继续"),
        ("（", "https://ja.wikipedia.org/wiki/日本", "）と"),
        ("See ", "https://en.wikipedia.org/wiki/Rust_(language)", "."),
        ("(at ", "http://localhost:8000/a?b=1", ")."),
        ("url=", "https://example.com/?next=https://example.org", "…"),
    ],
)
def test_a_bare_link_ends_where_its_address_does(before, address, after):
    assert re.findall(r'href="(.*?)"', to_html(before + address + after)) == [address]
