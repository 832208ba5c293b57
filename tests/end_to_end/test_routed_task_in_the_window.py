"""From an empty data folder: tick two real agents, type a task, approve, read the receipt."""

from PySide6.QtWidgets import QCheckBox

from model_server import ScriptedModel
from support import broken_project
from support.real_agents import isolated, use_agents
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
                box = wait_for(lambda name=name: tick_box(ui, name))
                box.click()
                wait_for(lambda name=name: is_allowed(ui, name))
            ui.see("Local selector ready")
            ui.send(broken_project.PROMPT)
            wait_for(lambda: ui.buttons("Allow once"), 90)
            assert not broken_project.passes(workspace)
            ui.click("Allow once")
            result = ui.result(seconds=90)
            assert (result.status, result.route) == ("done", "codex#high")
            assert result.changed_files == ["totals.py"] and broken_project.passes(workspace)

            (receipt,) = ui.core(
                lambda core: list(core.host.stores.receipts.find(ReceiptFilter(family="route")))
            )
            assert (receipt.status, receipt.fallback) == ("selected", "codex#high")
            ui.click("Why")
            ui.click("Receipt")
            ui.see("Codex · high: the best value", ui.window.decisions)
            ui.see("Finished, unchecked", ui.window.decisions)


def tick_box(ui, name):
    boxes = [box for box in ui.window.findChildren(QCheckBox) if box.isVisible()]
    return next((box for box in boxes if name in box.text() + box.accessibleName()), None)


def is_allowed(ui, name):
    listings = ui.core(lambda core: core.host.routes.catalog.listings("ask"))
    return any(row.allowed and row.offer.label == name for row in listings)
