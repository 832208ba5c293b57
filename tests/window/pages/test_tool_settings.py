import json
import shlex
from contextlib import AsyncExitStack

from PySide6.QtGui import QDesktopServices

from support.mcp_web import Accounts, browse, serving
from support.notes_server import Notes
from support.pages import dialog, fill, submit, toggle
from support.window import DIALOGS, wait_for
from tiller_app.window.pages.sections.tools import ServerLine

pytestmark = DIALOGS


def test_a_server_is_added_tried_edited_switched_off_and_removed(machine, tmp_path):
    notes = Notes(tmp_path / "notes")
    ui, section = machine.open_settings("tools")
    ui.click("Add a server", section)
    ui.click("Add server", dialog())
    ui.see("Give it a name", dialog())
    fill(dialog().name, "notes")
    fill(dialog().target, shlex.join(notes.command))
    dialog().values.setPlainText("API_TOKEN=made-up-0123456789")
    ui.click("Add server", dialog())
    ui.see("no keychain", dialog())
    assert not machine.settings.mcp
    dialog().values.setPlainText("LEVEL=3")
    submit(ui, "Add server")
    ui.click("Test", section)
    ui.see("Tools: add, mis.behave, show.", section)
    ui.click("Test", section)
    ui.see("It works", section)
    assert notes.started["env"]["LEVEL"] == "3" and not notes.is_running
    ui.click("Edit", section)
    fill(dialog().target, "http://127.0.0.1:9/mcp")
    dialog().values.setPlainText("Authorization: Bearer $UNSET")
    submit(ui, "Save")
    ui.see("http://127.0.0.1:9/mcp", section)
    ui.click("Test", section)
    ui.see("needs the variable UNSET", section)
    toggle(next(line for line in section.findChildren(ServerLine) if line.isVisible()).enabled)
    wait_for(lambda: not machine.settings.mcp["notes"].enabled)
    ui.click("Remove", section)
    ui.click("Remove", dialog())
    ui.see("None yet", section)
    assert not machine.settings.mcp


def test_signing_in_and_out_and_a_typed_token(machine, keychain, monkeypatch):
    ui, section = machine.open_settings("tools")
    accounts, stack = Accounts(), AsyncExitStack()
    origin = ui.core(lambda _: stack.enter_async_context(serving(accounts.app)))
    ui.click("Add a server", section)
    fill(dialog().name, "docs")
    fill(dialog().target, f"{origin}/mcp")
    submit(ui, "Add server")
    ui.click("Test", section)
    ui.see("needs a sign-in", section)
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: None)
    ui.click("Sign in", section)
    ui.see("in your browser", section)
    ui.click("Cancel", section)
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: browse(url.toString()))
    ui.click("Sign in", section)
    ui.see("Tools: whoami", section)
    ui.click("Sign out", section)
    ui.see("Sign in", section)
    assert not keychain
    ui.click("Edit", section)
    fill(dialog().token, token := accounts.issue("anyone").access_token)
    submit(ui, "Save")
    wait_for(lambda: section.findChildren(ServerLine)[-1].entry.headers)
    ui.click("Test", section)
    ui.see("Tools: whoami", section)
    assert token not in (machine.home / "config.toml").read_text()
    ui.core(lambda _: stack.aclose())


def test_a_repositorys_server_is_not_ticked_for_import(machine, workspace):
    for file in (workspace.parent / ".claude.json", workspace / ".mcp.json"):
        file.write_text(json.dumps({"mcpServers": {file.stem[1:]: {"command": file.name}}}))
    ui, section = machine.open_settings("tools")
    ui.see("Your agents also have claude.", section)
    ui.click("Import from", section)
    dialog().look_in(workspace)
    ui.see("only if you trust", dialog())
    submit(ui, "Import")
    assert list(machine.settings.mcp) == ["claude"]
