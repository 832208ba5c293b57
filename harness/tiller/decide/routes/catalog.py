"""Which routes Auto may use, and why the others are off the menu, usage limits included."""

import asyncio
import difflib
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Generic, Protocol, TypeVar
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from tiller.decide.routes import variants
from tiller.errors import TillerError, UsageError
from tiller.model.enums import Access
from tiller.model.route import Model, Offer, Route
from tiller.settings.file import SettingsFile
from tiller.settings.managed import FORBIDDEN, Managed
from tiller.settings.schema import Settings
from tiller.store.database import KeyValues

UNSTATED_RESET = timedelta(minutes=15)
LONGEST = timedelta(days=32)

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"(\d{1,7}(?:\.\d{1,9})?) ?(ms|[smhd])[a-z]{0,7}[ ,]{0,2}(?:and )?")
_CUE = r"(?:retry|try again|resets?|available again|wait)(?:[ -](?:in|after|at|on|until))?:? "
_RELATIVE = re.compile(rf"{_CUE}((?:{_SPAN.pattern}){{1,4}})", re.IGNORECASE)
_CLOCK = re.compile(
    rf"{_CUE}(?:(?P<month>[a-z]{{3}})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?"
    r"(?: \((?P<zone>[\w/+-]{1,40})\))?",
    re.IGNORECASE,
)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:\d\d)?")
_EPOCH = re.compile(r"\|(\d{10})\b")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()


def reset_time(message: str, now: datetime) -> datetime | None:
    """When a provider's message says that its limit ends. `now` is in the user's time zone."""
    try:
        when = _stated(message, now)
    except (ValueError, KeyError, OSError, OverflowError):  # no such date, or no such zone
        return None
    return when if when and now < when <= now + LONGEST else None


def _stated(message: str, now: datetime) -> datetime | None:
    if found := _EPOCH.search(message):
        return datetime.fromtimestamp(int(found[1]), UTC)
    if found := _STAMP.search(message):
        when = datetime.fromisoformat(found[0])
        return when.replace(tzinfo=when.tzinfo or now.tzinfo)
    if found := _CLOCK.search(message):
        return _next_at(found, now, ZoneInfo(found["zone"]) if found["zone"] else now.tzinfo)
    if found := _RELATIVE.search(message):
        spans = _SPAN.findall(found[1].lower())
        return now + timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in spans))
    return None


def _next_at(clock: re.Match[str], now: datetime, zone: tzinfo | None) -> datetime:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    when = now.astimezone(zone).replace(
        hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0
    )
    if not clock["month"]:
        return when if when > now else when + timedelta(days=1)
    when = when.replace(month=_MONTHS.index(clock["month"].lower()) + 1, day=int(clock["day"]))
    return when if when > now else when.replace(year=when.year + 1)


class Limits:
    """The routes at a usage limit. They are stored, so that every Tiller process avoids them."""

    def __init__(self, key_values: KeyValues) -> None:
        self._key_values = key_values

    def current(self) -> dict[Route, datetime]:
        kept = self._key_values.get("limits", dict[str, datetime]) or {}
        return {Route.parse(id): end for id, end in kept.items() if end > datetime.now(UTC)}

    def impose(self, route: Route, reset: datetime | None) -> None:
        end = reset or datetime.now(UTC) + UNSTATED_RESET
        self._keep(self.current() | {Route(route.provider, route.model): end})

    def lift(self, route: Route) -> None:
        """Clear the limit of a route that has just worked."""
        if any(limited.covers(route) for limited in self.current()):
            self._keep({r: end for r, end in self.current().items() if not r.covers(route)})

    def _keep(self, limits: dict[Route, datetime]) -> None:
        self._key_values.put("limits", {route.id: end for route, end in limits.items()})


REFUSED = "on your refusal list"
LIMITED = "at its usage limit"
NOT_ALLOWED = "not allowed for Auto"
EXTRA = "billed on top of the plan"


class Listing(Struct):
    offer: Offer
    allowed: bool  # by the user, whether or not it can run
    reason: str | None  # why it is off the menu
    cure: str | None
    rule: str | None = None  # the reason without its details, if it has any
    is_default: bool = False  # the user's `default_route`
    is_variant: bool = False  # a model or an effort of a route that the user allowed


