"""The routes that exist, and the user's choice of those that Auto may use.

A [providers.X] entry and `default_route` each allow a route for Auto by being there, so writing
or removing one must set the allow and refusal lists to match, in the same change.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from tiller.base import redaction
from tiller.decide.routes.catalog import NOT_ALLOWED, Limits, Listing, RouteCatalog
from tiller.errors import UsageError
from tiller.model.enums import Access
from tiller.model.quota import Quota
from tiller.model.route import Offer, Route
from tiller.settings.file import SettingsFile
from tiller.settings.schema import ModelSettings, Name, ProviderSettings
from tiller.store.quotas import Quotas
from tiller.store.stores import Stores
from tiller.turn.provider import RouteSource

if TYPE_CHECKING:
    from tiller.decide.family import Family

__all__ = ["NOT_ALLOWED", "Changes", "Listing", "RouteService"]

Changes = dict[tuple[str, ...], Any]


class RouteService:
    def __init__(
        self, settings: SettingsFile, stores: Stores, sources: Sequence[RouteSource]
    ) -> None:
        self.catalog = RouteCatalog(sources, settings, Limits(stores.memos))
        self._settings, self._receipts = settings, stores.receipts
        self._quotas = Quotas(stores.memos)

    async def prepare(self) -> None:
        """Find out which agents and models are there. Call it before reading the routes."""
        await self.catalog.prepare()

    async def meet(self) -> None:
        """Start each newly allowed agent once, with no prompt, to learn its models and quota."""
        await self.catalog.meet(self._settings.current.permissions.access)

    def listings(self, access: Access | None = None) -> list[Listing]:
        """Every route, the default one first. By default for a new task."""
        return self.catalog.listings(access or self._settings.current.permissions.access)

    def menu(self, access: Access | None = None) -> list[str]:
        """The ids of the routes that Auto may use now, the fallback first."""
        return [row.offer.route.id for row in self.listings(access) if row.reason is None]

    def offer(self, id: str, access: Access = "ask") -> Offer:
        """Raises UsageError for a route that does not exist."""
        return self.catalog.find(id, access)[1]

    def quotas(self) -> list[Quota]:
        """What each agent last said of its plan. It starts none, and needs no `prepare`."""
        return self._quotas.all()

    async def is_set_up(self) -> bool:
        """Whether the user lets Auto use any route that can run."""
        await self.prepare()
        listings = self.catalog.listings(self._settings.current.permissions.access)
        return any(row.allowed and not row.offer.problem for row in listings)

    def advice(self, access: Access) -> str:
        """What to do about an empty menu."""
        return self.catalog.advice(access)

    def family_for(self, prompt: str, choices: list[Listing] | None = None) -> "Family":
        """The route decision that a new task with this prompt would put to the selector."""
        from tiller.decide.families.route import RouteFamily

        preference = self._settings.current.selector.preference
        rows = choices or self.catalog.choices(self._settings.current.permissions.access)
        return RouteFamily(prompt, lambda: rows, self._receipts.route_records, preference)

    def fallback(self, listings: list[Listing]) -> Listing | None:
        """The one of `listings` that a new task would get with no selector."""
        family = self.family_for("")
        taken = Route.parse(family.fallback(family.menu()) or "")
        covering = [row for row in listings if not row.reason and row.offer.route.covers(taken)]
        return max(covering, key=lambda row: len(row.offer.route.id), default=None)

    def tick(self, id: str, allowed: bool) -> None:
        """Unticking refuses only what an entry would allow: a refusal covers model routes too."""
        if allowed:
            self.allow(id)
            return
        route = Route.parse(id)
        offers = [listing.offer for listing in self.catalog.listings("ask")]
        has_entry = any(offer.configured and offer.route == route for offer in offers)
        self._settings.update(self._withdrawn(route, refuse=has_entry))

    def allow(self, id: str) -> None:
        route, selector = self.catalog.permitted(id, "ask"), self._settings.current.selector
        refuse = _without(selector.refuse, route)
        if wider := [entry for entry in refuse if Route.parse(entry).covers(route)]:
            raise UsageError(f"All of {wider[0]!r} is on your refusal list. Allow that first.")
        allow = _with(selector.allow, route)
        self._settings.update({("selector", "allow"): allow, ("selector", "refuse"): refuse})

    def refuse(self, id: str) -> None:
        route = self.offer(id).route
        self._settings.update(self._withdrawn(route, refuse=True))

    def set_fallback(self, id: str | None) -> None:
        """None leaves it to the best value. The earlier fallback stays ticked."""
        settings, ticked = self._settings.current, self._ticked()
        if id and Route.parse(id) not in ticked:
            raise UsageError(f"Tick {id} first: the fallback must be a route that Auto may use.")
        changes: Changes = {("default_route",): id}
        if (earlier := Route.parse(settings.default_route or "")) in ticked:
            changes["selector", "allow"] = _with(settings.selector.allow, earlier)
        self._settings.update(changes)

    def save_agent(self, id: str, entry: ProviderSettings, *, allowed: bool, is_new: bool) -> None:
        route, settings = Route.parse(id), self._settings.current
        if is_new:
            self._check_new(id, route)
        earlier = settings.providers.get(route.provider, ProviderSettings()).env
        for name, value in entry.env.items() - earlier.items():
            if redaction.is_secret_name(name) and value and not value.startswith("$"):
                raise UsageError(
                    f"Tiller writes no key to a file. Set {name} in your environment, "
                    f"and write {name}=${name} here."
                )
        self._save(("providers", route.provider), entry, route, allowed)

    def check_new_model(self, name: str) -> None:
        self._check_new(name, Route("builtin", name))

    def save_model(self, name: str, entry: ModelSettings, *, allowed: bool) -> None:
        self._save(("models", name), entry, Route("builtin", name), allowed)

    def remove_agent(self, id: str, *, is_known: bool) -> None:
        """A known agent goes back to how Tiller ships it, ticked or not as it was."""
        route = Route.parse(id)
        changes = {} if is_known else self._forgotten(route)
        if is_known and route in self._ticked():
            changes["selector", "allow"] = _with(self._settings.current.selector.allow, route)
        self._settings.update(changes | {("providers", id): None})

    def remove_model(self, name: str) -> None:
        self._settings.update(self._forgotten(Route("builtin", name)) | {("models", name): None})

    def _ticked(self) -> list[Route]:
        return [row.offer.route for row in self.catalog.listings("ask") if row.allowed]

    def _check_new(self, name: str, route: Route) -> None:
        try:
            msgspec.convert(name, Name)
        except msgspec.ValidationError:
            raise UsageError(
                "An id starts with a letter or a digit, and has at most 64 letters, digits, "
                "dots, dashes and underscores."
            ) from None
        if route.id.lower() in [known.id.lower() for known in self.catalog.known()]:
            raise UsageError(f"There is a route {route.id} already. Edit it, or pick another id.")

    def _save(
        self, place: tuple[str, str], entry: msgspec.Struct, route: Route, allowed: bool
    ) -> None:
        changes: Changes = {}
        for field in msgspec.structs.fields(entry):  # key by key, which keeps the user's comments
            value = getattr(entry, field.name)
            changes[*place, field.name] = None if value in (field.default, {}) else value
        if not allowed:
            changes |= self._withdrawn(route, refuse=True)
        elif refuse := self._settings.current.selector.refuse:
            changes["selector", "refuse"] = _without(refuse, route)
        self._settings.update(changes)

    def _withdrawn(self, route: Route, *, refuse: bool) -> Changes:
        settings = self._settings.current
        changes: Changes = {("selector", "allow"): _without(settings.selector.allow, route) or None}
        if refuse:
            changes["selector", "refuse"] = _with(settings.selector.refuse, route)
        if Route.parse(settings.default_route or "") == route:
            changes["default_route",] = None
        return changes

    def _forgotten(self, gone: Route) -> Changes:
        def others(ids: list[str]) -> list[str] | None:
            return [id for id in ids if not gone.covers(Route.parse(id))] or None

        settings = self._settings.current
        changes: Changes = {
            ("selector", "allow"): others(settings.selector.allow),
            ("selector", "refuse"): others(settings.selector.refuse),
        }
        if gone.covers(Route.parse(settings.default_route or "")):
            changes["default_route",] = None
        return changes


def _without(ids: list[str], route: Route) -> list[str]:
    return [id for id in ids if Route.parse(id) != route]


def _with(ids: list[str], route: Route) -> list[str]:
    return ids if route in map(Route.parse, ids) else [*ids, route.id]
