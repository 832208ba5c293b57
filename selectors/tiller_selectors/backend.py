"""What a local backend is, and which ones there are: those shipped, and the user's plugins."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from msgspec import Struct

from tiller.model.selector import Query, Reading
from tiller_selectors.weights import Weights

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "tiller.selectors"


class Model(Protocol):
    """Lives in the worker process, and answers one query at a time."""

    def probabilities(self, query: Query) -> dict[str, float]:
        """The probability of each candidate id. The id `none` stands for abstaining."""


@runtime_checkable
class ReadingModel(Protocol):
    """A model that also says what it found in each candidate."""

    def readings(self, query: Query) -> dict[str, Reading]: ...


class Backend(Struct, kw_only=True):
    id: str
    name: str
    # Loads the model from its folder, and does the slow imports. None for an unknown id.
    load: Callable[[Path], Model] | None
    weights: Weights | None = None
    max_candidates: int = 255
    needs: tuple[str, str] | None = None  # a module, and the extra that installs it

    @property
    def problem(self) -> str | None:
        if self.load is None:
            known = ", ".join(backend.id for backend in all_backends())
            return f"There is no such backend. Set `backend` in [selector] to one of: {known}."
        if self.needs and not importlib.util.find_spec(self.needs[0]):
            return f"It needs an extra. Install Tiller as `tiller-harness[{self.needs[1]}]`."
        return None


def all_backends() -> list[Backend]:
    shipped = [_shipped(module) for module in _modules().values()]
    return shipped + [plugin for plugin in plugin_backends() if plugin.id not in _modules()]


def find_backend(id: str) -> Backend:
    if module := _modules().get(id.lower()):
        return _shipped(module)
    plugins = {backend.id.lower(): backend for backend in all_backends()}
    return plugins.get(id.lower(), Backend(id=id, name=id, load=None))


def _modules() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("backends").glob("[a-z]*.py"))
    return {file.stem.replace("_", "-"): file.stem for file in files}


def _shipped(module: str) -> Backend:
    backend: Backend = importlib.import_module(f"tiller_selectors.backends.{module}").BACKEND
    return backend


def plugin_backends() -> list[Backend]:
    """The user's own classifiers. Their code is imported only in the worker, once chosen."""
    from importlib.metadata import entry_points  # slow to import

    return [
        Backend(id=entry.name, name=_name(entry), load=partial(_load, entry))
        for entry in entry_points(group=GROUP)
    ]


def _name(entry: "EntryPoint") -> str:
    return f"{entry.name} ({entry.dist.name} {entry.dist.version})" if entry.dist else entry.name


def _load(entry: "EntryPoint", _folder: Path) -> Model:
    model: Model = entry.load()()
    return model
