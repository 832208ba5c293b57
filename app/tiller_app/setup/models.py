"""Models for the built-in agent: those on offer, and saving one together with its key."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.settings import keys
from tiller.settings.schema import ModelSettings
from tiller_providers.builtin.device import catalog, servers
from tiller_providers.builtin.models.endpoint import DEVICE_APIS, OFFICIAL_URLS, Endpoint


class Offers(Struct):
    """Models that have no entry yet."""

    device: catalog.DeviceModel | None
    served: list[servers.FoundModel]
    keyed: list[str]  # the vendors whose key is at hand


class ModelService:
    def __init__(self, host: Host) -> None:
        self._routes, self._settings = host.routes, host.settings

    async def offers(self) -> Offers:
        models = self._settings.last_good.models
        device, served, found = await asyncio.gather(
            asyncio.to_thread(catalog.recommend),
            servers.find_servers(),
            asyncio.gather(*map(keys.fetch, OFFICIAL_URLS)),
        )
        keyed = [api for api, key in zip(OFFICIAL_URLS, found, strict=True) if key]
        taken = {(entry.base_url, entry.model) for entry in models.values()}
        return Offers(
            device if device and device.id not in models else None,
            [found for found in served if (found.base_url, found.model) not in taken],
            [
                api
                for api in keyed
                if not any(e.api == api and not e.base_url for e in models.values())
            ],
        )

    async def available(self) -> tuple[list[catalog.DeviceModel], list[servers.FoundModel]]:
        """The models that fit this machine's memory, and those of servers that run on it."""
        return list(catalog.fitting()), await servers.find_servers()

    async def download(
        self, model: catalog.DeviceModel, on_progress: Callable[[int, int], None]
    ) -> None:
        """It becomes a route only once all of it is there."""
        await catalog.download(model, on_progress)
        await self.save("", msgspec.convert(catalog.entry(model), ModelSettings), stem=model.id)

    async def adopt(self, found: servers.FoundModel) -> None:
        await self.save("", msgspec.convert(found.entry(), ModelSettings), stem=found.id)

    async def save(
        self,
        name: str,
        entry: ModelSettings,
        key: str = "",
        *,
        allowed: bool = True,
        is_new: bool = True,
        stem: str = "",
    ) -> None:
        """With no `name`, a free one is made from `stem` or from the model's."""
        models = self._settings.current.models
        if not entry.model.strip():
            raise UsageError("Name the model, as its service spells it.")
        name = name or _free_name(stem or entry.model, list(models))
        if is_new:
            self._routes.check_new_model(name)
        if entry.api not in DEVICE_APIS:
            endpoint = Endpoint(name, entry)
            if endpoint.problem("any"):
                raise UsageError("The address must be a URL, such as http://127.0.0.1:8080/v1.")
            if key.strip():
                await asyncio.to_thread(keys.save, endpoint.keychain_name, key)
            elif name in models and _url(name, models[name]) != endpoint.url:
                await _forget_own_key(name, models[name])  # it was meant for the earlier address
        self._routes.save_model(name, entry, allowed=allowed)

    async def remove(self, name: str) -> None:
        entry = self._settings.current.models.get(name)
        self._routes.remove_model(name)
        if entry:
            await _forget_own_key(name, entry)

    async def add_offered(self, id: str | None, on_progress: Callable[[int, int], None]) -> str:
        """Make an offered model a route under its own id, by default the best that fits.

        A model that has its entry already is only downloaded again.
        """
        id = id and id.lower()
        if model := next((m for m in catalog.fitting() if id in (None, m.id)), None):
            id, entry = model.id, catalog.entry(model)
        elif served := next((m for m in await servers.find_servers() if m.id == id), None):
            id, entry = served.id, served.entry()
        else:
            raise UsageError(
                "No such model is on offer for this machine. See `tiller models offer`."
            )
        present = self._settings.current.models.get(id)
        if present and present.model != entry["model"]:
            path = self._settings.path
            raise UsageError(f"[models.{id}] is another model. Rename it in {path} first.")
        if model:
            await catalog.download(model, on_progress)
        if not present:
            self._settings.update({("models", id): entry})
        return id

    async def keychain_problem(self) -> str | None:
        return await asyncio.to_thread(keys.keychain_problem)


async def _forget_own_key(name: str, entry: ModelSettings) -> None:
    """A vendor's key stays, since other models and the selector share it."""
    if _url(name, entry) and (own := Endpoint(name, entry).keychain_name) not in keys.VARIABLES:
        with suppress(TillerError):
            await asyncio.to_thread(keys.forget, own)


def _url(name: str, entry: ModelSettings) -> str | None:
    return None if entry.api in DEVICE_APIS else Endpoint(name, entry).url


def _free_name(model: str, taken: list[str]) -> str:
    last = model.rstrip("/").rpartition("/")[2].lower()
    name = stem = re.sub(r"[^a-z0-9_.]+", "-", last).strip("-_.")[:56] or "model"
    number = 1
    while name in map(str.lower, taken):
        number += 1
        name = f"{stem}-{number}"
    return name
