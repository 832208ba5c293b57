"""The model-labelled sets of packaging/sets."""

import re
from itertools import product
from pathlib import Path

import pytest

from tiller_selectors.labelled_rows import read_labelled
from tiller_selectors.rows import read_rows

SETS = sorted(
    file.parent for file in (Path(__file__).parents[2] / "packaging/sets").glob("*/train.jsonl")
)
STRUCTURE = {"focus", "kind", "seat", "tests", "tool", "verb"}  # values of a fixed list
RUN = 5  # words


def words_of(value):
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in STRUCTURE]
    if isinstance(value, list):
        return [word for item in value for word in words_of(item)]
    return re.findall(r"[a-z]+", value.lower()) if isinstance(value, str) else []


def share_a_template(one, other):
    """A run of words in common, or the same words but for a slot or two."""
    if len({*one} & {*other}) < 2:
        return one == other
    runs = [{tuple(text[n : n + RUN]) for n in range(len(text) - RUN + 1)} for text in (one, other)]
    return bool(runs[0] & runs[1]) or len({*one} & {*other}) / len({*one, *other}) > 0.55


def test_a_filled_in_template_is_noticed():
    assert share_a_template(words_of("Fix the cart bug"), words_of("fix the login bug"))
    assert not share_a_template(words_of("Fix the cart bug"), words_of("Why is login slow?"))


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_scored_rows_share_no_template_with_training(folder):
    rows = {
        file.stem: [words_of(row["given"]) for row in read_rows(file, dict)]
        for file in folder.glob("*.jsonl")
    }
    pairs = product(rows["train"], rows["dev"] + rows.get("plain", []))
    assert [pair for pair in pairs if share_a_template(*pair)] == []


@pytest.mark.parametrize("folder", SETS, ids=lambda folder: folder.name)
def test_the_rows_fit_their_family_and_leave_the_fallback_something_to_get_wrong(folder):
    for split in ("train", "dev"):
        rows = read_labelled(folder.name, folder / f"{split}.jsonl")
        assert len({row.id for row in rows}) == len(rows)
        assert {row.is_right(row.fallback) for row in rows} == {True, False}
