import json

import pytest
from msgspec.structs import replace

from support.focus import EDIT, FAIL, LIST, PASS, READ, REPLY, HeadSelector, write_turns
from tiller.errors import UsageError
from tiller.model.selector import Answer
from tiller_app.evaluation.focus import evaluate
from tiller_selectors.heads.focus import FILE
from tiller_selectors.training.focus import train


class Always(HeadSelector):
    def __init__(self, focus):
        self.focus = focus

    async def choose(self, query):
        ids = {candidate.facts["focus"]: candidate.id for candidate in query.candidates}
        choice = ids.get(self.focus, ids["inspect"])
        return Answer(choice, {id: float(id == choice) for id in ids.values()}, "always")


async def predict(folder, turns, **fields):
    out = folder / "predictions.jsonl"
    await evaluate(write_turns(folder / "rows.jsonl", turns, **fields), HeadSelector(), out)
    return [json.loads(line) for line in out.read_text().splitlines()]


async def test_training_learns_a_habit_and_repeats_itself_exactly(tmp_path):
    # No real agent works like this, so the shipped head cannot know it.
    rows = write_turns(tmp_path / "rows.jsonl", [[PASS, EDIT, FAIL, REPLY]] * 4)
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        folder.mkdir()
        assert train(rows, folder)["held_out_accuracy"] == 1
    assert (first / FILE).read_bytes() == (second / FILE).read_bytes()
    assert (first / FILE).stat().st_size < 2_000_000
    assert (await evaluate(rows, HeadSelector(first), None))["accuracy"] == 1
    assert (await evaluate(rows, HeadSelector(), None))["accuracy"] < 1


@pytest.mark.parametrize("turns", [[[READ, REPLY]] * 3, [[REPLY]] * 9, [[]] * 9])
def test_too_few_rows_are_refused(tmp_path, turns):
    with pytest.raises(UsageError, match="too short to learn from"):
        train(write_turns(tmp_path / "rows.jsonl", turns), tmp_path)
    assert not (tmp_path / FILE).exists()


async def test_an_unknown_focus_names_its_line(tmp_path):
    with pytest.raises(UsageError, match=r"line 2.*rest"):
        await predict(tmp_path, [[READ], [replace(READ, focus="rest")]])


async def test_a_line_for_each_step_that_was_a_decision(tmp_path):
    lines = await predict(tmp_path, [[LIST, replace(READ, batch=True), EDIT, REPLY]])
    assert [(line["id"], line["step"]) for line in lines] == [("t0", 0), ("t0", 2), ("t0", 3)]
    for line in lines:
        assert list(line) == ["id", "step", "choice", "probabilities", "applied"]
        assert list(line["probabilities"]) == ["inspect", "implement", "verify", "answer"]
        assert line["choice"] == max(line["probabilities"], key=line["probabilities"].get)
        assert line["applied"] in (None, line["choice"])


async def test_only_the_task_and_earlier_steps_are_seen(tmp_path):
    one = await predict(tmp_path, [[LIST, READ, EDIT, PASS, REPLY]], agent="a", resolved=True)
    other = await predict(tmp_path, [[LIST, READ, FAIL, READ]], agent="b", resolved=False)
    assert one[:3] == other[:3]
    assert one[3] != other[3]


@pytest.mark.parametrize(
    ("focus", "refused", "early"),
    [("inspect", 3, 0), ("implement", 1, 0), ("verify", 2, 0), ("answer", 3, 3)],
)
async def test_a_step_is_refused_only_outside_the_bundle(tmp_path, focus, refused, early):
    rows = write_turns(tmp_path / "rows.jsonl", [[READ, EDIT, EDIT, PASS, REPLY], [REPLY]])
    figures = await evaluate(rows, Always(focus), None)
    assert figures["coverage"] == 1
    assert figures["refused"] == pytest.approx(refused / 6)
    assert figures["turns_with_a_refusal"] == 0.5
    assert figures["answers_forced_early"] == early
