"""Outside agents: their state, adapters, sign-in and trust, and the survey of every route."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, get_args

from msgspec import Struct

from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.host.routes import Listing
from tiller.model.enums import Access
from tiller.model.route import AgentOption, Offer, Route
from tiller.settings.schema import Account, ModelSettings, ProviderSettings, Settings
from tiller_providers.acp.definition import definitions
from tiller_providers.acp.memory import Trust
from tiller_providers.acp.setup import AgentSetup, AgentState

_BY_MODEL = "Some come only with certain models: name one, as in AGENT/MODEL."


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


class TrustedProject(NamedTuple):
    workspace: str
    agent: str
    agent_name: str


class AgentService:
    def __init__(self, host: Host) -> None:
        self._routes, self._settings = host.routes, host.settings
        self._setup, self._trust = AgentSetup(host.memos), Trust(host.memos)

    async def survey(self) -> Survey:
        """Every route with its state. It starts no agent."""
        settings = self._settings.last_good
        await self._routes.prepare()
        agents = {agent.id: agent for agent in await self._setup.survey(settings)}
        listings = self._routes.listings(settings.permissions.access)
        routes = [_state(listing, agents, settings) for listing in listings]
        best = self._routes.fallback(listings)
        fallback = best.offer.label if best else None
        routes.sort(key=lambda route: (route.is_absent, route.model is not None, route.id.lower()))
        default = settings.default_route and Route.parse(settings.default_route).id
        return Survey(routes, default, fallback)

    async def caveats(self) -> dict[str, dict[Access, str]]:
        """By each route that can run: what Tiller cannot enforce of each access level."""
        await self._routes.prepare()
        found: dict[str, dict[Access, str]] = {}
        for access in get_args(Access):
            for offer in (row.offer for row in self._routes.listings(access)):
                if offer.caveat and not offer.problem:
                    found.setdefault(offer.label, {})[access] = offer.caveat
        return found

    async def check(self, id: str) -> AgentState:
        """Start the agent for a handshake."""
        return await self._setup.check(id, self._settings.current)

    async def check_all(self) -> list[AgentState]:
        found = await self._setup.survey(self._settings.current)
        return await asyncio.gather(*(self.check(agent.id) for agent in found))

    async def install_adapter(self, id: str, on_line: Callable[[str], None]) -> None:
        await self._setup.install_adapter(id, on_line)

    async def sign_in(self, id: str, *, in_this_terminal: bool) -> AgentState:
        settings = self._settings.current
        return await self._setup.sign_in(id, settings, in_this_terminal=in_this_terminal)

    async def choose_account(self, id: str, account: Account) -> AgentState:
        """Set whether the agent's login pays, or a key in the user's environment."""
        self._setup.choose_account(id, account, self._settings)
        agents = await self._setup.survey(self._settings.current)
        return next(agent for agent in agents if agent.id == id.lower())

    async def options(self, id: str) -> list[AgentOption]:
        """The agent is started and asked if it has named none so far, or if `id` has a model."""
        await self._routes.prepare()
        if not (offer := self._routes.offer(id)).options or offer.route.model:
            await self._setup.learn_options(offer.route, self._settings.current)
        return self._routes.offer(id).options

    async def set_option(self, id: str, name: str, value: str) -> None:
        """It holds for all of that agent's tasks, from their next turn."""
        options = {option.id: option for option in await self.options(id)}
        if name not in options:
            offered = f"It has: {', '.join(options)}." if options else "It offers none."
            raise UsageError(f"{id} has no option {name!r}. {offered} {_BY_MODEL}")
        if value not in (values := [choice.id for choice in options[name].values]):
            raise UsageError(f"{name} cannot be {value!r}. Pick one of: {', '.join(values)}.")
        self._settings.update({("agents", "options", Route.parse(id).provider, name): value})

    def trusted(self) -> list[TrustedProject]:
        """The projects whose own agent settings the user has let an agent load."""
        names = {id: agent.name for id, agent in definitions(self._settings.last_good).items()}
        return [TrustedProject(folder, id, names.get(id, id)) for folder, id in self._trust.all()]

    def revoke_trust(self, workspace: str, agent: str) -> None:
        self._trust.revoke(workspace, agent)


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
