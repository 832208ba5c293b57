"""The route decision with the real weights, through the real service."""

import pytest

from tiller.decide.families.route import RouteFamily
from tiller.decide.routes.catalog import Listing
from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.menu import Candidate
from tiller.model.route import Offer, Route, RouteRecord
from tiller.model.selector import Query
from tiller.settings.schema import Settings
from tiller_selectors.registry import Selectors

FIX = "fix the failing test"


@pytest.fixture
async def selector(shared_models):
    selectors = Selectors()
    await selectors.local(Settings()).prepare()
    yield selectors.local(Settings())
    await selectors.close()


def listing(id, reason=None):
    """The tier is the id's first word."""
    route = Route.parse(id)
    offer = Offer(route=route, label=id, tier=route.provider.split("-")[0], worker=f"{id} 1.0")
    return Listing(offer, True, reason, None)


@pytest.fixture
def decide(selector):
    async def decide(prompt, ids, records=None, preference="best"):
        family = RouteFamily(
            prompt, lambda: [*map(listing, ids)], lambda: records or {}, preference
        )
        return await scoring_service(selector).decide(family, DecisionContext("local"))

    return decide


def test_the_menu_holds_usable_routes_with_their_records():
    listings = [listing("strong-a", "not installed"), listing("cheap"), listing("strong/gpt-5.4")]
    records = {"cheap": RouteRecord(passed=2, unknown=5)}
    family = RouteFamily("a private prompt", lambda: listings, lambda: records, "best")
    menu = family.menu()
    assert [(e.id, e.reason) for e in menu.excluded] == [("strong-a", "not installed")]
    assert (family.fallback(menu), family.worker("cheap")) == ("strong/gpt-5.4", "cheap 1.0")
    assert [candidate.summary for candidate in menu.candidates] == [
        "cheap. Cheap tier. No benchmark figures. Turns here: 2 passed, 5 unchecked; cost unknown.",
        "strong/gpt-5.4. Strong tier. gpt-5.4 solved 74% of benchmark tasks at $0.65 each. "
        "No turns here yet.",
    ]


async def test_work_goes_to_the_strong_route_and_quick_work_to_the_cheap(decide):
    wanted = {
        FIX: "strong",
        "Can you fix the login bug?": "strong",
        "implement OAuth login": "strong",
        "review my changes": "strong",
        "修复失败的测试": "strong",
        "Traceback (most recent call last):\n" * 400 + "please fix this": "strong",
        "Make startup lock-free": "strong",
        "Rename deadlock.py to locks.py": "cheap",
        "where is the config loaded?": "cheap",
    }
    for menu in (["cheap", "strong"], ["strong", "cheap"]):
        for prompt, route in wanted.items():
            receipt = await decide(prompt, menu)
            assert (receipt.applied, receipt.fallback, receipt.cost) == (route, "strong", 0), prompt


async def test_equal_routes_read_as_equal(decide):
    tied = await decide(FIX, ["strong-a", "strong-b"])
    assert tied.reason == "strong-a: the best value, equal to strong-b and first on your list."
    led = await decide(FIX, ["cheap", "strong-a", "strong-b"])
    assert (led.status, led.applied) == ("selected", "strong-a")


async def test_the_preference_trades_result_for_cost(decide):
    assert (await decide(FIX, ["strong", "cheap"], preference="cheap")).applied == "cheap"


async def test_the_users_record_outweighs_the_prior_in_time(decide):
    menu = ["strong/claude-opus-4-8", "cheap"]
    assert (await decide(FIX, menu, {menu[0]: RouteRecord(failed=1)})).applied == menu[0]
    records = {menu[0]: RouteRecord(passed=1, failed=7), "cheap": RouteRecord(passed=6)}
    assert (await decide(FIX, menu, records)).applied == "cheap"


async def test_a_callers_own_route_menu_is_scored_by_its_summaries(selector):
    menu = [Candidate("c1", "Writes SQL for databases"), Candidate("c2", "Styles web pages in CSS")]
    for task, id in [("center the button", "c2"), ("add an index to the orders table", "c1")]:
        for family in ("route", "roles", "../x"):
            assert (await selector.choose(Query(family, "", {"task": task}, menu))).choice == id


async def test_any_state_gets_probabilities(selector):
    menu = [Candidate(f"c{n}", f"option {n % 200}") for n in range(255)]
    for state in ({}, {"task": ""}, {"task": 7, "more": [None, {"a": "\0 😀"}]}):
        answer = await selector.choose(Query("route", "", state, menu))
        assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-3)
        assert answer.probabilities["c3"] == pytest.approx(answer.probabilities["c203"], rel=1e-3)


async def test_a_decision_reads_the_records_once(selector):
    reads = []
    listings = [listing("cheap"), listing("strong")]
    family = RouteFamily(FIX, lambda: listings, lambda: reads.append(1) or {}, "best")
    receipt = await scoring_service(selector).decide(family, DecisionContext("local"))
    assert (receipt.status, len(reads)) == ("selected", 1)


@pytest.mark.parametrize("family", ["route", "focus", "choice"])
async def test_with_a_task_to_read_the_encoder_reads_no_question(selector, family):
    """A replay relies on it."""
    listings = [listing("cheap"), listing("strong")]
    routes = RouteFamily(FIX, lambda: listings, dict, "best").menu().candidates
    for menu in (routes, [Candidate(each.id, each.summary) for each in routes]):
        first, second = [
            await selector.choose(Query(family, question, {"task": FIX}, menu))
            for question in ("Pick the cheap one.", "Pick the strong one.")
        ]
        assert first == second
