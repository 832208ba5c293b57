"""Plan, build, review, run, update, push and merge, without leaving the window."""

from model_server import ScriptedModel
from support.real_agents import isolated
from support.terminal import configure
from support.whole_loop import Billing, Loop, settle_in
from support.window import DIALOGS, NORMAL_MODE, opened


@DIALOGS
@isolated
def test_a_task_goes_from_its_plan_to_a_merged_pull_request(
    qapp, home, workspace, tmp_path, monkeypatch
):
    (story := Billing()).create(workspace)
    configure(home, NORMAL_MODE)
    with ScriptedModel([]) as model:
        github = settle_in(tmp_path / "user", model, monkeypatch)
        with opened(workspace) as ui:
            for screen in Loop(ui, model, story, workspace, github).play():
                assert not ui.window.banner.isVisible(), (screen, ui.words(ui.window.banner))
                for jargon in ("Skipped", "Below threshold", "no focus", "toml"):
                    assert not ui.page.task or jargon not in ui.words(ui.chat), screen
    assert screen == "merged" and not model.remaining
