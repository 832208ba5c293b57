"""A GGUF language model through llama-cpp-python."""

import os
from pathlib import Path

from tiller.system import metal
from tiller_selectors.backend import Backend
from tiller_selectors.prompts import LETTERS, WINDOW, LabelScorer
from tiller_selectors.weights import File, Weights

GGUF = File(
    "smollm2-360m-instruct-q8_0.gguf",
    386_404_992,
    "48ab3034d0dd401fbc721eb1df3217902fee7dab9078992d66431f09b7750201",
)
WEIGHTS = Weights(
    "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", "593b5a2e04c8f3e4ee880263f93e0bd2901ad47f", (GGUF,)
)
ALL_LAYERS = -1


class GgufModel:
    def __init__(self, file: Path) -> None:
        from llama_cpp import Llama

        on_gpu = not metal.failure()
        self._llama = Llama(
            str(file),
            n_ctx=WINDOW,
            n_gpu_layers=ALL_LAYERS if on_gpu else 0,
            op_offload=on_gpu,
            n_threads_batch=max(1, (os.cpu_count() or 1) // 2),  # leaves cores to the agents
            verbose=False,
        )

    def encode(self, text: str, *, control: bool = False) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=control))

    def next_logits(
        self, start: list[int], endings: list[list[int]], tokens: list[int]
    ) -> list[list[float]]:
        from llama_cpp import llama_get_logits_ith

        self._llama.n_tokens = 0
        self._llama.eval(start)
        rows = []
        for ending in endings:
            self._llama.n_tokens = len(start)  # `eval` forgets all that lies beyond
            self._llama.eval(ending)
            logits = llama_get_logits_ith(self._llama.ctx, -1)
            rows.append([float(logits[token]) for token in tokens])
        return rows


BACKEND = Backend(
    id="llama-cpp",
    name="SmolLM2-360M-Instruct as GGUF",
    load=lambda folder: LabelScorer(GgufModel(folder / GGUF.name)),
    weights=WEIGHTS,
    max_candidates=len(LETTERS),
    needs=("llama_cpp", "llama-cpp"),
)
