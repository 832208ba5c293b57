"""The selector's set-up: the local model, and the hosted service's consent, key and test."""

import asyncio
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.base.ids import now
from tiller.decide.families.focus import FocusFamily, Step
from tiller.decide.family import preview_query
from tiller.host.host import Host
from tiller.model.selector import SelectorStatus
from tiller.settings import keys
from tiller.settings.schema import HostedSettings
from tiller_selectors.hosted.endpoint import SERVICES, destination, preview
from tiller_selectors.registry import BackendInfo, Selectors

if TYPE_CHECKING:
    from tiller_selectors.hosted.connection import ConnectionReport

EXAMPLE_PROMPT = "Fix the rounding in billing/totals.py and add a test."
EXAMPLE_STEPS = [
    Step("inspect", "read", "billing/totals.py", True, "def total(lines):\n    return sum(lines)"),
    Step("verify", "shell", "pytest -q", False, "1 failed, 7 passed"),
]


class Disclosure(Struct):
    service: str
    destination: str
    is_on_this_machine: bool
    is_example: bool  # there is no prompt yet
    bodies: dict[str, str]  # by family


class KeyState(Struct):
    """Where a service's key comes from. The key itself never goes to a front end."""

    service: str
    is_found: bool
    from_environment: bool
    keychain_problem: str | None


class SelectorService:
    def __init__(
        self, host: Host, selectors: Selectors | None, reconnect: Callable[[], object]
    ) -> None:
        self._host, self._settings = host, host.settings
        self._selectors, self._reconnect = selectors or Selectors(), reconnect

    def backends(self) -> list[BackendInfo]:
        return self._selectors.backends()

    def local_status(self) -> SelectorStatus:
        return self._selectors.local(self._settings.last_good).status()

    async def prepare_local(self) -> None:
        """Download and load the local selector's model."""
        await self._selectors.local(self._settings.last_good).prepare()

    def has_consent(self, hosted: HostedSettings) -> bool:
        """Raises SelectorError where nothing could be sent."""
        return self._host.memos.get(_consent_key(destination(hosted)), str) is not None

    def give_consent(self, url: str) -> None:
        self._host.memos.put(_consent_key(url), now())
        self._reconnect()

    async def disclosure(self, prompt: str, hosted: HostedSettings | None) -> Disclosure | None:
        """What `hosted`, by default the saved service, would be sent. None once it has consent."""
        host, settings = self._host, self._settings.current
        hosted = hosted or settings.selector.hosted
        if self.has_consent(hosted):
            return None
        await host.routes.prepare()
        task, access = prompt if prompt.strip() else EXAMPLE_PROMPT, settings.permissions.access
        families = [
            host.routes.family_for(task),
            FocusFamily(task, EXAMPLE_STEPS, access, lambda: "", ""),
        ]
        policy = host.policy.current()
        bodies = {each.name: preview(hosted, preview_query(each, policy)) for each in families}
        name, url = SERVICES[hosted.service].name, destination(hosted)
        return Disclosure(name, url, hosted.service == "loopback", not prompt.strip(), bodies)

    async def test_connection(self) -> "ConnectionReport":
        from tiller_selectors.hosted import connection

        return await connection.test_connection(self._settings.current.selector.hosted)

    async def key_state(self, service: str) -> KeyState:
        in_environment = bool(os.environ.get(keys.VARIABLES[service], "").strip())
        problem = await asyncio.to_thread(keys.keychain_problem)
        return KeyState(service, bool(await keys.fetch(service)), in_environment, problem)

    async def save_key(self, service: str, key: str) -> KeyState:
        await asyncio.to_thread(keys.save, service, key)
        self._reconnect()
        return await self.key_state(service)

    async def forget_key(self, service: str) -> KeyState:
        await asyncio.to_thread(keys.forget, service)
        self._reconnect()
        return await self.key_state(service)


def _consent_key(url: str) -> str:
    return f"hosted-consent {url}"
