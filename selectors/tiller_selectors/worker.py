"""The process in which a local backend runs, and the messages that it sends to the host."""

import sys
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from tiller.model.selector import Query, Reading, SelectorError
from tiller.system import metal
from tiller.system.channel import Channel
from tiller_selectors import weights
from tiller_selectors.backend import Backend, Model, ReadingModel, find_backend
from tiller_selectors.backends.encoder import EncoderModel
from tiller_selectors.readers.catalog import READERS
from tiller_selectors.scoring import shares_of


class Downloading(Struct, tag=True):
    done_bytes: int
    total_bytes: int


class Loading(Struct, tag=True):
    pass


class Ready(Struct, tag=True):
    advice: str


class Scored(Struct, tag=True):
    probabilities: dict[str, float]
    readings: dict[str, Reading] = {}


class Failed(Struct, tag=True):
    reason: str  # enters receipts
    detail: str = ""  # for the user alone: it may quote a library
    malformed: bool = False


Reply = Downloading | Loading | Ready | Scored | Failed


def main(backend_id: str) -> None:
    channel = Channel[Query | list[Query]](Query | list[Query])
    try:
        backend = READERS.get(backend_id) or find_backend(backend_id)
        model = _load(backend, channel.send)
    except Exception as error:
        channel.send(_failure(error, "could not be loaded"))
        return
    runtime = sys.modules.get("tiller_selectors.runtime")  # loaded only by a backend on MLX
    advice = metal.notice() if backend.weights else ""  # a plugin picks its own device
    channel.send(Ready(advice or (runtime.SPEED_ADVICE if runtime else "")))
    while (query := channel.receive()) is not None:
        channel.send(_answer(model, query))


def _load(backend: Backend, send: Callable[[Reply], None]) -> Model:
    assert backend.load
    folder = Path()
    if backend.weights:
        folder = weights.ensure(backend.weights, lambda *done: send(Downloading(*done)))
    send(Loading())
    return backend.load(folder)


def _answer(model: Model, query: Query | list[Query]) -> Reply:
    """Answer a query. A list announces the queries that follow, for reading ahead."""
    try:
        if isinstance(query, list):
            if isinstance(model, EncoderModel):
                model.read_ahead(query)
            return Scored({})
        if query.family == "reading" and isinstance(model, ReadingModel):
            readings = model.readings(query)
            return Scored(shares_of(readings), readings)
        given = model.probabilities(query)
    except Exception as error:
        return _failure(error, "failed")
    try:
        return Scored({str(id): float(share) for id, share in given.items()})
    except (AttributeError, TypeError, ValueError):
        return Failed("The local selector returned no probabilities.", malformed=True)


def _failure(error: Exception, what: str) -> Failed:
    if isinstance(error, SelectorError):
        return Failed(str(error))
    return Failed(f"The local selector {what} ({type(error).__name__}).", str(error)[:500])


if __name__ == "__main__":
    main(sys.argv[1])
