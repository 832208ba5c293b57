"""The child that fetches a model from the Hugging Face hub: its data, and none of its code."""

import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import msgspec
from huggingface_hub import get_token

from tiller.base.files import locked, write_atomically
from tiller.errors import NetworkError
from tiller.system.channel import Channel
from tiller.system.downloads import File, Snapshot, WrongContent, download
from tiller.system.hub import HubError, Repository
from tiller_providers.builtin.device.catalog import Location
from tiller_providers.builtin.device.process import Downloaded, Failed, Ready, Reply

MLX_FILES = r"(model[^/]*\.safetensors|[^./][^/]*\.(json|jinja|model|tiktoken)|merges\.txt)"
REPORT_SECONDS = 0.2


def main(folder: str, *rest: str) -> None:
    location, send = Location(Path(folder), *rest), Channel[None]().send
    try:
        _download(location, send)
        send(Ready())
    except (NetworkError, OSError) as error:
        if isinstance(error, WrongContent) or _status(error) == HTTPStatus.NOT_FOUND:
            _pin_file(location).unlink(missing_ok=True)  # the commit may be gone from the hub
        send(Failed(f"cannot be downloaded: {_explain(error)}"))


def _download(location: Location, send: Callable[[Reply], None]) -> None:
    location.complete_mark.parent.mkdir(parents=True, exist_ok=True)
    token = get_token()
    with locked(location.folder / ".pin.lock"):
        snapshot = _pinned(location, token)
    furthest, reported_at = 0, 0.0

    def report(done: int, total: int) -> None:
        nonlocal furthest, reported_at
        furthest = max(furthest, min(done, total))
        if time.monotonic() - reported_at > REPORT_SECONDS:
            reported_at = time.monotonic()
            send(Downloaded(furthest, total))

    while True:  # a long download outlasts a dropped connection, as long as each try gets further
        before = furthest
        try:
            download(snapshot, location.folder, report, token)
            break
        except NetworkError as error:
            if isinstance(error, WrongContent) or furthest == before:
                raise
    location.complete_mark.touch()
    send(Downloaded(snapshot.size, snapshot.size))


def _pinned(location: Location, token: str | None) -> Snapshot:
    """The commit and hashes are asked for once, so a download never mixes two revisions."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(_pin_file(location).read_bytes(), type=Snapshot)
    repository = Repository(location.repository, token)
    commit, names = repository.listing(location.commit or None)
    # A large GGUF model comes in numbered parts.
    parts = r"-\d{5}-of-".join(map(re.escape, re.split(r"-\d{5}-of-", location.file)))
    names = [name for name in names if re.fullmatch(parts or MLX_FILES, name)]
    if not any(name == location.file or name.endswith(".safetensors") for name in names):
        raise NetworkError(f"it has no {location.file or 'safetensors weights'}", "Check `model`")
    files = tuple(File(name, *repository.describe(commit, name)) for name in names)
    _remove_leftovers(location, names)
    snapshot = Snapshot(location.repository, commit, files)
    write_atomically(_pin_file(location), msgspec.json.encode(snapshot))
    return snapshot


def _remove_leftovers(location: Location, names: list[str]) -> None:
    """Drafts of Tiller 0.2, and weights of another revision, which mlx-lm would load too."""
    for draft in location.folder.glob(".cache/**/*.incomplete"):
        draft.unlink()
    if not location.file:
        for weights in location.folder.glob("model*.safetensors*"):
            if weights.name.removesuffix(".part") not in names:
                weights.unlink()


def _pin_file(location: Location) -> Path:
    return location.folder / f"{location.file}.pinned"


def _status(error: Exception) -> int | None:
    return error.status if isinstance(error, HubError) else None


def _explain(error: NetworkError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error.strerror}. Check the data folder and its disk."
    if _status(error) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
        return f"{error.cause}. Check `model`; a gated one needs HF_TOKEN."
    return f"{error.cause}. {error.cure}, then try again."


if __name__ == "__main__":
    main(*sys.argv[1:])
