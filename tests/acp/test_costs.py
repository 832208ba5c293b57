"""Overload, budgets and estimated costs."""

import asyncio
import json

import pytest

from model_server import Say, ScriptedModel
from support import limit_scenarios as scenarios
from support.acp_rig import END, say, select, until, update
from support.real_agents import isolated, use_agents
from support.terminal import configure
from tiller.model.events import Notice, Usage
from tiller.model.receipt import ReceiptFilter
from tiller.model.task import Message, NewTask
from tiller.settings.schema import BudgetSettings
from tiller.turn.provider import Overloaded, ProviderError
from tiller_app.wiring import unattended_host
from tiller_providers.acp import retries
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.failures import explain
from tiller_providers.acp.usage import Meter, RunningCost
from tiller_providers.prices import estimate
from tiller_providers.rpc.connection import RpcError

AGENT = Definition(id="a", name="A", command=["a"])
MODELS = {"configOptions": [select("model", "gpt-5.4", "gpt-5.4")]}


@pytest.mark.parametrize(
    "code, said",
    [
        (-32603, "Internal error: API Error: 529 Overloaded. This is a server-side issue"),
        (-32603, "API Error: Repeated 529 errors"),
        (None, "unexpected status 503 Service Unavailable: upstream connect error"),
        (None, "We're currently experiencing high demand, which may cause temporary errors."),
        (None, "Selected model is at capacity. Please try a different model."),
        (503, "The model cannot be served"),
        (-32603, "Internal error: 503 <html>"),
    ],
)
def test_an_overload_is_known_in_each_agents_words(code, said):
    assert isinstance(explain(AGENT, RpcError(code, said)), Overloaded)


def test_a_number_in_another_error_is_no_overload():
    assert type(explain(AGENT, RpcError(-32603, "Bad token in a.py at line 503"))) is ProviderError


async def test_an_overload_that_ends_like_a_reply_is_no_success(rig):
    rig.script([say("Error: 503 Service Unavailable"), END])
    with pytest.raises(Overloaded):
        await rig.turn()


async def test_retries_that_only_a_log_shows_end_the_turn_once_they_last(rig, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", 0)
    monkeypatch.setattr(retries, "LOOK_SECONDS", 0.01)
    (log := rig.folder / "projects/a/chats/s.jsonl").parent.mkdir(parents=True)

    def failure(status):
        event = {"error_message": "Not now", "status_code": status}
        return json.dumps({"systemPayload": {"uiEvent": event}})

    log.write_text(f"{failure(401)}\n")  # of an earlier turn
    failing = [{"sleep": 0.1}, {"run": f"(echo '[{{'; echo '{failure(529)}') >> {log}"}]
    entry = {"env": {"QWEN_HOME": str(rig.folder)}}
    rig.script([*failing, {"await": "session/cancel"}, END], id="qwen", entry=entry)
    with pytest.raises(Overloaded, match="Not now"):
        await rig.turn()
    assert "is tried again: Not now" in rig.of(Notice)[-1].text


async def test_retries_are_borne_until_the_next_would_come_too_late(monkeypatch):
    monkeypatch.setattr(retries, "LOOK_SECONDS", 0.001)
    watch, told = retries.Retries(AGENT, {}, silence=600), []
    async with watch.watching("s", told.append, lambda: False):
        watch.note("Overloaded", wait=2)
        await until(lambda: told)
        watch.note_progress()
        watch.note("Connection refused", wait=120)
        await until(lambda: len(told) == 2)
    with pytest.raises(TimeoutError):
        async with watch.watching("s", told.append, lambda: False):
            watch.note("Overloaded", wait=120)
            await asyncio.sleep(30)
    assert isinstance(watch.failure, Overloaded)


def test_a_relayed_cost_counts_at_once_and_only_once():
    meter = Meter(RunningCost(0))
    meter.add_cost(0.25, is_a_subagents=False)
    meter.add_cost(1, is_a_subagents=True)
    assert (meter.usage.cost, meter.usage.estimated) == (1.25, False)
    meter.read_update({"cost": {"amount": 0.5, "currency": "USD"}})
    meter.add_cost(0.25, is_a_subagents=False)  # the last one may come after the report
    assert meter.usage.cost == 1.5


async def test_a_missing_cost_is_estimated_and_a_reported_one_replaces_it(rig):
    tokens = {"inputTokens": 9000, "outputTokens": 500, "cachedReadTokens": 4000}
    models = {"quota": {"model_usage": [{"model": "gpt-5-mini"}]}}
    counted = {"result": {"stopReason": "end_turn", "usage": tokens, "_meta": models}}
    cost = {"amount": 0.5, "currency": "USD"}
    context = update("usage_update", used=9000, size=100_000)
    rig.script(
        [counted],
        [context, update("usage_update", used=9, size=99, cost=cost), END],
        session=MODELS,
    )
    async with rig.opened() as provider:
        await provider.run("go", rig)
        await provider.run("go", rig)
    assert [(usage.cost, usage.estimated, usage.model) for usage in rig.of(Usage)][-3:] == [
        (estimate("gpt-5-mini", 9000, 500, 4000), True, "gpt-5-mini"),
        (estimate("gpt-5-mini", 9000, 0, 0), True, "gpt-5-mini"),
        (0.5, False, "gpt-5-mini"),
    ]
    assert 0 < estimate("gpt-5-mini", 9000, 500, 4000) < estimate("gpt-5-mini", 9000, 500, 0)
    assert estimate("no-such-model", 9000, 500, 0) is None


async def test_an_agent_that_names_no_cost_is_stopped_by_an_estimate(rig, home, workspace):
    steps = [
        step
        for id in "abc"
        for step in (
            update("usage_update", used=20_000, size=100_000),
            update("tool_call", toolCallId=id, title=id, status="completed"),
        )
    ]
    rig.script([*steps, {"await": "session/cancel"}, END], session=MODELS)
    command = json.dumps(rig.settings.providers["mine"].command)
    configure(home, f'[selector]\nmode = "normal"\n[providers.mine]\ncommand = {command}')
    budget = BudgetSettings(dollars=estimate("gpt-5.4", 50_000, 0, 0))
    async with unattended_host() as host:
        result = await host.turns.send(NewTask(workspace), Message("Go.", "mine"), budget=budget)
        (turn,) = host.record.turns(ReceiptFilter(task=result.task))
    assert (result.status, turn.cost_estimated) == ("budget_exceeded", True)
    assert turn.cost == estimate("gpt-5.4", 60_000, 0, 0) and "estimate" in result.error


@isolated
async def test_claude_is_given_the_budget_and_each_turn_gets_all_of_it(
    home, workspace, tmp_path, monkeypatch
):
    configure(home, '[selector]\nmode = "normal"')
    steps = [Say("One."), *scenarios.spending(3), *scenarios.spending()]
    budget, message = BudgetSettings(dollars=0.2), Message("Go.", "claude", "full")
    with ScriptedModel(steps) as model:
        use_agents(monkeypatch, ["claude"], model.url, tmp_path / "user")
        async with unattended_host() as host:
            first = await host.turns.send(NewTask(workspace), message, budget=budget)
            budget = BudgetSettings(dollars=0.25)
            later = [await host.turns.send(first.task, message, budget=budget) for _ in range(2)]
    assert [each.status for each in (first, *later)] == ["done", "done", "budget_exceeded"]
    assert len(list(workspace.glob("*.txt"))) < 7
