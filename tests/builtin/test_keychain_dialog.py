"""A Keychain dialog blocks its caller until the user answers, which may be never."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import keyring
import pytest

from support.keychain import MemoryKeychain
from tiller.model.route import Route
from tiller.settings import keys
from tiller.settings.schema import HostedSettings, ModelSettings, Settings
from tiller_providers.builtin import source
from tiller_selectors.hosted.selector import HostedSelector

SETTINGS = Settings(models={"m": ModelSettings(api="anthropic", model="x")})


@pytest.fixture
def dialog(monkeypatch):
    """Set it to click Deny."""
    clicked, keychain = threading.Event(), MemoryKeychain()
    clicked.shown = []
    keychain.get_password = lambda _, name: (
        clicked.shown.append(name) or (clicked.wait(10) and None)
    )
    for variable in [*keys.VARIABLES.values(), "TYPESAFE_API_KEY_FILE"]:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(keyring, "get_keyring", lambda: keychain)
    monkeypatch.setattr(keys, "_from_keychain", {})
    monkeypatch.setattr(source, "KEYCHAIN_SECONDS", 0.1)
    yield clicked
    clicked.set()


async def test_routes_are_listed_and_turns_start_while_it_is_up(dialog):
    routes = source.BuiltinSource()
    problem = lambda: routes.offer(Route("builtin", "m"), SETTINGS, "ask").problem  # noqa: E731
    assert problem() is None
    async with asyncio.timeout(5):
        for _ in range(100):
            await routes.prepare(SETTINGS)
    assert problem() is None
    dialog.set()
    assert await keys.fetch("anthropic") is None
    assert (problem(), dialog.shown) == ("no API key", ["anthropic"])


async def test_decisions_that_gave_up_on_it_hold_no_threads(dialog):
    selector = HostedSelector(HostedSettings(service="typesafe"))
    before = threading.active_count()
    for _ in range(40):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(selector.prepare(), 0.001)
    assert threading.active_count() <= before + 1
    dialog.set()
    assert (await keys.fetch("typesafe"), dialog.shown) == (None, ["typesafe"])


def test_tiller_can_quit_while_it_is_up():
    code = """
import asyncio, threading, keyring
from support.keychain import MemoryKeychain
from tiller.settings import keys
MemoryKeychain.get_password = lambda *_: threading.Event().wait()
keyring.set_keyring(MemoryKeychain())
async def main():
    done, _ = await asyncio.wait([asyncio.create_task(keys.fetch("model-m"))], timeout=0.1)
    assert not done
asyncio.run(main())
"""
    subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=True, timeout=30
    )
