"""Starts an on-device model, shares it among tasks, and stops it after the last of them."""

import asyncio
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tiller.base import redaction
from tiller.base.formatting import size_in_words
from tiller.settings.schema import ModelSettings
from tiller.turn.provider import ProviderError
from tiller_providers.builtin.device.catalog import FORMS, fetch, locate
from tiller_providers.builtin.device.process import Process, Ready

if TYPE_CHECKING:
    from tiller_providers.builtin.device.model import DeviceChat

_LIBRARIES = {
    "mlx": ("mlx_lm", "Install Tiller again."),
    "llama-cpp": ("llama_cpp", "Install Tiller with its extra: tiller-harness[llama-cpp]."),
}


class _Shared:
    def __init__(self) -> None:
        self.users = 0
        self.loading = asyncio.Lock()
        self.model: DeviceChat | None = None


_Key = tuple[str, str, int | None, asyncio.AbstractEventLoop]
_shared: dict[_Key, _Shared] = {}


class Runtime:
    """One task's reference to a loaded model. Closing the last one ends the model's process."""

    def __init__(self, key: _Key, model: "DeviceChat") -> None:
        self.model = model
        self.context = model.context
        self._key: _Key | None = key

    @property
    def alive(self) -> bool:
        return self._key is not None and self.model.process.alive

    async def close(self) -> None:
        key, self._key = self._key, None
        if key:
            await _release(key)


def problem(entry: ModelSettings) -> tuple[str, str] | None:
    """Why it cannot start, and the cure. A model that is not downloaded yet can start."""
    library, cure = _LIBRARIES[entry.api]
    if not find_spec(library):
        return f"{library} is not installed", cure
    try:
        locate(entry.api, entry.model)
    except ProviderError as error:
        return str(error), FORMS[entry.api]
    return None


async def start(entry: ModelSettings, on_progress: Callable[[str], None]) -> Runtime:
    """Raises ProviderError."""
    if found := problem(entry):
        raise ProviderError(f"{entry.model} cannot run: {found[0]}. {found[1]}")
    key = (entry.api, entry.model, entry.context, asyncio.get_running_loop())
    shared = _shared.setdefault(key, _Shared())
    shared.users += 1
    try:
        async with shared.loading:
            if shared.model and not shared.model.process.alive:
                await shared.model.process.close()
                shared.model = None
            shared.model = shared.model or await _load(entry, on_progress)
            return Runtime(key, shared.model)
    except BaseException:
        await _release(key)
        raise


async def _release(key: _Key) -> None:
    shared = _shared[key]
    shared.users -= 1
    if not shared.users:
        del _shared[key]
        if shared.model:
            await shared.model.process.close()


async def _load(entry: ModelSettings, on_progress: Callable[[str], None]) -> "DeviceChat":
    location = locate(entry.api, entry.model)
    name, tenths_shown = location.file or location.repository or location.folder.name, -1

    def report(done: int, total: int) -> None:
        nonlocal tenths_shown
        if (tenths := done * 10 // max(1, total)) > tenths_shown:
            tenths_shown = tenths
            on_progress(f"Downloading {name} ({size_in_words(total)}), once: {tenths * 10}%.")

    await fetch(location, report)
    on_progress(f"Loading {name}.")
    arguments = [entry.api, str(location.path), str(entry.context or 0)]
    process = await Process.start("worker", arguments, _environment(entry), name)
    try:
        from tiller_providers.builtin.device.model import DeviceChat

        ready = await process.receive()
        assert isinstance(ready, Ready)
        if ready.notice:
            on_progress(f"Loaded {name}. {ready.notice}")
        return DeviceChat(process, name, entry.api, ready.context)
    except BaseException:
        await process.close()
        raise


def _environment(entry: ModelSettings) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not redaction.is_secret_name(name)}
    if entry.api == "mlx" and sys.platform == "linux":
        kept["LD_PRELOAD"] = "libopenblas.so.0"  # MLX's own BLAS there is twenty times slower
    return kept | {"HF_HUB_OFFLINE": "1"}
