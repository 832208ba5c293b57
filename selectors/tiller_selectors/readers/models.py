"""The three readers. Each takes pairs of what is asked and a passage."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from tokenizers import Encoding

from tiller.model.selector import Query, Reading
from tiller_selectors.bert import Bert
from tiller_selectors.prompts import as_text
from tiller_selectors.runtime import mx
from tiller_selectors.scoring import shares_of, softmax

MAX_TOKENS = 384  # of a pair. The longer of its two texts loses its end
BATCH_TOKENS = 1024
ANSWER_TOKENS = 40

Pair = tuple[str, str]


class Reader(ABC):
    def __init__(self, folder: Path) -> None:
        self._bert = Bert(folder)
        self._bert.tokenizer.enable_truncation(MAX_TOKENS)

    @abstractmethod
    def read(self, pairs: Sequence[Pair]) -> list[Reading]: ...

    def pairs(self, query: Query) -> list[Pair]:
        """Any family but `reading` has its state as what is asked, and a passage a candidate."""
        if query.family == "reading":
            passages = (candidate.summary for candidate in query.candidates)
            return list(zip(query.state["asked"], passages, strict=True))
        state = as_text(list(query.state.values()))
        return [self._menu_pair(state, candidate.summary) for candidate in query.candidates]

    def readings(self, query: Query) -> dict[str, Reading]:
        ids = (candidate.id for candidate in query.candidates)
        return dict(zip(ids, self.read(self.pairs(query)), strict=True))

    def probabilities(self, query: Query) -> dict[str, float]:
        return shares_of(self.readings(query))

    def _menu_pair(self, state: str, summary: str) -> Pair:
        return state, summary

    def _states(self, pairs: Sequence[Pair]) -> Iterator[tuple[Encoding, mx.array]]:
        encoded = [self._bert.tokenizer.encode(*pair) for pair in pairs]
        size = BATCH_TOKENS // max(map(len, encoded), default=1)
        for start in range(0, len(encoded), size):
            batch = encoded[start : start + size]
            segments = [segment for pair in batch for segment in pair.type_ids]
            runs = self._bert.states([pair.ids for pair in batch], segments=segments)
            yield from zip(batch, (text for run in runs for text in run), strict=True)

    def _classes(self, pairs: Sequence[Pair], pooler: str, head: str) -> list[list[float]]:
        firsts = mx.stack([states[0] for _, states in self._states(pairs)])
        logits = self._bert.linear(mx.tanh(self._bert.linear(firsts, pooler)), head)
        return cast(list[list[float]], logits.tolist())


class Ranker(Reader):
    def read(self, pairs: Sequence[Pair]) -> list[Reading]:
        logits = self._classes(pairs, "pooler.dense", "classifier")
        return [Reading(softmax([logit, 0])[0]) for (logit,) in logits]


class Entailment(Reader):
    def read(self, pairs: Sequence[Pair]) -> list[Reading]:
        premise_first = [(passage, claim) for claim, passage in pairs]
        logits = self._classes(premise_first, "classifier.dense", "classifier.out_proj")
        return [Reading(follows, against) for against, follows, _ in map(softmax, logits)]

    def _menu_pair(self, state: str, summary: str) -> Pair:
        """A candidate is a claim about the state."""
        return summary, state


class Answerer(Reader):
    def read(self, pairs: Sequence[Pair]) -> list[Reading]:
        return [
            _best_span(passage, encoding, self._bert.linear(states, "qa_outputs"))
            for (_, passage), (encoding, states) in zip(pairs, self._states(pairs), strict=True)
        ]


def _best_span(passage: str, encoding: Encoding, logits: mx.array) -> Reading:
    """Its score weighs it against the first token, which stands for "no answer"."""
    starts, ends = cast(list[list[float]], logits.T.tolist())
    inside = [place for place, text in enumerate(encoding.sequence_ids) if text == 1]
    spans = ((a, b) for n, a in enumerate(inside) for b in inside[n : n + ANSWER_TOKENS])
    if not (span := max(spans, key=lambda span: starts[span[0]] + ends[span[1]], default=None)):
        return Reading(0)
    first, last = span
    score = softmax([starts[first] + ends[last], starts[0] + ends[0]])[0]
    text = passage[encoding.offsets[first][0] : encoding.offsets[last][1]]
    return Reading(score, answer=text.strip())
