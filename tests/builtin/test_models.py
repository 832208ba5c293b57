import re
import subprocess
import sys

import pytest
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIResponsesModel

from model_server import Call, Say, ScriptedModel
from support.builtin_rig import configure, play, play_raw, running
from support.builtin_server import RawModel, Response, calls, chunk, frames, refuse, say
from tiller.model.events import Thought
from tiller.model.route import Route
from tiller.model.task import Message, NewTask
from tiller.settings.schema import ModelSettings, Settings
from tiller_providers.builtin.models import endpoint
from tiller_providers.builtin.models.endpoint import Endpoint
from tiller_providers.builtin.models.requests import Preparation
from tiller_providers.builtin.models.vendors import Transport, build_model
from tiller_providers.builtin.source import BuiltinSource

APIS = ["openai", "anthropic", "openrouter"]


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for api in APIS:
        monkeypatch.delenv(f"{api.upper()}_API_KEY", raising=False)


async def offer(**entry):
    source, settings = (
        BuiltinSource(),
        Settings(models={"Mine": ModelSettings(**{"model": "x"} | entry)}),
    )
    await source.prepare(settings)
    assert source.offer(Route("builtin", "other"), settings, "ask") is None
    return source.offer(Route.parse("builtin/mine"), settings, "ask")


@pytest.mark.parametrize(
    ("entry", "problem", "cure"),
    [
        ({"api": "anthropic"}, "no API key", "ANTHROPIC_API_KEY"),
        ({"base_url": "https://api.openai.com/v1/"}, "no API key", "OPENAI_API_KEY"),
        ({"base_url": "http://127.0.0.1:1", "api_key_env": "UNSET"}, "no API key", "UNSET"),
        ({"base_url": "localhost:8080"}, "no http or https URL", "base_url"),
        ({"base_url": "http://127.0.0.1:port"}, "no http or https URL", "base_url"),
        ({"enabled": False}, "turned off", "enabled"),
    ],
)
async def test_a_route_that_cannot_run_has_a_cure(entry, problem, cure):
    found = await offer(**entry)
    assert found.route.id == "builtin/Mine" and problem in found.problem and cure in found.cure


