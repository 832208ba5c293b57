"""Teams from plain words."""

import pytest

from support.host import NORMAL, finish
from support.teams import LEADER, PICKER, agent, lanes, say, write
from support.terminal import configure
from tiller.teams import prompt_parts
from tiller.teams.roles import shipped_roles
from tiller.teams.staffing import order_for

REVIEW = (
    "Review this change. Have one agent inspect the code, another assess security, "
    "and another design the tests"
)
CHOICE = "Compare the designs, weigh their risks, and recommend one"
RELAY = "Have one agent add the flag, then another document it."


@pytest.mark.parametrize(
    ("prompt", "count", "jobs"),
    [
        ("Use two agents: one on `a.py`, one on the tests. Be brief.", 2, ["`a.py`", "the tests"]),
        ("Use 2 agents:\r\n- fix the cache\r\n- test it", 2, ["fix the cache", "test it"]),
        ("Ask three agents to audit the app.", 3, []),
        ("Start two agents to fix the cache and speed up CI", 2, ["fix the cache", "speed up CI"]),
        ("Agent 1: fix the menu\nAgent 2: test the form", 2, ["fix the menu", "test the form"]),
        ("One agent fixes the menu, the other the form.", 2, ["fixes the menu", "the form"]),
        ("For now, have one agent fix it and another test it", 2, ["fix it", "test it"]),
        ("Review it with two agents: naming, security.", 2, ["naming", "security"]),
        (f"{CHOICE}. Use 3 agents.", 3, CHOICE.replace("and ", "").split(", ")),
        ("Split the fix between agents: menu, form", 2, ["menu", "form"]),
        ("Audit it with several agents: one on SQL, one on logs", 2, ["SQL", "logs"]),
        ("Get a team on this: someone to fix it, someone to test it", 2, ["fix it", "test it"]),
        ("Get a team to review this", 0, []),
        (RELAY, 2, ["add the flag", "then document it"]),
    ],
)
def test_an_order_gives_its_count_and_jobs(prompt, count, jobs):
    order = order_for(prompt, shipped_roles())
    assert (order.count, order.jobs) == (count, jobs)


@pytest.mark.parametrize(
    "prompt",
    [
        CHOICE,
        "Fix the crash when one agent leaves and another joins.",
        "Do not use three agents to review this.",
        "Have one agent fix the cache, add tests and update the docs.",
        "Have one agent fix the cache. Keep it small. Another time we will add tests.",
        "Test it with two user agents, one for phones and one for desktops.",
        "In our simulation, have one agent move left and another move right. Add a test.",
        "Use a team id in the URL and fix the tests.",
        "Use 1 agents to fix it",
    ],
)
def test_a_mention_of_agents_is_no_order(prompt):
    assert order_for(prompt, shipped_roles()) is None


def test_only_a_part_that_builds_on_others_waits():
    parts = ["weigh their risks", "summarise the README", "recommend one", "merge their findings"]
    assert [prompt_parts.waits(part, ["read it"]) for part in parts] == [False, False, True, True]
    assert prompt_parts.waits("review it", ["write the parser"])
    assert prompt_parts.waits("adds tests for it", ["fixes the parser"])
    assert not prompt_parts.waits("test it", ["review it"])


@pytest.mark.parametrize("collaborative", [False, True])
async def test_each_named_job_gets_a_lane(host, home, project, collaborative):
    configure(home, NORMAL, agent())
    assert (await finish(host, project, REVIEW, collaborative=collaborative)).status == "done"
    assert [(lane.role, lane.part) for lane in lanes(host.seen)] == [
        ("Review", "inspect the code"),
        ("Security", "assess security"),
        ("Tests", "design the tests"),
    ]


@pytest.mark.parametrize("prefix", ["", "/multitask 3 "])
async def test_a_recommendation_waits_for_the_other_reports(host, home, project, prefix):
    plays = {LEADER: [say("Joined")], PICKER: [say("?")]}
    configure(home, NORMAL, agent(plays, Compare=[say("A is simpler")], weigh=[say("B leaks")]))
    await finish(host, project, prefix + CHOICE, collaborative=not prefix)
    *_, last = found = lanes(host.seen)
    assert len(found) == 3 and "A is simpler" in last.answer and "B leaks" in last.answer


async def test_a_lane_that_waits_has_the_earlier_work(host, home, project):
    steps = {"add": [write("flag.txt", "on")], "then": [{"show": "flag.txt"}]}
    configure(home, NORMAL, agent({LEADER: [say("Joined")]}, **steps))
    assert (await finish(host, project, RELAY, access="edit")).status == "done"
    assert lanes(host.seen)[1].answer == "on"


async def test_a_lane_with_nothing_to_build_on_does_not_start(host, home, project):
    configure(home, NORMAL, agent(add=[{"exit": 1}]))
    assert (await finish(host, project, RELAY)).status == "failed"
    first, second = lanes(host.seen)
    assert (first.status, second.status, second.route) == ("failed", "cancelled", "")
    assert host.stores.tasks.get(second.id).status == "cancelled"
