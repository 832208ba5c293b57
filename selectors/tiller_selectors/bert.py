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
# A command asks once or twice. Only a process that goes on asking keeps the weights in memory.
PASSES_FROM_DISK = 3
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
        self._file, self._dtype = _WeightsFile(folder / "model.safetensors"), dtype
        # RoBERTa counts places from after its padding token.
        is_roberta = self._file.prefix == "roberta."
        self._first_place, self._epsilon = (2, 1e-5) if is_roberta else (0, 1e-12)
        self._kept: dict[str, mx.array] = {}
        self._passes = 0

    def states(
        self, texts: list[list[int]], layers: int = LAYERS, segments: list[int] | None = None
    ) -> list[mx.array]:
        """Each token's vector, for each run of equally long texts.

        The texts are concatenated, so that they share one pass without padding.
        """
        shapes = [(len(list(run)), length) for length, run in itertools.groupby(texts, len)]
        self._passes += 1
        ids = [id for text in texts for id in text]
        places = [self._first_place + place for text in texts for place in range(len(text))]
        x = (
            self._file.rows(WORDS, ids).astype(self._dtype)
            + self._weight("embeddings.position_embeddings.weight")[mx.array(places)]
            + self._weight("embeddings.token_type_embeddings.weight")[
                mx.array(segments) if segments else 0
            ]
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
        x = mx.addmm(self._weight(f"{name}.bias"), x, self._weight(f"{name}.weight").T)
        if self._passes <= PASSES_FROM_DISK:
            mx.eval(x)  # which frees the matrix before the next is read
        return x

    def _norm(self, x: mx.array, name: str) -> mx.array:
        weight, bias = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return mx.fast.layer_norm(x, weight, bias, self._epsilon)

    def _weight(self, name: str) -> mx.array:
        if name in self._kept:
            return self._kept[name]
        weight = self._file.whole(name).astype(self._dtype)
        if self._passes > PASSES_FROM_DISK:
            self._kept[name] = weight
        return weight


class _WeightsFile:
    """Reads single arrays, or rows: word vectors are half of a model, and a text needs a few."""

    def __init__(self, file: Path) -> None:
        self._file = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        header = int.from_bytes(os.pread(self._file, 8, 0), "little")
        tables = json.loads(os.pread(self._file, header, 8))
        self.prefix: str = next(n for n in tables if n.endswith(WORDS)).removesuffix(WORDS)
        self._tables = {name.removeprefix(self.prefix): table for name, table in tables.items()}
        self._start = 8 + header

    def whole(self, name: str) -> mx.array:
        start, end = (table := self._tables[name])["data_offsets"]
        return _floats(self._read(start, end - start)).reshape(table["shape"])

    def rows(self, name: str, ids: list[int]) -> mx.array:
        table = self._tables[name]
        start, row = table["data_offsets"][0], table["shape"][1] * mx.float32.size
        rows = b"".join(self._read(start + id * row, row) for id in ids)
        return _floats(rows).reshape(len(ids), -1)

    def _read(self, start: int, size: int) -> bytes:
        return os.pread(self._file, size, self._start + start)


def _floats(raw: bytes) -> mx.array:
    return mx.array(memoryview(raw).cast("f"))  # type: ignore[arg-type]  # it takes any buffer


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
