"""`tiller mcp`. A token is never an argument, which other programs could see."""

import sys
import threading
import webbrowser
from pathlib import Path

from tiller.base.formatting import first_few
from tiller.errors import UsageError
from tiller.settings.file import SettingsFile
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.cli.setup import read_secret
from tiller_providers.mcp.server_setup import Offer, ServerSetup, target_of

SHOWN_TOOLS = 20


async def list_servers(*, json: JsonFlag = False) -> None:
    """List the MCP servers that every agent gets."""
    setup = ServerSetup(SettingsFile())
    rows = [
        {
            "name": each.name,
            "enabled": each.entry.enabled,
            "signed_in": each.is_signed_in,
            "server": target_of(each.entry),
        }
        for each in await setup.states()
    ]
    if json:
        say_json(rows)
        return
    cells = [
        (
            r["name"],
            "off" if not r["enabled"] else "signed in" if r["signed_in"] else "on",
            r["server"],
        )
        for r in rows
    ]
    say_table(("name", "state", "server"), cells, empty="There is no MCP server yet.")
    if names := [offer.name for offer in await setup.offers() if offer.entry]:
        tell(f"Your agents also have {first_few(names, 5)}. See `tiller mcp import`.")


async def test(name: str, /) -> None:
    """Start a server, and list its tools.

    Args:
        name: The X of [mcp.X] in config.toml.
    """
    _say_tools(name, await ServerSetup(SettingsFile()).test(name))


async def login(name: str, /) -> None:
    """Sign in to a server in your browser. The tokens are kept in the keychain.

    Args:
        name: The X of [mcp.X] in config.toml.
    """

    def open_url(url: str) -> None:
        tell(f"Sign in to {name} in your browser. If none opens, go to {url}")
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    _say_tools(name, await ServerSetup(SettingsFile()).sign_in(name, open_url))


async def logout(name: str, /) -> None:
    """Delete a sign-in from the keychain, and ask the server to revoke it.

    Args:
        name: The X of [mcp.X] in config.toml.
    """
    was_there = await ServerSetup(SettingsFile()).sign_out(name)
    say(f"You are signed out of {name}." if was_there else f"You were not signed in to {name}.")


async def token(name: str, variable: str = "", /) -> None:
    """Save a server's token in the keychain. It is asked for, or read from standard input.

    Args:
        name: The X of [mcp.X] in config.toml.
        variable: The variable or header that holds it. For a URL, a bearer token by default.
    """
    setup = ServerSetup(SettingsFile())
    entry = setup.entry(name)
    if not (typed := read_secret(f"Token for {name}: ")):
        raise UsageError("No token was given, and nothing was changed.")
    await setup.save(name, entry, token=typed, variable=variable)
    say(f"The token for {name} is in the keychain.")


async def remove(name: str, /) -> None:
    """Remove a server, with its tokens and its sign-in.

    Args:
        name: The X of [mcp.X] in config.toml.
    """
    await ServerSetup(SettingsFile()).remove(name)
    say(f"{name} is removed.")


async def import_servers(*names: str, cwd: Path | None = None, json: JsonFlag = False) -> None:
    """Import the servers that your agents already have. Their secrets go to the keychain.

    With no name, it asks about each one in a terminal, and otherwise only lists them.

    Args:
        names: Import these without a question.
        cwd: The project whose servers are offered too. By default, this folder.
    """
    setup, project = ServerSetup(SettingsFile()), (cwd or Path.cwd()).resolve()
    offers = {offer.name: offer for offer in await setup.offers(project)}
    if unknown := [name for name in names if name not in offers]:
        known = ", ".join(offers) or "none"
        raise UsageError(f"There is no server {unknown[0]!r} to import. On offer: {known}.")
    chosen = [offers[name] for name in dict.fromkeys(names)]
    if json:
        await setup.accept(chosen, project)
        say_json(chosen or offers.values())
        return
    if not offers:
        tell("Your agents have no MCP server that Tiller lacks.")
    for offer in chosen or offers.values():
        say(f"{offer.name}: {offer.summary}\n  {offer.origin}")
        if chosen or _is_wanted(offer):
            await setup.accept([offer], project)
            say("  Imported.")
    if offers and not chosen and not sys.stdin.isatty():
        tell("Nothing was imported. Name those that you want: `tiller mcp import NAME…`.")


def _is_wanted(offer: Offer) -> bool:
    if not (offer.entry and sys.stdin.isatty()):
        return False
    tell("  Give it to every agent, in every project? [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _say_tools(name: str, tools: list[str]) -> None:
    say(f"{name} works. Tools: {first_few(tools, SHOWN_TOOLS) or 'none'}.")
