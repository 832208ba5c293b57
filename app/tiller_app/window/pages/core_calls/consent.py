"""What a hosted selector would be sent, and whether the user has agreed to that destination."""

from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.decide.families.focus import FocusFamily, Step
from tiller.decide.families.route import RouteFamily
from tiller.decide.family import preview_query
from tiller.settings.schema import HostedSettings
from tiller_app.window.agreement import is_agreed, note_agreement
from tiller_selectors.hosted.endpoint import SERVICES, destination, preview

if TYPE_CHECKING:
    from tiller_app.window.core import Core

EXAMPLE_PROMPT = "Fix the rounding in billing/totals.py and add a test."
EXAMPLE_STEPS = [
    Step("inspect", "read", "billing/totals.py", True, "def total(lines):\n    return sum(lines)"),
    Step("verify", "shell", "pytest -q", False, "1 failed, 7 passed"),
]


class Disclosure(Struct):
    service: str
    destination: str
    is_on_this_machine: bool
    is_example: bool  # there is no prompt yet
    bodies: dict[str, str]  # by family


async def disclosure(core: "Core", prompt: str, hosted: HostedSettings | None) -> Disclosure | None:
    """None where consent is on record. Raises SelectorError where nothing could be sent."""
    host = core.host
    settings = host.settings.current
    hosted = hosted or settings.selector.hosted
    if is_agreed(host.memos, url := destination(hosted)):
        return None
    await host.routes.catalog.prepare()
    task, access = prompt if prompt.strip() else EXAMPLE_PROMPT, settings.permissions.access
    families = [
        RouteFamily(
            task,
            lambda: host.routes.catalog.listings(access),
            host.stores.receipts.route_records,
            settings.selector.preference,
        ),
        FocusFamily(task, EXAMPLE_STEPS, access, lambda: "", ""),
    ]
    policy = host.policy.in_force.current()
    bodies = {each.name: preview(hosted, preview_query(each, policy)) for each in families}
    name = SERVICES[hosted.service].name
    return Disclosure(name, url, hosted.service == "loopback", not prompt.strip(), bodies)


def agree(core: "Core", url: str) -> None:
    note_agreement(core.host.memos, url)
    core.prepare_selector()
