"""`tiller selector train` and `eval`."""

import asyncio
import importlib
import importlib.util
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from tiller.errors import TillerError, UsageError
from tiller.model.enums import CheckState
from tiller.model.family import family_names
from tiller.model.selector import SelectorError
from tiller_app.cli.output import JsonFlag, say_json, say_table, tell
from tiller_app.cli.policy import open_policy, say_proposal
from tiller_app.cli.selector import prepared_selector
from tiller_selectors.labelled_rows import FAMILIES

TRAINING = "tiller_selectors.training"


def train(
    family: str, file: Path | None = None, *, out: Path | None = None, json: JsonFlag = False
) -> None:
    """Train a head, and propose it. The head in force stays until someone approves the new one.

    Args:
        family: The kind of decision, such as route or focus.
        file: JSON lines, gzipped or not. Without it, the head learns from your own receipts.
        out: Write the head's files to this folder, and propose nothing.
    """
    fit, policy = _function_for(family, TRAINING, "train", shared="linear"), open_policy()
    heads = policy.current().heads
    if file:
        _require(file)
    with tempfile.TemporaryDirectory(prefix="tiller-") as scratch:
        folder = out or Path(scratch)
        try:
            own = [] if file else policy.examples(family.lower())
            folder.mkdir(parents=True, exist_ok=True)
            figures = fit(file, folder) if file else _adapt(family, own, heads, folder)
        except OSError as error:
            raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from error
        except SelectorError as error:
            raise TillerError(str(error)) from error
        if out:
            tell(f"The new head is in {out}.")
            _print(figures, json=json)
            return
        measured = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        note = f"Trained on {'a file' if file else 'receipts'}: {measured}."
        proposal = policy.propose_heads(folder.iterdir(), note)
    _print(figures, json=json, proposal=proposal.id)
    if not json:
        say_proposal(proposal)


def evaluate(
    family: str,
    file: Path,
    *,
    predictions: Path | None = None,
    check: CheckState = "none",
    backend: str | None = None,
    selector: Literal["local", "hosted"] = "local",
    json: JsonFlag = False,
) -> None:
    """Score a selector on recorded rows, through the code that decides in a live task.

    Args:
        family: The kind of decision, such as route or focus.
        file: JSON lines, gzipped or not.
        predictions: Write one JSON line a decision to this file.
        check: For route: how each task's check stands before the turn.
        backend: A local backend other than the one in the settings.
        selector: With hosted, the rows go to the hosted service, which may charge for them.
    """
    play = _function_for(family, "tiller_app.evaluation", "evaluate", shared="labelled")
    _require(file)
    if family.lower() == "route":
        play = partial(play, check=check)
    elif check != "none":
        raise UsageError("--check goes only with the route family.")
    if backend and selector == "hosted":
        raise UsageError("--backend names a local backend. Drop it, or drop --selector hosted.")
    if predictions and predictions.exists() and predictions.samefile(file):
        raise UsageError(f"--predictions would overwrite {file}. Name another file.")

    async def score() -> dict[str, float]:
        async with prepared_selector(selector, backend) as prepared:
            figures: dict[str, float] = await play(file, prepared, predictions)
            return figures

    _print(asyncio.run(score()), json=json)


def _function_for(family: str, package: str, function: str, shared: str) -> Callable[..., Any]:
    """From the family's own module, or else from the one that serves all labelled rows."""
    modules = {name: f"{package}.{name.replace('-', '_')}" for name in family_names()}
    own = [name for name, module in modules.items() if importlib.util.find_spec(module)]
    if (name := family.lower()) in own:
        return partial(getattr(importlib.import_module(modules[name]), function))
    if name in FAMILIES:
        return partial(getattr(importlib.import_module(f"{package}.{shared}"), function), name)
    known = ", ".join(dict.fromkeys(own + FAMILIES))
    raise UsageError(f"This command knows no family {family!r}. Known: {known}.")


def _adapt(family: str, own: Sequence[object], heads: dict[str, str], out: Path) -> Any:
    return importlib.import_module(f"{TRAINING}.{family.lower()}").adapt(own, heads, out)


def _require(file: Path) -> None:
    if not file.exists():
        raise UsageError(f"There is no file {file}.")


def _print(figures: dict[str, float], *, json: bool, **more: str) -> None:
    rounded = {name: round(value, 4) for name, value in figures.items()}
    if json:
        say_json([rounded | more])
    else:
        say_table(["figure", "value"], rounded.items())
