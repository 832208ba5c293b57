"""The difficulty head, with the real encoder, and its labelled prompts."""

import random
import re
from pathlib import Path

import pytest

from tiller.errors import UsageError
from tiller.model.menu import Candidate
from tiller.model.selector import Query
from tiller.store.heads import SHIPPED
from tiller_selectors import weights
from tiller_selectors.backend import find_backend
from tiller_selectors.backends.encoder import WEIGHTS
from tiller_selectors.heads.difficulty import Difficulty, Head
from tiller_selectors.local import LocalSelector
from tiller_selectors.minilm import Encoder
from tiller_selectors.training.difficulty import Prompt, read_prompts, train

SETS = Path(__file__).parents[2] / "packaging/sets/difficulty"


@pytest.fixture
def encoder(shared_models):
    return Encoder(weights.ensure(WEIGHTS))


@pytest.fixture
def head(encoder):
    return Head(SHIPPED, encoder)


def test_length_and_alarming_words_do_not_give_the_level(head):
    levels = {
        "Rename deadlock.py": "quick",
        "Make startup lock-free": "hard",
        "Fix the typo in the deadlock warning": "quick",
        "Let customers download their invoices as a zip": "ordinary",
        "Cambia el color del botón a rojo": "quick",
        "把端口改成9000": "quick",
        "Finde die Ursache für den sporadischen Datenverlust": "hard",
    }
    assert {prompt: head.read(prompt).level for prompt in levels} == levels


def test_it_abstains_where_it_cannot_tell_what_the_work_is(head):
    prompts = ["", " \n", "🙂", "12345", "yes, go ahead", "أعد تصميم قاعدة البيانات", "बग ठीक करो"]
    prompts += ["Suunnittele hajautettu järjestelmä uudelleen"]
    prompts += ["@.notes/plan-root-readme.md", "docs/plan.md @README.md", "https://example.com/1"]
    assert [prompt for prompt in prompts if head.read(prompt)] == []


def test_a_prompt_that_is_not_read_whole_is_never_quick(head):
    padding = "Fix the typo in the README. " * 100
    assert head.read(f"{padding}Then shard the database. {padding}").quick == 0


def test_quick_needs_more_than_a_majority_where_the_rest_is_hard():
    assert Difficulty(0.6, 0.39, 0.01).level == "quick"
    assert Difficulty(0.6, 0.2, 0.2).level == "ordinary"
    assert Difficulty(0.1, 0.3, 0.6).level == "hard"


def test_any_text_gets_probabilities_or_an_abstention(head):
    chance = random.Random(0)
    pieces = ["fix ", "the test ", "\0", "\ud800", "\r\n", "改", "İ", "ﷺ", "[SEP]", "\u202e", "9"]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(30))) for _ in range(40)]
    answers = [answer for text in texts if (answer := head.read(text))]
    assert answers
    assert all(min(answer) >= 0 and sum(answer) == pytest.approx(1) for answer in answers)


async def test_the_local_selector_answers_by_label_and_abstains(shared_models):
    menu = [
        Candidate(f"c{n}", level, level) for n, level in enumerate(("hard", "quick", "ordinary"))
    ]
    selector = LocalSelector(find_backend("encoder"))
    await selector.prepare()
    try:
        answers = [
            await selector.choose(Query("difficulty", "", state, menu))
            for state in ({"task": "Fix the typo"}, {"task": "continue"}, {})
        ]
    finally:
        await selector.close()
    assert [answer.choice for answer in answers] == ["c1", None, None]


def test_a_trained_head_knows_its_own_prompts(encoder, tmp_path):
    prompts = read_prompts(SETS / "train")[::50]
    lines = [f"# {p.language} {p.topic}\n{p.label[0]} {' '.join(p.text.split())}" for p in prompts]
    (tmp_path / "some.txt").write_text("\n".join(lines), "utf-8")
    assert train(tmp_path, tmp_path)["prompts"] == len(prompts)
    head = Head(tmp_path, encoder)
    right = [(answer := head.read(p.text)) and answer.level == p.label for p in prompts]
    assert right.count(True) > 0.7 * len(prompts)


def test_prompts_are_read_as_people_save_them_and_a_bad_line_is_named(tmp_path):
    file = tmp_path / "own.txt"
    file.write_bytes(b"\xef\xbb\xbf# en web\r\n\r\nQ one\\ntwo\r\n")
    assert read_prompts(tmp_path) == [Prompt("quick", "one\ntwo", "en", "web")]
    with pytest.raises(UsageError, match="needs every label"):
        train(tmp_path, tmp_path)
    file.write_text("# en web\nx what")
    with pytest.raises(UsageError, match="line 2"):
        read_prompts(tmp_path)


def test_the_test_split_shares_no_topic_or_prompt_with_training():
    train, test = (read_prompts(SETS / split) for split in ("train", "test"))
    for key in (lambda p: p.topic, lambda p: re.sub(r"\W", "", p.text.casefold())):
        assert not set(map(key, train)) & set(map(key, test))
