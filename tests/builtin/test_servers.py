"""Reasoning levels, output limits, and the ways in which servers refuse or cut a request."""

import asyncio
import json

import pytest

from model_server import Say, ScriptedModel
from support.builtin_rig import configure, play_raw, running
from support.builtin_server import RawModel, Response, calls, chunk, frames, refuse, say
from tiller.errors import TillerError
from tiller.model.task import Message, NewTask
from tiller_providers.builtin.models import endpoint


async def sent(home, workspace, monkeypatch, api, name, effort, entry=""):
    with ScriptedModel([Say("ok")]) as model:
        if api == "official":
            monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-3")
            monkeypatch.setitem(endpoint.OFFICIAL_URLS, api := "openai", f"{model.url}/v1")
        configure(home, model.url, api=api, model=name, entry=entry)
        async with running(workspace) as rig:
            task = await rig.host.turns.create_task(NewTask(workspace), Message("go"))
            result = await rig.host.turns.send(task.id, Message("go", route=f"builtin/m{effort}"))
    assert (result.status, result.route) == ("done", f"builtin/m{effort.lower()}")
    return model.requests[0].body


@pytest.mark.parametrize(
    ("api", "name", "effort", "expected"),
    [
        ("official", "gpt-5.4", "", {"reasoning.effort": "medium", "max_output_tokens": 32000}),
        ("official", "gpt-5.4", "#none", {"reasoning.effort": "none"}),
        (
            "official",
            "gpt-6.2-sol",
            "#MAX",
            {"reasoning.effort": "max", "max_output_tokens": 64000},
        ),
        ("official", "gpt-4o", "", {"reasoning": None, "max_output_tokens": None}),
        ("anthropic", "claude-sonnet-5-6", "#low", {"output_config.effort": "low"}),
        ("anthropic", "claude-haiku-4-5", "#high", {"thinking.budget_tokens": 16384}),
        ("anthropic", "claude-haiku-4-5", "#none", {"thinking.budget_tokens": None}),
        ("openrouter", "anthropic/claude-sonnet-5.6", "#xhigh", {"reasoning.effort": "xhigh"}),
        ("openai", "gpt-oss:20b", "#high", {"reasoning_effort": "high", "max_tokens": None}),
        ("openai", "gpt-oss:20b", "", {"reasoning_effort": None}),
    ],
)
async def test_the_effort_reaches_the_request(
    home, workspace, monkeypatch, api, name, effort, expected
):
    body = await sent(home, workspace, monkeypatch, api, name, effort)
    for path, value in expected.items():
        outer, _, inner = path.partition(".")
        assert (body.get(outer, {}).get(inner) if inner else body.get(outer)) == value


@pytest.mark.parametrize("api", ["official", "anthropic", "openrouter", "openai"])
async def test_the_output_limit_can_be_set(home, workspace, monkeypatch, api):
    name = "a/b" if api == "openrouter" else "b"
    body = await sent(home, workspace, monkeypatch, api, name, "", "max_tokens = 20000")
    assert body["max_output_tokens" if api == "official" else "max_tokens"] == 20000


async def test_an_unknown_effort_is_refused_with_those_on_offer(home, workspace):
    configure(home, "http://127.0.0.1:9")
    async with running(workspace) as rig:
        catalog = rig.host.routes.catalog
        levels = catalog.find("builtin/m", "ask")[1].reasoning_levels
        assert [level.id for level in levels] == ["none", "low", "medium", "high"]
        with pytest.raises(TillerError, match="none, low, medium, high"):
            catalog.runnable("builtin/m#huge", "ask")


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "request (9000 tokens) exceeds the available context size (8192 tokens)"),
        (500, "Context size has been exceeded."),
        (400, "Trying to keep the first 9000 tokens when context the overflows."),
        (400, "The number of tokens to keep from the initial prompt is greater than the context"),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        (400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193."),
        (400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
        (400, "This model's maximum prompt length is 8192 but the request contains 9000 tokens."),
        (400, "Your request exceeded model token limit: 8192"),
        (400, "Range of input length should be [1, 8192]"),
        (400, "Input is too long for requested model."),
        (400, "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9."),
        (500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
)
async def test_an_overflow_or_a_refused_history_is_summarized(home, workspace, status, words):
    script = [calls(("list", {})), refuse(status, words), say("a summary"), say("done")]
    rig = await play_raw(home, workspace, *script)
    assert (rig.result.status, rig.text) == ("done", "done")
    assert "a summary" in str(rig.requests[-1].body["messages"])


async def test_an_overflow_in_llama_cpps_own_stream_field_is_summarized(home, workspace):
    error = {"code": 400, "message": "the request exceeds the available context size."}
    full = Response(f"error: {json.dumps(error)}\n\ndata: [DONE]\n\n")
    rig = await play_raw(home, workspace, calls(("list", {})), full, say("a summary"), say("done"))
    assert (rig.result.status, rig.text) == ("done", "done")


async def test_a_limit_on_tokens_a_minute_is_no_overflow(home, workspace):
    limit = refuse(429, "You exceeded your token limit for this minute", retry_after="600")
    rig = await play_raw(home, workspace, calls(("list", {})), limit)
    assert rig.result.limited and len(rig.requests) == 2


async def test_after_a_stop_or_a_failure_the_roles_still_take_turns(home, workspace):
    script = [calls(("shell", {"command": "sleep 60"})), refuse(401), say("on we go")]
    with RawModel(*script) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            first = asyncio.create_task(rig.send())
            await rig.until(lambda: any(call.status == "in_progress" for call in rig.calls))
            await rig.host.turns.stop(rig.task)
            ends = [await first, await rig.send("again"), await rig.send("once more")]
    assert [end.status for end in ends] == ["cancelled", "failed", "done"]
    roles = [message["role"] for message in model.requests[-1].body["messages"]]
    assert roles[1:] == ["user", "assistant", "tool", "assistant", "user", "assistant", "user"]


def counted(response, tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
    return Response(response.body + frames({**chunk({}), "choices": [], "usage": usage}))


async def test_a_reply_to_a_request_that_was_cut_in_silence_does_not_run(home, workspace):
    (workspace / "long.txt").write_text("a line of text\n" * 1500)
    script = [
        counted(calls(("read", {"path": "long.txt"})), 2000),
        counted(calls(("write", {"path": "wrong", "content": "x"})), 4000),
        say("a summary"),
        counted(say("done"), 2500),
    ]
    rig = await play_raw(home, workspace, *script)
    assert rig.result.status == "done" and not (workspace / "wrong").exists()
    assert "cut the conversation to 4,000 tokens" in rig.notices[0]
    assert len(json.dumps(rig.requests[-1].body["messages"])) < 4000 * 3


async def test_ollama_is_made_to_load_its_model_before_the_first_request(home, workspace):
    pages = {"/api/ps": {"models": []}}

    def load(request):
        pages["/api/ps"]["models"].append({"name": "scripted", "context_length": 4096})
        return Response("{}")

    with RawModel(load, say("done"), pages=pages) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            await rig.send()
    assert [each.path for each in model.requests] == ["/api/generate", "/v1/chat/completions"]
    assert rig.usage.context_size == 4096
