"""The composer's menus: the route, the access level and the selector's mode."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu

from tiller.base.formatting import sentence_case
from tiller.model.enums import Access
from tiller.model.route import Offer, Route
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.composer.chip import Chip
from tiller_app.window.widgets.buttons import add_action
from tiller_app.window.widgets.text import literal, one_line, tooltip

MANAGED = "Forbidden by your organisation"
LEVELS: dict[Access, str] = {
    "read-only": "change nothing",
    "ask": "ask before edits and commands",
    "edit": "edit freely, ask before commands",
    "full": "ask nothing, unless a rule denies it",
}
MODES = {
    "normal": ("off", "normal mode, in which fixed rules pick the agent"),
    "local": ("local", "a small model on this machine picks the agent"),
    "hosted": ("hosted", "a hosted model picks, once you have seen what is sent"),
}


class ModeButton(Chip):
    chosen = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__("", "Selector", self._list)
        self._bridge = bridge
        self.setToolTip(tooltip("Who picks the agent for Auto. Your code runs here either way."))
        self.show_mode("local")

    def show_mode(self, mode: str) -> None:
        self.value = mode
        self.describe(f"Selector: {MODES[mode][0]}")

    def _list(self, menu: QMenu) -> None:
        settings = self._bridge.settings
        for mode, (name, meaning) in MODES.items():
            is_allowed = not (mode == "hosted" and settings and settings.managed.forbid_hosted)
            add_action(
                menu,
                f"{name.capitalize()}: {meaning if is_allowed else MANAGED.lower()}",
                partial(self.chosen.emit, mode),
                checked=mode == self.value,
            ).setEnabled(is_allowed)


class AccessButton(Chip):
    chosen = Signal(str)

    def __init__(self, bridge: Bridge) -> None:
        super().__init__("shield", "Access", self._list)
        self._bridge = bridge
        self._level: Access = "ask"

    def show_level(self, level: Access) -> None:
        self._level = level
        self.describe(sentence_case(level))
        self.setToolTip(f"What the agent may do: {LEVELS[level]}")

    def _list(self, menu: QMenu) -> None:
        settings = self._bridge.settings
        for level, meaning in LEVELS.items():
            is_allowed = not settings or settings.managed.access(level) == level
            add_action(
                menu,
                f"{sentence_case(level)}: {meaning if is_allowed else MANAGED.lower()}",
                partial(self.chosen.emit, level),
                checked=level == self._level,
            ).setEnabled(is_allowed)


if TYPE_CHECKING:
    from tiller.decide.routes.catalog import Listing
    from tiller.host.picks import Pick


class RouteButton(Chip):
    chosen = Signal(object)  # a route's id, or None for Auto
    option_chosen = Signal(str, str, str)  # an agent, one of its options, and the value
    setup_requested = Signal()

    def __init__(self) -> None:
        super().__init__("compass", "Agent", self._list)
        self.setMinimumWidth(70)
        self.listings: list[Listing] = []
        self._pin: str | None = None
        self._may_unpin = True
        self.ladder: list[str] = []  # Auto's pick, and the routes that would follow

    def show_route(
        self, pin: str | None, routed: str | None, pick: "Pick | None", *, may_unpin: bool
    ) -> None:
        """`routed` is where Auto has sent the task, and `pick` where it would send the draft."""
        self._pin, self._may_unpin = pin, may_unpin
        if pin:
            self.describe(one_line(self.name_of(pin), 36))
        else:
            name = pick.label if pick else self.name_of(routed) if routed else ""
            self.describe("Auto", one_line(name, 36))
        why = f"{pick.reason}\n" if pick and not pin else ""
        self.setToolTip(tooltip(f"{why}{keys_of('next_route')} takes the next agent."))

    def choose_next(self) -> None:
        """Auto, the stronger routes that it holds in reserve, the other agents, and round again."""
        auto = [Route.parse(id) for id in self.ladder]
        others = [o.route.id for o in self.usable() if not any(map(o.route.covers, auto))]
        ring: list[str | None] = [*dict.fromkeys([*self.ladder, *others])]
        ring = ring[bool(self.ladder) :]
        ring = [None, *ring] if self._may_unpin else [offer.route.id for offer in self.usable()]
        if ring and self.isEnabled():
            place = ring.index(self._pin) if self._pin in ring else -1
            self.chosen.emit(ring[(place + 1) % len(ring)])

    def usable(self) -> list[Offer]:
        return [listing.offer for listing in self.listings if not listing.offer.problem]

    def offer_for(self, id: str) -> Offer | None:
        """The listed route that this one is, or else narrows."""
        route = Route.parse(id)
        offers = [listing.offer for listing in self.listings if listing.offer.route.covers(route)]
        return max(offers, key=lambda offer: len(offer.route.id), default=None)

    def name_of(self, id: str) -> str:
        if not (offer := self.offer_for(id)):
            return id
        route, names = Route.parse(id), [offer.label]
        if route.model != offer.route.model:
            names += [model.name for model in offer.models if model.id == route.model] or [
                str(route.model)
            ]
        if route.reasoning != offer.route.reasoning:
            names.append(str(route.reasoning))
        return " · ".join(names)

    def _list(self, menu: QMenu) -> None:
        tip = (
            "The selector picks for each new task."
            if self._may_unpin
            else "A pinned task stays pinned."
        )
        auto = add_action(
            menu, "Auto", partial(self.chosen.emit, None), checked=not self._pin, tip=tip
        )
        auto.setEnabled(self._may_unpin)
        menu.addSeparator()
        unusable = []
        for offer in (listing.offer for listing in self.listings):
            if offer.problem and not offer.retry_when_pinned:
                unusable.append(offer)
            elif not (offer.models or offer.reasoning_levels or offer.options) or (
                offer.route.model and not offer.reasoning_levels
            ):
                self._add(
                    menu,
                    offer.label + (f" ({offer.problem})" if offer.problem else ""),
                    offer.route,
                )
            else:
                self._add_provider(_submenu(menu, offer.label, offer.route, self._pin), offer)
        menu.addSeparator()
        if unusable:
            others = menu.addMenu("Not ready")
            for offer in unusable:
                add_action(
                    others,
                    f"{offer.label}: {offer.problem}",
                    self.setup_requested.emit,
                    tip=offer.cure or "",
                )
        add_action(menu, "Set up agents and models…", self.setup_requested.emit)

    def _add_provider(self, menu: QMenu, offer: Offer) -> None:
        """A model keeps the reasoning level that is pinned, and a level keeps the model."""
        pin = Route.parse(self._pin or "")
        base = pin if offer.route.covers(pin) else offer.route
        if offer.models and not offer.route.model:
            self._add(menu, "Its default model", replace(base, model=None))
            for model in offer.models:
                self._add(menu, model.name, replace(base, model=model.id))
            menu.addSeparator()
        if offer.reasoning_levels:
            self._add(menu, "Its default reasoning", replace(base, reasoning=None))
            for level in offer.reasoning_levels:
                self._add(menu, f"Reasoning: {level.name}", replace(base, reasoning=level.id))
        if menu.isEmpty():
            self._add(menu, "Its default model", base)
        menu.addSeparator()
        for option in offer.options:
            values = menu.addMenu(literal(option.name))
            for value in option.values:
                choose = partial(self.option_chosen.emit, base.provider, option.id, value.id)
                is_set = value.id == option.current
                add_action(values, value.name, choose, checked=is_set, tip=option.description)

    def _add(self, menu: QMenu, text: str, route: Route) -> None:
        add_action(menu, text, partial(self.chosen.emit, route.id), checked=route.id == self._pin)


def _submenu(menu: QMenu, label: str, route: Route, pin: str | None) -> QMenu:
    submenu = menu.addMenu(literal(label))
    submenu.menuAction().setCheckable(True)
    submenu.menuAction().setChecked(route.covers(Route.parse(pin or "")))
    return submenu
