"""The HTTP client for a model's server. It decides which headers and which key are sent."""

from typing import Any

import httpx2
import msgspec

from tiller.processes.network import client_options
from tiller_providers.builtin.models.endpoint import Endpoint

TIMEOUT = httpx2.Timeout(300, connect=10)  # 300 s is the longest silence, not the longest reply

# The vendors' clients add headers from the environment, which may be meant for another server.
_HEADERS = {"accept", "accept-encoding", "anthropic-beta", "anthropic-version", "connection",
            "content-type", "user-agent"}  # fmt: skip
_GROWING_FIELDS = ("messages", "input")
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Transport(httpx2.AsyncClient):
    def __init__(self, endpoint: Endpoint, key: str | None) -> None:
        super().__init__(timeout=TIMEOUT, **client_options(endpoint.url))
        self._credentials: dict[str, str] = {}
        if key and endpoint.entry.api == "anthropic":
            self._credentials["x-api-key"] = key
        elif key:
            self._credentials["authorization"] = f"Bearer {key}"

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name in _HEADERS}
        request = httpx2.Request(
            request.method,
            request.url,
            headers=headers | self._credentials,
            content=_history_last(await request.aread()),
            extensions=request.extensions,
        )
        options["follow_redirects"] = False
        return await super().send(request, **options)


def _history_last(body: bytes) -> bytes:
    """So that each request starts with the bytes of the one before."""
    fields = _decode_fields(body)
    names = sorted(fields, key=lambda name: name in _GROWING_FIELDS)
    return msgspec.json.encode({name: fields[name] for name in names})
