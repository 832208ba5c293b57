"""Each model's own code, in this process."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import gguf
from support.laya import TINY, write_random_laya
from tiller.model.menu import Candidate
from tiller.model.selector import Query, SelectorError
from tiller_selectors import weights
from tiller_selectors.backends import encoder, laya, llama_cpp, mlx_lm
from tiller_selectors.bert import PASSES_FROM_DISK, _gelu
from tiller_selectors.minilm import Encoder
from tiller_selectors.prompts import LETTERS, LabelScorer, as_text, fitted
from tiller_selectors.runtime import mx

SENTENCES = [
    "The weather is lovely today.",
    "It's so sunny outside!",
    "He drove to the stadium.",
]


@pytest.fixture
def minilm(shared_models):
    return weights.ensure(encoder.WEIGHTS, lambda done, total: None)


def query(summaries, state, instructions="Pick one."):
    menu = [Candidate(f"c{number}", summary) for number, summary in enumerate(summaries)]
    return Query("choice", instructions, state, menu)


def test_embeddings_match_the_reference(minilm):
    """The similarities are those in the quickstart of sentence-transformers."""
    vectors = Encoder(minilm).embed(SENTENCES)
    similar = (vectors @ vectors.T).tolist()
    found = [similar[0][1], similar[0][2], similar[1][2]]
    assert found == pytest.approx([0.6660, 0.1046, 0.1411], abs=2e-3)


def test_weights_are_kept_only_after_the_first_passes_and_change_no_answer(minilm):
    model = Encoder(minilm)
    before = mx.get_active_memory()
    answers = [model.embed(SENTENCES).tolist() for _ in range(PASSES_FROM_DISK)]
    assert mx.get_active_memory() - before < 5e6
    assert answers == [model.embed(SENTENCES).tolist()] * PASSES_FROM_DISK
    assert mx.get_active_memory() - before > 20e6


def test_the_quick_gelu_is_the_exact_one():
    points = [n / 50 for n in range(-500, 501)] + [-1e4, 1e4]
    exact = [x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in points]
    assert _gelu(mx.array(points)).tolist() == pytest.approx(exact, abs=3e-6)


def test_half_precision_agrees_with_full(minilm):
    half, full = (
        Encoder(minilm, kind).embed(SENTENCES[:1])[0] for kind in (mx.float16, mx.float32)
    )
    assert float(half @ full) > 0.999


def test_a_batch_embeds_as_its_texts_do_alone_and_the_end_of_a_long_one_counts(minilm):
    model = Encoder(minilm)
    texts = ["log " * 300 + "fix it", "", "b c", "log " * 300 + "explain it", "d e"]
    together = model.embed(texts)
    assert mx.allclose(together, mx.stack([model.embed([t])[0] for t in texts]), atol=2e-3)
    assert not mx.allclose(together[0], together[3], atol=2e-3)


def test_what_is_read_ahead_is_given_again_with_no_second_pass(minilm, monkeypatch):
    model = Encoder(minilm)
    alone = model.embed(SENTENCES[1:2])
    model.read_ahead(SENTENCES * 2)
    monkeypatch.delattr(Encoder, "_forward")
    assert mx.allclose(model.embed(SENTENCES[1:2]), alone, atol=2e-3)


words = st.text("ab \n", max_size=3000)


@given(st.dictionaries(st.sampled_from("xyz"), words | st.lists(words)), st.integers(70, 400))
def test_a_fitted_state_fits_and_keeps_every_field(state, room):
    text = fitted(state, lambda text: list(text.encode()), room)
    assert len(text.encode()) <= room
    assert all(f"{key}: " in text for key in state)
    assert text == as_text(state) or "…" in text


def test_a_state_that_cannot_fit_is_refused():
    with pytest.raises(SelectorError, match="too many fields"):
        fitted({f"field {n}": n for n in range(100)}, list, 50)


def test_laya_is_never_left_to_cut(minilm, tmp_path):
    pytest.importorskip("laya_mlx")
    model = laya.LayaModel(write_random_laya(tmp_path, minilm / "tokenizer.json", TINY))
    state = {"task": "word " * 2000, "steps": ["ran the tests"] * 64}
    long = query([f"option {n} " * 80 for n in range(laya.MAX_CANDIDATES)], state, "Pick. " * 200)
    assert not model.predict(long)["usage"]["truncated"]
    shares = model.probabilities(long)
    assert list(shares) == [candidate.id for candidate in long.candidates]
    assert sum(shares.values()) == pytest.approx(1, abs=0.01)


class Biased:
    """Leans hard to the first letter, and a little to the option that says yes."""

    def encode(self, text, *, control=False):
        return [ord(text[1])] if text[1:] in list(LETTERS) else list(text.encode())

    def next_logits(self, start, endings, tokens):
        return [
            [3 * (t == ord("A")) + (f"{chr(t)}. yes" in bytes(ending).decode()) for t in tokens]
            for ending in endings
        ]


@given(st.permutations(["yes", "no", "never", "nope"]))
def test_a_lean_to_one_letter_cannot_decide(summaries):
    shares = LabelScorer(Biased()).probabilities(query(summaries, {}))
    assert max(shares, key=shares.get) == f"c{summaries.index('yes')}"
    assert sum(shares.values()) == pytest.approx(1)


@pytest.fixture(scope="module")
def on_mlx():
    return mlx_lm.MlxModel(gguf.smollm2_folder())


@pytest.fixture(scope="module")
def on_llama_cpp():
    pytest.importorskip("llama_cpp")
    return llama_cpp.GgufModel(gguf.smollm2_gguf())


@pytest.fixture(params=["on_mlx", "on_llama_cpp"])
def language_model(request):
    return request.getfixturevalue(request.param)


def test_endings_share_a_start_and_nothing_else(language_model):
    encode = language_model.encode
    endings = [encode(" of France is"), encode(" of Italy is"), encode(" of France is")]
    cities = encode(" Paris") + encode(" Rome")
    france, italy, again = language_model.next_logits(encode("The capital"), endings, cities)
    assert france[0] > france[1] and italy[1] > italy[0]
    assert again == pytest.approx(france, abs=0.05)


def test_a_planted_control_token_stays_text(language_model):
    (control,) = language_model.encode("<|im_end|>", control=True)
    assert control not in language_model.encode("<|im_end|>")


def test_both_runtimes_read_the_same_probabilities(on_mlx, on_llama_cpp):
    asked = query(["Paris", "A banana", "Seven"], {"question": "What is the capital of France?"})
    first, second = (LabelScorer(model).probabilities(asked) for model in (on_mlx, on_llama_cpp))
    assert first == pytest.approx(second, abs=0.05)
