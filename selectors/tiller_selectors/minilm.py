"""The all-MiniLM-L6-v2 sentence encoder, and the scoring of a menu by similarity alone."""

import itertools
import json
import os
import weakref
from functools import lru_cache
from pathlib import Path
from typing import cast

from tokenizers import Tokenizer

from tiller.model.selector import Query
from tiller_selectors.prompts import as_text
from tiller_selectors.runtime import DTYPE, mx
from tiller_selectors.scoring import by_id, softmax

LAYERS = 6
HEADS = 12
NORM_EPSILON = 1e-12
MAX_TOKENS = 128  # the length that the model was trained on
BATCH_TOKENS = 1024
WORDS = "embeddings.word_embeddings.weight"
# Abramowitz and Stegun 7.1.28: erfc(x) is this polynomial to the power of -16, within 3e-7.
_ERFC = (1, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)
_TAIL = [mx.array(term * 0.5 ** (n / 2) * 2 ** (1 / 16)) for n, term in enumerate(_ERFC)]

Shapes = list[tuple[int, int]]  # of each run of equally long texts: how many, and how long

SCALE = 20  # of the cosines in the softmax that the model was trained with
CACHED_SUMMARIES = 4096
CACHED_MENUS = 16


class Encoder:
    """A six-layer BERT. The mean over a text's tokens is its embedding."""

    def __init__(self, folder: Path, dtype: mx.Dtype = DTYPE) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        stored = mx.load(str(folder / "model.safetensors"))
        assert isinstance(stored, dict)
        del stored[WORDS]
        self._words, self._dtype = _WordVectors(folder / "model.safetensors"), dtype
        self._weights = {name: array.astype(dtype) for name, array in stored.items()}
        mx.eval(self._weights)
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
        tokens = [_ends(self._tokenizer.encode(text).ids, max_tokens) for text in texts]
        order = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
        batch, vectors = BATCH_TOKENS // max(map(len, tokens)), list[mx.array]()
        for start in range(0, len(texts), batch):
            chosen = [tokens[index] for index in order[start : start + batch]]
            vectors.append(self._forward(chosen, layers))
            mx.eval(vectors[-1])
        return mx.concatenate(vectors)[mx.argsort(mx.array(order))]

    def _forward(self, texts: list[list[int]], layers: int) -> mx.array:
        """The texts are concatenated, so that they share one pass without padding."""
        shapes = [(len(list(run)), length) for length, run in itertools.groupby(texts, len)]
        places = mx.array([place for text in texts for place in range(len(text))])
        x = (
            self._words.of([id for text in texts for id in text]).astype(self._dtype)
            + self._weights["embeddings.position_embeddings.weight"][places]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        x = self._norm(x, "embeddings")
        for number in range(layers):
            layer = f"encoder.layer.{number}"
            attended = self._attend(x, shapes, f"{layer}.attention")
            x = self._add(x, attended, f"{layer}.attention.output")
            wide = self._linear(x, f"{layer}.intermediate.dense")
            x = self._add(x, _gelu(wide), f"{layer}.output")
            mx.async_eval(x)  # type: ignore[no-untyped-call]  # while the next layer is laid out
        mean = mx.concatenate([run.mean(axis=1) for run in _runs(x.astype(mx.float32), shapes)])
        return mean / mx.linalg.norm(mean, axis=-1, keepdims=True)

    def _attend(self, x: mx.array, shapes: Shapes, name: str) -> mx.array:
        parts = (self._linear(x, f"{name}.self.{part}") for part in ("query", "key", "value"))
        width, attended = x.shape[1], []
        for runs in zip(*(_runs(part, shapes) for part in parts), strict=True):
            query, key, value = (r.reshape(*r.shape[:2], HEADS, -1).swapaxes(1, 2) for r in runs)
            scale = (width / HEADS) ** -0.5
            run = mx.fast.scaled_dot_product_attention(query, key, value, scale=scale)
            attended.append(run.swapaxes(1, 2).reshape(-1, width))
        return mx.concatenate(attended)

    def _add(self, x: mx.array, update: mx.array, name: str) -> mx.array:
        return self._norm(x + self._linear(update, f"{name}.dense"), name)

    def _linear(self, x: mx.array, name: str) -> mx.array:
        return mx.addmm(self._weights[f"{name}.bias"], x, self._weights[f"{name}.weight"].T)

    def _norm(self, x: mx.array, name: str) -> mx.array:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return mx.fast.layer_norm(x, weight, bias, NORM_EPSILON)


class _WordVectors:
    """Reads word vectors from disk. They are half of the model, and a text needs only a few."""

    def __init__(self, file: Path) -> None:
        self._file = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        header = int.from_bytes(os.pread(self._file, 8, 0), "little")
        table = json.loads(os.pread(self._file, header, 8))[WORDS]
        self._start = 8 + header + table["data_offsets"][0]
        self._row = table["shape"][1] * mx.float32.size

    def of(self, ids: list[int]) -> mx.array:
        places = (self._start + id * self._row for id in ids)
        rows = b"".join(os.pread(self._file, self._row, place) for place in places)
        raw = mx.array(memoryview(rows))  # type: ignore[arg-type]  # it takes any buffer
        return raw.view(mx.float32).reshape(len(ids), -1)


def _runs(x: mx.array, shapes: Shapes) -> list[mx.array]:
    cuts = list(itertools.accumulate(texts * length for texts, length in shapes[:-1]))
    return [run.reshape(*shape, -1) for run, shape in zip(mx.split(x, cuts), shapes, strict=True)]


def _gelu(x: mx.array) -> mx.array:
    if x.dtype != mx.float32:
        return x * (1 + mx.erf(x * 0.5**0.5)) * 0.5
    # On a CPU, MLX's erf takes one number at a time, and was a third of a long text's time.
    size, tail = mx.abs(x), _TAIL[-1]
    for term in reversed(_TAIL[:-1]):
        tail = tail * size + term
    for _ in range(4):
        tail = tail * tail
    return mx.maximum(x, 0) - size / tail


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
        summaries = self.vectors(tuple(candidate.summary for candidate in query.candidates))
        text = as_text(list(query.state.values())) or query.instructions
        return cast(list[float], (summaries @ self._encoder.embed([text])[0] * SCALE).tolist())

    def _embed_summaries(self, summaries: tuple[str, ...]) -> mx.array:
        wanted = dict.fromkeys(summaries)
        vectors = {text: self._vectors.pop(text) for text in wanted if text in self._vectors}
        if new := [text for text in wanted if text not in vectors]:
            vectors.update(zip(new, self._encoder.embed(new), strict=True))
        self._vectors = dict([*self._vectors.items(), *vectors.items()][-CACHED_SUMMARIES:])
        return mx.stack([vectors[text] for text in summaries])
