"""What a policy is, and the one that Tiller ships."""

from functools import cache
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from tiller.model.enums import Stage
from tiller.model.family import family_names, shipped_policy_table
from tiller.settings.managed import Managed
from tiller.store import heads

Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
Time = Annotated[float, Meta(gt=0, le=3600)]
Count = Annotated[int, Meta(gt=0, le=1_000_000)]

_SHARED_HEADS = {"route": "difficulty", "model-routing": "difficulty"}


class Thresholds(Struct, forbid_unknown_fields=True):
    probability: Share
    margin: Share
    by_choice: dict[str, Share] = {}  # a candidate's own floor, where a wrong pick costs more
    fit: Share = 0.0  # the least chance that what is needed lies inside the pick's bundle


class Bounds(Struct, forbid_unknown_fields=True):
    deadline_seconds: Time
    lifetime_seconds: Time  # how long a pick stays valid
    calls_per_turn: Count
    concurrency: Count
    retries: Annotated[int, Meta(ge=0, le=10)]
    cache_seconds: Seconds
    breaker_failures: Count
    breaker_seconds: Seconds
    max_candidates: Annotated[int, Meta(ge=2, le=1000)]


class FamilyPolicy(Struct, forbid_unknown_fields=True):
    stage: Stage
    question: Annotated[str, Meta(pattern=r"\S", max_length=2000)]
    state_fields: list[str]  # all that a selector may see
    bounds: Bounds
    thresholds: dict[str, Thresholds]  # by backend; "default" serves the rest
    bundles: dict[str, list[str]] = {}  # by candidate, where a pick opens a set of tools

    def thresholds_for(self, backend: str) -> Thresholds:
        return self.thresholds.get(backend, self.thresholds["default"])


class Rules(Struct, forbid_unknown_fields=True):
    """The part of the policy that changes only by an approval."""

    families: dict[str, FamilyPolicy]
    heads: dict[str, str]  # each file's hash


class Policy(Struct):
    """The rules for a decision, with the version that its receipt names."""

    version: str
    families: dict[str, FamilyPolicy]
    heads: dict[str, str] = {}
    managed: Managed = field(default_factory=Managed)

    def head_of(self, family: str) -> str | None:
        by_family = {name.split(".")[0].replace("_", "-"): h for name, h in self.heads.items()}
        return by_family.get(_SHARED_HEADS.get(family, family))


@cache
def shipped_rules() -> Rules:
    tables = {name: shipped_policy_table(name) for name in family_names()}
    return Rules(
        msgspec.convert(tables, dict[str, FamilyPolicy]),
        {file.name: heads.hash_of(file) for file in sorted(heads.SHIPPED.glob("[a-z]*"))},
    )


@cache
def shipped_policy() -> Policy:
    """The policy that Tiller ships, for training and evaluation. Live decisions do not use it."""
    return Policy("shipped", shipped_rules().families, shipped_rules().heads)
