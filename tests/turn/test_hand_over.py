import json
import shlex
import sys

import pytest

from support.host import NORMAL, finish, first, receipts, seen, start
from support.terminal import FLOOD, configure, flood_entry, json_lines
from tiller.model.events import Limited, Question
from tiller.model.task import Message
from tiller.turn.inbox import Reply

SPENT = flood_entry("spent", "--quota")
BILLED = flood_entry("billed") + 'env = { VENDOR_API_KEY = "made-up-key" }'


def listening_entry(log):
    script = f"tee {shlex.quote(str(log))} | {shlex.join([sys.executable, str(FLOOD), '-n', '1'])}"
    return f"[providers.listener]\ncommand = {json.dumps(['sh', '-c', script])}\n"


def prompt_in(log):
    (call,) = [m for m in map(json.loads, log.open()) if m.get("method") == "session/prompt"]
    return call["params"]["prompt"][0]["text"]


async def test_at_a_limit_an_unpinned_task_goes_on_elsewhere(host, home, workspace):
    configure(home, NORMAL, SPENT, flood_entry("fresh"))
    result = await finish(host, workspace)
    assert (result.status, result.route, result.limited) == ("done", "fresh", False)
    assert [(r.applied, r.outcome) for r in receipts(host)] == [
        ("spent", "usage limit"),
        ("fresh", "done"),
    ]
    assert "usage limit" in receipts(host)[1].reason and seen(host, Limited)[0].reset
    assert host.stores.receipts.route_records()["spent"].failed == 0
    (row,) = [route for route in json_lines("routes") if route["id"] == "spent"]
    assert not row["on_menu"] and "usage limit until" in row["reason"]


async def test_a_pinned_task_is_only_offered_another_route(host, home, workspace):
    configure(home, NORMAL, SPENT, flood_entry("fresh"))
    result = await finish(host, workspace, route="spent")
    assert (result.status, result.route, result.limited) == ("failed", "spent", True)
    assert [(event.offer, event.moving) for event in seen(host, Limited)] == [("fresh", False)]


async def test_when_every_route_is_limited_the_turn_says_so(host, home, workspace):
    configure(home, NORMAL, SPENT, flood_entry("also", "--quota"))
    result = await finish(host, workspace)
    assert (result.status, result.limited, len(seen(host, Limited))) == ("failed", True, 2)


@pytest.mark.parametrize(("option", "route"), [(0, "billed"), (1, "spent")])
async def test_a_move_to_a_billed_route_waits_for_a_yes(host, home, workspace, option, route):
    configure(home, NORMAL, SPENT, BILLED)
    id, turn = await start(host, workspace)
    question = await first(host, Question)
    assert "billed by use" in question.text
    host.turns.reply(id, question.id, Reply(text=question.options[option]))
    assert (await turn).route == route


def test_with_nobody_to_say_yes_it_does_not_move(home, workspace):
    configure(home, NORMAL, SPENT, BILLED)
    result = json_lines("run", "go", "--cwd", workspace)[-1]
    assert (result["status"], result["route"]) == ("needs_approval", "spent")


async def test_a_new_route_gets_the_goal_the_conversation_and_the_diff(
    host, home, workspace, tmp_path
):
    writer = flood_entry("writer", "--write", "a.py", "answer = 42\n")
    configure(home, writer, listening_entry(tmp_path / "heard"))
    result = await finish(host, workspace, "Find the answer", route="writer", access="edit")
    await host.turns.send(result.task, Message("Now test it", route="listener"))
    heard = prompt_in(tmp_path / "heard")
    assert all(part in heard for part in ("Find the answer", "FLOOD-END", "+answer = 42"))
    assert heard.endswith("Now test it")


async def test_a_hand_over_leaves_out_a_changed_secret(host, home, workspace, tmp_path):
    script = f"sleep 1; echo TOKEN=hunter2 > .env; exec {sys.executable} {FLOOD} -n 1"
    writer = f"[providers.writer]\ncommand = {json.dumps(['sh', '-c', script])}\n"
    configure(home, writer, listening_entry(tmp_path / "heard"))
    result = await finish(host, workspace, route="writer")
    await host.turns.send(result.task, Message("more", route="listener"))
    assert ".env" in (heard := prompt_in(tmp_path / "heard")) and "hunter2" not in heard
