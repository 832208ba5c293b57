"""Assembles Insights for a filter, and counts how often each rule fired."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import msgspec
from msgspec.structs import replace

from tiller.base.formatting import duration
from tiller.decide.routes import catalog
from tiller.model.receipt import ReceiptFilter, rule_id
from tiller.permissions.verdicts import RULINGS
from tiller.record import figures
from tiller.record.figures import Figure, Section, share
from tiller.settings.managed import FORBIDDEN
from tiller.settings.schema import Settings
from tiller.store.projects import Grants
from tiller.store.queries import Count, EntryQuery, split, total
from tiller.store.receipts import ReceiptStore

TREND_DAYS = 60
_RECEIPT_FIELDS = (
    "family status source asked reason fallback_by applied outcome verdict decider rules".split()
)


def insights(
    store: ReceiptStore, wanted: ReceiptFilter, rules: Mapping[str, str], *, tasks: int | None
) -> list[Section]:
    """`rules` is from `own_rules`. `tasks` is how many of the latest to list."""
    database = store.database
    with database.snapshot():
        lookup, turns = EntryQuery(database, wanted), EntryQuery(database, wanted, "turn")
        receipts = lookup.counts(by=_RECEIPT_FIELDS)
        approvals = EntryQuery(database, wanted, "approval").counts(
            by=("status", "asked", "reason", "decider", "rules")
        )
        ids = store.tasks_with_turns(wanted)
        return [
            figures.decisions(store.tallies(wanted)),
            figures.deciders(receipts),
            _days(store, wanted),
            figures.latency(lookup.counts("latency", by=["band"])),
            figures.selector_usage(receipts),
            figures.worker_usage(turns.counts(by=["applied"])),
            figures.tasks(store, ids[:tasks], len(ids)),
            figures.routes(receipts, store.routes_with_estimates()),
            figures.calibration(lookup.counts("calibration", by=["family", "band"])),
            menu_rules(receipts, wanted.family),
            permission_rules(approvals, rules),
            approvers(approvals, len(ids)),
        ]


def own_rules(settings: Settings, grants: Grants) -> dict[str, str]:
    """Each permission rule that is in force, with the list that it is on."""
    lists = {
        "Always": [rule for _, rule in grants.all()],
        "Allow": settings.permissions.allow,
        "Deny": settings.permissions.deny,
        "Managed": settings.managed.deny,
    }
    return {rule: name for name, rules in lists.items() for rule in rules}


def _days(store: ReceiptStore, wanted: ReceiptFilter) -> Section:
    figures, note = [], ""
    for latest in list(store.find(wanted, 1)):
        first = str(date.fromisoformat(latest.time[:10]) - timedelta(TREND_DAYS - 1))
        recent = replace(wanted, since=max(first, wanted.since or ""))
        counts = EntryQuery(store.database, recent).counts(by=("day", "source"))
        selected = {each.day: each.count for each in counts if each.source == "selector"}
        for key, alike in split(counts, "day"):
            day, by_selector = key["day"], selected.get(key["day"], 0)
            after = str(date.fromisoformat(day) + timedelta(1))
            behind = {
                "since": max(day, wanted.since or ""),
                "until": min(after, wanted.until or "9"),
            }
            values = {"day": day, "decisions": alike.count, "by_selector": by_selector}
            cells = [day, f"{alike.count:,}", f"{by_selector:,}"]
            figures.append(Figure(cells, values, behind, alike.count))
        note = f"In UTC, and at most the last {TREND_DAYS} days."
    return Section("days", "By day", ("Day", "Decisions", "By the selector"), figures, note)


# Any other reason for which a candidate was left out is listed once it has fired.
MENU_RULES = {
    "route": (
        catalog.REFUSED,
        catalog.NOT_ALLOWED,
        FORBIDDEN,
        "not installed",
        "not signed in",
        "no API key",
        catalog.LIMITED,
        "already tried in this turn",
        "weaker than the route that failed",
        "needs your yes to move there",
    ),
    "focus": (
        "the access level allows no edits",
        "the work is unfinished",
        "no work has been done yet",
    ),
}
APPROVED = ("allowed", "always")


def menu_rules(counts: Sequence[Count], family: str | None) -> Section:
    known = [(name, rules) for name, rules in MENU_RULES.items() if family in (None, name)]
    fired = Counter({(name, rule): 0 for name, rules in known for rule in rules})
    for each in counts:
        fired.update({(each.family, rule): each.count for rule in _rules(each)})
    figures = [
        Figure(
            [name.capitalize(), rule, _times(count)],
            {"family": name, "rule": rule, "fired": count},
            {"family": name, "rule": rule},
            count,
        )
        for (name, rule), count in fired.most_common()
    ]
    note = "Decisions in which the rule kept a candidate off the menu."
    return Section(
        "menu_rules", "Menu rules", ("Family", "Rule", "Fired"), figures, note, text_columns=2
    )


def permission_rules(counts: Sequence[Count], own: Mapping[str, str]) -> Section:
    """`own` maps each of the user's rules to the name of its list."""
    built_in = Counter({ruling.unquoted: 0 for ruling in RULINGS})
    texts = {rule_id(rule): (place, rule) for rule, place in own.items()}
    matched = Counter(dict.fromkeys(texts, 0))
    for each in counts:
        built_in[each.reason] += each.count
        matched.update(dict.fromkeys(_rules(each), each.count))
    rows = [
        (*texts.get(id, ("Removed", id)), count, {"rule": id}) for id, count in matched.items()
    ] + [("Built in", reason, count, {"reason": reason}) for reason, count in built_in.items()]
    figures = [
        Figure(
            [place, rule, _times(count)],
            {"list": place.lower(), "rule": rule, "fired": count},
            behind,
            count,
        )
        for place, rule, count, behind in sorted(rows, key=lambda row: -row[2])
    ]
    headings = ("List", "Rule", "Fired")
    note = "What an outside agent does without asking Tiller meets no rule."
    return Section("permission_rules", "Permission rules", headings, figures, note, "approval", 2)


