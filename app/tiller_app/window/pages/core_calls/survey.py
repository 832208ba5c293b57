"""Every route with its state, as Settings and the first screen list them."""

from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.choices import RouteChoices
from tiller.model.route import Offer, Route
from tiller.settings.schema import ModelSettings, ProviderSettings, Settings
from tiller_providers.acp.definition import definitions
from tiller_providers.acp.setup import AgentSetup, AgentState

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class RouteState(Struct, kw_only=True):
    offer: Offer
    allowed: bool
    reason: str | None  # why it is off the menu
    agent: AgentState | None = None  # for an agent's own route, not for its model routes
    entry: ProviderSettings | None = None
    known_command: list[str] | None = None  # of an agent that Tiller ships a file for
    model: ModelSettings | None = None

    @property
    def id(self) -> str:
        return self.offer.route.id

    @property
    def is_on_menu(self) -> bool:
        return self.reason is None

    @property
    def is_absent(self) -> bool:
        """A known agent that is not installed, and that the user has never named."""
        is_missing = self.agent is not None and self.agent.state == "missing"
        return is_missing and not (self.allowed or self.entry)


class Survey(Struct):
    routes: list[RouteState]  # in an order that ticking does not change
    default_route: str | None
    fallback: str | None  # the label of the route that would be used


async def survey(core: "Core") -> Survey:
    host = core.host
    settings = host.settings.last_good
    await host.routes.catalog.prepare()
    agents = {agent.id: agent for agent in await agent_setup(core).survey(settings)}
    listings = host.routes.catalog.listings(settings.permissions.access)
    routes = [_state(listing, agents, settings) for listing in listings]
    fallback = next((route.offer.label for route in routes if route.is_on_menu), None)
    routes.sort(key=lambda route: (route.is_absent, route.model is not None, route.id.lower()))
    default = settings.default_route and Route.parse(settings.default_route).id
    return Survey(routes, default, fallback)


def agent_setup(core: "Core") -> AgentSetup:
    return AgentSetup(core.host.memos)


def choices(core: "Core") -> RouteChoices:
    return RouteChoices(core.host.routes.catalog, core.host.settings)


def _state(listing: Listing, agents: dict[str, AgentState], settings: Settings) -> RouteState:
    id, route = listing.offer.route.id, listing.offer.route
    known = definitions(Settings()).get(id)
    return RouteState(
        offer=listing.offer,
        allowed=listing.allowed,
        reason=listing.reason,
        agent=agents.get(id),
        entry=settings.providers.get(id),
        known_command=known.command if known else None,
        model=settings.models.get(route.model or "") if route.provider == "builtin" else None,
    )
