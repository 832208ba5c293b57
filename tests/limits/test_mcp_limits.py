"""MCP servers and agents' settings past a limit, under a cap on memory and CPU time."""

import json
import sys
from pathlib import Path

import pytest
from mcp.server.mcpserver import MCPServer

from support import builtin_rig
from support.builtin_server import RawModel, calls, say
from support.capped import capped, slow
from support.mcp_web import serving
from support.terminal import TILLER
from tiller.settings.schema import McpSettings
from tiller_providers.mcp.server import Server
from tiller_providers.mcp.transports import ServerError

SERVER = Path(__file__).parents[1] / "support/bulky_server.py"
# What the user is told, and what the model is.
WAYS = {
    "many": ("more than 500 tools", ""),
    "pages": ("more tools than would fit", ""),
    "schema": ("over 100,000 bytes", ""),
    "brackets": ("over 500,000 brackets and commas", ""),
    "instructions": ("", "[cut]"),
    "message": ("a message over 16 MB", ""),
    "parts": ("over 500,000 brackets and commas", ""),
    "text": ("", "a line"),
}
CALLED = ("message", "parts", "text")


@pytest.mark.parametrize("ways", ["pages brackets", pytest.param(" ".join(WAYS), marks=slow)])
def test_the_turn_goes_on(ways, home, workspace):
    ways = ways.split()
    script = [*(calls((f"{way}__t", {})) for way in ways if way in CALLED), say("Done.")]
    heard = []

    def respond(request):
        heard.append(request.raw.decode())
        return script.pop(0)

    with RawModel(respond) as model:
        commands = {way: json.dumps([sys.executable, "-S", str(SERVER), way]) for way in ways}
        entries = (f"[mcp.{way}]\ncommand = {command}" for way, command in commands.items())
        builtin_rig.configure(home, model.url, rest="\n".join(entries))
        status, said = capped(TILLER, "run", "Go", "--access", "full", "--cwd", workspace)
    assert status == 0, said[-2000:]
    assert len(heard[-1]) < 200_000 and "d" * 4001 not in heard[-1]
    for way in ways:
        assert WAYS[way][0] in said and WAYS[way][1] in heard[-1], (way, said[-2000:])


@pytest.mark.parametrize("is_plain", [True, False], ids=["one answer", "a stream"])
async def test_over_http_only_commas_outside_strings_count(is_plain, workspace, monkeypatch):
    monkeypatch.setattr("tiller_providers.mcp.transports.MAX_VALUES", 1000)
    web = MCPServer("bulky")
    web.add_tool(lambda: '",' * 2000, name="text")
    web.add_tool(lambda: ["a"] * 2000, name="parts")
    async with serving(lambda _: web.streamable_http_app(json_response=is_plain)) as origin:
        server = Server("bulky", McpSettings(url=f"{origin}/mcp", timeout_seconds=20), workspace)
        try:
            await server.refresh()
            assert (await server.call("text", {}))["content"][0]["text"] == '",' * 2000
            with pytest.raises(ServerError, match="brackets and commas"):
                await server.call("parts", {})
        finally:
            await server.close()


@slow
def test_an_agents_settings_files(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = {
        tmp_path / ".claude.json": f"[{'[],' * 20_000_000}1]",
        tmp_path / ".cursor/mcp.json": " " * (65 << 20),
        tmp_path / ".qwen/settings.json": "// a comment\n" * 21_000,
        workspace / ".mcp.json": "{}" + " " * (256 << 10),
    }
    for file, text in files.items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    monkeypatch.chdir(workspace)
    assert capped(TILLER, "mcp", "import")[1].count("too large") == len(files)