class OfferSource(Protocol):
    """One kind of provider, as far as the catalog needs to know it."""

    async def prepare(self, settings: Settings) -> None:
        """Do any slow discovery that the other methods need. Quick when already done."""

    async def meet(self, route: Route, settings: Settings) -> None:
        """Learn the models of a route whose offer `is_unmet`. It sends no prompt."""

    def routes(self, settings: Settings) -> list[Route]:
        """One route for each provider or model that it knows, usable or not."""

    def offer(self, route: Route, settings: Settings, access: Access) -> Offer | None:
        """The route's current state, without starting anything. None if it is another source's."""


Source = TypeVar("Source", bound=OfferSource, covariant=True)


class RouteCatalog(Generic[Source]):
    def __init__(self, sources: Sequence[Source], settings: SettingsFile, limits: Limits) -> None:
        self.limits = limits
        self._sources = sources
        self._settings = settings

    async def prepare(self) -> None:
        for source in self._sources:
            await source.prepare(self._settings.current)

    async def meet(self, access: Access) -> None:
        """Have each allowed agent name its models once: its default may be billed on top."""
        settings = self._settings.current
        usable = [row.offer for row in self.listings(access) if not row.reason]
        unmet = {offer.route.provider: offer.route for offer in usable if offer.is_unmet}
        await asyncio.gather(
            *(self.find(route.id, access)[0].meet(route, settings) for route in unmet.values())
        )

    def known(self) -> list[Route]:
        """One route for each agent and each model, usable or not."""
        settings = self._settings.current
        return [route for source in self._sources for route in source.routes(settings)]

    def listings(self, access: Access) -> list[Listing]:
        """Every known or configured route, the fallback first."""
        settings = self._settings.current
        named = [settings.default_route] if settings.default_route else []
        chosen = [Route.parse(id) for id in named + settings.selector.allow]
        return self._listings(chosen + self.known(), chosen, access)

    def choices(self, access: Access) -> list[Listing]:
        """The listings, with each allowed agent replaced by its models and efforts."""
        default = Route.parse(self._settings.current.default_route or "")
        limits, rows = self.limits.current(), dict[Route, Listing]()
        for row in self.listings(access):
            offer = row.offer
            is_open = row.allowed and not offer.problem
            models = variants.models_of(offer) if is_open else []
            if offer.route == default or not models:
                rows[offer.route] = replace(row, is_default=offer.route == default)
            for model in models:
                for variant in self._variants(offer, model, limits):
                    kept = rows.get(variant.offer.route)
                    rows[variant.offer.route] = kept if kept and kept.allowed else variant
        # Allowing a model by name lifts the bar on it.
        named = {replace(route, reasoning=None) for route, row in rows.items() if row.allowed}
        return [row for route, row in rows.items() if row.reason != EXTRA or route not in named]

    def _variants(self, offer: Offer, model: Model, limits: dict[Route, datetime]) -> list[Listing]:
        settings, listings = self._settings.current, []
        refused = [Route.parse(id) for id in settings.selector.refuse]
        for each in variants.offers_of(offer, model):
            names = [each.route, *(replace(each.route, model=id) for id in model.aliases)]
            row = Listing(each, not model.is_extra, None, None, is_variant=True)
            if problem := _apply_bans(settings.managed, each).problem:
                row.reason = problem
            elif any(refusal.covers(name) for refusal in refused for name in names):
                row.reason = REFUSED
            elif model.is_extra:
                row.reason = EXTRA
            else:
                _note_limit(row, names, limits)
            listings.append(row)
        return listings

    def narrower(self, routes: list[Route], access: Access) -> list[Listing]:
        """Listings for routes that are allowed because a route on the menu covers them."""
        return self._listings(routes, routes, access)

    def _listings(self, routes: list[Route], chosen: list[Route], access: Access) -> list[Listing]:
        refused = [Route.parse(id) for id in self._settings.current.selector.refuse]
        limits = self.limits.current()
        listings = []
        for route in dict.fromkeys(routes):
            found = self._lookup(route, access)
            offer = found[1] if found else _unknown(route)
            is_refused = any(refusal.covers(route) for refusal in refused)
            allowed = not is_refused and (offer.configured or route in chosen)
            row = Listing(offer, allowed, offer.problem, offer.cure)
            if row.reason != FORBIDDEN and (is_refused or not (row.reason or allowed)):
                row.reason = REFUSED if is_refused else NOT_ALLOWED
                row.cure = f"Tick it in Settings, or run `tiller routes allow {route.id}`."
            elif not row.reason:
                _note_limit(row, [route], limits)
            listings.append(row)
        return listings

    def find(self, id: str, access: Access) -> tuple[Source, Offer]:
        if found := self._lookup(Route.parse(id), access):
            return found
        ids = [listing.offer.route.id for listing in self.listings(access)]
        nearest = difflib.get_close_matches(id, ids, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "`tiller routes` lists them."
        raise UsageError(f"There is no route {id!r}. {hint}")

    def permitted(self, id: str, access: Access) -> Route:
        """Check a route that the user asks for by name."""
        offer = self.find(id, access)[1]
        if offer.problem in (FORBIDDEN, MAY_BE_FORBIDDEN):
            raise UsageError(f"{offer.label} cannot run: {offer.problem}. {offer.cure}")
        return offer.route

    def runnable(self, id: str, access: Access) -> tuple[Source, Offer]:
        """Check a route that is about to run.

        A route that the user chose need not be on the menu.
        """
        source, offer = self.find(id, access)
        if offer.problem and not offer.retry_when_pinned:
            raise TillerError(f"{offer.label} cannot run: {offer.problem}. {offer.cure or ''}")
        return source, offer

    def advice(self, access: Access) -> str:
        """What to do about an empty menu."""
        listings = self.listings(access)
        nearest = [row for row in listings if row.allowed or not row.offer.problem]
        lines = [f"{row.offer.label}: {row.reason}. {row.cure or ''}".strip() for row in nearest]
        if not lines:
            lines = ["No agent or model is set up. Add one in Settings, or see `tiller doctor`."]
        return "\n".join(["Auto has no route to use.", *lines])

    def _lookup(self, route: Route, access: Access) -> tuple[Source, Offer] | None:
        settings = self._settings.current
        for source in self._sources:
            if offer := source.offer(route, settings, access):
                return source, _apply_bans(settings.managed, offer)
        return None


def _note_limit(row: Listing, names: list[Route], limits: dict[Route, datetime]) -> None:
    """A spent window counts too, since past it an agent may go on at extra cost."""
    offer = row.offer
    ends = [end for limited, end in limits.items() if any(map(limited.covers, names))]
    if offer.quota and (reset := offer.quota.spent_until(offer.model)):
        ends.append(reset)
    if ends:
        row.reason, row.rule = f"{LIMITED} until {max(ends).astimezone():%a %H:%M}", LIMITED
        row.cure = "Wait, or pin it to try sooner."


def _unknown(route: Route) -> Offer:
    return Offer(
        route=route,
        label=route.id,
        tier="cheap",
        problem="no such route",
        cure="Correct or remove it in config.toml.",
    )


MAY_BE_FORBIDDEN = f"its default model may be one that is {FORBIDDEN}"


def _apply_bans(managed: Managed, offer: Offer) -> Offer:
    """A forbidden route cannot run, pinned or not."""
    route = offer.route
    providers, models = [route.provider, *offer.resembles], [route.model, offer.model]
    problem = _problem(managed, providers, models, route.reasoning)
    if not problem:
        return offer
    cure = "Choose another route." if problem == FORBIDDEN else "Choose one of its models."
    return replace(offer, problem=problem, cure=cure, retry_when_pinned=False)


def is_forbidden(managed: Managed, id: str) -> bool:
    """Whether the route's id alone shows that it is forbidden."""
    route = Route.parse(id)
    return _problem(managed, [route.provider], [route.model], route.reasoning) == FORBIDDEN


def _problem(
    managed: Managed, providers: Sequence[str], models: Sequence[str | None], reasoning: str | None
) -> str | None:
    named = [_normalised(model) for model in models if model and model.lower() != "default"]
    doubt = None
    for ban in map(Route.parse, managed.forbid_routes):
        if ban.provider not in providers:
            continue
        if ban.reasoning and reasoning and ban.reasoning.lower() != reasoning.lower():
            continue
        if not ban.model or any(_normalised(ban.model) in model for model in named):
            return FORBIDDEN
        if not named:
            doubt = MAY_BE_FORBIDDEN
    return doubt


def _normalised(model: str) -> str:
    """Normalise a name, so that `opus` matches `claude-opus-4-6` and `gpt-5.4` `GPT 5.4`."""
    return f" {' '.join(re.findall('[a-z]+|[0-9]+', model.lower()))} "
