"""The host publishes what has changed, whoever changed it, and nothing else."""

import pytest

from support.host import NORMAL
from support.terminal import configure, flood_entry
from support.window import store_task
from tiller.host import updates
from tiller.model.events import Notice, Result
from tiller.model.task import Message, NewTask
from tiller.store.stores import Stores


@pytest.fixture
def poll(host):
    """Returns the updates since the last poll."""
    heard = []
    host.updates.subscribe(heard.append)

    def poll():
        host.updates.poll()
        found, heard[:] = heard[:], []
        return found

    return poll


@pytest.fixture
def other(host):
    """The stores as another process has them."""
    stores = Stores()
    yield stores
    stores.close()


async def test_only_the_changed_tasks_arrive(poll, other, workspace):
    kept, renamed, deleted = (store_task(workspace, [Notice("Hello")]) for _ in range(3))
    assert {task.id for task in poll()[0].changed} == {kept.id, renamed.id, deleted.id}
    poll()
    other.tasks.update(renamed, title="Another")
    other.tasks.delete(deleted.id)
    assert poll() == [updates.TasksChanged([renamed], [deleted.id], set(), set())]
    assert poll() == []


async def test_each_kind_of_write_has_its_update(poll, other, workspace):
    id = store_task(workspace, []).id
    poll(), poll()
    position = other.tasks.append(id, [Notice("Hello")])
    assert poll() == [updates.EventsStored(id, position)]
    other.unsent.keep_draft(id, Message("half a thought"))
    assert poll() == []
    queued = other.unsent.enqueue(id, Message("later"))
    assert poll() == [updates.QueueChanged(id, {queued: Message("later")})]
    other.unsent.remove(queued)
    assert poll() == [updates.QueueChanged(id, {})]
    for number in range(2):  # INSERT OR IGNORE must not reach into the trigger
        other.grants.add(str(workspace), f"run(make {number})")
        assert poll() == [updates.GrantsChanged()]
        other.memos.put("key", number)
        assert poll() == [updates.MemosChanged()]


async def test_one_call_makes_a_task_and_runs_it(host, poll, home, workspace):
    configure(home, NORMAL, flood_entry("flood"))
    poll()
    result = await host.turns.send(new := NewTask(workspace), Message("go", route="flood"))
    heard = poll()
    assert (result.task, result.status) == (new.id, "done")
    assert isinstance(heard[0], updates.TaskCreated) and heard[0].task.id == new.id
    batches = [each for each in heard if isinstance(each, updates.TurnEvents)]
    assert isinstance(batches[-1].events[-1], Result)
    assert not any(isinstance(each, updates.EventsStored) for each in heard)
