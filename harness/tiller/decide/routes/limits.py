"""Usage limits: when one resets, and which routes are under one."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from tiller.model.route import Route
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
    """Kept in the store, so that every Tiller process leaves a limited route alone."""

    def __init__(self, key_values: KeyValues) -> None:
        self._key_values = key_values

    def current(self) -> dict[Route, datetime]:
        kept = self._key_values.get("limits", dict[str, datetime]) or {}
        return {Route.parse(id): end for id, end in kept.items() if end > datetime.now(UTC)}

    def impose(self, route: Route, reset: datetime | None) -> None:
        end = reset or datetime.now(UTC) + UNSTATED_RESET
        self._keep(self.current() | {Route(route.provider, route.model): end})

    def lift(self, route: Route) -> None:
        """For a route that has just worked."""
        if any(limited.covers(route) for limited in self.current()):
            self._keep({r: end for r, end in self.current().items() if not r.covers(route)})

    def _keep(self, limits: dict[Route, datetime]) -> None:
        self._key_values.put("limits", {route.id: end for route, end in limits.items()})
