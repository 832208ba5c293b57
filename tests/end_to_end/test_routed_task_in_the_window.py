"""From an empty data folder: tick two real agents, type a task, approve, read the receipt."""

from model_server import ScriptedModel
from support import broken_project
from support.real_agents import isolated, use_agents
from support.whole_loop import tick
from support.window import opened, wait_for
from tiller.model.receipt import ReceiptFilter


@isolated
def test_the_selector_picks_and_the_agent_fixes_the_test(
    weights, qapp, workspace, tmp_path, monkeypatch
):
    broken_project.create(workspace)
    with ScriptedModel(broken_project.SCRIPT) as model:
        use_agents(monkeypatch, ["codex", "qwen"], model.url, tmp_path / "user")
        with opened(workspace) as ui:
            for name in ("Qwen Code", "Codex"):
                tick(ui, name)
            ui.see("Local selector ready")
            ui.send(broken_project.PROMPT)
            wait_for(lambda: ui.buttons("Allow once"), 90)
            assert not broken_project.passes(workspace)
            ui.click("Allow once")
            result = ui.result(seconds=90)
            assert (result.status, result.route) == ("done", "codex#xhigh")
            assert result.changed_files == ["totals.py"] and broken_project.passes(workspace)

            (receipt,) = ui.core(
                lambda core: list(core.host.stores.receipts.find(ReceiptFilter(family="route")))
            )
            assert (receipt.status, receipt.fallback) == ("selected", "codex#xhigh")
            ui.open_route_receipt()
            ui.see("Codex · xhigh: the best value", ui.window.decisions)
            ui.see("Finished, unchecked", ui.window.decisions)
