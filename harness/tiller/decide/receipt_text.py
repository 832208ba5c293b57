"""Describes receipts and approvals, for the window, the terminal and the HTML report."""

from tiller.base.formatting import sentence_case
from tiller.model.family import about
from tiller.model.receipt import Receipt

FALLBACK_CHOOSERS = {"chat": "Chat model", "keywords": "Keywords"}
_OUTCOMES = {
    None: "Not seen yet",
    "done": "Finished, unchecked",
    "unknown": "Outcome unknown",
    "cancelled": "Stopped",
    "returned": "Handed to the caller",
    "overruled": "Overruled by the user",
    "usage limit": "Met a usage limit",
    "check failed_before": "Check failed, as it did before",
    "check cannot_run": "Check could not run",
    "needs_approval": "Needed approval",
    "model chosen": "Its model was routed",
    "advisory": "Warned, with nobody to ask",
    "allowed": "The user allowed it",
    "denied": "Not approved",
    "revised": "Revised once",
    "offered": "Offered, not clicked",
    "clicked": "Run on the user's click",
    "stale": "Clicked, and refused as stale",
}


def label(receipt: Receipt, id: str | None) -> str:
    labels = {entry.id: entry.label for entry in receipt.excluded}
    labels |= {entry.id: entry.label for entry in receipt.candidates}
    none = f"no {receipt.family}" if receipt.family in ("route", "focus", "choice") else "nothing"
    return labels.get(id or "") or id or none


def action(receipt: Receipt) -> str:
    """What the host did, with who decided unless that was the selector."""
    by_selector = "Selector: " if receipt.fallback_by else ""
    prefix = {"selector": by_selector, "user": "Pinned: "}.get(
        receipt.source, f"{decider(receipt)}: "
    )
    is_passed_over = receipt.status == "selected" and receipt.choice != receipt.applied
    observed = f" (observed: {label(receipt, receipt.choice)})" if is_passed_over else ""
    return prefix + label(receipt, receipt.applied) + observed


def headline(receipt: Receipt) -> str | None:
    """A line for the chat, only where a selector has changed what happens."""
    template = about(receipt.family).headline
    if not template or not has_added(receipt):
        return None
    applied, fallback = label(receipt, receipt.applied), label(receipt, receipt.fallback)
    template = template.format(applied=applied, fallback=fallback)
    return f"{sentence_case(receipt.family)}: the {receipt.mode} selector {template}."


def has_added(receipt: Receipt) -> bool:
    """Whether the selector changed what would have happened without it."""
    return receipt.source == "selector" and not receipt.has_agreed


def is_only_observed(receipt: Receipt) -> bool:
    return receipt.status == "selected" and receipt.source != "selector"


def is_routine(receipt: Receipt) -> bool:
    """Whether to leave it out of a task's short list of decisions."""
    if about(receipt.family).always_listed:
        return False
    return receipt.status == "skipped" or (receipt.stage == "observe" and not receipt.choice)


def decider(receipt: Receipt) -> str:
    if is_explained(receipt) and receipt.has_agreed:
        return "Tiller's rule"
    by_selector = f"{sentence_case(receipt.mode)} selector"
    fallback = FALLBACK_CHOOSERS.get(receipt.fallback_by or "", "Fallback")
    return {"selector": by_selector, "fallback": fallback, "user": "You"}[receipt.source]


def outcome(receipt: Receipt) -> str:
    has_run_the_turn = receipt.family == "route" or (
        receipt.family == "model-routing" and receipt.source == "selector"
    )
    if receipt.outcome == "done" and not has_run_the_turn:
        return "The turn finished"
    return _OUTCOMES.get(receipt.outcome) or sentence_case(receipt.outcome or "")


def latency(receipt: Receipt) -> str:
    if (ms := receipt.latency_ms) is None:
        return "–"
    return f"{ms / 1000:.1f} s" if ms >= 1000 else f"{ms:.0f} ms" if ms >= 1 else "<1 ms"


def is_explained(receipt: Receipt) -> bool:
    """Whether its reason names the route that ran, and says why."""
    is_named = f"{label(receipt, receipt.applied)}: " in receipt.reason
    return receipt.family == "route" and is_named and not is_only_observed(receipt)


def story(receipt: Receipt) -> str:
    """The whole decision in two or three sentences."""
    applied = label(receipt, receipt.applied)
    if receipt.source == "user":
        return f"You pinned {applied}, so no selector was asked."
    if is_explained(receipt):
        without = f" With no selector it would be {label(receipt, receipt.fallback)}."
        return receipt.reason + (without if has_added(receipt) else "")
    chose = f"The {receipt.mode} selector chose {label(receipt, receipt.choice)}"
    if receipt.source == "selector":
        return f"{chose}. The pick passed every check, and Tiller used it."
    used = f"Tiller used the fallback, {applied}." if receipt.applied else ""
    used = used or f"Tiller applied {applied}."
    if is_only_observed(receipt):
        return f"{chose}, but this kind of decision is only observed. {used}"
    if receipt.choice:
        sure = "" if receipt.confidence is None else f" ({receipt.confidence:.0%})"
        return f"{chose}{sure}. {receipt.reason} {used}"
    return f"{receipt.reason} {used}"


def off_the_menu(receipt: Receipt) -> list[str]:
    """The excluded candidates, with one line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for entry in receipt.excluded:
        by_reason.setdefault(entry.reason, []).append(entry.label or entry.id)
    return [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]


ANSWERS = {
    "allowed": "Allowed",
    "always": "Always allowed",
    "denied": "Denied",
    "unattended": "Denied: nobody there",
    "cancelled": "Withdrawn",
}


def who(approver: str | None) -> str:
    return approver or "Tiller, by rule"
