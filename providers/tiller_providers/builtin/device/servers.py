"""Finds the models of an Ollama or LM Studio that is running, and Ollama's context."""

import asyncio
import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

DEFAULTS = {"Ollama": "http://127.0.0.1:11434", "LM Studio": "http://127.0.0.1:1234"}
VARIABLE = "TILLER_LOCAL_SERVERS"  # NAME=URL,… in place of the defaults; empty asks none
DEADLINE_SECONDS = 1.5
LOADING_SECONDS = 300
MAX_REPLY_BYTES = 1_000_000

T = TypeVar("T")


class FoundModel(Struct):
    server: str
    model: str
    base_url: str

    @property
    def id(self) -> str:
        """A name for [models.ID]."""
        words = re.findall(r"[a-z0-9][a-z0-9.]*", f"{self.server} {self.model}".lower())
        return "-".join(words)[:64]

    def entry(self) -> dict[str, Any]:
        return {"api": "openai", "base_url": self.base_url, "model": self.model, "tier": "cheap"}


class _Listed(Struct):
    id: str


class _Listing(Struct):
    data: list[_Listed]


class _Loaded(Struct):
    name: str
    context_length: int | None = None


class _Running(Struct):
    models: list[_Loaded]


async def find_servers(addresses: Mapping[str, str] | None = None) -> list[FoundModel]:
    """`addresses` maps a server's name to its root. One that does not answer offers nothing."""
    if addresses is None and VARIABLE in os.environ:
        pairs = [pair.partition("=") for pair in os.environ[VARIABLE].split(",")]
        addresses = {name.strip(): url.strip() for name, _, url in pairs if url}
    servers = DEFAULTS if addresses is None else addresses
    found = await asyncio.gather(*(_models_of(name, root) for name, root in servers.items()))
    return [model for models in found for model in models]


async def ollama_context(base_url: str, model: str) -> int | None:
    """The tokens that Ollama gives a model, which it knows only once it has loaded that.

    0 where the server is another, or does not say. None where it did not answer.
    """
    root, names = base_url.removesuffix("/v1"), (model.casefold(), f"{model}:latest".casefold())
    for has_loaded in (False, True):
        if (body := await _request(f"{root}/api/ps")) is None:
            return None
        if (running := _decoded(body, _Running)) is None:
            break
        for each in running.models:
            if each.name.casefold() in names:
                return each.context_length or 0
        if has_loaded:
            return None
        await _request(f"{root}/api/generate", {"model": model}, LOADING_SECONDS)  # with no prompt
    return 0


async def _models_of(server: str, root: str) -> list[FoundModel]:
    base_url = root.rstrip("/").removesuffix("/v1") + "/v1"
    listing = _decoded(await _request(f"{base_url}/models"), _Listing)
    listed = listing.data if listing else []
    names = [model.id for model in listed if model.id.strip() and "embed" not in model.id.lower()]
    return [FoundModel(server, name, base_url) for name in names]


async def _request(
    url: str, post: object = None, seconds: float = DEADLINE_SECONDS
) -> bytes | None:
    import httpx2

    body, headers = b"", {"Accept-Encoding": "identity"}
    try:
        async with (
            httpx2.AsyncClient(trust_env=False, headers=headers, timeout=None) as client,
            asyncio.timeout(seconds),
            client.stream("POST" if post else "GET", url, json=post) as response,
        ):
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > MAX_REPLY_BYTES:
                    return None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError):
        return None
    return body


def _decoded(body: bytes | None, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body or b"", type=kind)
    except (ValueError, RecursionError):
        return None
