"""Policies and scenarios as people write them."""

import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import manual
from support.policy import STRICTER
from tiller import __version__
from tiller.decide.policy import shipped_rules
from tiller.errors import UsageError
from tiller.record.policy.document import as_toml, changes_in
from tiller.record.policy.history import changed
from tiller_app.callers_menu import read_scenarios

ROOT = Path(__file__).parents[3]
SCENARIOS = """\
[[scenarios]]
family = "route"
state = { task = "Write to a@example.com" }
candidates = [{ id = "small", summary = "Quick." }, { id = "big", summary = "Strong." }]
expect = "big"
"""


def test_the_release_is_the_projects():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == __version__


def test_what_show_prints_proposes_no_change(gate):
    assert gate.propose(as_toml(gate.policy.snapshot())).changes == []


@pytest.mark.parametrize(
    "saved",
    [STRICTER, "\ufeff" + STRICTER, STRICTER.replace("\n", "\r\n\r\n"), STRICTER.title()],
)
def test_a_partial_file_changes_only_what_it_names_however_it_is_saved(gate, saved):
    (change,) = gate.propose(saved).changes
    assert change.in_words() == "families.route.thresholds.encoder.probability: 0.0 → 0.95"


def test_a_backends_first_threshold_starts_from_the_default_ones():
    text = b"[families.focus.thresholds.typesafe.by_choice]\nVerify = 1"
    rules = changed(shipped_rules(), changes_in(text, shipped_rules(), "encoder"))
    thresholds = rules.families["focus"].thresholds
    assert thresholds["typesafe"].by_choice == {"answer": 0.99, "verify": 1}
    assert thresholds["default"] == shipped_rules().families["focus"].thresholds["default"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[families.rout]", "`rout`. Did you mean `route`"),
        (STRICTER.replace("0.95", "1.5"), r"<= 1.0 - at `probability` in \[families.route.thr"),
        (STRICTER.replace("0.95", "nan"), "probability"),
        (STRICTER.replace("0.95", '"high"'), "got `str`"),
        (STRICTER.replace("probability", "probabilty"), "Did you mean `probability`"),
        (STRICTER.replace("encoder", "encodr"), "Did you mean `encoder`"),
        (STRICTER + "Probability = 0.1", "set twice"),
        ("families.focus.thresholds.encoder.by_choice.anser = 1", "Did you mean `answer`"),
        ('families.focus.bundles.inspect = ["raed"]', "Did you mean `read`"),
        ('families.route.bundles.x = ["read"]', "has no bundles"),
        ('families.route.state_fields = ["files"]', "unknown state field"),
        ("families.route.bounds.concurrency = 0", "concurrency"),
        ('families.route = "off"', "config.toml"),
        ('[selector]\nrefuse = ["codex"]', "`selector` belongs in config.toml"),
        ('[heads]\n"route-priors.json" = "../.."', "no head `route-priors.json` has that hash"),
        ("[families\n", "line 1"),
        (STRICTER.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(17),
)
def test_a_mistake_is_refused_with_its_place_and_changes_nothing(gate, text, expected):
    with pytest.raises(UsageError, match=f"new.toml has a mistake: .*{expected}"):
        gate.propose(text)
    assert gate.acts() == ["installed"]


def test_any_damage_is_read_or_refused_in_words(gate):
    whole, rules = as_toml(gate.policy.snapshot()), shipped_rules()

    @given(st.integers(0, len(whole)), st.integers(0, 40), st.text('[]{}="\n.a1-', max_size=5))
    def check(start, length, inserted):
        try:
            text = whole[:start] + inserted + whole[start + length :]
            changes = changes_in(text.encode(), rules, "encoder")
        except ValueError as error:
            assert str(error)
        else:
            assert all(change.new is not None for change in changes)
            assert changed(rules, changes).families.keys() == rules.families.keys()

    check()


def test_written_scenarios_are_redacted_and_not_added_twice(gate, tmp_path):
    for text in (SCENARIOS, "\ufeff" + SCENARIOS.replace("\n", "\r\n").replace("family", "Family")):
        (file := tmp_path / "cases.toml").write_text(text)
        gate.review.scenarios.add(read_scenarios(file, gate.policy.current()))
    (scenario,) = gate.review.scenarios.all()
    assert (scenario.fallback, scenario.expect) == ("small", "big")
    assert "example.com" not in scenario.state["task"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"route"', '"rout"', "Did you mean `route`"),
        ('expect = "big"', 'expect = "bgi"', "Did you mean `big`"),
        ("expect", "expects", "Did you mean `expect`"),
        ("task", "prompt", "cannot hold `prompt`"),
        ('"small"', '"big"', "there twice"),
    ],
)
def test_a_mistake_in_a_scenario_is_refused_with_its_place(gate, tmp_path, old, new, expected):
    (file := tmp_path / "cases.toml").write_text(SCENARIOS + SCENARIOS.replace(old, new))
    with pytest.raises(UsageError, match=f"scenarios #2.*{expected}"):
        read_scenarios(file, gate.policy.current())


def test_the_manuals_examples_are_valid(gate, tmp_path, monkeypatch):
    assert gate.propose(manual.block("auto", "toml", "[families.")).changes
    (file := tmp_path / "example.toml").write_text(manual.block("auto", "toml", "[[scenarios]]"))
    assert read_scenarios(file, gate.policy.current())
    file.write_text(manual.block("permissions", "toml", "forbid_hosted"))
    monkeypatch.setenv("TILLER_MANAGED", str(file))
    assert len(gate.policy.settings.current.managed.in_words()) == 6