def approvers(counts: Sequence[Count], tasks: int) -> Section:
    names = dict.fromkeys(each.decider for each in counts if each.asked)
    figures = [
        _approver(name, [each for each in counts if each.decider == name], tasks) for name in names
    ]
    if unattended := [each for each in counts if each.status == "unattended"]:
        figures.append(_approver(None, unattended, tasks))
    note = "The share is of the requests that were answered."
    headings = ("Approver", "Requests", "For each task", "Approved", "Mean wait")
    return Section("approvers", "Approvals", headings, figures, note, "approval")


def _approver(name: str | None, own: Sequence[Count], tasks: int) -> Figure:
    """One approver's figures. With no name, it counts requests denied because nobody was there."""
    whole = total(own)
    approved = total([each for each in own if each.status in APPROVED]).count
    denied = total([each for each in own if each.status in ("denied", "unattended")]).count
    per_task = round(whole.count / tasks, 2) if tasks else None
    wait = round(whole.ms / 1000 / whole.count, 3) if name else None
    values = {
        "approver": name,
        "requests": whole.count,
        "requests_per_task": per_task,
        "approved": approved,
        "denied": denied,
        "mean_wait_seconds": wait,
    }
    cells = [
        name or "Nobody was there",
        f"{whole.count:,}",
        "–" if per_task is None else f"{per_task:.1f}",
        share(approved, approved + denied),
        duration(wait, "–"),
    ]
    behind = {"decider": name} if name else {"status": "unattended"}
    return Figure(cells, values, behind, whole.count)


def _rules(count: Count) -> list[str]:
    return msgspec.json.decode(count.rules, type=list[str])


def _times(count: int) -> str:
    return f"{count:,}" if count else "never"
