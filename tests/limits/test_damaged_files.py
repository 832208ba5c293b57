"""Whatever is done to a good file, it is read, or refused in words."""

import json
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
import tomlkit

from support.damage import damaged_texts, damaged_values
from support.terminal import flood_entry
from tiller.base.untrusted import decode_json
from tiller.contracts import catalog, loader, runs
from tiller.contracts.api import Stop
from tiller.decide.policy import shipped_policy, shipped_rules
from tiller.decide.state import redact_state
from tiller.errors import TillerError, UsageError
from tiller.record.policy.document import changes_in
from tiller.settings.file import SettingsFile
from tiller.teams.prompt_parts import parts_for
from tiller.teams.roles import by_keywords, load_catalog
from tiller.teams.strategy import MAX_LANES, requested
from tiller.turn.prompts import check_prompt, mentioned
from tiller.turn.skills import find_skills
from tiller_app.callers_menu import CallersMenu, read_scenarios
from tiller_app.compare.suite import read_suite
from tiller_selectors.labelled_rows import read_labelled

SETS = Path(__file__).parents[2] / "packaging/sets"
SETTINGS = f"""default_route = "flood"
retention_days = 30
otel_endpoint = "http://127.0.0.1:4318"
{flood_entry()}
env = {{ A = "$B" }}
[models.small]
base_url = "http://127.0.0.1:8080/v1"
model = "m"
context = 9000
[mcp.notes]
command = ["notes"]
timeout_seconds = 3
[selector]
allow = ["flood/a"]
[families]
focus = "off"
[permissions]
allow = ["git status"]
[budget]
minutes = 1.5
steps = 3
"""
POLICY = """[families.focus]
stage = "observe"
state_fields = ["task"]
bounds = { deadline_seconds = 2.0, max_candidates = 3 }
[families.focus.thresholds.laya]
probability = 0.5
by_choice = { verify = 0.7 }
"""
SUITE = """[[tasks]]
name = "one"
folder = "project"
prompt = "Fix it."
check = "true"
"""
ROLE = """name = "Legal"
summary = "Checks licences."
keywords = ["licen*", "copyright"]
rank = 5
route = "claude/haiku"
"""
SCENARIOS = """[[scenarios]]
family = "route"
state = { task = "Fix the race" }
candidates = [{ id = "a", summary = "Cheap.", tier = "cheap" }, { id = "b", summary = "Strong." }]
expect = "b"
fallback = "a"
"""
SKILL = (
    "---\nname: notes\ndescription: >\n  Writes: notes\nmetadata: {a: [1, &b 'c', *b]}\n---\nGo."
)


def damaged_toml(text, count=40):
    yield from damaged_texts(text, count)
    yield from map(tomlkit.dumps, damaged_values(tomllib.loads(text), count))


def saved(file, texts):
    file.parent.mkdir(parents=True, exist_ok=True)
    for text in texts:
        file.write_bytes(text.encode())
        yield text


def test_settings_that_are_read_can_be_changed(home):
    file = SettingsFile()
    for text in saved(file.path, damaged_toml(SETTINGS)):
        try:
            before = file.current
        except UsageError as error:
            assert str(file.path) in str(error), text
            continue
        file.update({("budget", "steps"): 7})
        assert (file.current.budget.steps, file.current.providers) == (7, before.providers), text


def test_policies():
    rules = shipped_rules()
    for text in damaged_toml(POLICY, 20):
        with suppress(ValueError):
            changes = changes_in(text.encode(), rules, "encoder")
            assert msgspec.json.encode(changes) and all(c.in_words() for c in changes), text


async def test_suites(tmp_path, workspace):
    (workspace / "a.py").touch()
    file = tmp_path / "suite.toml"
    for text in saved(file, damaged_toml(SUITE)):
        try:
            assert (await read_suite(file)).digest, text
        except UsageError as error:
            assert str(file) in str(error), text


def test_scenarios(tmp_path):
    file = tmp_path / "scenarios.toml"
    for text in saved(file, damaged_toml(SCENARIOS)):
        try:
            assert msgspec.json.encode(read_scenarios(file, shipped_policy())), text
        except UsageError as error:
            assert str(file) in str(error), text


def test_a_role_is_listed_or_named(home):
    for text in saved(home / "roles/legal.toml", damaged_toml(ROLE, 20)):
        found = load_catalog()
        ids = [role.id for role in by_keywords(found.roles, "a licence")]
        assert ids.count("legal") + len(found.problems) == 1, text


def test_a_skill_is_listed_or_named(home, workspace):
    for text in saved(home / "skills/notes/SKILL.md", damaged_texts(SKILL, 100)):
        found = find_skills(workspace)
        assert len(found.skills) + len(found.problems) == 1, text


def test_prompts_for_lanes(workspace):
    prompt = '/multitask 3 Put one agent on @a.py, one on @"b c" and a third on:\n- x\n2) y'
    for text in damaged_texts(prompt, 200):
        with suppress(UsageError):
            check_prompt(text)
            lanes = (strategy := requested(text)).lanes or 1
            assert len(parts_for(strategy.request, lanes)) <= lanes <= MAX_LANES, text
            assert text.rstrip().endswith(strategy.request.rstrip()), text
            assert not mentioned(text, workspace), text


@pytest.mark.parametrize(
    ("task", "inputs"),
    [
        ("counter", {"target": 3}),
        ("api-diagnosis", {"url": "http://127.0.0.1:1/", "job": "a", "token_env": ""}),
        ("repository-diagnosis", {"log": "a.txt", "repository": ".", "revision": "HEAD"}),
    ],
)
def test_inputs(task, inputs, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])  # loading adds the task's folder
    contract = loader.load(catalog.find(task))
    values = map(json.dumps, damaged_values(inputs, 40, [None, "\ud800"]))
    for text in [*damaged_texts(json.dumps(inputs), 40), *values]:
        try:
            assert isinstance(contract.read_inputs(runs._checked(text)), contract.inputs)
        except (runs.BadInputs, Stop) as error:
            assert error.reason == "bad_inputs", text


@pytest.mark.parametrize("family", sorted(file.parent.name for file in SETS.glob("*/dev.jsonl")))
def test_labelled_rows(family, tmp_path):
    with (SETS / family / "dev.jsonl").open() as rows:
        good = json.loads(rows.readline())
    file = tmp_path / "rows.jsonl"
    for text in saved(file, map(json.dumps, damaged_values(good, 20, [None]))):
        try:
            (row,) = read_labelled(family, file)
        except UsageError as error:
            assert re.search(r"line 1: \S", str(error)), text
        else:
            assert msgspec.json.encode([row.family.state(), row.score(row.fallback)]), text


def test_questions_of_every_family():
    offered = {"summary": "A", "tier": "cheap", "risk": "low", "reversible": True}
    for name, policy in shipped_policy().families.items():
        state = dict.fromkeys(policy.state_fields, "a")
        good = {"state": state, "candidates": [{"id": id, **offered} for id in "ab"]}
        for text in map(json.dumps, damaged_values(good, 10, [None])):
            try:
                question = decode_json(text)
            except ValueError:
                continue
            with suppress(TillerError):
                family = CallersMenu(name, question)
                assert family.fallback(menu := family.menu()) in [None, *menu.ids], text
                assert msgspec.json.encode(redact_state(family.state(), policy.state_fields))
