"""Puts the host together with its providers and selectors."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from tiller.provider import RouteSource
from tiller.routes.catalog import RouteCatalog
from tiller.routes.limits import Limits
from tiller.settings.file import SettingsFile
from tiller.store.database import KeyValues
from tiller.store.tasks import TaskStore
from tiller_providers.acp.source import AcpSource
from tiller_providers.builtin.source import BuiltinSource

if TYPE_CHECKING:
    from tiller.tasks.host import Host
    from tiller_selectors.registry import Selectors


def build_host(
    *, attended: bool, selectors: "Selectors | None" = None, wait_for_selector: bool = False
) -> "Host":
    from tiller.contracts.feature import AuthoredTasks
    from tiller.tasks.host import Host
    from tiller.teams.feature import Teams
    from tiller_selectors.registry import Selectors

    return Host(
        _sources,
        selectors or Selectors(),
        [AuthoredTasks(), Teams()],
        attended=attended,
        wait_for_selector=wait_for_selector,
    )


@asynccontextmanager
async def unattended_host(selectors: "Selectors | None" = None) -> AsyncIterator["Host"]:
    host = build_host(attended=False, selectors=selectors)
    try:
        yield host
    finally:
        await host.close()


@asynccontextmanager
async def prepared_host() -> AsyncIterator["Host"]:
    """An unattended host that knows its routes."""
    async with unattended_host() as host:
        await host.routes.prepare()
        yield host


@asynccontextmanager
async def route_catalog(settings: SettingsFile) -> AsyncIterator[RouteCatalog[RouteSource]]:
    """For a listing, which has no need to load a host."""
    with TaskStore.briefly() as tasks:
        memos = KeyValues(tasks.database)
        routes = RouteCatalog(_sources(memos), settings, Limits(memos))
        await routes.prepare()
        yield routes


def _sources(memos: KeyValues) -> list[RouteSource]:
    return [AcpSource(memos), BuiltinSource()]
