"""What an editor is offered in a session: access, route, selector mode and slash commands."""

from pathlib import Path
from typing import Any, get_args

from msgspec import Struct

from tiller.base.formatting import sentence_case
from tiller.decide.routes.catalog import OfferSource, RouteCatalog
from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.model.enums import Access, Mode
from tiller.model.route import Route
from tiller.settings.managed import Managed
from tiller.teams.strategy import MULTITASK
from tiller_app.wording import ACCESS
from tiller_providers.rpc.fields import Json

AUTO = "(auto)"  # no route can have this id
_MODES: dict[Mode, str] = {
    "normal": "No selector: the default route, and all tools.",
    "local": "A small model on this machine picks.",
    "hosted": "A hosted service picks. It is sent a redacted excerpt of each prompt.",
}
_PLAN_FIRST = {
    "off": ("Build", "The agent gets to work."),
    "on": ("Plan first", "The next turn ends with a plan, and writes nothing."),
}


class Options(Struct):
    access: Access
    mode: Mode
    route: str | None = None  # a pin
    is_pinned: bool = False  # a task that has run on a pin stays pinned, as in the window
    plans: bool = False  # the next turn ends with a plan

    def choose(
        self, id: str, value: Any, routes: RouteCatalog[OfferSource], managed: Managed
    ) -> None:
        if id == "access" and value in get_args(Access):
            managed.refuse(access=value)
            self.access = value
        elif id == "selector" and value in get_args(Mode):
            managed.refuse(mode=value)
            self.mode = value
        elif id == "plan" and value in _PLAN_FIRST:
            self.plans = value == "on"
        elif id == "route" and value == AUTO and not self.is_pinned:
            self.route = None
        elif id == "route" and value == AUTO:
            raise UsageError("This task is pinned. Pick another route, or start a new session.")
        elif id == "route" and isinstance(value, str):
            self.route = routes.find(value, self.access)[1].route.id
        else:
            raise UsageError(
                f"There is no such choice. `access` takes {', '.join(ACCESS)}; `selector` takes "
                f"{', '.join(_MODES)}; `route` takes {AUTO} or a route's id; `plan` takes on, off."
            )

    def modes(self) -> Json:
        modes = [
            {"id": id, "name": name, "description": text} for id, (name, text) in ACCESS.items()
        ]
        return {"currentModeId": self.access, "availableModes": modes}

    def listed(self, routes: RouteCatalog[OfferSource]) -> list[Json]:
        access = [_choice(id, *said) for id, said in ACCESS.items()]
        modes = [_choice(id, sentence_case(id), text) for id, text in _MODES.items()]
        plans = [_choice(id, *said) for id, said in _PLAN_FIRST.items()]
        return [
            _select("access", "Access", self.access, access) | {"category": "mode"},
            _select("route", "Route", self.route or AUTO, self._routes(routes))
            | {"category": "model"},
            _select("selector", "Selector", self.mode, modes),
            _select("plan", "Plan first", "on" if self.plans else "off", plans),
        ]

    def _routes(self, routes: RouteCatalog[OfferSource]) -> list[Json]:
        choices = {} if self.is_pinned else {AUTO: _choice(AUTO, "Auto", "Tiller picks the route.")}
        for listing in routes.listings(self.access):
            offer, id = listing.offer, listing.offer.route.id
            if offer.problem and not offer.retry_when_pinned:
                continue
            choices[id] = _choice(id, offer.label, listing.reason or id)
            for model in [] if offer.route.model else offer.models:
                whole = f"{offer.route.provider}/{model.id}"
                choices.setdefault(whole, _choice(whole, f"{offer.label} · {model.name}", whole))
        if self.route:
            choices.setdefault(self.route, _choice(self.route, self.route, self.route))
        return list(choices.values())


def _select(id: str, name: str, current: str, options: list[Json]) -> Json:
    return {"id": id, "name": name, "type": "select", "currentValue": current, "options": options}


def _choice(value: str, name: str, description: str) -> Json:
    return {"value": value, "name": name, "description": description}


def commands_for(host: Host, workspace: Path, route: str | None, access: Access) -> list[Json]:
    """Tiller's own; and the skills or the agent's commands, once it is sure who will get them."""
    if route:
        providers = {Route.parse(route).provider}
    else:
        on_menu = [row for row in host.routes.catalog.listings(access) if not row.reason]
        providers = {row.offer.route.provider for row in on_menu}
    commands = [MULTITASK]
    if len(providers) == 1:
        (theirs,) = host.projects.slash_commands(str(workspace), providers).values()
        commands += [each for each in theirs if each.name != MULTITASK.name]
    return [
        {"name": each.name, "description": each.description}
        | ({"input": {"hint": each.hint}} if each.hint else {})
        for each in commands
    ]
