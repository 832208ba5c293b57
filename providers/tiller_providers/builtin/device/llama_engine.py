"""A GGUF model through llama-cpp-python."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp.llama_chat_format import CHATML_CHAT_TEMPLATE, Jinja2ChatFormatter

from tiller.system import metal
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


class LlamaEngine:
    def __init__(self, file: Path, context: int) -> None:
        about = llama_cpp.Llama(str(file), vocab_only=True, verbose=False).metadata
        trained = about.get(f"{about['general.architecture']}.context_length")
        self.context = context_for(context, int(trained or 0))
        self._llama = llama_cpp.Llama(str(file), n_ctx=self.context, verbose=False, **_tuning())
        template = about.get("tokenizer.chat_template", CHATML_CHAT_TEMPLATE)
        ends = [self._llama.token_eos(), self._llama.token_bos()]
        eos, bos = (self._spell(token).decode() if token >= 0 else "" for token in ends)
        self._format: Any = Jinja2ChatFormatter(template, eos, bos)
        self._seeds = count(SEED)
        self.temperature = float(about.get("general.sampling.temp", TEMPERATURE))
        self.dialect = _dialect(template)

    def render(self, messages: list[Json], tools: list[Json] | None) -> str:
        return str(self._format(messages=messages, tools=tools).prompt)

    def tokenize(self, text: str) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=True))

    def read(self, tokens: list[int], check_stop: Callable[[], None]) -> int:
        llama, head = self._llama, tokens[:-1]
        cached = int(llama.longest_token_prefix(llama.input_ids[: llama.n_tokens].tolist(), head))
        memory = llama_cpp.llama_get_memory(llama.ctx)
        if not llama_cpp.llama_memory_seq_rm(memory, 0, cached, -1):
            llama_cpp.llama_memory_clear(memory, True)  # a recurrent layer cannot be wound back
            cached = 0
        llama.n_tokens = cached
        for start in range(cached, len(head), PREFILL_TOKENS):
            check_stop()
            llama.eval(head[start : start + PREFILL_TOKENS])
        return cached

    def write(self, tokens: list[int], temperature: float) -> Iterator[str]:
        vocabulary = llama_cpp.llama_model_get_vocab(self._llama.model)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._llama.set_seed(next(self._seeds))  # or a second try would repeat the first
        for token in self._llama.generate(
            tokens[-1:], top_k=TOP_K, top_p=TOP_P, min_p=0, temp=temperature, reset=False
        ):
            if llama_cpp.llama_vocab_is_eog(vocabulary, token):
                return
            yield decoder.decode(self._spell(token))

    def _spell(self, token: int) -> bytes:
        return bytes(self._llama.detokenize([token], special=True))


def _tuning() -> Json:
    if metal.failure():
        return {"n_gpu_layers": 0, "op_offload": False}
    if llama_cpp.llama_supports_gpu_offload():
        return {"n_gpu_layers": -1, "flash_attn": True}
    if re.search(b"F16C|NEON", llama_cpp.llama_print_system_info()):
        return {}
    # A build for any x86 converts half precision in software, which takes most of its time.
    return {"type_k": llama_cpp.GGML_TYPE_F32, "type_v": llama_cpp.GGML_TYPE_F32}


def _dialect(template: str) -> Dialect:
    """The two common ways of calling tools. Any other model is taught the first by prompt."""
    if "<tool_call>" not in template or "<arg_key>" in template:
        return Dialect()
    if "<function=" not in template:
        return Dialect(native=True)
    from mlx_lm.tool_parsers.qwen3_coder import parse_tool_call

    return Dialect(native=True, parse=parse_tool_call)
