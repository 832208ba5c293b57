"""A model through mlx-lm."""

import copy
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx_lm.generate import generate_step, stream_generate
from mlx_lm.models.cache import LRUPromptCache, make_prompt_cache
from mlx_lm.sample_utils import make_sampler
from mlx_lm.utils import load

from tiller_providers.builtin.device.engine import (
    PREFILL_TOKENS,
    SEED,
    TEMPERATURE,
    TOP_K,
    TOP_P,
    Dialect,
    Json,
    context_for,
)

# The cache of a recurrent layer cannot be wound back, so a copy is kept from before the opening of
# the reply, which the next prompt may spell differently.
OPENING_TOKENS = 16


class MlxEngine:
    def __init__(self, folder: Path, context: int) -> None:
        loaded: Any = load(str(folder), {"trust_remote_code": False}, return_config=True)
        self._model, self._tokenizer, config = loaded
        if mx.default_device() == mx.cpu:
            self._model.set_dtype(mx.float32)  # a CPU has no fast half precision
        if not self._tokenizer.has_chat_template:
            raise ValueError("it has no chat template, so it is no model for conversations")
        trained = config.get("text_config", config).get("max_position_embeddings")
        self.context = context_for(context, trained)
        self.dialect = _dialect(self._tokenizer)
        advice = folder / "generation_config.json"
        advised = json.loads(advice.read_bytes()).get("temperature") if advice.exists() else None
        self.temperature = TEMPERATURE if advised is None else float(advised)
        mx.random.seed(SEED)
        self._kept = LRUPromptCache(max_size=1)
        self._cache: Any = None

    def render(self, messages: list[Json], tools: list[Json] | None) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                messages, tools=tools, add_generation_prompt=True, tokenize=False
            )
        )

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def read(self, tokens: list[int], check_stop: Callable[[], None]) -> int:
        head, self._cache = tokens[:-OPENING_TOKENS], None
        cache, unread = self._kept.fetch_nearest_cache("", head)
        self._cache = cache or make_prompt_cache(self._model)
        if unread:
            steps = generate_step(
                mx.array(unread),
                self._model,
                max_tokens=0,
                prompt_cache=self._cache,
                prefill_step_size=PREFILL_TOKENS,
                prompt_progress_callback=lambda _done, _total: check_stop(),
            )
            list(steps)
            self._kept.insert_cache("", head, copy.deepcopy(self._cache))
        return len(head) - len(unread)

    def write(self, tokens: list[int], temperature: float) -> Iterator[str]:
        for response in stream_generate(
            self._model,
            self._tokenizer,
            tokens[-OPENING_TOKENS:],
            max_tokens=-1,
            prompt_cache=self._cache,
            sampler=make_sampler(temperature, top_p=TOP_P, top_k=TOP_K),
        ):
            yield response.text


def _dialect(tokenizer: Any) -> Dialect:
    thought = Dialect.thought
    if tokenizer.has_thinking:
        thought = (tokenizer.think_start, tokenizer.think_end)
    if not tokenizer.has_tool_calling:
        return Dialect(thought=thought)
    call = (tokenizer.tool_call_start, tokenizer.tool_call_end)
    return Dialect(True, call, thought, tokenizer.tool_parser)
