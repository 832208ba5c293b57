"""The models and efforts that an allowed route stands for."""

from msgspec.structs import replace

from tiller.decide.routes.evidence import EFFORTS
from tiller.model.route import Model, Offer, Route


def models_of(offer: Offer) -> list[Model]:
    """Empty where the route leaves nothing for Auto to choose."""
    if offer.route.reasoning:
        return []
    models = offer.for_auto
    has_choice = len(models) > 1 or any(_efforts(model) or model.is_extra for model in models)
    return models if has_choice else []


def offers_of(offer: Offer, model: Model) -> list[Offer]:
    """One for each effort that has figures, or else one for the model."""
    base = replace(offer, model=model.name, tier=model.tier, like=model.like, configured=False)
    label = f"{offer.label} · {model.label}" if model.label else offer.label
    provider = offer.route.provider
    return [
        replace(base, route=Route(provider, model.id, effort), label=f"{label} · {effort}")
        for effort in _efforts(model)
    ] or [replace(base, route=Route(provider, model.id), label=label)]


def _efforts(model: Model) -> list[str]:
    return [] if model.is_extra else [each for each in model.efforts if each.lower() in EFFORTS]
