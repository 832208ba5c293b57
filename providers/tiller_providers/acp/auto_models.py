"""Which of an agent's models Auto may choose, and at which efforts."""

import re

from tiller.model.route import Model
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.memory import Seen, model_label, real_model
from tiller_providers.acp.options import Value, find


def before_first_run(agent: Definition) -> list[Model]:
    """Its default model, at the efforts that its file lists."""
    return [Model(tier=agent.tier_of(None), efforts=agent.auto.efforts, like=agent.auto.like)]


def models_for_auto(agent: Definition, seen: Seen, wanted: str | None) -> list[Model]:
    """The route's own model first. A route that names one has no others."""
    auto, name = agent.auto, real_model(agent, seen, wanted)
    names = {value.id: real_model(agent, seen, value.id) for value in seen.models}
    is_vendors = bool(auto.models and re.match(auto.models, name or ""))

    def model(id: str | None, name: str | None, value: Value | None) -> Model:
        levels = seen.levels.get(seen.model_id(id), seen.levels.get(seen.default_model, []))
        about = f"{name} {value.id} {value.description}" if value else name or ""
        tier, is_extra = agent.tier_of(name), bool(auto.extra and re.search(auto.extra, about))
        return Model(
            id=id,
            label=model_label(value.name, id) if value and id and not wanted else "",
            name=name,
            aliases=[alias for alias, named in names.items() if named == name],
            like=auto.like if is_vendors and tier == "strong" else None,
            tier=tier,
            efforts=[level.id for level in levels],
            is_extra=is_extra and not wanted,
        )

    own = model(wanted, name, find(seen.models, seen.model_id(wanted)))
    if wanted or not (auto.models and is_vendors):  # another default means another endpoint
        return [own]
    others = [
        model(value.id, names[value.id], value)
        for value in seen.models
        if value.id != seen.default_model and re.match(auto.models, names[value.id] or "")
    ]
    return [own, *(each for each in others if each.name != name or own.is_extra)]
