"""Labelled rows of any family: what its class is given, and which picks would be right."""

import inspect
import pkgutil
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tiller.decide.families.route import ModelRoutingFamily
from tiller.decide.families.skill_tool_selection import SkillToolSelectionFamily
from tiller.decide.family import Family
from tiller.decide.routes.catalog import Listing
from tiller.model.enums import Preference, Tier
from tiller.model.family import about, family_names
from tiller.model.route import Offer, Route
from tiller.model.selector import ABSTAIN
from tiller.settings.documents import known
from tiller_selectors.rows import read_rows

FAMILIES = [name for name in family_names() if about(name).labelled_rows]


class Labelled(Struct, forbid_unknown_fields=True, dict=True):
    id: str | int
    given: Any  # the arguments of the family's class
    right: Annotated[list[str], Meta(min_length=1)]
    group: str | int | None = None  # rows that resemble each other
    worth: dict[str, float] = {}  # of applying each id. Without it a right one is worth 1

    def __post_init__(self) -> None:
        if self.group is None:
            self.group = self.id
        arguments = msgspec.structs.asdict(self.given)
        self.family = self.build(**arguments)
        menu = self.family.menu()
        self.fallback = self.family.fallback(menu)
        limit = self.family.policy.families[self.family.name].bounds.max_candidates
        self.offered = menu.shortlist(limit, self.fallback).ids
        ids = [*menu.ids, *(entry.id for entry in menu.excluded), ABSTAIN]
        self._names: dict[str, str] = {}
        if isinstance(self.family, SkillToolSelectionFamily):  # its ids are positions in the menu
            ids, self._names = [*arguments["descriptions"], ABSTAIN], self.family.names
        self.right = [_spelled(id, ids) for id in self.right]
        self.worth = {_spelled(id, ids): worth for id, worth in self.worth.items()}

    @staticmethod
    def build(**arguments: Any) -> Family:
        raise NotImplementedError

    def name_of(self, id: str | None) -> str:
        """A candidate's name in the row's labels. Doing nothing is `none`."""
        return ABSTAIN if id is None else self._names.get(id, id)

    def is_right(self, id: str | None) -> bool:
        return self.name_of(id) in self.right

    def score(self, id: str | None) -> float:
        return self.worth.get(self.name_of(id), 0) if self.worth else float(self.is_right(id))


def read_labelled(name: str, file: Path) -> list[Labelled]:
    """`given` is checked against the class's own signature, so a family needs no code here."""
    build = (
        _model_routing if name == "model-routing" else pkgutil.resolve_name(about(name).code or "")
    )
    arguments = [
        (key, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
        for key, each in inspect.signature(build).parameters.items()
    ]
    given = msgspec.defstruct("Given", arguments, kw_only=True, forbid_unknown_fields=True)
    row = msgspec.defstruct(
        "Row", [("given", given)], bases=(Labelled,), namespace={"build": staticmethod(build)}
    )
    return [each for each in read_rows(file, row) if isinstance(each, Labelled)]


def _spelled(label: str, ids: list[str]) -> str:
    return label if label in ids else known(label, ids, "label")


def _model_routing(
    prompt: str, cheap: str, strong: str, configured: Tier, preference: Preference = "best"
) -> Family:
    """Build the family from a row's two models, in place of the live catalog."""
    models: dict[Tier, str] = {"cheap": cheap, "strong": strong}
    listings = [
        Listing(Offer(route=Route(tier), label=model, tier=tier, model=model), True, None, None)
        for tier, model in sorted(models.items(), key=lambda each: each[0] != configured)
    ]
    return ModelRoutingFamily(prompt, lambda: listings, dict, preference)