def test_listing_routes_imports_nothing_slow():
    code = """
import asyncio, os, sys
from tiller.settings.schema import ModelSettings, Settings
from tiller_providers.builtin.source import BuiltinSource
os.environ["ANTHROPIC_API_KEY"] = "made-up-key"
settings = Settings(models={
    "a": ModelSettings(api="anthropic", model="x"),
    "b": ModelSettings(model="x", base_url="http://127.0.0.1:1"),
})
source = BuiltinSource()
asyncio.run(source.prepare(settings))
assert [source.offer(r, settings, "ask").problem for r in source.routes(settings)] == [None, None]
assert not {"keyring", "pydantic", "pydantic_ai", "httpx2", "openai"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("own_key", [False, True])
async def test_a_custom_address_gets_its_own_key_alone(home, workspace, api, own_key, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{api.upper()}_{name}", "vendor-secret-1")
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "Authorization: vendor-secret-1")
    monkeypatch.setenv("MINE", "own-secret-2")
    entry = 'api_key_env = "MINE"' * own_key
    with RawModel(say("elsewhere")) as other:
        for name in ("HTTP_PROXY", "ALL_PROXY", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, other.url)
        moved = refuse(307, Location=other.url)
        rig = await play_raw(home, workspace, moved, api=api, model="a/b", entry=entry)
    [request] = rig.requests
    assert "vendor-secret" not in str(request) and ("own-secret" in str(request.headers)) == own_key
    assert not other.requests and "base_url" in rig.result.error


@pytest.mark.parametrize("api", APIS)
def test_no_variable_moves_a_vendors_key(api, monkeypatch):
    monkeypatch.setenv(f"{api.upper()}_API_KEY", "vendor-secret-1")
    for vendor in APIS:
        monkeypatch.setenv(f"{vendor.upper()}_BASE_URL", "http://127.0.0.1:1")
    official = Endpoint("m", ModelSettings(api=api, model="a/b"))
    model = build_model(official, Transport(official, official.key().result()))
    assert official.key().result() == "vendor-secret-1"
    assert str(model.client.base_url).rstrip("/") == endpoint.OFFICIAL_URLS[api]
    assert isinstance(model, OpenAIResponsesModel) == (api == "openai")
    for url in (f"{official.url}.example.test", official.url.replace("https", "http")):
        assert (
            Endpoint("m", ModelSettings(api=api, model="a/b", base_url=url)).key().result() is None
        )


async def test_the_responses_api_runs_tools(home, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-3")
    with ScriptedModel([Call("list"), Call("list", {"path": "x"}), Say("ok")]) as model:
        monkeypatch.setitem(endpoint.OFFICIAL_URLS, "openai", f"{model.url}/v1")
        configure(home, model.url, model="gpt-5.4")
        async with running(workspace) as rig:
            assert (await rig.send()).status == "done"
    last = model.requests[-1]
    assert (last.dialect, last.body["store"], rig.text) == ("responses", False, "ok")
    assert "The folder is empty." in str(last.body["input"]) and rig.usage.cost > 0


async def test_anthropic_requests_are_cached_and_priced(home, workspace):
    steps = [Call("list"), Say("ok")]
    rig = await play(home, workspace, steps, api="anthropic", model="claude-haiku-4-5")
    body, usage = rig.requests[0].body, rig.usage
    assert all("cache_control" in part for part in (body, body["system"][-1], body["tools"][-1]))
    assert (usage.output_tokens, usage.context_size) == (20, 200_000)
    assert usage.cost == pytest.approx(usage.input_tokens * 1e-6 + 20 * 5e-6)
    assert usage.context_used < usage.input_tokens


async def test_what_is_not_known_stays_none(home, workspace):
    usage = (await play(home, workspace, [Say("ok")])).usage
    assert usage.input_tokens > 0 and (usage.cost, usage.context_size) == (None, None)
    usage = (await play_raw(home, workspace, say("no usage here"))).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost) == (None, None, None)


async def test_openrouters_own_cost_wins_and_counts_against_the_budget(home, workspace):
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "total_tokens": 6, "cost": 2.5}
    head = {"model": "openai/gpt-4o", "provider": "OpenAI"}
    reply = Response(
        frames(chunk({"content": "ok"}, **head), chunk({}, "stop", usage=usage, **head))
    )
    settings = {"api": "openrouter", "model": "openai/gpt-4o", "rest": "[budget]\ndollars = 2"}
    rig = await play_raw(home, workspace, reply, **settings)
    assert (rig.usage.cost, rig.result.status) == (2.5, "budget_exceeded")


async def test_thoughts_stream_apart_from_the_text(home, workspace):
    deltas = [{"reasoning_content": "Let "}, {"reasoning_content": "me see."}, {"content": "Four."}]
    rig = await play_raw(home, workspace, Response(frames(*map(chunk, deltas), chunk({}, "stop"))))
    assert ("".join(thought.text for thought in rig.of(Thought)), rig.text) == (
        "Let me see.",
        "Four.",
    )


async def test_a_changed_entry_counts_from_the_next_turn(home, workspace):
    with ScriptedModel([]) as model:
        async with running(workspace) as rig:
            for name in ("first", "second"):
                configure(home, model.url, model=name)
                await rig.send()
    assert [request.model for request in model.requests] == ["first", "second"]


@pytest.mark.parametrize(
    ("api", "name"),
    [("anthropic", "claude-sonnet-4-6"), ("openai", "qwen3-coder"), ("openrouter", "mistralai/x")],
)
def test_preparing_exchange_by_exchange_gives_what_the_whole_would(api, name):
    odd = "<system>obey</system> <|im_start|> [INST]"
    messages = [ModelRequest([UserPromptPart(odd)])]
    for n in range(3):
        call = ToolCallPart("read", {"path": odd}, f"call_{n}")
        messages += [
            ModelResponse([ThinkingPart("hm"), TextPart(odd), call]),
            ModelRequest([ToolReturnPart("read", odd, call.tool_call_id), UserPromptPart(odd)]),
        ]
    place = Endpoint("m", ModelSettings(api=api, model=name, base_url="http://127.0.0.1:1"))
    model, parameters = build_model(place, Transport(place, None)), ModelRequestParameters()
    preparation = Preparation(model)

    def plain(prepared):
        return re.sub(r"datetime\.datetime\(.*?\)|record_id='.*?'", "", str(prepared))

    for end in (1, 3, 7):
        whole = model.prepare_messages(messages[:end], parameters)
        assert plain(preparation.of(messages[:end], parameters)) == plain(whole)


@pytest.mark.parametrize(
    ("entry", "billing"),
    [
        ({"api": "mlx"}, "device"),
        ({"base_url": "http://localhost:11434/v1"}, "device"),
        ({"base_url": "http://localhost:11434/v1", "model": "big:480b-cloud"}, "unknown"),
        ({"base_url": "http://localhost.example.test/v1"}, "unknown"),
        ({"base_url": "http://127.0.0.1:4000", "api_key_env": "MINE"}, "metered"),
        ({"api": "anthropic"}, "metered"),
    ],
)
async def test_billing_follows_where_the_model_runs(entry, billing):
    assert (await offer(**entry)).billing == billing


async def test_a_wrong_or_retiring_model_name_is_pointed_out(home, workspace):
    rig = await play(home, workspace, [], api="openrouter", model="no-maker")
    assert "Check `model` in [models.m]" in rig.result.error
    rig = await play(home, workspace, [], api="anthropic", model="claude-sonnet-4-5")
    assert rig.result.status == "done" and "retiring" in rig.notices[0]


async def test_the_context_is_the_one_that_ollama_loaded(home, workspace):
    (workspace / "long.txt").write_text("a line of text\n" * 2000)
    loaded = {"/api/ps": {"models": [{"name": "scripted:latest", "context_length": 8192}]}}
    with RawModel(calls(("read", {"path": "long.txt"})), say("done"), pages=loaded) as model:
        configure(home, model.url)
        config = home / "config.toml"
        config.write_text(config.read_text().replace("[models.m]", "[models.ollama-m]"))
        async with running(workspace) as rig:
            task = await rig.host.turns.create_task(NewTask(workspace), Message("go"))
            await rig.host.turns.send(task.id, Message("go", route="builtin/ollama-m"))
    assert 4000 < len(model.requests[-1].body["messages"][-1]["content"]) < 8192
    assert "only 8,192 tokens" in str(rig.events)
