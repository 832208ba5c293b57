"""The Changes pane, as a user works it."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QCheckBox, QDialog

from support.acp_rig import ANSWERED, request
from support.folders import git, plant, repository
from support.review import numbered, scripted, tool
from support.window import DIALOGS, opened, pause, place_of, settle, wait_for
from tiller.errors import TillerError
from tiller.host.review import FileDiff, Hunk
from tiller_app.window.editor import editor_command
from tiller_app.window.review.comments import Comment
from tiller_app.window.review.items import Gap, body_of
from tiller_app.window.review.line_rows import LinesRow

pytestmark = DIALOGS
EDIT = "sed 's/^line 2$/line two/; s/^line 20$/line twenty/' a.py > c && mv c a.py; echo B > b"


def editing(command=EDIT):
    """It waits for an answer first, so that Tiller knows of the call before the files change."""
    return [tool("1"), request("_test/ping"), ANSWERED, {"run": command}, tool("1", "completed")]


def edit(ui):
    """Runs the turn, and returns its task once the pane shows the finished diff."""
    task = ui.run("Edit").task
    wait_for(lambda: ui.page.conversation.pane.changes.can_undo)
    shown(ui)
    return task


def shown(ui):
    settle()
    ui.page.conversation.pane.changes.list.lay_out()


def dialog_of(ui):
    return wait_for(lambda: [d for d in ui.window.findChildren(QDialog) if d.isVisible()])[0]


@pytest.fixture
def project(qapp, workspace):
    return repository(workspace, {"a.py": numbered(), "b": "b\n"})


def test_undo_lists_marks_and_conflicts_and_can_be_undone(home, project):
    scripted(home, [{"run": "echo n > notes"}, {"sleep": 0.4}, *editing()])
    with opened(project) as ui:
        edit(ui)
        pane = ui.page.conversation.pane
        ui.see("notes marked", pane)
        plant(project, {"b": "user\n", "a.py": numbered(_2="line two", _9="x", _20="line twenty")})
        ui.click("Undo turn", pane)
        dialog = dialog_of(ui)
        ui.see("<<<<<<< on disk\nuser", dialog)
        ui.see("1 file will change", dialog)
        wait_for(lambda: dialog.findChild(QCheckBox)).click()
        ui.see("2 files will change", dialog)
        ui.click("Undo the rest", dialog)
        ui.see("Undid turn 1 in a.py, notes. Left alone: b.", ui.chat)
        assert (project / "a.py").read_text() == numbered(_9="x")
        ui.click("Bring back", pane)
        ui.click("Bring back", dialog_of(ui))
        ui.see("Brought back turn 1", ui.chat)
        assert (project / "notes").exists()


def test_a_hunk_is_reverted_and_comments_go_back(home, project):
    log = scripted(home, editing(), []) / "received.jsonl"
    with opened(project) as ui:
        edit(ui)
        pane = ui.page.conversation.pane.changes
        ui.click("Revert hunk", pane)
        wait_for(lambda: "line two" not in ui.words(pane) and "line twenty" in ui.words(pane))
        assert (project / "a.py").read_text() == numbered(_20="line twenty")
        shown(ui)
        lines = next(row for _, row in sorted(pane.list.rows.items()) if type(row) is LinesRow)
        assert lines.piece.words[3:5] == [[(5, 7)], [(5, 11)]]
        where = lines.pos() + QPoint(100, lines.height() * 9 // 16)
        QTest.mouseClick(pane.list, Qt.MouseButton.LeftButton, pos=where)
        QTest.keyClicks(ui.window.focusWidget(), "Use digits")
        ui.click("Send 1 comment", pane)
        ui.result(2)
        assert "a.py, line 20:\\n> line twenty\\nUse digits" in log.read_text()
        wait_for(lambda: not pane.list.comments)


def test_unsent_comments_outlast_a_restart_and_their_file(home, project):
    log = scripted(home, editing("echo B > b"), []) / "received.jsonl"
    with opened(project) as ui:
        id = edit(ui)
        ui.see("B", ui.page.conversation.pane.changes.list)
        ui.window.run("changes")
        ui.press(Qt.Key.Key_C)
        QTest.keyClicks(ui.window.focusWidget(), "Why?")
        ui.click("Revert", ui.page.conversation.pane)
        ui.see("Was on b: b")
    with opened(project) as ui:
        ui.open_task(id)
        ui.see("Was on b: b")
        ui.click("Send 1 comment")
        ui.result(2)
        assert "b, removed line 1:\\n> b\\nWhy?" in log.read_text()
    with opened(project) as ui:
        ui.open_task(id)
        ui.see("Undo turn")
        assert not ui.page.conversation.pane.changes.list.comments


def test_commands_undo_every_marked_file_and_fork(home, project):
    scripted(home, [{"run": "echo x > c; echo x > d"}])
    with opened(project) as ui:
        assert not ui.window.commands["undo"].isEnabled()
        id = edit(ui)
        wait_for(ui.window.commands["undo"].isEnabled)
        ui.window.run("undo")
        dialog = dialog_of(ui)
        wait_for(lambda: ui.buttons("Include every marked file", dialog))[0].click()
        ui.see("2 files will change", dialog)
        ui.click("Undo", dialog)
        ui.see("Undid turn 1 in c, d.", ui.chat)
        ui.window.run("fork")
        wait_for(lambda: ui.page.task.id != id)
        assert ui.page.task.title == "Fork: Edit"


def test_in_a_narrow_window_the_keys_uncover_the_chat(home, project):
    scripted(home, editing())
    with opened(project, size=(760, 600)) as ui:
        edit(ui)
        for command, target in (("prompt", ui.composer.box), ("chat", ui.chat)):
            ui.window.run("changes")
            assert not ui.chat.isVisible()
            ui.window.run(command)
            assert target.isVisible() and ui.window.focusWidget() is target


def test_the_pane_follows_the_disk_and_counts_the_time(home, project):
    scripted(home, [tool("1"), {"run": "echo early > b"}, {"await": "session/cancel"}])
    with opened(project) as ui:
        ui.send("Edit")
        pane, id = ui.page.conversation.pane.changes, ui.page.task.id
        ui.see("early", pane)
        plant(project, {"b": "later\n"})
        ui.see("later", pane)
        assert not ui.buttons("Revert", pane)
        ui.page.stop()
        ui.result()
        ui.choose(pane.scope, "All uncommitted")
        ui.see("later", pane)
        plant(project, {"deep/mine": "by hand\n"})
        ui.see("by hand", pane)
        git(project, "add", ".")
        git(project, "commit", "-qm", "All")
        ui.see("Everything is committed.", pane)

        def seconds():
            return ui.core(lambda core: core.host.memos.get(f"review-seconds:{id}", float))

        spent = seconds()
        pause(100)
        ui.page.toggle_pane()
        assert seconds() == spent > 0


def test_viewed_is_kept_until_the_file_changes_and_the_base_counts_commits(home, project):
    git(project, "branch", "trunk")
    git(project, "checkout", "-qb", "topic")
    plant(project, {"lib/early.py": "committed\n"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Early")
    scripted(home, editing())

    def ticked():
        return [line.path for line in pane.paths.lines if line.badge == "check"]

    with opened(project) as ui:
        id, pane = edit(ui), ui.page.conversation.pane.changes
        ui.see("line two", pane)
        ui.click("Viewed", pane.list.rows[0])
        ui.see("1 of 2 viewed", pane)
        wait_for(lambda: ticked() == ["a.py"] and "line two" not in ui.words(pane))
    with opened(project) as ui:
        ui.open_task(id)
        pane = ui.page.conversation.pane.changes
        ui.choose(pane.scope, "Against")
        ui.choose(pane.scope, "Base branch > trunk")
        ui.see("Against trunk", pane)
        ui.see("committed", pane)
        shown(ui)
        assert [line.label for line in pane.paths.lines] == ["a.py", "b", "lib", "early.py"]
        assert ticked() == ["a.py"]
        plant(project, {"a.py": numbered(_2="again")})
        ui.see("again", pane)
        assert not ticked()


def test_a_split_diff_takes_a_range_more_context_and_an_agents_finding(home, project):
    log = scripted(home, editing(), []) / "received.jsonl"
    with opened(project) as ui:
        id, pane = edit(ui), ui.page.conversation.pane.changes
        ui.click("Split diff", pane)
        ui.see("11 more lines", pane)
        ui.click("11 more lines", pane)
        ui.see("line 11", pane)
        shown(ui)
        start, end = (place_of(pane.list, mark) for mark in ((" ", "1"), (" ", "3")))
        QTest.mousePress(pane.list, Qt.MouseButton.LeftButton, pos=start)
        QTest.mouseMove(pane.list, end)
        QTest.mouseRelease(pane.list, Qt.MouseButton.LeftButton, pos=end)
        QTest.keyClicks(ui.window.focusWidget(), "Tidy")
        for _ in range(2):
            pane.add_comments(id, [Comment("a.py", " ", 28, "line 28", "Odd", author="Codex")])
        assert "line 29" in "".join(getattr(item, "text", "") for item in pane.list.items)
        ui.click("Send 2 comments", pane)
        ui.result(2)
        assert "lines 1–3:\n> line 1\n> line two\n> line 3\nTidy" in (sent := prompt_in(log))
        assert "a.py, line 28, from Codex:\n> line 28\nOdd" in sent


def prompt_in(log):
    return json.loads(log.read_text().splitlines()[-1])["params"]["prompt"][-1]["text"]


@given(st.lists(st.sampled_from("-+ "), max_size=100), st.booleans())
def test_each_side_of_a_diff_keeps_its_lines_and_numbers(signs, is_split):
    signs = "".join(sorted(signs[:50], key="-+ ".index) + signs[50:])
    old, new = ([f"l{n}" for n, sign in enumerate(signs) if sign != other] for other in "+-")
    body = "\n".join(f"{sign}l{n}" for n, sign in enumerate(signs))
    hunk = Hunk((50, 50 + len(old)), (50, 50 + len(new)), "", body)
    old, new = (["x"] * 50 + side + ["y"] * 70 for side in (old, new))
    diff = FileDiff("a", added=1)
    items = body_of(diff, [hunk], "\n".join(new), is_preview=False, is_split=is_split)
    while any(isinstance(item, Gap) for item in items):
        items = [i for item in items for i in (item.narrowed() if type(item) is Gap else [item])]
    left, right = [], []
    for piece in items:
        for at, ((sign, number), line) in enumerate(zip(piece.marks, piece.lines, strict=True)):
            left += [(piece.old_lines_before(at), line)] * (sign in "- ")
            right += [(int(number or 0) - 1, line)] * (sign in "+ ")
    assert (left, right) == (list(enumerate(old)), list(enumerate(new)))


def test_a_file_opens_in_an_editor_and_is_never_run(tmp_path):
    file, env = Path("/project/{a}.command"), {"PATH": str(tmp_path), "EDITOR": "zed --wait"}
    assert editor_command(file, 3, env, "darwin") == ["/usr/bin/open", "-t", str(file)]
    with pytest.raises(TillerError, match="No editor"):
        editor_command(file, 3, env, "linux")
    for name in ("code", "zed"):
        (tmp_path / name).touch(0o755)
    assert editor_command(file, 3, env, "darwin") == [str(tmp_path / "zed"), f"{file}:3"]
