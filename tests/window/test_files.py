"""Links to files, and the Files tab."""

import os
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from support.folders import plant, repository
from support.review import numbered, scripted
from support.window import click_link, opened, wait_for
from tiller.errors import TillerError
from tiller.workspace import browsing
from tiller_app.window.files import text as text_module
from tiller_app.window.files.quick_open import QuickOpen
from tiller_app.window.rows.markdown import to_html
from tiller_app.window.rows.mentions import Mention

pytestmark = pytest.mark.qt_log_ignore("This plugin does not support")  # pop-ups, offscreen
FILES = {"a.py", "src/b.ts", "/w/a.py", "my notes.md", "/w/my notes.md", "Makefile", "p/[id]/é.js"}


def links(markdown):
    found = re.findall(r'href="(tiller-file:[^"]*)"', to_html(markdown, FILES.__contains__))
    return [str(Mention.of_link(link)) for link in found]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (
            "See a.py. Then (src/b.ts:12:5), and /w/a.py:3-9.",
            ["a.py", "src/b.ts:12", "/w/a.py:3–9"],
        ),
        ("`a.py:7` `my notes.md` `Makefile`", ["a.py:7", "my notes.md", "Makefile"]),
        ("`pytest a.py::test_x` `a.py::test_x`", ["a.py", "a.py"]),
        ("[x](a.py#L12) [y](a.py#L3-L5) [z](a.py:4)", ["a.py:12", "a.py:3–5", "a.py:4"]),
        ("[x](file:///w/my%20notes.md#L2) file:///w/a.py:8", ["/w/my notes.md:2", "/w/a.py:8"]),
        ("[x](<my notes.md>) [y](/w/my notes.md:3)", ["my notes.md", "/w/my notes.md:3"]),
        ("It is in my notes.md:2 now", ["my notes.md:2"]),
        ("a.py (lines 3–4), a.py line 9, src/b.ts(4,2)", ["a.py:3–4", "a.py:9", "src/b.ts:4"]),
        ('File "/w/a.py", line 5, in f', ["/w/a.py:5"]),
        ("p/[id]/é.js:1 [gone](gone.py) [a](a.py#usage)", ["p/[id]/é.js:1", "gone.py", "a.py"]),
        ("os.path, e.g. 1.5, https://x.org/a.py [x](javascript:a.py) [y](#a) [z](//x/a.py)", []),
    ],
)
def test_names_of_files_become_links(markdown, expected):
    assert links(markdown) == expected


@given(st.lists(st.sampled_from([*'[]()`<>"& /:\n', "a.py", "<img src=x>", "#L1"])).map("".join))
def test_links_add_no_markup_and_hide_no_name(text):
    html = to_html(text, lambda name: True)
    assert "<img" not in html
    assert all(Mention.of_link(link).path for link in re.findall(r'href="([^"]*)"', html))


@given(st.text("ab\n", max_size=30), st.text("abA", min_size=1, max_size=3))
def test_lines_and_matches_are_found_across_blocks(whole, words):
    with patch.multiple(text_module, BLOCK=4, _SEARCHED_AT_ONCE=5):
        text = text_module.Text(whole)
        spans = [text.span_of(line) for line in range(text.line_count)]
        assert [whole[a:b] for a, b in spans] == whole.removesuffix("\n").split("\n")
        assert all(text.line_of(at) == line for line, span in enumerate(spans) for at in span)
        assert text.find(words) == [found.start() for found in re.finditer(words, whole)]


def test_only_what_lies_in_the_workspace_is_opened(workspace):
    (outside := workspace.with_name(f"{workspace.name}-beside")).mkdir()
    (outside / "secret").write_text("no")
    (workspace / "a").write_bytes("\ufeffone\r\ntwo".encode("utf-16-le"))
    for name, target in {
        "out": outside,
        "s": outside / "secret",
        "in": "a",
        "loop": "loop",
    }.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")
    for name in ("s", "out/secret", f"../{outside.name}/secret", str(outside / "secret"), "a\0"):
        with pytest.raises(TillerError, match="outside"):
            browsing.read(workspace, name)
    with pytest.raises(TillerError, match="outside"):
        browsing.list_folder(workspace, "out/")
    for name, cause in (("pipe", "not a regular file"), ("loop", "Cannot"), ("x", "No such")):
        with pytest.raises(TillerError, match=cause):
            browsing.read(workspace, name)
    for name in ("in", str(workspace / "a")):
        assert browsing.read(workspace, name)[::3] == ("a", "one\ntwo")
    assert browsing.list_folder(workspace, "") == ["out/", "a", "in", "loop", "pipe", "s"]


def test_a_link_opens_its_line_and_other_files_are_found(qapp, home, workspace):
    code = "def f():\n" + numbered(300)
    repository(workspace, {"deep/er/totals.py": code, "x/u.py": "", "y/u.py": "", "bin": "\0"})
    QImage(3, 2, QImage.Format.Format_RGB32).save(str(workspace / "dot.png"))
    words = {"type": "text", "text": "`totals.py:200-201` u.py [out](/etc/hosts)"}
    update = {"sessionUpdate": "agent_message_chunk", "content": words}
    scripted(home, [{"method": "session/update", "params": {"sessionId": "s", "update": update}}])
    with opened(workspace) as ui:
        ui.run("Where?")
        click_link(ui, "totals.py")
        files = ui.page.conversation.pane.files
        wait_for(lambda: files.view.marked == range(199, 201))
        assert files.view.isVisible() and 170 < files.view.top_line < 199
        wait_for(lambda: files.tree.current == "deep/er/totals.py")
        assert wait_for(lambda: files.view.colours(0))[0] == (0, 3, "keyword")
        ui.press(Qt.Key.Key_F, Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(files.finder.box, "line 25")
        ui.see("2 of 11", files)
        plant(workspace, {"deep/er/totals.py": "line 25\n"})
        ui.see("1 of 1\n", files)
        click_link(ui, "hosts")
        ui.see("/etc/hosts leads outside this task's folder", files)
        click_link(ui, "u.py")
        finder = wait_for(lambda: ui.window.findChild(QuickOpen))
        wait_for(lambda: {entry.hint for entry in finder.shown[:2]} == {"x", "y"})
        finder.box.setText("dotp")
        QTest.keyClick(finder.box, Qt.Key.Key_Return)
        ui.see("3 × 2", files)
        assert not QApplication.activePopupWidget()
        files.tree.chosen.emit("bin")
        ui.see("binary file", files)
