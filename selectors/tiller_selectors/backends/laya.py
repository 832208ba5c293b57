"""Laya, a 421M-parameter model for typed decisions, through laya-mlx."""

from pathlib import Path
from typing import Any

from tiller.model.selector import Query
from tiller_selectors.backend import Backend
from tiller_selectors.prompts import fitted
from tiller_selectors.weights import File, Weights

# laya-mlx names this revision as reviewed but publishes no hashes, so the hub's own are used.
WEIGHTS = Weights(
    "convaiinnovations/laya-typed-decisions",
    "1a793eb568e6718f15941d08f85432581df534e3",
    (
        File("rl_agent_config.json", 1_000, None),
        File("encoder/config.json", 2_000, None),
        File("tokenizer/tokenizer_config.json", 1_000, None),
        File("tokenizer/tokenizer.json", 3_600_000, None),
        File("model.safetensors", 842_600_000, None),
    ),
)
#: Decisions: Candidates that the Laya backend sees. The receipt lists the rest as excluded.
MAX_CANDIDATES = 10  # its calibration for longer menus is known to be wrong
INSTRUCTION_TOKENS = 96
SUMMARY_TOKENS = 44  # Laya cuts an option at 48, its id included
OPTION_TOKENS = 49  # with its marker
FRAME_TOKENS = 20  # separators, and the words that Laya puts before a question


class LayaModel:
    def __init__(self, folder: Path) -> None:
        from tiller_selectors.runtime import PRECISION  # isort: split
        from laya_mlx import Agent

        self._agent = Agent(folder, dtype=PRECISION)

    def probabilities(self, query: Query) -> dict[str, float]:
        return dict(self.predict(query)["answers"]["pick"]["probabilities"])

    def predict(self, query: Query) -> dict[str, Any]:
        """Laya silently drops the end of what does not fit, so all is fitted first."""
        instructions = fitted(query.instructions, self._encode, INSTRUCTION_TOKENS)
        options = {c.id: fitted(c.summary, self._encode, SUMMARY_TOKENS) for c in query.candidates}
        head = len(self._encode(instructions)) + OPTION_TOKENS * len(options) + FRAME_TOKENS
        room = self._agent.config.get("max_len", 512) - head - FRAME_TOKENS
        question = {"type": "choice", "instructions": instructions, "criteria": options}
        state = fitted(query.state, self._encode, room)
        return dict(self._agent.predict(state, {"pick": question}, head_max_len=head))

    def _encode(self, text: str) -> list[int]:
        return list(self._agent.tok(text)["input_ids"])


BACKEND = Backend(
    id="laya",
    name="Laya (typed decisions)",
    load=LayaModel,
    weights=WEIGHTS,
    max_candidates=MAX_CANDIDATES,
    needs=("laya_mlx", "laya"),
)
