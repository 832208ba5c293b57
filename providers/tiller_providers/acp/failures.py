"""Classifies an agent's error by its code, data and wording, which all vary by agent."""

import re

import msgspec

from tiller.base.redaction import mask
from tiller.turn.provider import Overloaded, ProviderError, UsageLimit
from tiller_providers.acp.definition import Definition
from tiller_providers.rpc.connection import RpcError
from tiller_providers.rpc.fields import text_at

_AUTH_REQUIRED = -32000
_SHOWN = 800
_LIMIT_CODES = (402, 429, -32003)
_LIMIT = (
    r"\b429\b|rate.?limit|usage.?limit|(?<!disk )quota|too many requests|resource.exhausted"
    r"|credit balance|billing_error|hit your .{0,30}limit"
)
_OVERLOAD_CODES = (502, 503, 504, 529)
_OVERLOAD = (
    r"overloaded|(error|status|code|http)\W{0,6}(50[234]|529)\b"
    r"|\b(50[234]|529) (errors?|status|service|[{<])"
    r"|(service|temporarily|currently) unavailable|\bunavailable\W{1,4}(code|message)"
    r"|high (demand|load|traffic)|(at|over|no|insufficient|out of) capacity|capacity.exhausted"
    r"|(server|service|system|model|engine)s? (is |are )?(too )?busy|bad gateway|gateway time.?out"
)
_SIGNED_OUT = (
    r"\b401\b|unauthori[sz]ed|unauthenticated|authentication.(required|failed|error)"
    r"|not (logged|signed) in|(invalid|incorrect|missing).{0,12}api.?key"
    r"|api.?key.{0,12}(invalid|not valid|missing)|token.{0,12}expired|(log|sign).?in (again|first)"
    r"|\brun /login\b"
)
# Narrow, since it is tried on replies that end normally, and those may be about limits.
_LIMIT_NOTICE = (
    r"\W*(error\W+)?(you(['’]ve| have) (hit|reached|exceeded|exhausted) your [\w -]{0,30}"
    r"(limit|quota)|(\w+ ){0,2}(usage|\d+-hour|weekly|session) limit (reached|exceeded)"
    r"|(your )?credit balance is too low)"
)


class SignInNeeded(ProviderError):
    pass


class BudgetSpent(ProviderError):
    """The agent has stopped at the limit that it was given."""


def sign_in_cure(agent: Definition) -> str:
    return f"Run `tiller agents login {agent.id}`."


def explain(agent: Definition, error: RpcError) -> ProviderError:
    said = str(error)
    details = text_at({"data": error.data}, "data", "data.details", "data.message")
    if details and details not in said:
        said = f"{said}: {details}"
    said = mask(said).strip()[:_SHOWN] or "no reason given"
    evidence = f"{said} {msgspec.json.encode(error.data)[:_SHOWN]!r}"
    if agent.budget and agent.budget.spent in said:
        return BudgetSpent(f"{agent.name} stopped at its budget. It said: {said}")
    if error.code in _LIMIT_CODES or re.search(_LIMIT, evidence, re.IGNORECASE):
        return UsageLimit(
            f"{agent.name} has reached a usage limit. Wait, or pick another route. It said: {said}",
            text_at(error.data, "resetsAt"),
        )
    if error.code in (_AUTH_REQUIRED, 401) or re.search(_SIGNED_OUT, evidence, re.IGNORECASE):
        return SignInNeeded(f"{agent.name} is not signed in. {sign_in_cure(agent)} It said: {said}")
    if error.code in _OVERLOAD_CODES or re.search(_OVERLOAD, evidence, re.IGNORECASE):
        return Overloaded(
            f"{agent.name}'s service is overloaded. Wait, or pick another route. It said: {said}"
        )
    return ProviderError(f"{agent.name} failed. Try again, or pick another route. It said: {said}")


def is_limit_notice(reply: str) -> bool:
    return len(reply) < 400 and bool(re.match(_LIMIT_NOTICE, reply, re.IGNORECASE))


def is_overload_notice(reply: str) -> bool:
    is_an_error = len(reply) < 400 and re.match(r"\W*(api )?error:", reply, re.IGNORECASE)
    return bool(is_an_error and re.search(_OVERLOAD, reply, re.IGNORECASE))
