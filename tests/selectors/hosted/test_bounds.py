"""The service's bounds, with the hosted client and a real server."""

import asyncio
import threading
from contextlib import asynccontextmanager

import msgspec
import pytest

from support.system_one import picking, sending, serving, silent
from tiller.decide.gate import flaw_in
from tiller.decide.policy import Policy, shipped_policy
from tiller.decide.service import DecisionContext, DecisionService
from tiller.model.selector import Answer
from tiller.settings.schema import HostedSettings
from tiller_app.callers_menu import CallersMenu
from tiller_selectors.hosted.selector import HostedSelector

MENU = [{"id": "a", "summary": "First"}, {"id": "b", "summary": "Second"}]


class Rig:
    def __init__(self, server, selector, bounds):
        family = shipped_policy().families["choice"]
        bounds = msgspec.structs.replace(family.bounds, **{"calls_per_turn": 99} | bounds)
        policy = Policy("test", {"choice": msgspec.structs.replace(family, bounds=bounds)})
        self.posts = server.posts
        self.occasion = DecisionContext("hosted")
        self.service = DecisionService(
            policy, lambda mode: selector, lambda receipt, state: None, wait_for_selector=True
        )
        self.breaker = self.service.client.breakers["loopback"]

    async def decide(self, state):
        family = CallersMenu("choice", {"state": {"n": state}, "candidates": MENU, "fallback": "a"})
        return await self.service.decide(family, self.occasion)

    async def statuses(self, count):
        return [(await self.decide(n)).status for n in range(count)]


@asynccontextmanager
async def rigged(*script, **bounds):
    with serving(*script) as server:
        selector = HostedSelector(HostedSettings(service="loopback", base_url=server.url))
        try:
            yield Rig(server, selector, bounds)
        finally:
            await selector.close()


async def test_a_silent_service_costs_one_deadline_and_is_tried_again_later():
    async with rigged(silent, picking(), deadline_seconds=1, breaker_seconds=0.5) as rig:
        first, second = await rig.decide(1), await rig.decide(2)
        assert (first.status, first.applied) == ("unavailable", "a")
        assert ("breaker" in second.reason, len(rig.posts)) == (True, 1)
        await asyncio.sleep(rig.breaker.seconds_open)
        assert (await rig.decide(3)).applied == "b"


@pytest.mark.parametrize("bad", [picking("c9"), sending(200, "<html>"), sending(401)])
async def test_three_bad_answers_in_a_row_open_the_breaker(bad):
    async with rigged(bad, bad, picking(), bad) as rig:
        statuses = await rig.statuses(8)
        assert (statuses[2], statuses[-1], len(rig.posts)) == ("selected", "unavailable", 6)
        assert rig.breaker.seconds_open


async def test_an_abstention_is_no_failure():
    async with rigged(picking("none")) as rig:
        assert await rig.statuses(5) == ["abstained"] * 5


async def test_retries_are_bounded():
    busy = [sending(429, Retry_After="0.01"), sending(503)]
    async with rigged(*busy, picking(), sending(500)) as rig:
        assert await rig.statuses(2) == ["selected", "unavailable"]
        assert len(rig.posts) == 6


async def test_a_retry_after_beyond_the_deadline_is_honoured_without_waiting():
    async with rigged(sending(429, Retry_After="3600")) as rig:
        assert await rig.statuses(2) == ["unavailable"] * 2
        assert len(rig.posts) == 1
        assert 0 < rig.breaker.seconds_open <= 30


async def test_a_cached_answer_is_a_receipt_that_costs_nothing_and_it_expires():
    async with rigged(cache_seconds=0.5) as rig:
        first, second = await rig.decide(1), await rig.decide(1)
        assert (first.cached, first.cost, first.input_tokens) == (False, 0.000003, 66)
        assert (second.cached, second.cost, second.input_tokens) == (True, 0, 0)
        assert (second.applied, second.id != first.id, rig.occasion.cost) == ("b", True, 0.000003)
        await asyncio.sleep(0.5)
        assert not (await rig.decide(1)).cached


async def test_a_rejected_answer_is_paid_for_and_not_cached():
    async with rigged(picking("c9"), picking()) as rig:
        first, second = await rig.decide(1), await rig.decide(1)
        assert (first.status, first.cost, second.status) == ("rejected", 0.000003, "selected")


async def test_the_call_budget_is_for_one_turn():
    async with rigged(calls_per_turn=2) as rig:
        assert await rig.statuses(3) == ["selected", "selected", "unavailable"]
        rig.occasion = DecisionContext("hosted")
        assert (await rig.decide(9)).status == "selected"


async def test_only_so_many_calls_run_at_once():
    release = threading.Event()

    def held(handler, request):
        release.wait(10)
        picking()(handler, request)

    async with rigged(held, concurrency=2) as rig:
        everyone = asyncio.gather(*map(rig.decide, range(6)))
        while len(rig.posts) < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        assert len(rig.posts) == 2
        release.set()
        assert {receipt.status for receipt in await everyone} == {"selected"}


async def test_a_cancelled_call_frees_its_slot_and_is_no_failure():
    async with rigged(silent, picking(), concurrency=1, breaker_failures=1) as rig:
        deciding = asyncio.create_task(rig.decide(1))
        while not rig.posts:
            await asyncio.sleep(0.01)
        deciding.cancel()
        with pytest.raises(asyncio.CancelledError):
            await deciding
        assert (await rig.decide(2)).status == "selected"


def test_the_gate_allows_for_rounding_and_for_nothing_more():
    def flaw(*shares):
        given = {f"c{n}": share for n, share in enumerate(shares)}
        return flaw_in(Answer("c0", given, "m"), given)

    assert flaw(0.6, *[0.01] * 35) is None
    assert "sum" in flaw(0.6, 0.35)
    assert "sum" in flaw(0.6, *[0.0] * 200)
    assert "no number" in flaw(1.0, float("nan"))
    assert "no number" in flaw(1.0, "0")
