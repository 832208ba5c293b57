import asyncio
import itertools
import socket
import time

import pytest

from model_dialects import ENCODERS, Reply
from model_server import Call, Fail, Hang, Run, Say, ScriptedModel
from support.builtin_rig import (
    assert_every_call_is_answered,
    configure,
    play,
    play_raw,
    results,
    running,
)
from support.builtin_server import Response, calls, chunk, frames, refuse, say
from tiller_providers.builtin.models import failures


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_PAUSE", 0.01)


async def test_malformed_and_unknown_calls_are_answered(home, workspace):
    bad = [
        (("delete_all", {}), "There is no tool 'delete_all'. Use one of: read,"),
        (("write", '{"path": "a", "content": "hal'), "Invalid arguments"),
        (("write", {"path": "a"}), "`content`: Field required"),
        (("read", {"file_path": "a"}), "with path, [offset], [limit]"),
        (("shell", "[1]"), "Invalid arguments"),
        (("shell", {"command": "true", "timeout": 1e9}), "equal to 3600"),
        (("shell", {"command": "echo \0"}), ""),
        (("grep", {"pattern": "\0"}), ""),
        (("write", r'{"path": "a", "content": "\ud800"}'), "Invalid arguments"),
        (("plan", '{"steps": ' + "[" * 5000 + "]" * 5000 + "}"), "Invalid arguments"),
    ]
    rig = await play_raw(home, workspace, *(calls(call) for call, _ in bad), say("sorry"))
    assert rig.result.status == "done" and not list(workspace.iterdir())
    assert [call.status for call in rig.calls] == ["failed"] * len(bad)
    for text, (_, words) in zip(results(rig.requests[-1]), bad, strict=True):
        assert words in text
    assert_every_call_is_answered(rig.requests[-1])


@pytest.mark.parametrize("missing_bytes", [0, 100])
async def test_a_stream_that_stops_halfway_runs_nothing(home, workspace, missing_bytes):
    whole = calls(("write", {"path": "a", "content": "x"})).body
    half = Response(whole.partition("\n\n")[0] + "\n\n", missing_bytes=missing_bytes)
    rig = await play_raw(home, workspace, half, say("whole"))
    assert (rig.result.status, rig.text, rig.calls) == ("done", "whole", [])
    assert "stopped halfway" in rig.notices[0]
    rig = await play_raw(home, workspace, half)
    assert rig.result.status == "failed" and "stopped halfway" in rig.result.error
    assert len(rig.requests) == 5 and not list(workspace.iterdir())


async def test_an_anthropic_stream_that_stops_halfway_is_no_reply(home, workspace):
    events = ENCODERS["anthropic"](Reply("1", "m", 1, 1, text="hal"))[1][:3]
    half = Response("".join(f"event: {name}\n{frames(data)}" for name, data in events))
    rig = await play_raw(home, workspace, half, api="anthropic")
    assert rig.result.status == "failed" and "stopped halfway" in rig.result.error


@pytest.mark.parametrize("api", ["openai", "anthropic", "openrouter"])
async def test_401_fails_at_once_with_the_cure_and_no_key(home, workspace, api, monkeypatch):
    monkeypatch.setenv("MINE", key := f"sk-planted-{api}-77")
    steps = [Fail(401, f"Wrong key {key}", 9)]
    rig = await play(home, workspace, steps, api=api, model="a/b", entry='api_key_env = "MINE"')
    assert rig.result.status == "failed" and len(rig.requests) == 1
    assert "HTTP 401" in rig.result.error and "Set MINE" in rig.result.error
    assert key not in f"{rig.result}{rig.events}"


async def test_429_waits_as_long_as_the_server_says(home, workspace):
    times = []

    def timed(response):
        return lambda request: times.append(time.monotonic()) or response

    rig = await play_raw(home, workspace, timed(refuse(429, Retry_After="1")), timed(say("ok")))
    assert rig.result.status == "done" and times[1] - times[0] >= 1
    assert rig.notices == ["m hit a rate limit (HTTP 429). Trying again in 1 s."]


