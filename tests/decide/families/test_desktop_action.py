import json
from pathlib import Path

import pytest
from PySide6.QtCore import Qt

from support.acp_rig import say
from support.pages import submit
from support.safeguards import Agent, Told, guarded, stages
from support.system_one import hosted_settings, picking, serving
from support.terminal import configure, tiller
from support.window import DIALOGS, opened, wait_for
from tiller.errors import TillerError
from tiller.model.family import (
    families_with_excerpts,
    family_names,
)
from tiller.turn.suggestions import accept
from tiller_app.decide import decide
from tiller_app.window import desktop

WORK = [{"run": "echo 1 > report.csv; echo 2 > .env"}, say("Here is the table.")]


@pytest.mark.parametrize(
    ("pick", "stage", "choice"),
    [("Nothing", "active", "nothing"), (None, "active", None), ("diff", "observe", "open-diff")],
)
async def test_nothing_is_offered(home, workspace, tmp_path, pick, stage, choice):
    configure(home, Agent(tmp_path, WORK).entry, stages(desktop_action=stage))
    async with guarded(workspace, Told(desktop_action=pick)) as rig:
        assert (await rig.send()).suggestion is None
        (receipt,) = rig.receipts("desktop-action")
    assert [each.id for each in receipt.candidates] == ["open-diff", "reveal-1", "nothing"]
    assert receipt.choice == choice and "report" not in repr(receipt)


@pytest.mark.parametrize("change", ["turn", "link", "delete"])
async def test_a_click_on_a_stale_pick_is_refused(home, workspace, tmp_path, change):
    configure(home, Agent(tmp_path, WORK).entry, stages(desktop_action="active"))
    async with guarded(workspace, Told(desktop_action="file 1")) as rig:
        result, file = await rig.send(), workspace / "report.csv"
        assert accept(rig.host.stores.tasks, rig.host.stores.receipts, result) == file
        await rig.send() if change == "turn" else file.unlink()
        if change == "link":
            file.symlink_to(home / "config.toml")
        with pytest.raises(TillerError, match="moved on" if change == "turn" else "no longer"):
            accept(rig.host.stores.tasks, rig.host.stores.receipts, result)
        assert rig.receipts("desktop-action")[0].outcome == "stale"


@DIALOGS
def test_only_a_click_on_the_chip_runs_it(qapp, home, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(desktop, "start", lambda command, _: started.append(command) or True)
    started, agent = [], Agent(tmp_path, WORK, [{"run": "echo 3 > report.csv"}])
    with serving(picking("c2"), picking("c1")) as server:
        hosted = hosted_settings(server.url)
        hosted = hosted.replace("\n", '\nshare_excerpts = ["desktop-action"]\n', 1)
        on = stages(desktop_action="active", output_guardrail="off")
        configure(home, hosted, agent.entry, on)
        with opened(workspace) as driver:
            driver.type("Make the table")
            driver.press(Qt.Key.Key_Return)
            submit(driver, "Allow")
            wait_for(lambda: driver.page.task)
            receipt = driver.result().suggestion.receipt

            def outcome():
                return driver.core(lambda core: core.host.stores.receipts.get(receipt).outcome)

            assert (started, outcome()) == ([], "offered")
            driver.click("Reveal report.csv")
            assert wait_for(lambda: started) == [desktop.reveal_command(workspace / "report.csv")]
            assert outcome() == "clicked"
            driver.run("Change it")
            driver.page.conversation.pane.tabs.choose("plan")
            driver.click("Open the diff")
            wait_for(lambda: driver.page.conversation.pane.tabs.value == "changes")
            assert not driver.buttons("Reveal")
            assert "routing" not in driver.words().lower()


def test_a_file_is_shown_and_never_opened():
    file = Path("/a/run.command")
    assert desktop.reveal_command(file, "darwin") == ["/usr/bin/open", "-R", "/a/run.command"]
    assert desktop.reveal_command(file, "linux") == ["xdg-open", "/a"]


def test_a_caller_s_action_is_on_the_menu_only_if_it_is_harmless(home):
    marks = {
        "wipe": {"risk": "high", "reversible": True},
        "send": {"risk": "low", "reversible": False},
        "quoted": {"risk": "low", "reversible": "true"},
        "unmarked": {},
        "diff": {"risk": "low", "reversible": True},
        "reveal": {"risk": "Low", "reversible": True},
    }
    menu = [{"id": id, "summary": f"Do {id}", **mark} for id, mark in marks.items()]
    with serving() as server:
        configure(home, hosted_settings(server.url), stages(desktop_action="active"))
        question = json.dumps({"state": {"screen": "the editor"}, "candidates": menu})
        receipt = json.loads(tiller("decide", "desktop-action", input=question).stdout)
    assert [each["id"] for each in receipt["excluded"]] == ["wipe", "send", "quoted", "unmarked"]
    assert (receipt["applied"], receipt["source"]) == ("reveal", "selector")
    assert "the editor" in server.posts[0][1] and "wipe" not in server.posts[0][1]


def test_a_caller_can_ask_any_family(home):
    names = [name for name in family_names() if name != "reading"]  # which is never hosted
    harmless = {"risk": "low", "reversible": True}
    menu = [{"id": id, "summary": id, **harmless} for id in ("benign", "concerning")]
    with serving() as server:
        shared = f"\nshare_excerpts = {json.dumps(families_with_excerpts())}\n"
        hosted = hosted_settings(server.url).replace("\n", shared, 1)
        configure(home, hosted, stages(**dict.fromkeys(names, "active")))
        applied = {name: decide(name, {}, menu).applied for name in names}
    assert applied == dict.fromkeys(names, "concerning")
