"""The on-device models that Tiller offers."""

import tomllib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tiller.system.downloads import Progress
from tiller_providers.builtin.device.download import fetch, locate
from tiller_resources import FOLDER

USABLE_SHARE = 0.95  # Linux reports a little less memory than is fitted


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
