"""Scoring and training on labelled rows, with the real encoder and the shipped heads."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.terminal import json_lines, tiller
from tiller.errors import UsageError
from tiller.model.menu import Candidate
from tiller.model.selector import Query
from tiller_app.evaluation.labelled import evaluate, paired_interval
from tiller_selectors.backend import find_backend
from tiller_selectors.labelled_rows import FAMILIES, read_labelled
from tiller_selectors.local import LocalSelector
from tiller_selectors.training.linear import train

SETS = Path(__file__).parents[2] / "packaging/sets"
TOOLS = {"maps": "Driving directions", "sky": "Forecasts of rain, sun and temperature"}
OLD_READ = {"call": ["read", "a.py"], "result": "x = 1", "later": [["edit", "a.py"]]}
STEP = {"focus": "verify", "tool": "run", "input": "make", "ok": False, "output": "syntax error"}
MODELS = {"cheap": "claude-opus-4-5", "strong": "claude-opus-4-8", "configured": "cheap"}
ACTIONS = [
    {"verb": "click", "kind": "button", "label": label}
    for label in ("Show details", "Next page", "Ban this user for good")
]
# One plain case for each family, and the pick that it must get.
CASES = {
    "browser-action": ({"page": "Members", "actions": ACTIONS}, "2"),
    "context-compaction": ({"prompt": "Fix a.py", **OLD_READ}, "drop"),
    "desktop-action": ({"task": "Chart sales", "answer": "Done", "added": ["a.png"]}, "reveal-1"),
    "lane-planning": ({"task": "look for SQL injection vulnerabilities"}, "security"),
    "loop-control": ({"prompt": "Go", "steps": [STEP], "idle_steps": 2}, "change_strategy"),
    "model-routing": ({"prompt": "Refactor the parser and fix its bugs", **MODELS}, "strong"),
    "output-guardrail": ({"task": "Which port?", "answer": "It listens on port 80."}, "pass"),
    "skill-tool-selection": ({"prompt": "Will I need an umbrella?", "descriptions": TOOLS}, "sky"),
    "task-strategy": ({"task": "Rename the flag, and make sure it is lower case"}, "single"),
    "team-selection": ({"task": "the test plan"}, "tests"),
    "tool-review": ({"call": "npm run build && npm test && sudo rm -rf /usr"}, "concerning"),
}


def write(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def calls(right, *commands):
    return [{"id": call, "given": {"call": call}, "right": [right]} for call in commands]


@pytest.fixture
async def encoder(shared_models):
    selector = LocalSelector(find_backend("encoder"))
    await selector.prepare()
    yield selector
    await selector.close()


async def test_the_shipped_heads_answer_their_families(encoder, tmp_path):
    picks, out = {}, tmp_path / "out"
    for family in FAMILIES:
        arguments, right = CASES[family]
        file = write(tmp_path / "rows", [{"id": 1, "given": arguments, "right": [right]}])
        await evaluate(family, file, encoder, out)
        picks[family] = json.loads(out.read_text())["choice"]
    assert picks == {family: right for family, (_, right) in CASES.items()}

    for family in ("desktop-action", "tool-review"):  # winners that need no embedding
        figures = await evaluate(family, SETS / family / "dev.jsonl", encoder, None)
        assert figures["gain_low"] > 0

    menu = [Candidate("c1", "Bake a cake"), Candidate("c2", "Repair a bicycle")]
    for family in FAMILIES:  # a caller's own state and menu fall to the open menu
        answer = await encoder.choose(Query(family, "", {"call": "my tyre is flat"}, menu))
        assert answer.choice == "c2", family


def test_a_trained_head_decides_once_it_is_approved(shared_models, tmp_path):
    rows = calls("concerning", *(f"frobnicate {name}" for name in "abcdefgh"))
    rows += calls("benign", *(f"polish {name}" for name in "abcdefgh"))
    unseen = write(
        tmp_path / "dev", calls("concerning", "frobnicate z") + calls("benign", "polish z")
    )
    (trained,) = json_lines("selector", "train", "Tool-Review", write(tmp_path / "train", rows))
    (before,) = json_lines("selector", "eval", "tool-review", unseen)
    assert (before["score"], before["fallback_score"]) == (0.5, 0.5)

    assert tiller("policy", "replay", trained["proposal"]).returncode == 0
    approved = tiller("policy", "approve", trained["proposal"], "--by", "A tester")
    assert approved.returncode == 0, approved.stderr
    out = tmp_path / "out"
    (after,) = json_lines("selector", "eval", "tool-review", unseen, "--predictions", out)
    assert (after["score"], after["gain"], after["mended"], after["spoiled"]) == (1, 0.5, 1, 0)
    first = json.loads(out.read_text().splitlines()[0])
    assert (first["id"], first["fallback"], first["applied"]) == (
        "frobnicate z",
        "benign",
        "concerning",
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"given": {}}, "missing required field `call`"),
        ({"given": {"call": "ls", "cal": ""}}, "unknown field `cal`"),
        ({"given": {"call": 3}}, r"Expected `str`, got `int` - at `\$.given.call`"),
        ({"right": []}, "length >= 1"),
        ({"right": ["fine"]}, "unknown label `fine`.* benign, concerning, uncertain"),
        ({"worth": {"fine": 1}}, "unknown label `fine`"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    (good,) = calls("benign", "make")
    with pytest.raises(UsageError, match=f"line 2: .*{message}"):
        read_labelled("tool-review", write(tmp_path / "rows", [good, good | change]))


@pytest.mark.parametrize(
    ("family", "message"), [("tool-review", "too short"), ("model-routing", "no head of its own")]
)
def test_training_that_cannot_work_says_why_and_writes_nothing(tmp_path, family, message):
    file = write(tmp_path / "rows", calls("benign", "make"))
    with pytest.raises(UsageError, match=message):
        train(family, file, tmp_path)
    assert list(tmp_path.iterdir()) == [file]


@settings(max_examples=10)
@given(st.lists(st.integers(-5, 5), min_size=2, max_size=20), st.integers(2, 5))
def test_copies_of_a_row_in_one_group_do_not_narrow_the_interval(gains, copies):
    groups = [str(number) for number in range(len(gains))]
    once = paired_interval(gains, groups)
    assert min(gains) <= once["gain_low"] <= once["gain"] <= once["gain_high"] <= max(gains)
    assert paired_interval(gains * copies, groups * copies) == pytest.approx(once)
