"""The readers, against what transformers gives on PyTorch, and as an authored task calls them."""

import asyncio
import socket

import pytest
from authored_rig import rig

from support.authored import task_file
from tiller.model.menu import Candidate
from tiller.model.selector import Query
from tiller_selectors.readers.catalog import READERS
from tiller_selectors.weights import ensure

CHECKS = """
    @tool("Wait")
    def wait(self):
        pass

    def verify(self):
        (found,) = self.readers.check([("Birch can be self-hosted.", "Run Birch on your server.")])
        return Verdict(found.score > 0.5, "It follows.")
"""


def reader(name):
    return READERS[name].load(ensure(READERS[name].weights))


def test_the_ranker_gives_the_scores_of_its_model_card(shared_models):
    question = "How many people live in Berlin?"
    counted = (
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers."
    )
    pairs = [(question, counted), (question, "Berlin is well known for its museums.")]
    scores = [reading.score for reading in reader("ranker").read(pairs)]
    assert scores == pytest.approx([0.99982, 0.01312], abs=2e-3)  # logits of 8.607 and -4.320


def test_entailment_tells_a_claim_from_its_denial_and_can_abstain(shared_models):
    model, claim = reader("entailment"), "Birch can be self-hosted."
    said = ["Birch cannot be self-hosted.", "You can run Birch on your own server."]
    found = [x for r in model.read([(claim, text) for text in said]) for x in (r.score, r.against)]
    assert found == pytest.approx([0.0011, 0.9961, 0.9787, 0.0026], abs=5e-3)
    query = Query("choice", "", {"state": "Birch costs $5 a month."}, [Candidate("c1", claim)])
    assert model.probabilities(query)["none"] == pytest.approx(0.9389, abs=5e-3)


def test_the_answerer_finds_the_words_or_says_that_there_are_none(shared_models):
    said = [
        "The server listens on TCP port 5432 by default.",
        "It is easy to port the library to a new operating system.",
        "",
        "Ports " * 2000,
    ]
    found, *others = reader("answerer").read([("What is the default port?", s) for s in said])
    assert (found.answer, found.score) == ("5432", pytest.approx(1, abs=1e-3))
    assert [other.score < 0.01 for other in others[:2]] == [True, True]


def run(folder, pick):
    async def play():
        async with rig() as host:
            return await host.run(task_file(folder, CHECKS), "Check", pick=pick, workspace=folder)

    return asyncio.run(play())


def test_a_reading_leaves_a_receipt_without_the_text(shared_models, workspace):
    ran = run(workspace, "local")
    (receipt,) = ran.receipts
    assert (ran.result.status, receipt.family, receipt.backend) == ("done", "reading", "entailment")
    assert receipt.status == "selected" and "Birch" not in repr(receipt)


@pytest.mark.parametrize(("pick", "why"), [("hints", "Normal mode"), ("local", "Cannot download")])
def test_nothing_is_done_in_normal_mode_or_offline(workspace, monkeypatch, pick, why):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = run(workspace, pick).result
    assert (result.status, result.reason) == ("needs_review", "no_reader")
    assert why in result.error
