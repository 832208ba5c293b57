import json
import sys
from pathlib import Path

import pytest

from support import hub
from support.pages import AGENT, dialog, listing_models, on_menu, submit, toggle
from support.window import DIALOGS, wait_for
from tiller_providers.builtin.device.catalog import recommend

pytestmark = DIALOGS

NPM = f"""echo "fetching $8"
while [ ! -e "$HOME/go" ]; do sleep 0.05; done
mkdir -p "$3/node_modules/.bin" && cd "$3/node_modules/.bin"
printf '#!/bin/sh\\n%s\\n' '{AGENT}' > claude-agent-acp && chmod +x claude-agent-acp"""


def first_screen(machine):
    ui = machine.open()
    panel = wait_for(lambda: ui.page.start.setup)
    return ui, panel, wait_for(lambda: panel.checklist)


def test_nothing_is_ticked_until_the_user_does_and_then_the_panel_shrinks(machine, monkeypatch):
    for program in ("gemini", "opencode", "qwen"):
        machine.install(program)
    monkeypatch.setenv("DASHSCOPE_API_KEY", "made-up-key-0123456789")
    ui, panel, checklist = first_screen(machine)
    rows = checklist.routes.rows
    assert list(rows) == ["gemini", "opencode", "qwen"]
    assert not any(row.tick.isChecked() for row in rows.values()) and on_menu(ui) == []
    assert "Inherits DASHSCOPE_API_KEY" in ui.words(rows["qwen"])
    assert not ui.buttons("Done", panel)

    toggle(rows["gemini"].tick)
    toggle(rows["opencode"].tick)
    ui.choose(checklist.fallback.choice, "OpenCode")
    wait_for(lambda: on_menu(ui) == ["opencode", "gemini"])
    ui.click("Done", panel)
    ui.see("Auto chooses among Gemini CLI, OpenCode. The fallback is OpenCode.", panel)
    assert not checklist.isVisible()

    ui.click("Change", panel)
    toggle(rows["opencode"].tick)
    wait_for(lambda: on_menu(ui) == ["gemini"])
    assert ui.run("Say hello").route == "gemini"


def test_with_a_usable_route_it_is_one_line_from_the_start(machine):
    machine.install("gemini")
    machine.configure(selector='allow = ["gemini"]')
    ui = machine.open()
    ui.see("Auto uses Gemini CLI.")
    assert ui.page.start.setup.checklist is None


def test_the_adapter_is_installed_with_its_output_and_can_be_cancelled(machine, workspace):
    machine.install("claude")
    machine.install("node", "echo v24.0.0")
    machine.install("npm", NPM)
    ui, _, checklist = first_screen(machine)
    row = checklist.routes.rows["claude"]
    ui.click("Install adapter", row)
    ui.click("Cancel", row)
    ui.click("Install adapter", row)
    wait_for(lambda: "fetching" in row.output.toPlainText())
    (workspace.parent / "go").touch()
    ui.see("Installed", row)
    assert on_menu(ui) == []


def test_a_failed_install_names_the_cure(machine):
    machine.install("claude")
    machine.install("node", "echo v12.0.0")
    machine.install("npm", "exit 1")
    ui, panel, _ = first_screen(machine)
    ui.click("Install adapter", panel)
    ui.see("too old for the adapter. Install Node.js", panel)


def test_the_sign_in_is_started_and_the_agent_checked_again(machine, tmp_path):
    hello = {"protocolVersion": 1, "authMethods": [{"id": "login", "name": "Log in"}]}
    refusal = {"error": {"code": -32000, "message": "Authentication required"}}
    script = {"initialize": [[{"result": hello}]], "session/new": [[refusal]]}
    signed_in = script | {"session/new": [[{"result": {"sessionId": "s"}}]]}
    (tmp_path / "signed-in.json").write_text(json.dumps(signed_in))
    finish = {"run": f"cp {tmp_path}/signed-in.json {tmp_path}/script.json"}
    script["authenticate"] = [[finish, {"result": {}}]]
    (tmp_path / "script.json").write_text(json.dumps(script))
    agent = Path(hub.__file__).with_name("acp_script_agent.py")
    machine.install("gemini", f'exec "{sys.executable}" "{agent}" "{tmp_path}"')
    ui, panel, _ = first_screen(machine)
    ui.click("Check", panel)
    ui.click("Sign in", panel)
    ui.see("Ready", panel)


def test_a_running_server_is_offered(machine, monkeypatch):
    with listing_models("qwen3:8b") as url:
        monkeypatch.setenv("TILLER_LOCAL_SERVERS", f"Ollama={url}")
        ui, panel, _ = first_screen(machine)
        ui.see("Ollama is running", panel)
        assert on_menu(ui) == []
        ui.choose(ui.buttons("Use a model", panel)[0], "qwen3:8b")
        ui.see("Auto uses Built-in · ollama-qwen3-8b.", panel)
    assert machine.settings.models["ollama-qwen3-8b"].base_url == f"{url}/v1"


def test_a_key_in_the_environment_is_offered_and_not_used_unasked(machine, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-0123456789")
    ui, panel, _ = first_screen(machine)
    ui.see("You have a key for OpenAI", panel)
    assert on_menu(ui) == []
    ui.click("Use it", panel)
    assert dialog().api.value == "openai"
    submit(ui, "Add model")
    ui.see("Auto uses Built-in", panel)


@pytest.mark.skipif(recommend() is None, reason="no on-device model fits this machine")
def test_an_on_device_model_becomes_a_route_only_once_it_is_whole(machine, monkeypatch):
    files = {"config.json": b"{}", "model.safetensors": bytes(3_000_000)}
    with hub.serving(files, "a" * 40) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        server.open.clear()
        ui, panel, _ = first_screen(machine)
        ui.see(f"Run {recommend().name} on this machine", panel)
        ui.click(f"Download {recommend().bytes / 1e9:.1f} GB", panel)
        wait_for(lambda: server.gets or ui.buttons("Download", panel))
        ui.see(" MB of ", panel)
        ui.click("Cancel", panel)
        wait_for(lambda: ui.buttons("Download", panel))
        assert not machine.settings.models
        server.open.set()
        ui.click("Download", panel)
        ui.see(f"Auto uses Built-in · {recommend().id}.", panel)


def test_it_claims_nothing_while_the_settings_are_broken(machine):
    ui, panel, _ = first_screen(machine)
    ui.see("found no coding agent", panel)
    machine.install("gemini")
    machine.configure("default_route = ")
    wait_for(panel.isHidden)
    machine.configure('default_route = "gemini"')
    ui.see("Auto uses Gemini CLI.", panel)


def test_a_withheld_key_is_named_and_can_be_chosen(machine, monkeypatch):
    machine.install("claude-agent-acp")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key-0123456789")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-login-0123456789")
    ui, _, checklist = first_screen(machine)
    row = checklist.routes.rows["claude"]
    ui.see("Tiller withholds ANTHROPIC_API_KEY", row)
    ui.click("Use the API key", row)
    ui.see("Inherits ANTHROPIC_API_KEY", row)
    assert ui.core(lambda core: core.host.settings.current.agents.account) == {"claude": "key"}
    ui.click("Use its login", row)
    ui.see("Tiller withholds ANTHROPIC_API_KEY", row)
