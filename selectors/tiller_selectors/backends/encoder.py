"""The default: all-MiniLM-L6-v2, with a trained head for each family that has one."""

from pathlib import Path
from typing import Any

from tiller.errors import StoreError
from tiller.model.selector import Query, SelectorError
from tiller.store.heads import head_file
from tiller_selectors.backend import Backend, Model
from tiller_selectors.heads.task_step import TaskStep
from tiller_selectors.weights import File, Weights

WEIGHTS = Weights(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    (
        File(
            "tokenizer.json",
            466_247,
            "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        ),
        File(
            "model.safetensors",
            90_868_376,
            "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        ),
    ),
)


class EncoderModel:
    def __init__(self, folder: Path) -> None:
        from tiller_selectors.minilm import Encoder, OpenMenu

        self._encoder = Encoder(folder)
        self._open_menu = OpenMenu(self._encoder)
        self._heads: dict[tuple[str, str | None], Model] = {}  # by family and hash

    def probabilities(self, query: Query) -> dict[str, float]:
        """A head returns nothing for a query that lacks what it was trained on."""
        shares = self._head(query.family, query.head).probabilities(query)
        return shares or self._open_menu.probabilities(query)

    def read_ahead(self, queries: list[Query]) -> None:
        """The route head embeds the task, and many tasks share a pass at half the cost."""
        from tiller_selectors.heads.difficulty import LAYERS, MAX_TOKENS, excerpt

        tasks = (query.state.get("task") for query in queries if query.family == "route")
        texts = [excerpt(task) for task in tasks if isinstance(task, str)]
        self._encoder.read_ahead(texts, LAYERS, MAX_TOKENS)

    def _head(self, family: str, digest: str | None) -> Model:
        if family == "task-step":
            return TaskStep(self._open_menu)
        if (family, digest) not in self._heads:
            if not (head := _trained_head(family)):
                return self._open_menu
            try:
                folder = head_file(head.file, digest).parent
            except StoreError as error:
                raise SelectorError(str(error)) from error
            self._heads[family, digest] = head(folder, self._encoder)
        return self._heads[family, digest]


def _trained_head(family: str) -> Any:
    """The class of the family's head, or None. Each is imported when first asked, for speed."""
    if family == "focus":
        from tiller_selectors.heads import focus

        return focus.Head
    if family == "difficulty":
        from tiller_selectors.heads import difficulty

        return difficulty.Head
    if family in ("route", "model-routing"):  # a provider's models are weighed as routes are
        from tiller_selectors.heads import route

        return route.Head
    from tiller_selectors.heads.families import HEADS

    return HEADS.get(family)


BACKEND = Backend(id="encoder", name="all-MiniLM-L6-v2", load=EncoderModel, weights=WEIGHTS)
