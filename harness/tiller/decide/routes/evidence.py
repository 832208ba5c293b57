"""What is known of a route: a public benchmark's figures, and the user's own results."""

import re
from functools import cache
from statistics import fmean, geometric_mean

import msgspec
from msgspec import Struct

from tiller.model.enums import Tier
from tiller.model.route import Offer, Route, RouteRecord
from tiller.store.heads import head_file
from tiller_resources import FOLDER

PRIORS_FILE = "route-priors.json"  # from SWE-bench Verified, at each model's default effort
EFFORTS_FILE = FOLDER / "effort-priors.json"  # from DeepSWE
EFFORTS = ("low", "medium", "high", "xhigh", "max")
DEFAULT_EFFORT = "high"
# DeepSWE's tasks are harder and longer. These put its figures on SWE-bench's scale, and are
# rounded from the models that both have measured.
SOLVED_FLOOR, SOLVED_SLOPE, COST_RATIO = 0.53, 0.5, 5.2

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
    effort: str | None = None  # if set, the figures are on DeepSWE's scale
    estimated: bool = False  # from another model or effort

    @property
    def comparable(self) -> "Expected":
        if not self.effort:
            return Expected(self.solved, self.cost)
        return Expected(SOLVED_FLOOR + SOLVED_SLOPE * self.solved, self.cost / COST_RATIO)


class Expected(Struct, frozen=True):
    """A route's share of solved tasks and its dollars a task, on SWE-bench's scale."""

    solved: float
    cost: float


class Priors(Struct):
    models: list[Prior]
    tiers: dict[Tier, Prior]


@cache
def prior_for(
    model: str | None,
    tier: Tier,
    head: str | None = None,
    effort: str | None = None,
    like: str | None = None,
) -> Prior:
    """The figures for a model at an effort. `head` is the hash that a policy has for PRIORS_FILE.

    A model that was not measured at any effort gets those of its line, or else of `like`, or
    else its own or its tier's figure with the usual gain from effort.
    """
    effort = (effort or "").lower()
    if effort not in EFFORTS:
        return _at_default_effort(model, tier, head)
    if not (line := _line(model) or _line(like)):
        base = _at_default_effort(model, tier, head)
        solved = (base.solved - SOLVED_FLOOR) / SOLVED_SLOPE
        return _moved(Prior(solved, base.cost * COST_RATIO, base.model, DEFAULT_EFFORT), effort)
    at = EFFORTS.index(effort)
    nearest = min(line, key=lambda prior: abs(EFFORTS.index(prior.effort or "") - at))
    is_own = _spelling(nearest.model or "") == _spelling(_last_part(model))
    return nearest if is_own and nearest.effort == effort else _moved(nearest, effort)


def _last_part(model: str | None) -> str:
    return (model or "")[:MAX_NAME].rpartition("/")[2]


def _line(model: str | None) -> list[Prior]:
    """The figures of the newest version that is no newer than the model. An alias is the newest."""
    words, version = _spelling(_last_part(model))
    line = [key for key in _by_effort() if key[0] == words and (not version or key[1] <= version)]
    return _by_effort()[max(line)] if line else []


def _moved(prior: Prior, effort: str) -> Prior:
    """To another effort, as the models that were measured at both move on average."""
    measured = ({each.effort: each for each in line} for line in _by_effort().values())
    pairs = [(m[prior.effort], m[effort]) for m in measured if {prior.effort, effort} <= m.keys()]
    solved = prior.solved + fmean(new.solved - old.solved for old, new in pairs)
    cost = prior.cost * geometric_mean(new.cost / old.cost for old, new in pairs)
    return Prior(round(solved, 3), round(cost, 2), prior.model, effort, estimated=True)


@cache
def _by_effort() -> dict[tuple[tuple[str, ...], tuple[int, ...]], list[Prior]]:
    lines: dict[tuple[tuple[str, ...], tuple[int, ...]], list[Prior]] = {}
    for prior in msgspec.json.decode(EFFORTS_FILE.read_bytes(), type=list[Prior]):
        lines.setdefault(_spelling(prior.model or ""), []).append(prior)
    return lines


def _at_default_effort(model: str | None, tier: Tier, head: str | None) -> Prior:
    """The model's own figures if it was measured, else its tier's. A newer version has none."""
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
    group: str | None = None  # the same for one model's efforts, which share their record
    used: float | None = None  # of the fullest quota window that counts it
    expected: Expected | None = None  # once the record has been weighed

    def in_words(self) -> str:
        prior = self.prior
        figures = f"{prior.solved:.0%} of benchmark tasks at ${prior.cost:.2f} each."
        if not prior.model:
            benchmark = "No benchmark figures."
        elif prior.estimated:
            benchmark = f"Estimated from {prior.model}: {figures}"
        else:
            benchmark = f"{prior.model} solved {figures}"
        counts = {"passed": self.passed, "failed": self.failed, "unchecked": self.unknown}
        turns = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        cost = "cost unknown" if self.mean_cost is None else f"${self.mean_cost:.2f} a turn"
        record = f"Turns here: {turns}; {cost}." if turns else "No turns here yet."
        quota = "" if self.used is None else f" {1 - self.used:.0%} of its quota is left."
        return f"{self.tier.capitalize()} tier. {benchmark} {record}{quota}"


def prior_of(offer: Offer, head: str | None) -> Prior:
    route = offer.route
    return prior_for(offer.model or route.model, offer.tier, head, route.reasoning, offer.like)


def evidence_of(offer: Offer, records: dict[str, RouteRecord], head: str | None) -> Evidence:
    route, prior = offer.route, prior_of(offer, head)
    window = offer.quota.tightest(offer.model) if offer.quota else None
    return Evidence(
        offer.tier,
        prior,
        **msgspec.structs.asdict(records.get(route.id) or RouteRecord()),
        group=Route(route.provider, route.model).id if prior.effort else None,
        used=window.used if window else None,
    )
