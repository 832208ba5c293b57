"""The route head's two files: priors from rows of outcomes, the kind of turn from rows of steps."""

from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from tiller.files import write_atomically
from tiller.policy.examples import Example
from tiller.routes.evidence import PRIORS_FILE
from tiller.store.heads import head_file
from tiller_selectors.heads.route import FILE
from tiller_selectors.route_rows import RouteRow
from tiller_selectors.rows import read_rows
from tiller_selectors.training._priors import fit_priors
from tiller_selectors.training._turn_kind import Turn, adapt_turn_kind, fit_turn_kind


class _AnyRow(Struct):
    steps: Raw = Raw()


def train(file: Path, out: Path) -> dict[str, float]:
    with closing(read_rows(file, _AnyRow)) as rows:
        holds_turns = bool(next(rows).steps)
    if holds_turns:
        weights, figures = fit_turn_kind(list(read_rows(file, Turn)))
        _save(out / FILE, weights)
        return figures
    tasks = list(read_rows(file, RouteRow))
    priors = fit_priors(tasks)
    _save(out / PRIORS_FILE, priors)
    return {"tasks": len(tasks), "models": len(priors.models)}


def adapt(examples: list[Example], heads: dict[str, str], out: Path) -> dict[str, float]:
    """Only the kind of turn: the user's record of each route is the head's input already."""
    start = msgspec.json.decode(head_file(FILE, heads[FILE]).read_bytes(), type=list[float])
    weights, figures = adapt_turn_kind(examples, start)
    _save(out / FILE, weights)
    return figures


def _save(path: Path, content: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")
