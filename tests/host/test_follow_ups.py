import asyncio
import json
from datetime import UTC, datetime

import pytest

from model_server import Run, Say, ScriptedModel
from support import builtin_rig
from support.acp_rig import END, ask, say, until
from support.conversation import HANG, STEERS, Agent, steered
from support.host import finish, first, seen, start
from tiller.errors import TillerError
from tiller.host.follow_ups import FollowUps
from tiller.model.events import Notice, Permission, Prompt, Result, Steer, Text
from tiller.model.task import Message
from tiller.store.drafts import Drafts
from tiller.store.tasks import TaskStore
from tiller.turn.inbox import Reply

ASKS = [ask(kind="execute", title="make"), {"await": "response"}]


@pytest.fixture
async def follow_ups(host):
    errors = []
    follow_ups = FollowUps(host.stores, host.turns, lambda failure: errors.append(failure.message))
    follow_ups.errors = errors
    yield follow_ups
    await follow_ups.close()


def waiting(task):
    """As another process would find them."""
    store = TaskStore()
    texts = [message.text for message in Drafts(store.database).queue(task).values()]
    store.database.close()
    return texts


async def test_a_queued_key_is_sent_whole(host, follow_ups, home, workspace, monkeypatch):
    monkeypatch.setattr("tiller.base.redaction._secrets", ["made-up-key"])
    agent = Agent(home, [*ASKS, END], [END])
    task, _ = await start(host, workspace)
    request = await first(host, Permission)
    follow_ups.add(task, Message("use made-up-key"))
    assert waiting(task) == ["use [redacted]"]
    host.turns.reply(task, request.id, Reply(allowed=True))
    await until(lambda: len(seen(host, Result)) == 2)
    assert agent.prompts == ["go", "use made-up-key"]


async def test_the_queue_goes_in_order_when_turns_end_well(host, follow_ups, home, workspace):
    agent = Agent(home, [*ASKS, END], [END])
    task, _ = await start(host, workspace)
    request = await first(host, Permission)
    ids = [follow_ups.add(task, Message(text)) for text in ("one", "dropped", "two")]
    assert follow_ups.take(task, ids[1]).text == "dropped"
    assert waiting(task) == ["one", "two"]
    host.turns.reply(task, request.id, Reply(allowed=True))
    await until(lambda: len(seen(host, Result)) == 3)
    assert agent.prompts == ["go", "one", "two"] and waiting(task) == []
    assert follow_ups.take(task, ids[0]) is None


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
async def test_the_queue_is_kept_when_a_turn_ends_badly(ending, host, follow_ups, home, workspace):
    agent = Agent(home, [*ASKS, {"exit": 3}])
    task, turn = await start(host, workspace)
    request = await first(host, Permission)
    follow_ups.add(task, Message("later"))
    host.turns.interrupt(task) if ending == "cancelled" else host.turns.reply(
        task, request.id, Reply()
    )
    assert (await turn).status == ending
    await asyncio.sleep(0.05)
    assert agent.prompts == ["go"] and waiting(task) == ["later"]
    await host.tasks.delete(task)
    assert waiting(task) == []


async def test_a_message_that_cannot_go_stays(host, follow_ups, home, workspace):
    Agent(home)
    task = (await finish(host, workspace)).task
    follow_ups.add(task, Message("later", route="nobody"))
    await until(lambda: follow_ups.errors)
    assert "nobody" in follow_ups.errors[0] and waiting(task) == ["later"]


async def test_steering_enters_the_running_turn(host, follow_ups, home, workspace):
    agent = Agent(home, [*steered("injected"), say("Turned."), END], meta=STEERS)
    task, turn = await start(host, workspace)
    await first(host, Prompt)  # the agent is still starting
    await follow_ups.send_now(task, follow_ups.add(task, Message("left")))
    assert (await turn).status == "done"
    (sent,) = agent.sent("_session/steering")
    assert sent["prompt"] == [{"type": "text", "text": "left"}]
    assert sent["_meta"] == {"steering": {"idleBehavior": "promptRequired"}}
    await asyncio.sleep(0.05)
    assert seen(host, Steer) == [Steer("left")] and agent.prompts == ["go"] and not waiting(task)


@pytest.mark.parametrize(
    ("turn", "meta"), [(HANG, None), ([*steered("promptRequired"), *HANG[1:]], STEERS)]
)
async def test_else_the_turn_stops_and_tiller_says_so(
    turn, meta, host, follow_ups, home, workspace
):
    agent = Agent(home, turn, [END], meta=meta)
    task, _ = await start(host, workspace)
    await first(host, Text)
    await follow_ups.send_now(task, follow_ups.add(task, Message("left")))
    assert [result.status for result in seen(host, Result)] == ["cancelled", "done"]
    assert any("stops this turn and sends" in notice.text for notice in seen(host, Notice))
    assert agent.prompts == ["go", "left"] and not seen(host, Steer) and not waiting(task)


async def test_the_built_in_agent_is_steered_before_its_next_step(home, workspace):
    steps = [Run("while [ ! -e go ]; do sleep 0.02; done"), Say("Turned.")]
    with ScriptedModel(steps) as model:
        builtin_rig.configure(home, model.url)
        async with builtin_rig.running(workspace) as rig:
            turn = asyncio.create_task(rig.send())
            await rig.until(lambda: rig.calls)
            assert await rig.host.turns.steer(rig.task, "Go left.")
            (workspace / "go").touch()
            assert (await turn).status == "done"
    builtin_rig.assert_every_call_is_answered(model.requests[1])
    last = model.requests[1].body["messages"][-1]
    assert last["role"] == "user" and "Go left." in json.dumps(last)


async def test_an_unsent_key_is_not_stored_and_its_mask_is_not_sent(
    host, follow_ups, home, workspace
):
    Agent(home, [*ASKS, END])
    task, _ = await start(host, workspace)
    await first(host, Permission)
    text = "use ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
    id = follow_ups.add(task, Message(text))
    follow_ups.keep_draft(task, Message(text, shelved=Message(text)))
    assert not any(b"aB3dE5gH7" in file.read_bytes() for file in home.glob("tasks.db*"))
    restarted = FollowUps(host.stores, host.turns, print)
    with pytest.raises(TillerError, match="did not store its key"):
        await restarted.send_now(task, id)
    await restarted.close()
    assert follow_ups.take(task, id).text == text


async def test_a_wait_for_a_reset_outlasts_a_restart_but_not_another_message(
    host, follow_ups, home, workspace
):
    limit = {"error": {"code": -32603, "message": "Usage limit reached, try again in 2 hours"}}
    Agent(home, [limit], [limit], [END])
    id = (await finish(host, workspace)).task
    follow_ups.go_on_at_reset(id)
    follow_ups.go_on_at_reset(id)
    assert waiting(id) == ["Go on."] and len(seen(host, Prompt)) == 1
    assert (await host.turns.send(id, "try now")).limited and waiting(id) == []

    host.stores.unsent.enqueue(id, Message("Go on.", not_before=datetime.now(UTC)))
    follow_ups.await_resets()
    await until(lambda: len(seen(host, Result)) == 3)
    assert seen(host, Result)[-1].status == "done" and waiting(id) == []
    with pytest.raises(TillerError, match="did not stop at a usage limit"):
        follow_ups.go_on_at_reset(id)
