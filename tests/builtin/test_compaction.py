"""context-compaction, its manifest and restoring, through the real host."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart

from model_server import Call, Say, ScriptedModel
from support.builtin_rig import assert_every_call_is_answered, configure, running
from support.loop_families import Prefers, play_with, sent, staged
from support.terminal import json_lines, tiller
from tiller.errors import UsageError
from tiller.model.events import Compacted, ToolCall
from tiller.store.compaction import Manifest, restore
from tiller.store.tasks import TaskStore
from tiller.turn.inbox import Reply
from tiller_providers.builtin.compaction import block, entries_in

FAMILY = "context-compaction"
PROMPT = "Mind 1.txt"
SMALL = {"prompt": PROMPT, "entry": "context = 8000"}
FILES = 12


def reads(count=FILES):
    return [Call("read", {"path": f"{n % FILES}.txt", "limit": 999 + n}) for n in range(count)]


@pytest.fixture(autouse=True)
def files(workspace):
    for n in range(FILES):
        (workspace / f"{n}.txt").write_text(f"text of file {n}.\n" * (20 if n < 4 else 125))


def retaining(name):
    return Prefers(FAMILY, lambda c, state: c.facts["keeps"] == (state["call"] == f"read {name}"))


def fates(task):
    with TaskStore.briefly() as store:
        return {e.subject: (e.fate, e.chooser) for e in Manifest(store.database, task).listing()}


def in_context(request):
    return [n for n in range(4) if f"text of file {n}." in str(request.body)]


async def test_the_pick_decides_what_stays_and_the_transcript_is_whole(home, workspace):
    steps = [*reads(), Say("ok")]
    rig = await play_with(home, workspace, steps, retaining("2.txt"), "active", **SMALL)
    assert rig.result.status == "done" and in_context(rig.requests[-1]) == [2]
    assert 'Call of read: {"path": "2.txt"' in rig.requests[-1].body["messages"][1]["content"]
    for request in rig.requests:
        assert_every_call_is_answered(request)
    listed = fates(rig.task)
    assert listed["2.txt"] == ("retained", "selector") and listed[PROMPT] == ("retained", "pin")
    assert listed["1.txt"] == ("dropped", "selector") and listed["4.txt"] == ("dropped", "room")
    (event,) = rig.of(Compacted)
    assert (event.retained, event.dropped) == (2, len(listed) - 2)
    assert [r.outcome for r in rig.receipts] == ["dropped", "retained", "dropped", "dropped"]
    assert "txt" not in str(rig.receipts)
    with TaskStore.briefly() as store:
        calls = [e for _, e in store.events(rig.task) if isinstance(e, ToolCall) and e.output]
        assert len(calls) == FILES and "text of file 0." in calls[0].output
        store.delete(rig.task)
    assert fates(rig.task) == {}


async def test_the_rule_stands_in_for_a_failure_and_under_observe(home, workspace):
    steps = [*reads(), Say("ok")]
    failed = await play_with(home, workspace, steps, Prefers(FAMILY), "active", **SMALL)
    assert in_context(failed.requests[-1]) == [1]  # which the prompt names
    assert fates(failed.task)["1.txt"] == ("retained", "rule")
    assert {r.status for r in failed.receipts} == {"unavailable"}

    observed = await play_with(home, workspace, steps, retaining("2.txt"), "observe", **SMALL)
    assert sent(observed) == sent(failed) and fates(observed.task) == fates(failed.task)
    assert ("retain", "drop") in [(r.choice, r.applied) for r in observed.receipts]


async def test_a_selector_that_retains_everything_cannot_fill_the_context(home, workspace):
    selector = Prefers(FAMILY, lambda candidate, state: candidate.facts["keeps"])
    rig = await play_with(home, workspace, [*reads(30), Say("ok")], selector, "active", **SMALL)
    assert rig.result.status == "done" and len(rig.of(Compacted)) > 1
    assert max(len(json.dumps(request.body)) for request in rig.requests) // 4 < 8000 * 0.8


async def test_a_restored_entry_returns_keeps_the_cache_and_stays_pinned(home, workspace):
    with ScriptedModel([*reads(), Say("ok"), *reads()[4:], Say("ok")]) as model:
        configure(
            home, model.url, entry="context = 8000", mode="local", rest=staged(FAMILY, "active")
        )
        async with running(workspace, selector=retaining("none")) as rig:
            await rig.send("Use tabs")
            before = model.requests[-1]
            listed = json_lines("tasks", "context", rig.task)
            (entry,) = [entry for entry in listed if entry["subject"] == "0.txt"]
            with pytest.raises(UsageError, match=f"has no entry {10**30}"):
                restore(rig.host.stores.tasks, rig.host.stores.receipts, rig.task, [1, 10**30])
            told = tiller("tasks", "restore", rig.task, entry["number"]).stderr
            assert "returns at the next step: read 0.txt" in told
            assert rig.host.stores.receipts.get(entry["receipt"]).outcome == "restored"

            count = len(model.requests)
            await rig.send("again")
            messages, earlier = model.requests[count].body["messages"], before.body["messages"]
            assert messages[: len(earlier)] == earlier
            assert (in_context(before), in_context(model.requests[count])) == ([], [0])
            last = str(model.requests[-1].body)
            assert len(rig.of(Compacted)) > 1 and last.count("text of file 0.") == 20
            assert "User: Use tabs" in last and fates(rig.task)["0.txt"] == ("retained", "user")

            rig.host.stores.tasks.update(rig.host.stores.tasks.get(rig.task), route="claude")
            with pytest.raises(UsageError, match="keeps its own context"):
                restore(rig.host.stores.tasks, rig.host.stores.receipts, rig.task, [3])


async def test_an_entry_is_restored_in_mid_turn(home, workspace):
    def restore_and_answer(question):
        restore(rig.host.stores.tasks, rig.host.stores.receipts, rig.task, [2])
        return Reply(text="Yes")

    with ScriptedModel([*reads(9), Call("ask", {"question": "Go on?"}), Say("ok")]) as model:
        configure(home, model.url, entry="context = 8000")
        async with running(workspace, answer=restore_and_answer) as rig:
            await rig.send()
    assert (in_context(model.requests[-2]), in_context(model.requests[-1])) == ([], [0])


@given(st.lists(st.tuples(st.text(), st.text()), max_size=5), st.randoms())
def test_each_call_makes_one_entry_with_its_own_result(pairs, random):
    note = "[Tiller focus: inspect]"
    calls = [ToolCallPart("read", args, f"c{n}") for n, (args, _) in enumerate(pairs)]
    returns = [ToolReturnPart("read", f"{r}\n\n{note}", f"c{n}") for n, (_, r) in enumerate(pairs)]
    random.shuffle(returns)
    entries = list(entries_in([ModelResponse(calls), ModelRequest(returns)], {note}))
    expected = [(f"Call of read: {args}", result) for args, result in pairs]
    assert sorted((entry.call, entry.text) for entry in entries) == sorted(expected)
    for entry in entries:
        entry.text += "</entry>"
        assert block(entry).count("</entry>") == 1
