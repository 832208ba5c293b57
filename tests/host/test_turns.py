"""The host, with real agent processes."""

import pytest

from support.host import NORMAL, finish, first, receipts, seen, start
from support.terminal import configure, flood_entry
from tiller.errors import TillerError, UsageError
from tiller.model.events import Notice, Permission, Started, Text
from tiller.model.task import Message, NewTask
from tiller.turn.inbox import Reply


async def test_later_turns_stay_on_the_route_and_in_its_session(host, home, workspace):
    configure(home, NORMAL, flood_entry("one"), flood_entry("two"))
    id, turn = await start(host, workspace)
    await turn
    configure(home, 'default_route = "two"', NORMAL, flood_entry("one"), flood_entry("two"))
    for _ in range(4):
        assert (await host.turns.send(id, "more")).route == "one"
    assert len(receipts(host)) == 1
    assert not seen(host, Notice)  # a new session would have been announced


async def test_a_pin_holds_and_each_reply_names_it(host, home, workspace):
    configure(home, flood_entry("one"), flood_entry("two", tier="cheap"))
    id, turn = await start(host, workspace, route="two")
    await turn
    await host.turns.send(id, "Rewrite the whole parser and fix every test")
    assert [event.route for event in seen(host, Started)] == ["two", "two"]
    assert [(r.status, r.source, r.applied) for r in receipts(host)] == [("skipped", "user", "two")]


async def test_the_window_never_waits_for_the_model(host, home, workspace):
    configure(home, 'default_route = "two"', flood_entry("one"), flood_entry("two"))
    assert (await finish(host, workspace)).route == "two"
    (receipt,) = receipts(host)
    assert (receipt.status, receipt.source, receipt.outcome) == ("unavailable", "fallback", "done")


async def test_an_overrule_moves_the_task_with_a_receipt(host, home, workspace):
    configure(home, NORMAL, flood_entry("one", "--hang"), flood_entry("two"))
    id, turn = await start(host, workspace)
    await first(host, Text)
    assert (await host.turns.overrule(id, "two")).status == "done"
    assert (await turn).status == "cancelled"
    story = [(r.applied, r.source, r.outcome) for r in receipts(host)]
    assert story == [("one", "fallback", "overruled"), ("two", "user", "done")]
    assert host.stores.tasks.get(id).pinned


async def test_a_pin_that_cannot_start_still_holds(host, home, workspace):
    configure(home, NORMAL, flood_entry("one"), '[providers.two]\ncommand = ["false"]')
    id, turn = await start(host, workspace)
    await turn
    assert (await host.turns.send(id, Message("more", route="two"))).status == "failed"
    assert (await host.turns.send(id, "again")).route == "two"
    assert (await host.turns.send(id, Message("back", route="one"))).status == "done"


async def test_a_rule_that_cannot_work_is_named_and_the_others_hold(host, home, workspace):
    rules = '[permissions]\nallow = ["Task(Explore)"]\ndeny = ["Bash(git tag:*)"]'
    configure(home, rules, flood_entry("flood", "--ask", "git tag v1"))
    await finish(host, workspace)
    assert "“Task(Explore)” can have no effect" in seen(host, Notice)[0].text
    assert [request.state for request in seen(host, Permission)] == ["denied"]


async def test_no_agent_starts_while_a_deny_rule_would_not_hold(host, home, workspace):
    configure(home, '[permissions]\ndeny = ["secrets/**"]', flood_entry("a", "--write", "a", "a"))
    result = await finish(host, workspace)
    assert result.status == "failed" and "Read(secrets/**)" in result.error
    assert not (workspace / "a").exists()


async def test_a_wide_rule_that_was_stored_earlier_asks_again(host, home, workspace):
    configure(home, flood_entry("flood", "--ask", "python manage.py flush"))
    host.stores.grants.add(str(workspace), "python manage.py")
    await start(host, workspace)
    request = await first(host, Permission)
    assert (request.state, request.rule) == ("pending", "only: python manage.py flush")


async def test_always_allow_is_kept_for_that_project_alone(host, home, workspace, tmp_path):
    configure(home, flood_entry("flood", "--ask", "pytest -q"))
    id, turn = await start(host, workspace)
    request = await first(host, Permission)
    assert host.stores.tasks.get(id).status == "waiting"
    host.turns.reply(id, request.id, Reply(allowed=True, always=True))
    await turn
    await host.turns.send(id, "again")
    assert [(p.state, p.by) for p in seen(host, Permission)[1:]] == [
        ("allowed", "user"),
        ("allowed", "host"),
    ]
    host.seen.clear()
    await start(host, tmp_path)
    assert (await first(host, Permission)).state == "pending"


async def test_stop_leaves_no_request_pending(host, home, workspace):
    configure(home, flood_entry("flood", "--ask", "make"))
    id, turn = await start(host, workspace)
    await first(host, Permission)
    await host.turns.stop(id)
    assert (await turn).status == host.stores.tasks.get(id).status == "cancelled"
    assert [request.state for request in seen(host, Permission)] == ["pending", "cancelled"]


async def test_a_running_task_takes_no_second_turn(host, home, workspace):
    configure(home, flood_entry("flood", "--hang"))
    id, _ = await start(host, workspace)
    await first(host, Text)
    with pytest.raises(TillerError, match="is running"):
        await host.turns.send(id, "more")


@pytest.mark.parametrize(
    ("budget", "options", "named"),
    [
        ("steps = 2", ["-n", "50", "--tool-every", "1", "--hang"], "2 steps"),
        ("minutes = 0.02", ["--hang"], "0.02 minutes"),
    ],
)
async def test_a_budget_ends_the_turn(host, home, workspace, budget, options, named):
    configure(home, f"[budget]\n{budget}", flood_entry("flood", *options))
    result = await finish(host, workspace)
    assert result.status == "budget_exceeded" and named in result.error


@pytest.mark.parametrize("prompt", [" \n", "x" * 1_000_001], ids=["empty", "huge"])
async def test_a_prompt_that_cannot_be_sent_stores_nothing(host, workspace, prompt):
    with pytest.raises(UsageError):
        await host.turns.create_task(NewTask(workspace), Message(prompt))
    assert host.stores.tasks.all() == []


async def test_turns_over_the_global_limit_wait_their_turn(host, home, workspace):
    configure(home, "max_parallel = 1", flood_entry("slow", "--hang"), flood_entry("quick"))
    slow, _ = await start(host, workspace, route="slow")
    await first(host, Text)
    quick, turn = await start(host, workspace, route="quick")
    assert "free slot" in (await first(host, Notice)).text
    assert host.stores.tasks.get(quick).status == "queued"
    await host.turns.stop(slow)
    assert (await turn).status == "done"
