"""Which other routes may take over a task: a stronger one, an untried one, another model."""

from collections.abc import Collection
from typing import get_args

from msgspec.structs import replace

from tiller.decide.routes.catalog import Listing, OfferSource, RouteCatalog
from tiller.decide.routes.evidence import prior_of
from tiller.model.enums import Access
from tiller.model.receipt import Receipt
from tiller.model.route import Billing, Offer, Route, RouteRecord

LEAST_STEP = 0.01  # of tasks solved. A smaller gain is no reason to change a task's effort
PRIOR_WEIGHT = 75  # in checked turns: a short record is noisier than the public one
TRIED = "already tried in this turn"
_EXPOSURE = get_args(Billing)


def consent_needed(origin: Offer, target: Offer) -> str | None:
    """What the user must agree to before a task moves."""
    if _EXPOSURE.index(target.billing) <= _EXPOSURE.index(origin.billing):
        return None
    if origin.billing == "device":
        return "sends your code off this device"
    return "is billed by use" if target.billing == "metered" else "may be billed by use"


def strength(offer: Offer, records: dict[str, RouteRecord], head: str | None) -> float:
    record = records.get(offer.route.id, RouteRecord())
    solved = prior_of(offer, head).comparable.solved
    return (solved * PRIOR_WEIGHT + record.passed) / (PRIOR_WEIGHT + record.passed + record.failed)


def untried(listings: list[Listing], tried: Collection[str]) -> list[Listing]:
    return [_exclude_if(row, TRIED, row.offer.route.id in tried) for row in listings]


def within_consent(listings: list[Listing], origin: Offer, agreed: str | None) -> list[Listing]:
    def needs_yes(offer: Offer) -> bool:
        return offer.route.id != agreed and consent_needed(origin, offer) is not None

    return [
        _exclude_if(row, "needs your yes to move there", needs_yes(row.offer)) for row in listings
    ]


def _exclude_if(listing: Listing, reason: str, applies: bool) -> Listing:
    return replace(listing, reason=reason) if applies and not listing.reason else listing


def steps_up(listings: list[Listing], own: Offer, head: str | None) -> list[Listing]:
    """The task's route, then its agent's stronger ones. Only a cheap model gives way to another."""
    rows = [row for row in listings if row.offer.route.provider == own.route.provider]
    if not (current := next((row for row in rows if row.offer.route == own.route), None)):
        current = Listing(own, True, None, None)
    if current.reason or not (current.is_variant or own.route.reasoning):
        return []
    floor = prior_of(current.offer, head).comparable.solved + LEAST_STEP
    return [current] + [
        row
        for row in rows
        if not row.reason
        and (row.offer.route.model == own.route.model or own.tier == "cheap")
        and prior_of(row.offer, head).comparable.solved > floor
    ]


MAX_MODELS = 64


def has_chosen_the_model(routed: Receipt) -> bool:
    """Whether the route's selector named one, or passed over another of the same provider."""
    route = Route.parse(routed.applied or "")
    rivals = [c for c in routed.candidates if Route.parse(c.id).provider == route.provider]
    is_named = route.model is not None or len(rivals) > 1
    return route.reasoning is not None or (routed.source == "selector" and is_named)


def of_other_tier(catalog: RouteCatalog[OfferSource], own: Offer, access: Access) -> list[Listing]:
    """The same provider's models of the other tier, subject to the menu and consent rules."""
    provider = own.route.provider
    listings = [row for row in catalog.listings(access) if row.offer.route.provider == provider]
    if any(row.offer.route == Route(provider) and not row.reason for row in listings):
        listed = {row.offer.route for row in listings}
        offered = [Route(provider, model.id) for model in own.models[:MAX_MODELS]]
        listings += catalog.narrower([route for route in offered if route not in listed], access)
    others = [row for row in listings if row.offer.tier != own.tier]
    return within_consent(others, own, None)


def strongest_only(
    listings: list[Listing], records: dict[str, RouteRecord], head: str | None
) -> list[Listing]:
    usable = [row for row in listings if not row.reason]
    best = max(usable, key=lambda row: strength(row.offer, records, head), default=None)
    reason = "not the strongest of its tier"
    return [row if row is best or row.reason else replace(row, reason=reason) for row in listings]
