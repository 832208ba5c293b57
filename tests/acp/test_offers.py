import re
from pathlib import Path

import pytest

import tiller_providers.acp
from support.acp_rig import END, select, update
from support.processes import write_program
from tiller.model.route import Choice
from tiller_providers.acp.definition import definitions

KNOWN = ["claude", "codex", "copilot", "cursor", "gemini", "opencode", "qwen"]
MODELS = select(
    "model",
    "default",
    {"value": "default", "name": "Default", "description": "Opus"},
    {"value": "opus", "name": "Opus", "description": "Opus 5.5 · $4 per Mtok"},
    {"value": "haiku", "name": "Haiku 5.5"},
)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("SHELL", "/no/shell")
    return tmp_path / "bin"


async def test_entries_come_first_and_override_known_agents(rig, programs):
    rig.configure(
        providers={"Mine": {"command": ["/bin/sh"]}, "codex": {"tier": "cheap", "name": "C"}}
    )
    routes = [route.id for route in rig.source.routes(rig.settings)]
    assert routes[:2] == ["mine", "codex"] and sorted(routes) == sorted([*KNOWN, "mine"])
    codex = await rig.offer("codex")
    assert (codex.label, codex.tier, codex.configured) == ("C", "cheap", True)
    assert not (await rig.offer("claude")).configured
    assert await rig.offer("builtin/small") is None


def test_no_agent_is_named_in_python():
    for file in Path(tiller_providers.acp.__file__).parent.glob("*.py"):
        text = re.sub(r"\bcursor\b(?![/-])|nextCursor", "", file.read_text())  # of a list's pages
        assert not re.search("|".join(KNOWN), text, re.IGNORECASE), file


def test_a_known_program_under_another_id_is_still_made_to_ask(rig):
    rig.configure(providers={"work": {"command": ["/opt/bin/codex-acp"]}})
    assert definitions(rig.settings)["work"].asking_modes == ["read-only"]


@pytest.mark.parametrize(
    ("installed", "entry", "problem", "cure"),
    [
        (None, None, "not installed", "npm install"),
        ("claude", None, "its ACP adapter is not installed", "tiller agents install claude"),
        ("claude-agent-acp", {"enabled": False}, "disabled", "enabled = true"),
        ("claude", {"command": ["other"]}, "not installed", "correct `command`"),
        ("claude-agent-acp", None, None, ""),
    ],
)
async def test_each_problem_has_a_cure(rig, programs, installed, entry, problem, cure):
    if installed:
        write_program(programs / installed, "")
    rig.configure(providers={"claude": entry} if entry else {})
    offer = await rig.offer("claude")
    assert offer.problem == problem and cure in (offer.cure or "")


async def test_a_project_cannot_supply_the_program(rig, programs, monkeypatch):
    write_program(rig.workspace / "gemini", "")
    monkeypatch.chdir(rig.workspace)
    monkeypatch.setenv("PATH", f".::{programs}")
    assert (await rig.offer("gemini")).problem == "not installed"


async def test_models_and_levels_are_remembered(rig):
    rig.script(
        id="claude", session={"configOptions": [MODELS, select("thought_level", "low", "low")]}
    )
    assert (await rig.offer("claude/anything")).problem is None
    await rig.turn()
    plain, haiku = await rig.offer(), await rig.offer("claude/haiku")
    assert (plain.model, plain.tier, plain.worker) == ("claude-opus-5-5", "strong", "claude 1.2")
    assert (haiku.model, haiku.tier) == ("claude-haiku-5-5", "cheap")
    assert haiku.label == "Claude Code · Haiku 5.5"
    assert plain.reasoning_levels == [Choice("low", "Low")] and len(plain.models) == 3
    for route, what in [("claude/anything", "model"), ("claude#max", "reasoning level")]:
        offer = await rig.offer(route)
        assert offer.problem == f"it does not offer that {what}" and offer.retry_when_pinned
    rig.script(id="claude", entry={"env": {"ANOTHER": "account"}})
    assert (await rig.offer()).models == []


async def test_the_model_that_answered_is_the_best_name(rig):
    answered = update("usage_update", _meta={"_claude/model": "claude-haiku-9"})
    rig.script([answered, END], id="claude", session={"configOptions": [MODELS]})
    await rig.turn()
    assert ((offer := await rig.offer()).model, offer.tier) == ("claude-haiku-9", "cheap")


@pytest.mark.parametrize(
    ("model", "tier"), [("gemini-2.5-pro", "strong"), ("gemini-3-Flash-preview", "cheap")]
)
async def test_a_models_tier_goes_by_whole_words(rig, model, tier):
    assert (await rig.offer(f"gemini/{model}")).tier == tier
    assert (await rig.offer(f"opencode/google/{model}")).tier == tier


async def test_the_caveat_claims_no_more_than_is_enforced(rig):
    rig.flood()
    assert "cannot make it ask" in (await rig.offer()).caveat
    assert "without asking" in (await rig.offer("codex")).caveat
    rig.access = "full"
    assert "only for what it asks about" in (await rig.offer()).caveat
    assert "not inside scripts" in (await rig.offer("codex")).caveat
