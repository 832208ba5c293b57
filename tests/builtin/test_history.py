import json

import pytest

from model_server import Call, Say, ScriptedModel, Write
from support.builtin_rig import (
    assert_every_call_is_answered,
    configure,
    play_raw,
    results,
    running,
)
from support.builtin_server import RawModel, calls, refuse, say
from tiller.base import redaction
from tiller.store.tasks import ProviderLog


async def test_the_log_holds_no_key_and_a_damaged_one_is_handed_over(home, workspace):
    redaction.remember(key := "sk-planted-in-prompt-9")
    with ScriptedModel([Write("a", key), Say(f"It is {key}.")]) as model:
        configure(home, model.url)
        async with running(workspace) as first:
            await first.send(f"Remember the walrus and {key}")
            log = ProviderLog(first.host.stores.tasks.database, first.task)
            assert b"walrus" in log.read()[1] and key.encode() not in b"".join(log.read())
            log.write([b"{damaged"])
        async with running(workspace) as rig:
            rig.task = first.task
            assert (await rig.send("again")).status == "done"
    assert (
        "could not resume" in rig.notices[0]
        and "handed over" in rig.notices[1]
        and "walrus" in str(model.requests[-1].body)
    )


async def test_compaction_comes_before_the_context_is_full_and_survives_a_restart(home, workspace):
    for n in range(30):
        (workspace / f"{n}.txt").write_text(f"text of file {n}\n" * 100)
    plan = Call("plan", {"steps": [{"text": "Read them all"}]})
    reads = [Call("read", {"path": f"{n}.txt"}) for n in range(30)]
    with ScriptedModel([plan, *reads, Say("ok")]) as model:
        configure(home, model.url, entry="context = 8000")
        async with running(workspace) as first:
            assert (await first.send("Mind the walrus")).status == "done"
        async with running(workspace) as rig:
            rig.task = first.task
            await rig.send("again")
    assert 2 <= sum(request.side for request in model.requests) <= 8
    assert "side reply" not in first.text and "summarized" in first.notices[0]
    for request in model.requests:
        assert len(json.dumps(request.body)) // 4 < 8000 * 0.8
        assert_every_call_is_answered(request)
    last = str(model.requests[-1].body)
    assert all(words in last for words in ("side reply", "Mind the walrus", "Read them all"))
    assert "text of file 29" in last and "text of file 0" not in last


async def test_a_server_that_says_the_context_is_full_gets_a_summary(home, workspace):
    (workspace / "a").write_text("long line of text\n" * 1500)
    full = refuse(400, "maximum context length is 8192 tokens", code="context_length_exceeded")
    read = calls(("read", {"path": "a"}))
    rig = await play_raw(home, workspace, read, full, say("The summary."), say("ok"))
    assert (rig.result.status, rig.text) == ("done", "ok")
    assert "The summary." in str(rig.requests[-1].body) and not results(rig.requests[-1])
    rig = await play_raw(home, workspace, full)
    assert "does not fit" in rig.result.error and len(rig.requests) == 1


@pytest.mark.parametrize("entry", ["context = 10000", ""])
async def test_a_prompt_that_did_not_fit_does_not_block_the_task(home, workspace, entry):
    def unless_too_long(request):
        full = refuse(400, "too long", code="context_length_exceeded")
        return full if len(request.raw) > 40_000 else say("ok")

    with RawModel(unless_too_long) as model:
        configure(home, model.url, entry=entry)
        async with running(workspace) as rig:
            statuses = [(await rig.send(text)).status for text in ("word " * 20_000, "short")]
    assert statuses == ["failed", "done"]
