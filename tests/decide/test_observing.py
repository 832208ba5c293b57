"""A family in `observe` is asked in the background, and excerpts leave only with consent."""

import asyncio

import pytest

from tiller.decide.family import Family
from tiller.decide.policy import shipped_policy
from tiller.decide.service import DecisionContext, DecisionService
from tiller.model.menu import Candidate, Menu
from tiller.model.selector import Answer, SelectorError

SURE = Answer("c2", {"c1": 0.02, "c2": 0.98}, "test")


class Asked(Family):
    def __init__(self, name, task="fix it"):
        self.name, self.task = name, task

    def menu(self):
        return Menu([Candidate("a", "First."), Candidate("b", "Second.")])

    def state(self):
        return {"task": self.task}

    def excerpts(self):
        return {"b": "rm -rf build, mail kim@example.com"}

    def fallback(self, menu):
        return "a"


class Held:
    backend, max_candidates = "test", 9

    def __init__(self, is_open=True, error=None):
        self.queries, self.gate, self.error = [], asyncio.Event(), error
        if is_open:
            self.gate.set()

    async def prepare(self):
        pass

    async def choose(self, query):
        self.queries.append(query)
        await self.gate.wait()
        if self.error:
            raise self.error
        return SURE


def service_on(selector, recorded, **more):
    record = lambda receipt, state: recorded.append((receipt, state))  # noqa: E731
    return DecisionService(
        shipped_policy(), lambda _: selector, record, wait_for_selector=False, **more
    )


def observing(*families):
    return DecisionContext("local", stages=dict.fromkeys(families, "observe"))


async def test_the_host_goes_on_before_the_selector_answers_and_the_pick_is_recorded_later():
    selector, recorded, seen, order = Held(is_open=False), [], [], []
    service, family = service_on(selector, recorded), Asked("route")
    receipt = await service.decide(family, observing("route"), seen.append)
    service.observer.after(receipt.id, lambda: order.append(len(recorded)))
    family.task = "the host has moved on"
    assert (receipt.applied, receipt.source, recorded) == ("a", "fallback", [])
    selector.gate.set()
    await service.observer.close()
    ((kept, state),) = recorded
    assert (kept.id, kept.status, kept.choice, kept.applied) == (receipt.id, "selected", "b", "a")
    assert (state["task"], seen, order) == ("fix it", [kept], [1])


async def test_an_observed_failure_opens_no_breaker_for_an_active_family():
    selector = Held(error=SelectorError("It failed."))
    service = service_on(selector, [])
    for number in range(5):
        await service.decide(Asked("route", str(number)), observing("route"), lambda _: None)
    await service.observer.close()
    selector.error = None
    assert (await service.decide(Asked("route"), DecisionContext("local"))).source == "selector"


@pytest.mark.parametrize(
    ("readiness", "reason"), [("absent", "not there yet"), ("on_disk", "stopped before")]
)
async def test_a_short_command_neither_fetches_nor_loads_a_model_to_be_observed(readiness, reason):
    selector, recorded = Held(), []
    selector.readiness, optional = readiness, Asked("tool-review")
    optional.waits_for_model = False
    service = service_on(selector, recorded)
    await service.decide(optional, DecisionContext("local"), lambda _: None)
    await service.observer.close()
    ((kept, _),) = recorded
    assert (kept.status, kept.applied, selector.queries) == ("unavailable", "a", [])
    assert reason in kept.reason


@pytest.mark.parametrize(
    ("readiness", "stages", "applied"),
    [("on_disk", {}, "a"), ("loaded", {}, "b"), ("on_disk", {"tool-review": "active"}, "b")],
)
async def test_a_side_decision_waits_for_a_model_only_if_the_user_asks(readiness, stages, applied):
    selector, family = Held(), Asked("tool-review")
    selector.readiness, family.waits_for_model = readiness, False
    service = service_on(selector, [])
    receipt = await service.decide(family, DecisionContext("local", stages=stages), lambda _: None)
    await service.observer.close()
    assert (receipt.applied, receipt.stage) == (applied, "observe" if applied == "a" else "active")


@pytest.mark.parametrize(("sharing", "mode"), [([], "local"), (["loop-control"], "hosted")])
async def test_excerpts_go_to_a_hosted_selector_only_with_consent_and_into_no_receipt(
    sharing, mode
):
    selectors, recorded = {"hosted": Held(), "local": Held()}, []
    service = service_on(selectors["hosted"], recorded, stand_in=lambda: selectors["local"])
    context = DecisionContext("hosted", stages={"loop-control": "active"}, sharing=sharing)
    receipt = await service.decide(Asked("loop-control"), context)
    assert receipt.mode == mode and "rm -rf" not in repr(receipt)
    assert [name for name, each in selectors.items() if each.queries] == [mode]
    summary = selectors[mode].queries[0].candidates[1].summary
    assert summary.startswith("Second. rm -rf build") and "kim@" not in summary
    assert summary.endswith(recorded[0][1]["excerpts"]["b"])