@pytest.mark.parametrize(
    ("response", "requests", "words"),
    [
        (refuse(429), 5, "rate limit"),
        (refuse(503), 5, "HTTP 503"),
        (refuse(429, Retry_After="3600"), 1, "Try again in 3600 s"),
        (refuse(429, code="insufficient_quota"), 1, "quota"),
        (refuse(404), 1, "Check `model` and `base_url`"),
        (refuse(400, "odd \x1b[2J" + "x" * 9000), 1, "HTTP 400"),
        (Response("<html>a proxy's page</html>"), None, "m"),
        (Response("data: {not json\n\n"), None, "m"),
        (Response(frames({"choices": 7})), None, "m"),
        (Response(frames({"error": {"message": "out of memory"}})), None, "out of memory"),
        (say(""), 2, "empty replies"),
        (Response(frames(*[chunk({"content": "x" * 500_000})] * 5)), 1, "in one reply"),
    ],
)
async def test_a_lasting_failure_ends_the_turn_in_words(home, workspace, response, requests, words):
    rig = await play_raw(home, workspace, response)
    assert rig.result.status == "failed" and words in rig.result.error
    assert "Tiller itself" not in rig.result.error and len(rig.result.error) < 700
    assert len(rig.requests) == requests if requests else len(rig.requests) <= 5


async def test_a_server_that_is_down_is_named(home, workspace):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        configure(home, url := f"http://127.0.0.1:{unused.getsockname()[1]}")
        async with running(workspace) as rig:
            assert f"Cannot reach m at {url}" in (await rig.send()).error


async def test_a_silent_model_can_be_stopped_and_asked_again(home, workspace):
    with ScriptedModel([Hang(), Say("here")]) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            turn = asyncio.create_task(rig.send("first"))
            await rig.until(lambda: model.requests)
            await rig.host.turns.stop(rig.task)
            assert (await turn).status == "cancelled"
            assert (await rig.send("second")).status == "done"
    sent = model.requests[1].body["messages"][1:]
    assert [m["content"] for m in sent if m["role"] == "user"] == ["first", "second"]


@pytest.mark.parametrize("paths", ["a", "abc"])
async def test_a_model_that_loops_is_warned_and_then_stopped(home, workspace, paths):
    steps = [Call("read", {"path": path}) for path in itertools.islice(itertools.cycle(paths), 40)]
    rig = await play(home, workspace, steps)
    assert rig.result.status == "failed" and "in a loop" in rig.result.error
    assert len(rig.requests) == len(paths) + 10
    assert "Try something different" in results(rig.requests[-1])[-1]


async def test_a_different_duration_is_no_progress(home, workspace):
    rig = await play(home, workspace, [Run("echo 1 failed in 0.$RANDOM's'")] * 20)
    assert "in a loop" in rig.result.error


async def test_the_step_budget_stops_it_before_the_next_call(home, workspace):
    steps = [Call("write", {"path": f"{n}", "content": ""}) for n in range(9)]
    rig = await play(home, workspace, steps, rest="[budget]\nsteps = 3")
    assert (rig.result.status, rig.result.changed_files) == ("budget_exceeded", ["0", "1", "2"])


async def test_a_reply_cut_off_at_its_length_limit_is_pointed_out(home, workspace):
    cut = calls(("write", '{"path": "a", "content": "ha'), finish="length")
    rig = await play_raw(home, workspace, cut, say("and th", finish="length"))
    assert "cut off" in results(rig.requests[1])[0] and "cut off" in rig.notices[0]


async def test_halves_of_an_emoji_end_no_turn(home, workspace):
    halves = [chunk({"content": piece}) for piece in ("ok \ud83d", "\ude00 \ud800!")]
    rig = await play_raw(
        home,
        workspace,
        calls(("write", '{"path": "a", "content": "\ud800"}')),
        Response(frames(*halves, chunk({}, "stop"))),
    )
    assert (rig.result.status, rig.text) == ("done", "ok 😀 \ufffd!")
    rig = await play_raw(home, workspace, refuse(400, "half \ud83d"))
    assert rig.result.status == "failed" and "half \ufffd" in rig.result.error


async def test_an_unfinished_reply_still_costs(home, workspace):
    broken = Response(frames(chunk({"content": "word" * 1000})), missing_bytes=9)
    rig = await play_raw(home, workspace, broken, refuse(400), model="gpt-4o")
    assert rig.usage.output_tokens == 1000 and rig.usage.input_tokens > 500


async def test_a_reply_that_is_stopped_midway_has_its_price(home, workspace):
    async def stall(reader, writer):
        head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
        writer.write((head + frames(chunk({"content": "word" * 1000}, model="gpt-4o"))).encode())
        await reader.read()
        writer.close()

    async with await asyncio.start_server(stall, "127.0.0.1", 0) as server:
        configure(home, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", model="gpt-4o")
        async with running(workspace) as rig:
            sending = asyncio.create_task(rig.send())
            await rig.until(lambda: rig.text)
            await rig.host.turns.stop(rig.task)
            assert (await sending).status == "cancelled"
    assert rig.usage.output_tokens == 1000 and rig.usage.cost > 0.01  # $10 a million
    assert "The cost of the unfinished reply is an estimate." in rig.notices
