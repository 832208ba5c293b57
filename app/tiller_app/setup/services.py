"""The app's own services, beside those of the host."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiller.host.host import Host
    from tiller_app.compare.from_task import SuiteService
    from tiller_app.setup.agents import AgentService
    from tiller_app.setup.config import ConfigService
    from tiller_app.setup.models import ModelService
    from tiller_app.setup.selector import SelectorService
    from tiller_providers.mcp.server_setup import ServerSetup
    from tiller_selectors.registry import Selectors


class Setup:
    """Each service loads at its first use, so that no start-up pays for all of them."""

    def __init__(
        self,
        host: Host,
        selectors: Selectors | None = None,
        reconnect: Callable[[], object] = lambda: None,
    ) -> None:
        """`reconnect` runs when the hosted selector gains consent or another key."""
        self._host, self._selectors, self._reconnect = host, selectors, reconnect

    @cached_property
    def agents(self) -> AgentService:
        from tiller_app.setup.agents import AgentService

        return AgentService(self._host)

    @cached_property
    def models(self) -> ModelService:
        from tiller_app.setup.models import ModelService

        return ModelService(self._host)

    @cached_property
    def selector(self) -> SelectorService:
        from tiller_app.setup.selector import SelectorService

        return SelectorService(self._host, self._selectors, self._reconnect)

    @cached_property
    def config(self) -> ConfigService:
        from tiller_app.setup.config import ConfigService

        return ConfigService(self._host.settings)

    @cached_property
    def servers(self) -> ServerSetup:
        from tiller_providers.mcp.server_setup import ServerSetup

        return ServerSetup(self._host.settings)

    @cached_property
    def suites(self) -> SuiteService:
        from tiller_app.compare.from_task import SuiteService

        return SuiteService(self._host)
