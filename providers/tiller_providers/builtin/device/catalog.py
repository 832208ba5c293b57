"""The on-device models that Tiller offers, where a model's files are, and their download."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tiller.base.paths import data_folder
from tiller.system.downloads import Progress
from tiller.turn.provider import ProviderError
from tiller_providers.builtin.device.process import Downloaded, Process
from tiller_resources import FOLDER

USABLE_SHARE = 0.95  # Linux reports a little less memory than is fitted
_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
_ON_THE_HUB = re.compile(
    rf"(?P<repository>{_PART}/{_PART})(@(?P<commit>[0-9a-f]{{40}}))?"
    rf"(:(?P<file>({_PART}/)*{_PART}\.gguf))?",
    re.IGNORECASE,
)
FORMS = {
    "mlx": "Set `model` to OWNER/REPOSITORY, or to the full path of a model's folder.",
    "llama-cpp": "Set `model` to OWNER/REPOSITORY:FILE.gguf, or to the full path of a GGUF file.",
}


class DeviceModel(Struct):
    id: str
    name: str
    api: Literal["mlx", "llama-cpp"]
    repository: str
    bytes: int
    memory_gb: int
    context: int


def fitting(memory_bytes: int | None = None) -> list[DeviceModel]:
    """The models that fit in memory, by default this machine's. The best comes first."""
    import psutil

    listed = tomllib.loads((FOLDER / "device_models.toml").read_text("utf-8"))["models"]
    memory_gb = (memory_bytes or psutil.virtual_memory().total) / 2**30
    models = msgspec.convert(listed, list[DeviceModel])
    return [model for model in models if model.memory_gb * USABLE_SHARE <= memory_gb]


def recommend() -> DeviceModel | None:
    return next(iter(fitting()), None)


async def download(model: DeviceModel, on_progress: Progress) -> None:
    """Quick when already done. Raises ProviderError."""
    await fetch(locate(model.api, model.repository), on_progress)


def entry(model: DeviceModel) -> dict[str, Any]:
    """Its table in config.toml, to be saved as [models.ID]."""
    return {"api": model.api, "model": model.repository, "context": model.context, "tier": "cheap"}


class Location(Struct):
    folder: Path
    file: str = ""  # a GGUF file in the folder
    repository: str = ""  # empty for a model that the user keeps
    commit: str = ""  # empty for the latest at the time of the download

    @property
    def path(self) -> Path:
        """What the runtime loads."""
        return self.folder / self.file

    @property
    def complete_mark(self) -> Path:
        """Written once every file has been downloaded."""
        return self.folder / f"{self.file}.complete"

    @property
    def is_here(self) -> bool:
        return not self.repository or (self.complete_mark.exists() and self.path.exists())


def locate(api: str, model: str) -> Location:
    """Raises ProviderError, with the cause alone."""
    model, wants_file = model.strip(), api == "llama-cpp"
    if model.startswith(("/", "~")):
        path = Path(os.path.expanduser(model))
        if not os.path.isfile(path if wants_file else path / "config.json"):
            raise ProviderError(f"there is no {'file' if wants_file else 'MLX model'} at its path")
        return Location(path.parent, path.name) if wants_file else Location(path)
    found = _ON_THE_HUB.fullmatch(model)
    if not found or bool(found["file"]) != wants_file:
        raise ProviderError(f"its `model` names nothing that {api} can load")
    repository, commit = found["repository"], (found["commit"] or "").lower()
    name = repository.replace("/", "--") + (f"@{commit[:8]}" if commit else "")
    return Location(data_folder("models") / name, found["file"] or "", repository, commit)


async def fetch(location: Location, on_progress: Progress) -> None:
    """Quick when already done. A child does the work, so that a cancellation ends it at once.

    Raises ProviderError.
    """
    if location.is_here:
        return
    arguments = [str(location.folder), location.file, location.repository, location.commit]
    process = await Process.start("downloader", arguments, os.environ, location.repository)
    try:
        while isinstance(reply := await process.receive(), Downloaded):
            on_progress(reply.done_bytes, reply.total_bytes)
    finally:
        await process.close()
