"""The window's pages, on a machine whose agents and keys the test chooses."""

import json
import os
import sys
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QWidget

from support.loopback import running
from support.terminal import FLOOD, configure
from support.window import NORMAL_MODE, opened, wait_for
from tiller.base.ids import new_id, now
from tiller.model.menu import Candidate, Excluded
from tiller.model.receipt import Check, Receipt
from tiller.settings import keys
from tiller.settings.file import SettingsFile

AGENT = f'exec "{sys.executable}" "{FLOOD}" -n 5'


class Machine:
    def __init__(self, home, workspace, programs, stack):
        self.home, self._workspace, self._programs, self._stack = home, workspace, programs, stack
        self.configure()

    def configure(self, *parts, selector=""):
        configure(self.home, *parts, NORMAL_MODE + selector)

    def install(self, program, script=AGENT):
        (self._programs / program).write_text(f"#!/bin/sh\n{script}\n")
        (self._programs / program).chmod(0o755)

    @property
    def settings(self):
        return SettingsFile().current

    def open(self, **options):
        return self._stack.enter_context(opened(self._workspace, **options))

    def open_settings(self, section):
        ui = self.open()
        ui.window.show_settings()
        return ui, ui.window.settings.show_section(section)


@contextmanager
def bare_machine(home, workspace, monkeypatch):
    """No agent, no key and no local server."""
    (programs := workspace.parent / "bin").mkdir()
    monkeypatch.setenv("PATH", os.pathsep.join([str(programs), "/usr/bin", "/bin"]))
    monkeypatch.setenv("HOME", str(workspace.parent))
    monkeypatch.setenv("SHELL", "/usr/bin/false")  # or a login shell would add the real PATH
    monkeypatch.setenv("TILLER_LOCAL_SERVERS", "")
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_TOKEN"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(keys, "_from_keychain", {})
    with ExitStack() as stack:
        yield Machine(home, workspace, programs, stack)


def on_menu(ui):
    listings = ui.core(lambda core: core.host.routes.catalog.listings("ask"))
    return [listing.offer.route.id for listing in listings if listing.reason is None]


def setting(section, key):
    return wait_for(lambda: section.findChild(QWidget, key))


def toggle(tick):
    QTest.keyClick(tick, Qt.Key.Key_Space)


def fill(field, text, *, enter=False):
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Backspace)
    QTest.keyClicks(field, text)
    if enter:
        QTest.keyClick(field, Qt.Key.Key_Return)


def open_dialog():
    dialogs = [each for each in QApplication.topLevelWidgets() if isinstance(each, QDialog)]
    return next((each for each in dialogs if each.isVisible()), None)


def dialog():
    return wait_for(open_dialog)


def submit(ui, verb):
    """Returns once the dialog has saved and closed."""
    ui.click(verb, dialog())
    wait_for(lambda: not open_dialog())


def receipt(**changes):
    fields = {
        "id": new_id("d"),
        "time": now(),
        "family": "route",
        "mode": "local",
        "stage": "active",
        "backend": "encoder",
        "model": "all-MiniLM-L6-v2",
        "policy": "5c1f09aa72be",
        "candidates": [
            Candidate("codex", "Codex. Strong tier. Turns here: 3 passed; cost unknown.", "Codex"),
            Candidate("gemini", "Gemini CLI. Cheap tier. No turns here yet.", "Gemini CLI"),
        ],
        "excluded": [Excluded("opencode", "OpenCode", "not signed in")],
        "choice": "gemini",
        "probabilities": {"codex": 0.36, "gemini": 0.64},
        "confidence": 0.64,
        "checks": [Check("On the menu", True), Check("Probability 0.64 ≥ 0.55", True)],
        "status": "selected",
        "reason": "The pick passed every check.",
        "fallback": "codex",
        "applied": "gemini",
        "source": "selector",
        "latency_ms": 11.0,
    }
    return Receipt(**fields | changes)


@contextmanager
def listing_models(*names):
    """The address of a server that lists models as Ollama does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": name} for name in names]}).encode())

        def log_message(self, *_):
            pass

    with running(HTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"
