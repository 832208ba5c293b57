"""What must stay the same for runs to belong to one comparison."""

import msgspec

from tiller import __version__
from tiller.base.ids import digest_of
from tiller.host.host import Host
from tiller.model.enums import Access
from tiller_app.compare.ledger import Ledger
from tiller_app.compare.suite import Suite

MENU = "the route menu"
_WITHOUT_BEARING = ("theme", "terminal", "approver", "retention_days", "otel_endpoint")


async def conditions(host: Host, suite: Suite, ledger: Ledger) -> dict[str, str]:
    """A fingerprint of each, under the words that name it."""
    await host.routes.catalog.prepare()
    settings = msgspec.to_builtins(host.settings.current)
    return {
        "the suite": suite.digest,
        "the policy": host.policy.in_force.current().version,
        "Tiller's version": __version__,
        "the selector's mode": ledger.mode,
        "the access level": ledger.access,
        MENU: ", ".join(menu(host, ledger.access)),
        **{
            f"the setting `{key}`": digest_of(value)
            for key, value in settings.items()
            if key not in _WITHOUT_BEARING
        },
    }


def changes(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [name for name in before | now if before.get(name) != now.get(name)]


def menu(host: Host, access: Access) -> list[str]:
    """The fallback first."""
    return [
        row.offer.route.id for row in host.routes.catalog.listings(access) if row.reason is None
    ]
