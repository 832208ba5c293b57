"""A small language model through mlx-lm."""

from pathlib import Path
from typing import Any, cast

from tiller_selectors.backend import Backend
from tiller_selectors.prompts import LETTERS, LabelScorer
from tiller_selectors.weights import File, Weights

WEIGHTS = Weights(
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "a10cc1512eabd3dde888204e902eca88bddb4951",
    (
        File(
            "config.json", 846, "224f72354f10d617a359cc82ad15a3c96e866b9b2ffadb81997eeea9e88e22ee"
        ),
        File(
            "tokenizer.json",
            2_104_556,
            "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        ),
        File(
            "model.safetensors",
            723_674_912,
            "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
        ),
    ),
)


class MlxModel:
    def __init__(self, folder: Path) -> None:
        from tiller_selectors.runtime import PRECISION, mx  # isort: split
        from mlx_lm.utils import load_model
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._model: Any = load_model(folder)[0]
        if PRECISION == "float32":  # on Metal its own bfloat16 is fast, and cannot overflow
            self._model.set_dtype(mx.float32)
        mx.eval(self._model.parameters())

    def encode(self, text: str, *, control: bool = False) -> list[int]:
        self._tokenizer.encode_special_tokens = not control
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def next_logits(
        self, start: list[int], endings: list[list[int]], tokens: list[int]
    ) -> list[list[float]]:
        from mlx_lm.models.cache import make_prompt_cache, trim_prompt_cache

        from tiller_selectors.runtime import mx

        cache = make_prompt_cache(self._model)
        # MLX is lazy: of these calls only the cache is computed, never their logits.
        self._model(mx.array([start]), cache=cache)
        rows = []
        for ending in endings:
            self._model(mx.array([ending[:-1]]), cache=cache)
            logits = self._model(mx.array([ending[-1:]]), cache=cache)[0, -1]
            rows.append(cast(list[float], logits[mx.array(tokens)].tolist()))
            trim_prompt_cache(cache, len(ending))
        return rows


BACKEND = Backend(
    id="mlx-lm",
    name="SmolLM2-360M-Instruct on MLX",
    load=lambda folder: LabelScorer(MlxModel(folder)),
    weights=WEIGHTS,
    max_candidates=len(LETTERS),
)
