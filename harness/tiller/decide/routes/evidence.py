"""What is known of a route: a public benchmark's figures, and the user's own results."""

import re
from functools import cache

import msgspec
from msgspec import Struct

from tiller.model.enums import Tier
from tiller.store.heads import head_file

PRIORS_FILE = "route-priors.json"

_SUFFIXES = re.compile(r"\[[^\]]*\]|\([^)]*\)|[-@]20\d\d-?\d\d-?\d\d.*|-v1(:0)?$")
_WORDS_THAT_NAME_NO_MODEL = frozenset(
    {"anthropic", "claude", "eu", "free", "global", "latest", "preview", "us"}
    | {"minimal", "low", "medium", "high", "xhigh"}
)
MAX_NAME = 200


class Prior(Struct, frozen=True, omit_defaults=True):
    solved: float  # the share of tasks
    cost: float  # dollars a task
    model: str | None = None  # None where it stands for a whole tier


class Priors(Struct):
    models: list[Prior]
    tiers: dict[Tier, Prior]


@cache
def prior_for(model: str | None, tier: Tier, head: str | None = None) -> Prior:
    """The model's own figures if it was measured, else its tier's. A newer version has none.

    `head` is the hash that a policy has for PRIORS_FILE.
    """
    priors = priors_of(head)
    known = {_spelling(prior.model or ""): prior for prior in priors.models}
    name = (model or "")[:MAX_NAME]
    is_alias = not _spelling(name)[1]  # such as `opus`, which stands for the newest of its line
    for part in reversed(name.split("/")):
        words, version = _spelling(part)
        if (words, version) in known:
            return known[words, version]
        if is_alias and words and (line := [key for key in known if key[0] == words]):
            return known[max(line)]
    return priors.tiers[tier]


def _spelling(name: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The same for `anthropic.claude-opus-4-6-v1:0` and `Opus 4.6 (1M context)`."""
    name = _SUFFIXES.sub("", name.lower().strip())
    words = set(re.findall("[a-z]+", name)) - _WORDS_THAT_NAME_NO_MODEL
    return tuple(sorted(words)), tuple(map(int, re.findall("[0-9]+", name)))


@cache
def priors_of(head: str | None) -> Priors:
    return msgspec.json.decode(head_file(PRIORS_FILE, head).read_bytes(), type=Priors)


class Evidence(Struct, omit_defaults=True):
    tier: Tier
    prior: Prior
    passed: int = 0
    failed: int = 0
    unknown: int = 0  # turns that nothing checked
    mean_cost: float | None = None
    costed: int = 0  # turns behind `mean_cost`

    def in_words(self) -> str:
        prior = self.prior
        benchmark = (
            f"{prior.model} solved {prior.solved:.0%} of benchmark tasks at ${prior.cost:.2f} each."
            if prior.model
            else "No benchmark figures."
        )
        counts = {"passed": self.passed, "failed": self.failed, "unchecked": self.unknown}
        turns = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        cost = "cost unknown" if self.mean_cost is None else f"${self.mean_cost:.2f} a turn"
        record = f"Turns here: {turns}; {cost}." if turns else "No turns here yet."
        return f"{self.tier.capitalize()} tier. {benchmark} {record}"
