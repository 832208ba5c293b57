"""The all-MiniLM-L6-v2 sentence encoder, and the scoring of a menu by similarity alone."""

from functools import lru_cache
from pathlib import Path
from typing import cast

from tiller.model.selector import Query
from tiller_selectors.bert import LAYERS, Bert
from tiller_selectors.prompts import as_text
from tiller_selectors.runtime import DTYPE, mx
from tiller_selectors.scoring import by_id, softmax

MAX_TOKENS = 128  # the length that the model was trained on
BATCH_TOKENS = 1024
END_CHARACTERS = 10_000  # far more than the tokens that are read at each end of a text
SCALE = 20  # of the cosines in the softmax that the model was trained with
CACHED_SUMMARIES = 4096
CACHED_MENUS = 16


class Encoder:
    """A six-layer BERT. The mean over a text's tokens is its embedding."""

    def __init__(self, folder: Path, dtype: mx.Dtype = DTYPE) -> None:
        self._bert = Bert(folder, dtype)
        self._ahead: dict[tuple[str, int, int], mx.array] = {}

    def read_ahead(
        self, texts: list[str], layers: int = LAYERS, max_tokens: int = MAX_TOKENS
    ) -> None:
        """Embed texts that will be asked for one by one. Only the latest list is kept."""
        texts = list(dict.fromkeys(texts))
        vectors: list[mx.array] = list(self.embed_at(texts, layers, max_tokens)) if texts else []
        keys = [(text, layers, max_tokens) for text in texts]
        self._ahead = dict(zip(keys, vectors, strict=True))

    def embed(self, texts: list[str]) -> mx.array:
        """One unit vector a text. Of a long text it reads the start and the end."""
        return self.embed_at(texts, LAYERS, MAX_TOKENS)

    def embed_at(self, texts: list[str], layers: int, max_tokens: int) -> mx.array:
        """The same from fewer layers or tokens, for a head that was trained on those."""
        if all((text, layers, max_tokens) in self._ahead for text in texts):
            return mx.stack([self._ahead[text, layers, max_tokens] for text in texts])
        tokens = [
            _ends(self._bert.tokenizer.encode(_clipped(text)).ids, max_tokens) for text in texts
        ]
        order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        batch, vectors = BATCH_TOKENS // max(map(len, tokens)), list[mx.array]()
        for start in range(0, len(texts), batch):
            chosen = [tokens[index] for index in order[start : start + batch]]
            vectors.append(self._forward(chosen, layers))
            mx.eval(vectors[-1])
        return mx.concatenate(vectors)[mx.argsort(mx.array(order))]

    def _forward(self, texts: list[list[int]], layers: int) -> mx.array:
        mean = mx.concatenate([run.mean(axis=1) for run in self._bert.states(texts, layers)])
        return mean / mx.linalg.norm(mean, axis=-1, keepdims=True)


def _clipped(text: str) -> str:
    """The tokenizer takes hundreds of times a text's size in memory."""
    if len(text) <= 2 * END_CHARACTERS:
        return text
    return text[:END_CHARACTERS] + text[-END_CHARACTERS:]


def _ends(ids: list[int], most: int) -> list[int]:
    """Keep the start and the end, since people put the request before or after a paste."""
    if len(ids) <= most:
        return ids
    return ids[: most * 3 // 4] + ids[-most // 4 :]


class OpenMenu:
    """Scores a menu that has no trained head: the summary nearest to the state wins."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._vectors: dict[str, mx.array] = {}  # the least recently used first
        self.vectors = lru_cache(CACHED_MENUS)(self._embed_summaries)

    def probabilities(self, query: Query) -> dict[str, float]:
        return by_id(query, softmax(self.scores(query)))

    def scores(self, query: Query) -> list[float]:
        summaries = self.vectors(tuple(_clipped(each.summary) for each in query.candidates))
        text = as_text(list(query.state.values())) or query.instructions
        return cast(list[float], (summaries @ self._encoder.embed([text])[0] * SCALE).tolist())

    def _embed_summaries(self, summaries: tuple[str, ...]) -> mx.array:
        wanted = dict.fromkeys(summaries)
        vectors = {text: self._vectors.pop(text) for text in wanted if text in self._vectors}
        if new := [text for text in wanted if text not in vectors]:
            vectors.update(zip(new, self._encoder.embed(new), strict=True))
        self._vectors = dict([*self._vectors.items(), *vectors.items()][-CACHED_SUMMARIES:])
        return mx.stack([vectors[text] for text in summaries])
