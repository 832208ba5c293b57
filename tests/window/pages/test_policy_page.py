"""The human gate, from the window."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit

from support.terminal import configure, flood_entry
from support.window import DIALOGS, NORMAL_MODE, opened, wait_for
from tiller.model.receipt import ReceiptFilter
from tiller_app.window.pages.sections.controls import Setting

pytestmark = DIALOGS
PROMPT = "Fix the race in the scheduler, and add tests"


def field(within, name):
    found = lambda: [f for f in within.findChildren(QLineEdit) if f.accessibleName() == name]  # noqa: E731
    return wait_for(lambda: [each for each in found() if each.isVisible()])[0]


def enter(box, text):
    box.selectAll()
    QTest.keyClicks(box, text)
    QTest.keyClick(box, Qt.Key.Key_Return)


def sign(name):
    dialog = wait_for(QApplication.activeModalWidget)
    assert isinstance(dialog, QDialog)
    enter(dialog.findChild(QLineEdit), name)


def routed(ui):
    ui.window.new_task()
    ui.run(PROMPT)
    return ui.core(
        lambda core: list(core.host.stores.receipts.find(ReceiptFilter(family="route"), 1))
    )[0]


def test_a_threshold_is_replayed_approved_and_rolled_back(qapp, shared_models, home, workspace):
    configure(
        home, 'default_route = "small"', flood_entry("small", tier="cheap"), flood_entry("big")
    )
    with opened(workspace) as ui:
        wait_for(lambda: "Local selector ready" in ui.words(), 200)
        first = routed(ui)
        ui.window.show_receipt(first.id)
        ui.choose(ui.window.decisions.pane.keep, "Expect big, as it was")
        ui.see("Kept as scenario")

        ui.click("Policy")
        ui.click("In force")
        enter(field(ui.window, "route probability"), "9")
        ui.see("<= 1.0 - at `probability`")
        enter(field(ui.window, "route probability"), "1")
        ui.see("1 to review")
        ui.see("Needs a replay")
        assert not ui.buttons("Approve")
        ui.click("Replay")
        ui.see("1 scenario: 0 identical, 1 regression.")
        ui.see("After: small, the fallback")
        ui.click("Approve…")
        sign("Ops")
        ui.see("Nothing waits for a review")
        second = routed(ui)
        assert (first.applied, second.applied) == ("big", "small") and first.policy != second.policy
        assert "to review" not in ui.words()

        ui.click("Policy")
        ui.click("History")
        ui.click("Roll back…")
        sign("Ops")
        ui.see("Rolled back p_")
        third = routed(ui)
        assert (third.applied, third.policy) == ("big", first.policy)


def test_an_edit_by_hand_is_marked_for_review(qapp, home, workspace):
    configure(home, NORMAL_MODE, flood_entry())
    (home / "policy.toml").write_text('families.focus.stage = "observe"')
    with opened(workspace) as ui:
        ui.see("1 to review")
        ui.click("Policy")
        ui.see("policy.toml was edited by hand.")
        ui.click("Reject")
        ui.see("Nothing waits for a review")


def test_settings_and_the_composer_show_what_is_managed(qapp, home, workspace, monkeypatch):
    configure(home, NORMAL_MODE, flood_entry())
    (file := home / "managed.toml").write_text(
        'forbid_hosted = true\nforbid_access = ["full"]\napprover = "Ops"'
    )
    monkeypatch.setenv("TILLER_MANAGED", str(file))
    with opened(workspace) as ui:
        ui.see("Managed by your organisation. Hosted mode is forbidden.")
        assert not ui.menu(ui.composer.mode)["Hosted: forbidden by your organisation"].isEnabled()
        assert not ui.menu(ui.composer.access)["Full: forbidden by your organisation"].isEnabled()
        ui.window.show_settings("permissions")
        ui.see("Forbidden access levels: full.", ui.window.settings)
        assert wait_for(lambda: ui.buttons("Edit")) and not ui.buttons("Full")
        ui.window.show_settings("record")
        assert not ui.window.settings.findChild(Setting, "approver").isEnabled()
