"""The entries of the audit record: receipts, outcomes, approvals and turns.

They hold ids, numbers and text that Tiller wrote, never a prompt, a path or file content.
"""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tiller.model.enums import Access, DecisionStatus, Mode, Stage
from tiller.model.menu import Candidate, Excluded

Source = Literal["selector", "fallback", "user"]
FallbackBy = Literal["chat", "keywords"]  # what chose the fallback among a team's roles
Verdict = Literal["passed", "failed"]


class Check(Struct):
    text: str
    passed: bool


class Receipt(Struct, tag="decision", kw_only=True):
    id: str
    time: str
    task: str | None = None
    turn: int | None = None
    project: str | None = None
    family: str
    mode: Mode
    stage: Stage
    backend: str | None = None
    model: str | None = None
    policy: str
    candidates: list[Candidate] = []
    excluded: list[Excluded] = []
    choice: str | None = None
    probabilities: dict[str, float] = {}
    confidence: float | None = None  # the probability of `choice`
    checks: list[Check] = []
    status: DecisionStatus = "skipped"
    reason: str = ""
    fallback: str | None = None
    applied: str | None = None
    source: Source = "fallback"
    worker: str | None = None
    tools: str | None = None
    outcome: str | None = None  # None until one is seen
    latency_ms: float | None = None
    cached: bool = False
    cost: float | None = None
    request_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    fallback_by: FallbackBy | None = None

    @property
    def has_agreed(self) -> bool:
        """Whether the selector's pick was also the fallback, and so added nothing."""
        return self.source == "selector" and self.applied == self.fallback


class Outcome(Struct, kw_only=True):
    """What happened after a decision. It is a separate entry, since a receipt never changes."""

    outcome: str
    verdict: Verdict | None = None  # None where nothing checked the work
    worker: str | None = None
    worker_cost: float | None = None
    worker_seconds: float | None = None
    rejection: str | None = None  # why the pick had gone stale by the time that it took effect
    observed: str | None = None  # the candidate that matches what really happened next
    cost_estimated: bool | None = None  # `worker_cost` was worked out from tokens


def project_id(workspace: str) -> str:
    """Groups receipts by project without naming a folder."""
    return "p_" + hashlib.sha256(workspace.encode()).hexdigest()[:12]


Answer = Literal["allowed", "always", "denied", "unattended", "cancelled"]


class TurnEntry(Struct, kw_only=True):
    id: str
    time: str
    task: str
    turn: int
    project: str
    mode: Mode
    access: Access


class Approval(TurnEntry, kw_only=True):
    """One ruling on a call, by a rule of the host's or by a person."""

    kind: str  # of the call
    reason: str  # why it was allowed, denied or asked
    rules: list[str] = []  # the `rule_id` of each rule of the user's that matched
    approver: str | None = None  # None where no person was asked
    answer: Answer
    wait_seconds: float | None = None


class TurnRecord(TurnEntry, kw_only=True):
    """A turn's numbers. None is unknown."""

    route: str | None = None
    status: str
    seconds: float | None = None  # at work, with the selector's time and without the waits
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None  # the worker's
    selector_seconds: float | None = None
    selector_cost: float | None = None
    requests: int | None = None  # put to the approver
    wait_seconds: float | None = None
    cost_estimated: bool | None = None  # `cost` was worked out from tokens


def rule_id(rule: str) -> str:
    """A rule quotes part of a command, so only its hash is recorded."""
    return "u_" + hashlib.sha256(rule.encode(errors="replace")).hexdigest()[:12]


Kind = Literal["receipt", "approval", "turn"]


class ReceiptFilter(Struct, kw_only=True):
    task: str | None = None
    family: str | None = None
    status: str | None = None
    mode: str | None = None
    project: str | None = None
    since: str | None = None  # as `now` writes it, or a day
    until: str | None = None
    search: str | None = None
    asked: bool = False  # only those that asked a selector, or a person
    changed: bool = False  # only Auto's choices, and picks that differ from the fallback
    start: str | None = None  # the id of the entry that a page starts with
    # These select the entries behind a figure of Insights.
    source: str | None = None
    reason: str | None = None
    applied: str | None = None
    rule: str | None = None
    decider: str | None = None  # the selector's model, or the approver
    latency_band: int | None = None
    confidence_band: int | None = None

    def given(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self).items()
        return {name: value for name, value in fields if value or type(value) is int}
