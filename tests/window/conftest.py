import json
import socket
import sys

import pytest

from support.acp_rig import SCRIPT_AGENT
from support.terminal import configure, flood_entry
from support.window import NORMAL_MODE, opened


@pytest.fixture
def ui_with(qapp, home, workspace, request):
    """Opens the window on a project, with these parts as its config.toml."""

    def open_with(*parts, **options):
        configure(home, *parts, *[NORMAL_MODE] * ("[selector]" not in "".join(parts)))
        context = opened(workspace, **options)
        driver = context.__enter__()
        request.addfinalizer(lambda: context.__exit__(None, None, None))
        return driver

    return open_with


@pytest.fixture
def flooded(ui_with):
    return lambda *options: ui_with(flood_entry("flood", *map(str, options)))


@pytest.fixture
def scripted(ui_with, tmp_path):
    """Opens the window with an agent whose turn is these steps."""

    def open_with(*steps, session=None, id="mine"):
        script = {
            "initialize": [[{"result": {"protocolVersion": 1}}]],
            "session/new": [[{"result": {"sessionId": "s", **(session or {})}}]],
            "session/set_config_option": [[{"result": {}}]],
            "session/prompt": [steps],
        }
        (tmp_path / "script.json").write_text(json.dumps(script))
        command = json.dumps([sys.executable, str(SCRIPT_AGENT), str(tmp_path)])
        return ui_with(f"[providers.{id}]\ncommand = {command}\n")

    return open_with


@pytest.fixture
def own_port():
    """The URL of a port that this test holds, and on which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
