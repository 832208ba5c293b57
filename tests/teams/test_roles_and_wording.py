import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.folders import plant
from support.host import NORMAL, finish
from support.teams import agent, lanes, notices
from support.terminal import configure
from tiller.errors import UsageError
from tiller.model.receipt import ReceiptFilter
from tiller.model.task import Message, NewTask
from tiller.teams import prompt_parts
from tiller.teams.roles import by_keywords, load_catalog, shipped_roles
from tiller.teams.staffing import read_reply
from tiller.teams.strategy import MAX_LANES, requested

LEGAL = 'name = "Légal"\n\nsummary = "Checks licences."\nkeywords = ["Licen*"]\nwrites = false\n'
PIECES = ["/multitask ", "3 ", "one agent on ", ", one on ", "\n- ", "; ", "```", "{", "}", ": "]
prompts = st.lists(st.sampled_from(PIECES) | st.text(max_size=6)).map("".join)


@pytest.mark.parametrize(
    ("name", "text"),
    [("legal.toml", "\ufeff" + LEGAL.replace("\n", "\r\n")), ("Legal.TOML", "N" + LEGAL[1:])],
)
def test_a_role_file_works_as_people_save_it(home, name, text):
    plant(home, {f"roles/{name}": text, "roles/._legal.toml": b"\0", "roles/notes.txt": "?"})
    catalog = load_catalog()
    role = catalog.roles[-1]
    assert (role.id, role.name, role.matches("The LICENCE."), catalog.problems) == (
        "legal",
        "Légal",
        1,
        [],
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name = ", "Invalid value"),
        ('name = "X"', "`summary`"),
        (LEGAL + 'access = "full"', "`access`"),
        (LEGAL.encode("utf-16"), "UTF-8"),
        ("#" * 200_000, "100,000 bytes"),
        ("a = " + "[" * 50_000, "left out"),
    ],
    ids=range(6),
)
def test_a_broken_role_is_named_and_the_rest_stay(home, text, cause):
    plant(home, {"roles/bad.toml": text})
    catalog = load_catalog()
    (problem,) = catalog.problems
    assert "bad.toml" in problem and cause in problem
    assert len(catalog.roles) == len(shipped_roles())


async def test_a_users_role_gets_a_lane_and_stays_out_of_receipts(host, home, project):
    plant(home, {"roles/legal.toml": LEGAL, "roles/bad.toml": "?"})
    configure(home, NORMAL, agent())
    assert (await finish(host, project, "/multitask 1 Audit the licences")).status == "done"
    assert [lane.role for lane in lanes(host.seen)] == ["Légal"] and "bad.toml" in notices(
        host.seen
    )
    kept = repr(list(host.stores.receipts.find(ReceiptFilter(family="lane-planning")))).lower()
    assert "own-" in kept and not any(word in kept for word in ("legal", "légal", "licen"))


async def test_a_listed_job_never_goes_to_a_role_that_cannot_write(host, home, project):
    configure(home, NORMAL, agent())
    await finish(host, project, "/multitask 2 Flatten the modules; explain the design")
    members = [host.stores.tasks.get(lane.id) for lane in lanes(host.seen)]
    assert [each.access for each in members] == ["ask", "read-only"]


@pytest.mark.parametrize(
    ("left", "prompt", "cause"),
    [
        ([], "go", "No role can be a member"),
        (["tests"], "go", "No role can lead"),
        (["review"], "/multitask 2 go", "roles for only 1 lane"),
    ],
)
async def test_too_few_roles_start_nothing(host, home, project, left, prompt, cause):
    off = [role.id for role in shipped_roles() if role.id not in left]
    plant(home, {f"roles/{id}.toml": "enabled = false" for id in off})
    configure(home, '[families]\nteam-selection = "active"', agent())
    result = await finish(host, project, prompt, collaborative=True)
    assert result.status == "failed" and cause in result.error and len(host.stores.tasks.all()) == 1


@pytest.mark.parametrize(
    "rest", ["0 go", "500 go", "-1 go", "2.5 go", "go", "", "3", "9" * 5000], ids=range(8)
)
async def test_a_bad_multitask_is_refused_with_nothing_stored(host, workspace, rest):
    with pytest.raises(UsageError, match="as in `/multitask 3"):
        await host.turns.create_task(NewTask(workspace), Message(f"/multitask {rest}"))
    assert host.stores.tasks.all() == []


@pytest.mark.parametrize(
    ("prompt", "count", "parts"),
    [
        ("Do these:\r\n1. one\r\n2) two\r\n* three", 2, ["one", "two; three"]),
        ("Check: the API, the UI and the docs.", 3, ["the API", "the UI", "the docs"]),
        ("One agent on speed and another on size. Be brief.", 2, ["speed", "size"]),
        ("Speed it up", 2, []),
    ],
)
def test_a_prompt_is_split_as_it_reads(prompt, count, parts):
    assert prompt_parts.parts_for(prompt, count) == parts


@pytest.mark.parametrize(
    ("part", "role"),
    [
        ("write tests", "tests"),
        ("add a login", "implementation"),
        ("the contest", "implementation"),
    ],
)
def test_keywords_are_whole_words_and_a_specialist_wins_a_tie(part, role):
    assert by_keywords((each for each in shipped_roles() if each.member), part)[0].id == role


@given(prompts, st.integers(1, MAX_LANES))
def test_no_prompt_gets_too_many_lanes_or_loses_a_part(prompt, count):
    parts = prompt_parts.parts_for(prompt, count)
    assert len(parts) <= count and all(parts)
    assert all(named in "; ".join(parts) for named in prompt_parts.parts_named(prompt))
    try:
        strategy = requested(prompt)
    except UsageError:
        assert prompt.lstrip().startswith("/multitask")
    else:
        assert prompt.endswith(strategy.request) and (strategy.lanes or 0) <= MAX_LANES
    assert read_reply(prompt, shipped_roles()).members == []


@pytest.mark.parametrize(
    ("around", "seats"),
    [
        ('Review "the `parser`": {}', 2),
        ("{}\ndiff --git a/x b/x\n@@ -1 +1 @@\n+x", 2),
        ("diff --git a/x b/x\n@@ -1 +1 @@\n+{}", 0),
        ('Add a test for the prompt "{}"', 0),
        ("Answer this mail:\n> {}", 0),
    ],
)
def test_only_the_users_own_words_order_lanes(around, seats):
    prompt = around.format("one agent on security, one on the tests")
    assert len(prompt_parts.seats_named(prompt)) == seats
