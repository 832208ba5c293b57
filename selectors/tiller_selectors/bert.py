"""A six-layer BERT or RoBERTa, which the sentence encoder and the readers are built on."""

import itertools
import json
import os
import weakref
from pathlib import Path

from tokenizers import Tokenizer

from tiller_selectors.runtime import DTYPE, mx

LAYERS = 6
HEADS = 12
WORDS = "embeddings.word_embeddings.weight"
# Abramowitz and Stegun 7.1.28: erfc(x) is this polynomial to the power of -16, within 3e-7.
_ERFC = (1, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)
_TAIL = [mx.array(term * 0.5 ** (n / 2) * 2 ** (1 / 16)) for n, term in enumerate(_ERFC)]

Shapes = list[tuple[int, int]]  # of each run of equally long texts: how many, and how long


class Bert:
    def __init__(self, folder: Path, dtype: mx.Dtype = DTYPE) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        stored = mx.load(str(file := folder / "model.safetensors"))
        assert isinstance(stored, dict)
        words = next(name for name in stored if name.endswith(WORDS))
        del stored[words]
        prefix = words.removesuffix(WORDS)
        # RoBERTa counts places from after its padding token.
        self._first_place, self._epsilon = (2, 1e-5) if prefix == "roberta." else (0, 1e-12)
        self._words, self._dtype = _WordVectors(file, words), dtype
        self._weights = {n.removeprefix(prefix): a.astype(dtype) for n, a in stored.items()}
        mx.eval(self._weights)

    def states(
        self, texts: list[list[int]], layers: int = LAYERS, segments: list[int] | None = None
    ) -> list[mx.array]:
        """Each token's vector, for each run of equally long texts.

        The texts are concatenated, so that they share one pass without padding.
        """
        shapes = [(len(list(run)), length) for length, run in itertools.groupby(texts, len)]
        places = mx.array([place for text in texts for place in range(len(text))])
        kinds = self._weights["embeddings.token_type_embeddings.weight"]
        x = (
            self._words.of([id for text in texts for id in text]).astype(self._dtype)
            + self._weights["embeddings.position_embeddings.weight"][places + self._first_place]
            + kinds[mx.array(segments) if segments else 0]
        )
        x = self._norm(x, "embeddings")
        for number in range(layers):
            layer = f"encoder.layer.{number}"
            attended = self._attend(x, shapes, f"{layer}.attention")
            x = self._add(x, attended, f"{layer}.attention.output")
            wide = self.linear(x, f"{layer}.intermediate.dense")
            x = self._add(x, _gelu(wide), f"{layer}.output")
            mx.async_eval(x)  # type: ignore[no-untyped-call]  # while the next layer is laid out
        return _runs(x.astype(mx.float32), shapes)

    def _attend(self, x: mx.array, shapes: Shapes, name: str) -> mx.array:
        parts = (self.linear(x, f"{name}.self.{part}") for part in ("query", "key", "value"))
        width, attended = x.shape[1], []
        for runs in zip(*(_runs(part, shapes) for part in parts), strict=True):
            query, key, value = (r.reshape(*r.shape[:2], HEADS, -1).swapaxes(1, 2) for r in runs)
            scale = (width / HEADS) ** -0.5
            run = mx.fast.scaled_dot_product_attention(query, key, value, scale=scale)
            attended.append(run.swapaxes(1, 2).reshape(-1, width))
        return mx.concatenate(attended)

    def _add(self, x: mx.array, update: mx.array, name: str) -> mx.array:
        return self._norm(x + self.linear(update, f"{name}.dense"), name)

    def linear(self, x: mx.array, name: str) -> mx.array:
        return mx.addmm(self._weights[f"{name}.bias"], x, self._weights[f"{name}.weight"].T)

    def _norm(self, x: mx.array, name: str) -> mx.array:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return mx.fast.layer_norm(x, weight, bias, self._epsilon)


class _WordVectors:
    """Reads word vectors from disk. They are half of the model, and a text needs only a few."""

    def __init__(self, file: Path, name: str) -> None:
        self._file = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        header = int.from_bytes(os.pread(self._file, 8, 0), "little")
        table = json.loads(os.pread(self._file, header, 8))[name]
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
