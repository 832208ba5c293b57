import pytest

from model_server import Call, Run, Say, ScriptedModel
from support import broken_project, builtin_rig
from support.pages import submit
from support.system_one import hosted_settings, serving
from support.terminal import configure, flood_entry
from support.window import DIALOGS, opened, wait_for
from tiller.model.receipt import ReceiptFilter
from tiller.permissions import sandbox

pytestmark = DIALOGS


def receipts(ui, family):
    return ui.core(lambda core: list(core.host.stores.receipts.find(ReceiptFilter(family=family))))[
        ::-1
    ]


def test_one_task_in_each_mode_leaves_three_different_receipts(weights, qapp, home, workspace):
    with serving() as server:
        settings = hosted_settings(server.url).replace('mode = "hosted"', 'mode = "local"')
        configure(home, flood_entry("small", tier="cheap"), flood_entry("large"), settings)
        with opened(workspace) as ui:
            ui.see("Local selector ready")
            for mode in ("Normal", "Local", "Hosted"):
                ui.click("New task")
                ui.choose(ui.composer.mode, mode.replace("Normal", "Off"))
                if mode == "Hosted":
                    assert server.visits == []
                    submit(ui, "Allow")
                wait_for(lambda mode=mode: ui.window.bridge.settings.selector.mode == mode.lower())
                assert ui.run(broken_project.PROMPT).status == "done"
            assert [(r.mode, r.backend, r.status) for r in receipts(ui, "route")] == [
                ("normal", None, "skipped"),
                ("local", "encoder", "selected"),
                ("hosted", "loopback", "selected"),
            ]


@pytest.mark.skipif(bool(sandbox.problem()), reason="the shell runs in the sandbox")
def test_the_built_in_agent_works_with_a_receipt_for_each_step(weights, qapp, home, workspace):
    broken_project.create(workspace)
    steps = [
        Call("read", {"path": "totals.py"}),
        Call("edit", {"path": "totals.py", "old": "1 +", "new": "1 -"}),
        Run(broken_project.TEST),
        Say("Fixed, and the test passes."),
    ]
    with ScriptedModel(steps) as model:
        builtin_rig.configure(home, model.url, mode="local", rest='[permissions]\naccess = "edit"')
        with opened(workspace) as ui:
            ui.see("Local selector ready")
            ui.send(broken_project.PROMPT)
            ui.click("Allow once")
            assert ui.result().changed_files == ["totals.py"] and broken_project.passes(workspace)
            ui.see("Fixed, and the test passes.")
            focuses = receipts(ui, "focus")
            assert len(focuses) == len(steps)
            assert all(r.backend == "encoder" and r.probabilities and r.outcome for r in focuses)
