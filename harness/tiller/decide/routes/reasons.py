"""Why Auto took a route, in one sentence."""

from msgspec.structs import replace

from tiller.decide.routes import value
from tiller.decide.routes.evidence import Evidence
from tiller.model.enums import Preference
from tiller.model.route import Offer

_WORK = {"quick": "quick work", "hard": "hard work"}


def sentence(
    routes: list[tuple[Offer, Evidence]],
    taken: int,
    preference: Preference,
    *,
    by_selector: bool,
) -> str:
    """Such as "Codex · low: quick work, and Claude Code has 12% left."."""
    offers, menu = [offer for offer, _ in routes], [evidence for _, evidence in routes]
    levels = value.LEVELS if by_selector else value.LEVELS[:1]
    level = next((each for each in levels if value.best(menu, each, preference) == taken), None)
    label = offers[taken].label
    if level is None:
        return f"{label}: the selector's own pick."
    why = _WORK.get(level, "the best value")
    unhurried = value.best([replace(each, used=None) for each in menu], level, preference)
    if unhurried != taken:
        agents = [offer.label.partition(" · ")[0] for offer in offers]
        known = unhurried if menu[unhurried].used is not None else taken
        return f"{label}: {why}, and {agents[known]} has {1 - (menu[known].used or 0):.0%} left."
    equals = [
        offer.label
        for offer, evidence in routes
        if evidence.expected == menu[taken].expected
        and offer.route.provider != offers[taken].route.provider
    ]
    if equals:
        return f"{label}: {why}, equal to {equals[0]} and first on your list."
    return f"{label}: {why}."
