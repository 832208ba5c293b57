"""The interface that the worker uses for both mlx-lm and llama.cpp."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

DEFAULT_CONTEXT = 32_768  # a model's own limit may need more memory than its weights do
PREFILL_TOKENS = 512  # read at a time; a stop is noticed between two batches
TEMPERATURE = 0.6  # where a model names none; greedy decoding makes reasoning models loop
TOP_K, TOP_P = 20, 0.95
SEED = 1  # so that a run can be repeated

Json = dict[str, Any]


class Stopped(Exception):
    """Nobody waits for this reply any more."""


@dataclass(frozen=True)
class Dialect:
    """How a model writes thoughts and tool calls. The default is what Tiller teaches by prompt."""

    native: bool = False  # whether its chat template presents the tools
    call: tuple[str, str] = ("<tool_call>", "</tool_call>")
    thought: tuple[str, str] = ("<think>", "</think>")
    parse: Callable[[str, list[Json]], Any] = lambda text, _tools: json.loads(text, strict=False)


class Engine(Protocol):
    context: int
    dialect: Dialect
    temperature: float

    def render(self, messages: list[Json], tools: list[Json] | None) -> str:
        """The prompt, by the model's own chat template."""

    def tokenize(self, text: str) -> list[int]: ...

    def read(self, tokens: list[int], check_stop: Callable[[], None]) -> int:
        """Take in most of a prompt, and say how many of its tokens were still in the cache."""

    def write(self, tokens: list[int], temperature: float) -> Iterator[str]:
        """The text of each token that follows the prompt which was just read."""


def context_for(wanted: int, trained: int | None) -> int:
    return min(wanted or DEFAULT_CONTEXT, trained or wanted or DEFAULT_CONTEXT)
