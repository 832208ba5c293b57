"""The ladder: which routes try a task, one after another, while its check fails."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tiller.decide.routes import value
from tiller.decide.routes.alternatives import TRIED, within_consent
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import Evidence, evidence_of, prior_of
from tiller.model.enums import Preference
from tiller.model.receipt import Verdict
from tiller.model.route import Offer, RouteRecord

#: Checks: Attempts in one turn, each with one repair.
MAX_ATTEMPTS = 3
# Shares of tasks solved. Another vendor's model fails on other tasks, which makes up for this much.
NEARLY_AS_STRONG = 0.06
# Dollars that a first attempt's success is worth at most, among models with no efforts. There a
# step of one preference saves too little: docs/evidence.md.
START_WORTH = 4
_THRIFTIER: dict[Preference, Preference] = {
    "best": "balanced",
    "balanced": "cheap",
    "cheap": "cheap",
}


class Rung(Struct, frozen=True):
    id: str
    vendor: str
    solved: float
    value: float  # where the result matters most: a failed check has shown that the task is hard
    may_repeat: bool  # second runs were measured only for models with a set effort


def held_back(menu: dict[str, Evidence], preference: Preference) -> list[str]:
    """The routes that wait for a later attempt where a red check will judge the first.

    They are those dearer than the best value at the next preference down. Where that is no step
    down, the cheap tier starts.
    """
    outlooks = {id: each.expected for id, each in menu.items() if each.expected}
    usual, start, cheapest = (
        list(menu)[value.best(list(menu.values()), "ordinary", each)]
        for each in (preference, _THRIFTIER[preference], "cheap")
    )
    if not any(each.prior.effort for each in menu.values()):
        worth = min(value.WORTH[_THRIFTIER[preference]], START_WORTH)
        start = max(outlooks, key=lambda id: value.value(menu[id], outlooks[id], worth))
    if start == usual and menu[cheapest].tier != menu[usual].tier:
        start = cheapest
    return [id for id, outlook in outlooks.items() if outlook.cost > outlooks[start].cost]


def rungs_of(
    offers: Sequence[Offer], records: dict[str, RouteRecord], head: str | None
) -> dict[str, Rung]:
    by_id = {offer.route.id: offer for offer in offers}
    menu = [evidence_of(offer, records, head) for offer in by_id.values()]
    return {
        id: Rung(
            id,
            vendor_of(by_id[id], head),
            outlook.solved,
            value.value(evidence, outlook, value.WORTH["best"]),
            evidence.prior.effort is not None,
        )
        for id, evidence, outlook in zip(by_id, menu, value.expected(menu), strict=True)
    }


def vendor_of(offer: Offer, head: str | None) -> str:
    """The first word of a known model's name, since several agents can run one vendor's models."""
    known = prior_of(offer, head).model
    return re.split("[^a-z]", known.lower())[0] if known else offer.route.provider


def following(failed: Sequence[Rung], menu: Sequence[Rung]) -> list[Rung]:
    """The routes that may make the next attempt, the best first."""
    if len(failed) >= MAX_ATTEMPTS:
        return []
    tried, last = [rung.id for rung in failed], failed[-1]
    strongest = max(rung.solved for rung in failed)
    able = [r for r in menu if r.solved >= strongest - NEARLY_AS_STRONG]
    able = [r for r in able if r.may_repeat or r.id not in tried]
    if len(failed) > 1:  # what two models have failed, a weaker third one seldom solves
        able = [r for r in able if r.may_repeat or r.solved >= strongest]
    able = [r for r in able if r.vendor != last.vendor or r.solved >= last.solved]
    able.sort(key=lambda rung: (tried.count(rung.id) > 1, -rung.value))
    if not able:
        return []
    near = [rung for rung in able if rung.solved >= able[0].solved - NEARLY_AS_STRONG]
    preferred = [rung for rung in near if rung.vendor != last.vendor]
    if not preferred and len(failed) < MAX_ATTEMPTS - 1:
        # With one vendor, a fresh try mends about as much as more effort does, and costs less.
        preferred = [rung for rung in near if rung.id == last.id]
    return preferred + [rung for rung in able if rung not in preferred]


def next_listings(
    failed: Sequence[Offer],
    listings: list[Listing],
    records: dict[str, RouteRecord],
    head: str | None,
) -> list[Listing]:
    """The menu for the next attempt, the best first, and why the other routes are off it."""
    usable = {row.offer.route.id: row for row in listings if not row.reason}
    known = rungs_of([*(row.offer for row in usable.values()), *failed], records, head)
    rungs = following([known[offer.route.id] for offer in failed], [known[id] for id in usable])
    able, tried = [usable.pop(rung.id) for rung in rungs], {offer.route.id for offer in failed}
    others = [
        replace(row, reason=TRIED if id in tried else "weaker than a route that failed")
        for id, row in usable.items()
    ]
    return able + others + [row for row in listings if row.reason]


def planned(
    first: str, listings: list[Listing], records: dict[str, RouteRecord], head: str | None
) -> list[str]:
    """The first route, and those that would follow unasked while the check fails."""
    rungs = [next(row.offer for row in listings if row.offer.route.id == first)]
    while len(rungs) < MAX_ATTEMPTS:
        rows = within_consent(next_listings(rungs, listings, records, head), rungs[-1], None)
        if not (offer := next((row.offer for row in rows if not row.reason), None)):
            break
        rungs.append(offer)
    return [offer.route.id for offer in rungs]


def verdict(passed: bool, *, was_red: bool, is_first: bool) -> Verdict | None:
    """A pass counts only if the check failed before the turn, and a failure only on the first rung.

    A later rung gets only the tasks that have proved hard.
    """
    if passed:
        return "passed" if was_red else None
    return "failed" if is_first else None
