"""Each family from prompt to result: its pick takes effect, its fallback, and `observe`."""

import json

import pytest

from support.folders import plant
from support.host import finish, first, seen, start
from support.teams import PICKER, REVIEW, agent, answer, lanes, notices, say
from support.terminal import configure
from tiller.decide import receipt_text
from tiller.model.events import CheckRun, Question
from tiller.model.receipt import ReceiptFilter
from tiller.turn.inbox import Reply

SEATS = "Review this: one agent on security, one on the docs"
BY_KEYWORDS = [("Security", "keywords"), ("Documentation", "keywords")]
PERFORMANCE, ARCHITECTURE = "Measures and improves", "Weighs the design"
BROAD = """Review the release before it goes out tomorrow morning, and tell me all that you find:
- the security of the login
- the tests of the parser
- the docs of the exporter"""
PROOF = (
    "The importer drops the last row of a file that does not end in a newline. Please mend that "
    "with the smallest change that you can find, and make sure that the tests pass afterwards."
)


def staged(family, stage):
    return f'[families]\n{family} = "{stage}"'


def seats(host):
    return [(lane.role, lane.chooser) for lane in lanes(host.seen)]


async def recorded(host, family):
    await host.turns.decisions.observer.close()
    return list(host.stores.receipts.find(ReceiptFilter(family=family)))[::-1]


def suggesting(*roles, leader="architecture"):
    team = {"members": [{"role": role} for role in roles], "leader": leader}
    return agent({PICKER: [say(f"Here it is:\n```json\n{json.dumps(team)}\n```")]})


async def test_an_active_selector_picks_the_members_and_the_leader(host, home, project, selector):
    selector.picks["team-selection"] = [PERFORMANCE, ARCHITECTURE]
    configure(home, staged("team-selection", "active"), suggesting("data", "tests"))
    assert (await finish(host, project, SEATS, collaborative=True)).status == "done"
    assert seats(host) == [("Performance", "selector")] * 2
    assert "Leader: Architecture, chosen by the selector." in notices(host.seen)
    assert "Your role: Architecture" in answer(host.seen)


async def test_a_failed_selector_gives_way_to_keywords_with_no_second_model_call(
    host, home, project
):
    configure(home, staged("team-selection", "active"), suggesting("data", "tests"))
    await finish(host, project, SEATS, collaborative=True)
    assert seats(host) == BY_KEYWORDS
    assert host.stores.receipts.database.row("SELECT count(*) FROM turns")[0] == 3  # no picker's
    receipt = (await recorded(host, "team-selection"))[0]
    assert (receipt.status, receipt_text.action(receipt)) == ("unavailable", "Keywords: Security")


@pytest.mark.parametrize(
    ("suggested", "team", "decider"),
    [
        (["data", "Tests"], [("Data", "chat"), ("Tests", "chat")], "Chat model"),
        (["data", "wizard"], BY_KEYWORDS, "Keywords"),
    ],
)
async def test_in_observe_the_chat_model_picks_and_then_keywords(
    host, home, project, selector, suggested, team, decider
):
    selector.picks["team-selection"] = [PERFORMANCE]
    configure(home, staged("team-selection", "observe"), suggesting(*suggested))
    result = await finish(host, project, SEATS, collaborative=True)
    assert seats(host) == team and len(host.stores.tasks.children(result.task)) == 2
    receipt = (await recorded(host, "team-selection"))[0]
    assert (receipt.choice, receipt_text.decider(receipt)) == ("performance", decider)


@pytest.mark.parametrize(
    ("stage", "picks", "planned", "choice"),
    [
        ("active", [PERFORMANCE], [("Performance", "selector")] * 2, "performance"),
        ("active", [], BY_KEYWORDS, None),
        ("observe", [PERFORMANCE], BY_KEYWORDS, "performance"),
    ],
)
async def test_lane_planning(host, home, project, selector, stage, picks, planned, choice):
    selector.picks["lane-planning"] = picks
    configure(home, staged("lane-planning", stage), agent())
    await finish(host, project, "/multitask 2 Review these: security and the docs")
    assert seats(host) == planned
    assert f"Your role: {planned[0][0]}" in lanes(host.seen)[0].answer
    assert [receipt.choice for receipt in await recorded(host, "lane-planning")] == [choice] * 2


@pytest.mark.parametrize(
    ("stage", "picks", "more", "count", "choice", "applied"),
    [
        ("active", ["Several separate"], "", 3, "multitask", "multitask"),
        ("active", ["Specialists"], "", 3, "team", "team"),
        ("active", [], "", 0, None, "single"),
        ("active", ["Specialists"], "[budget]\ndollars = 1", 0, None, "single"),
        ("observe", ["Specialists"], "", 0, "team", "single"),
    ],
)
async def test_task_strategy(
    host, home, project, selector, stage, picks, more, count, choice, applied
):
    selector.picks["task-strategy"] = picks
    configure(home, staged("task-strategy", stage), more, agent())
    result = await finish(host, project, BROAD)
    assert (result.status, len(lanes(host.seen))) == ("done", count)
    assert ("The selector chose" in notices(host.seen)) == bool(count)
    assert (answer(host.seen) == BROAD) == (not count)
    (receipt,) = await recorded(host, "task-strategy")
    assert (receipt.choice, receipt.applied) == (choice, applied)


@pytest.mark.parametrize("agrees", [True, False])
async def test_verification_runs_a_projects_own_command_only_after_a_yes(
    host, home, project, selector, agrees
):
    selector.picks["task-strategy"] = ["A change must be proved"]
    plant(project, {"Makefile": "test:\n\ttrue\n"})
    configure(home, staged("task-strategy", "active"), agent())
    id, turn = await start(host, project, PROOF, access="full")
    question = await first(host, Question)
    host.turns.reply(id, question.id, Reply(text=question.options[not agrees]))
    await turn
    assert {run.command for run in seen(host, CheckRun)} == ({"make test"} if agrees else set())
    (receipt,) = await recorded(host, "task-strategy")
    assert receipt.applied == ("verification" if agrees else "single")


async def test_a_simple_a_later_or_a_fixed_task_is_never_promoted(host, home, project, selector):
    selector.picks["task-strategy"] = ["Specialists"]
    configure(home, staged("task-strategy", "active"), agent())
    result = await finish(host, project, "Fix the security tests and docs")
    await host.turns.send(result.task, BROAD)
    await finish(host, project, BROAD, verify="true")
    assert lanes(host.seen) == []
    (receipt,) = await recorded(host, "task-strategy")
    assert (receipt.status, receipt.applied) == ("skipped", "verification")


@pytest.mark.parametrize(
    ("prompt", "count"),
    [
        (REVIEW, 3),
        ("Build a crew with one agent for research, one for tests", 0),
        ("Put one agent on the red tile, one on the blue tile", 0),
        (f"What does this mean?\n```\n{REVIEW}\n```", 0),
    ],
)
async def test_only_an_order_for_several_agents_gets_lanes(host, home, project, prompt, count):
    configure(home, staged("task-strategy", "off"), agent())
    await finish(host, project, prompt)
    assert len(lanes(host.seen)) == count
