"""A run's figures, read from what its task and its receipts recorded."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar

from tiller.decide.receipt_text import has_added
from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.host.ownership import INTERRUPTED
from tiller.model.enums import AGREED
from tiller.model.events import (
    CheckRun,
    Event,
    Limited,
    Permission,
    Result,
    Started,
    ToolCall,
    Usage,
)
from tiller.model.receipt import Receipt, ReceiptFilter
from tiller.turn.approvals import UNATTENDED
from tiller_app.compare.ledger import Figures, Run
from tiller_providers.builtin.models.endpoint import DEVICE_APIS, Endpoint

CUT_SHORT = "interrupted"
CANNOT_RUN = "its check could not run"
E = TypeVar("E")
N = TypeVar("N", int, float)


def measure(host: Host, run: Run) -> None:
    """Fills in the run, however it ended."""
    events = [event for _, event in host.tasks.events(run.id)]
    receipts = list(host.record.receipts(ReceiptFilter(task=run.id)))
    result = next(iter(_of(Result, events)), None)
    run.routes = [started.route for started in _of(Started, events)]
    run.unproven = [route for route in run.routes if not is_real(host, route)]
    for family in sorted({receipt.family for receipt in receipts}):
        run.decisions[family] = Counter(
            AGREED if r.has_agreed else r.status for r in receipts if r.family == family
        )
    run.applied_picks = sum(map(has_added, receipts))
    run.figures = _figures(host, run.id, events, receipts)
    run.cost_estimated = any(usage.estimated for usage in _of(Usage, events))
    run.spent_dollars = _reported_cost(host, run.id, events, receipts)
    if result is None or result.status == "cancelled" or result.error == INTERRUPTED:
        run.status, run.oddities = CUT_SHORT, ["interrupted"]
        return
    checks = {check.id: check for check in _of(CheckRun, events)}.values()
    figures, run.status, run.is_scored = run.figures, result.status, True
    figures.passed = result.status == "done" and [c.status for c in checks][-1:] == ["passed"]
    figures.total_seconds = result.seconds
    others = figures.selector_seconds + sum(check.seconds or 0 for check in checks)
    figures.worker_seconds = round(max(0, (result.seconds or 0) - others), 3)
    run.oddities = list(_oddities(result, events))


def _figures(host: Host, id: str, events: list[Event], receipts: list[Receipt]) -> Figures:
    attempts = _attempts(events)
    turn = next(host.record.turns(ReceiptFilter(task=id)), None)
    tokens = _sum(turn.input_tokens, turn.output_tokens) if turn else None
    cost = _sum(turn.cost, turn.selector_cost) if turn else None
    repairs = sum(any(c.status == "failed" for c in _of(CheckRun, attempt)) for attempt in attempts)
    return Figures(
        selector_seconds=round(sum(r.latency_ms or 0 for r in receipts) / 1000, 5),
        retries=repairs + len(attempts[1:]),
        approvals=sum(request.reason == UNATTENDED for request in _of(Permission, events)),
        selector_calls=sum(r.latency_ms is not None and not r.cached for r in receipts),
        tool_calls=sum(len({call.id for call in _of(ToolCall, attempt)}) for attempt in attempts),
        tokens=tokens,
        cost=cost,
    )


def _sum(one: N | None, other: N | None) -> N | None:
    return None if one is None or other is None else one + other


def _reported_cost(host: Host, id: str, events: list[Event], receipts: list[Receipt]) -> float:
    """For the budget. Outcomes miss a route that was killed, and totals end at an unknown part."""
    workers = max([host.record.worker_cost(id), *(usage.cost or 0 for usage in _of(Usage, events))])
    return workers + sum(receipt.cost or 0 for receipt in receipts if not receipt.cached)


def _oddities(result: Result, events: list[Event]) -> Iterator[str]:
    last = next(reversed(_of(CheckRun, events)), None)
    yield from (f"{limit.label} met a usage limit" for limit in _of(Limited, events))
    if last and last.status == "cannot_run":
        yield CANNOT_RUN
    elif result.error and not (last and last.status == "failed" and last.command in result.error):
        yield result.error
    if last and last.status == "passed":
        if last.changed_tests:
            yield f"passed after changing what its check uses: {', '.join(last.changed_tests[:5])}"
        if result.checkpoints and not result.changed_files:
            yield "passed without changing a file"


def _attempts(events: list[Event]) -> list[list[Event]]:
    """Each route's share."""
    starts = [place for place, event in enumerate(events) if isinstance(event, Started)]
    return [events[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _of(kind: type[E], events: Sequence[Event]) -> list[E]:
    return [event for event in events if isinstance(event, kind)]


def is_real(host: Host, route: str) -> bool:
    """Whether Tiller can vouch for the model behind a route, since a name proves nothing.

    It can for weights that it runs itself, a vendor's own address, or a known agent on its login.
    """
    settings = host.settings.last_good
    try:
        offer = host.routes.offer(route, "edit")
    except UsageError:  # removed meanwhile
        return False
    if offer.route.provider == "builtin":
        model = settings.models[name := offer.route.model or ""]
        return model.api in DEVICE_APIS or Endpoint(name, model).is_official
    entry = settings.providers.get(offer.route.provider)
    is_custom = entry is not None and bool(entry.command or entry.env)
    is_redirected = any(name.endswith("_BASE_URL") for name in os.environ)
    return offer.billing == "subscription" and not (is_custom or is_redirected)
