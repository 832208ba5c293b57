"""Puts the host together with its providers, selectors and features."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from tiller.host.host import Host, KeyValues, Plugins

if TYPE_CHECKING:
    from tiller.turn.lifecycle import Feature
    from tiller.turn.provider import RouteSource
    from tiller_selectors.registry import Selectors


def build_host(
    *,
    attended: bool = False,
    selectors: Selectors | None = None,
    wait_for_selector: bool = False,
    stays_open: bool = False,
) -> Host:
    plugins = Plugins(_sources, lambda: selectors or _selectors(), _features)
    return Host(
        plugins, attended=attended, wait_for_selector=wait_for_selector, stays_open=stays_open
    )


@asynccontextmanager
async def unattended_host(selectors: Selectors | None = None) -> AsyncIterator[Host]:
    host = build_host(selectors=selectors)
    try:
        yield host
    finally:
        await host.close()


@asynccontextmanager
async def prepared_host() -> AsyncIterator[Host]:
    """An unattended host that knows its routes."""
    async with unattended_host() as host:
        await host.routes.prepare()
        yield host


def _sources(memos: KeyValues) -> list[RouteSource]:
    from tiller_providers.acp.source import AcpSource
    from tiller_providers.builtin.source import BuiltinSource

    return [AcpSource(memos), BuiltinSource()]


def _selectors() -> Selectors:
    from tiller_selectors.registry import Selectors

    return Selectors()


def _features() -> list[Feature]:
    from tiller.contracts.feature import AuthoredTasks
    from tiller.teams.feature import Teams

    return [AuthoredTasks(), Teams()]
