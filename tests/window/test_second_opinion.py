import pytest

from support.reviewer import reviewer
from support.terminal import flood_entry
from support.window import wait_for
from tiller.permissions import sandbox


@pytest.mark.skipif(bool(sandbox.problem()), reason="a reviewer is sandboxed")
def test_one_click_gives_comments_that_go_back(ui_with, tmp_path):
    author = flood_entry("author", "--write", "a.py", "one\ntwo\n")
    ui = ui_with('[permissions]\naccess = "edit"', author, reviewer(tmp_path))
    ui.run("Count to two")
    ui.click("Ask critic to review")
    ui.click("Show in the diff")
    diff = ui.page.conversation.pane.changes.list
    wait_for(lambda: diff.files and len(diff.comments) == 2)
    wait_for(lambda: not any(comment.is_adrift for comment in diff.comments))
    wait_for(lambda: ui.buttons("Send 2 comments"))
    diff._remove(diff.comments[1])
    ui.click("Send 1 comment")
    ui.result(turn=2)
    sent = ui.transcript.last_prompt.text
    assert "Off by one." in sent and "Unused" not in sent
    so_far = ui.core(lambda core: core.host.opinions.agreement("critic"))
    assert (so_far.agreed, so_far.dismissed) == (1, 1)
