"""Tries the hosted selector with one fixed question, which holds nothing of the user's."""

import asyncio
import time

from msgspec import Struct

from tiller.decide.gate import flaw_in
from tiller.model.menu import Candidate
from tiller.model.selector import Malformed, NotReady, Query, SelectorError, Transient
from tiller.settings import keys
from tiller.settings.schema import HostedSettings
from tiller_selectors.hosted.selector import HostedSelector, Refused

DEADLINE_SECONDS = 10
QUESTION = Query(
    "test",
    "Pick the worker that should do this task.",
    {"task": "Fix the failing unit test."},
    [Candidate("c1", "Writes and fixes code."), Candidate("c2", "Draws illustrations.")],
)


class ConnectionReport(Struct):
    service: str
    model: str | None = None
    latency_ms: float | None = None
    problem: str | None = None
    cure: str | None = None


async def test_connection(settings: HostedSettings) -> ConnectionReport:
    try:
        model, latency_ms = await _ask(HostedSelector(settings))
    except NotReady as error:  # its message is the cause, then the cure
        problem, _, cure = str(error).partition(". ")
        return ConnectionReport(settings.service, problem=f"{problem}.", cure=cure)
    except SelectorError as error:
        return ConnectionReport(settings.service, problem=str(error), cure=_cure(error, settings))
    return ConnectionReport(settings.service, model, latency_ms)


async def _ask(selector: HostedSelector) -> tuple[str, float]:
    try:
        async with asyncio.timeout(DEADLINE_SECONDS):
            await selector.prepare()
            started = time.monotonic()
            answer = await selector.choose(QUESTION)
            latency_ms = round((time.monotonic() - started) * 1000, 1)
    except TimeoutError as error:
        raise SelectorError(f"There was no answer in {DEADLINE_SECONDS} s.") from error
    finally:
        await selector.close()
    if flaw := flaw_in(answer, [candidate.id for candidate in QUESTION.candidates]):
        raise Malformed(f"The answer {flaw}.")
    return answer.model, latency_ms


def _cure(error: SelectorError, settings: HostedSettings) -> str:
    service, status = settings.service, error.status if isinstance(error, Refused) else None
    if isinstance(error, Transient):
        return "Try again in a while."
    if service == "loopback":
        if status in {401, 403}:
            return "Start the server without a key: Tiller sends it none."
        return "Check `base_url` and `model`, and that a System One server is running there."
    if status in {401, 403}:
        return (
            f"Save a valid key with `tiller keys set {service}`. "
            f"If {keys.VARIABLES[service]} is set, it is used first."
        )
    if status == 402:
        return "Add credit to the account."
    if status:
        return "Set `model` in [selector.hosted] to a version that the service offers."
    return "Check the network."
