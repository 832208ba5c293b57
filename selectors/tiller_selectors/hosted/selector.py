"""Jev through TypeSafe or OpenRouter, or any System One server on this machine."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from tiller.errors import NetworkError
from tiller.model.selector import (
    ABSTAIN,
    Answer,
    Malformed,
    NotReady,
    Query,
    SelectorError,
    Transient,
)
from tiller.settings import keys
from tiller.settings.managed import FORBIDDEN, managed_or_locked
from tiller.settings.schema import HostedSettings
from tiller_selectors.hosted.endpoint import SERVICES, destination, request_body

_IDENTIFIER = re.compile(r"[A-Za-z0-9~][A-Za-z0-9_.:/@+-]{0,95}")
_MAX_COUNT = 10**9

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

#: Decisions: A reply from a hosted selector, in bytes. The fallback runs.
MAX_REPLY_BYTES = 256_000
PING_SECONDS = 25  # servers commonly drop a connection after 30 to 60 idle seconds
WARM_SECONDS = 300  # after the last use


class Refused(SelectorError):
    """The server answered with an error that a retry will not fix."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Choice(Struct):
    type: Literal["choice"]
    choice: str
    probabilities: dict[str, float]


class _Reply(Struct):
    answers: dict[str, msgspec.Raw]
    model: Any = None
    id: Any = None
    usage: Any = None


def check_status(service: str, status: int, headers: Mapping[str, str]) -> None:
    if status == 200:
        return
    if status in {408, 429} or status >= 500:
        trouble = "is limiting requests" if status == 429 else "is failing"
        raise Transient(f"{service} {trouble} (HTTP {status}).", _retry_after(headers))
    if status in {401, 403}:
        cause = "did not accept the credentials"
    elif status == 402:
        cause = "wants payment"
    elif 300 <= status < 400:
        cause = "sent a redirect, which Tiller never follows"
    else:
        cause = "refused the request"
    raise Refused(f"{service} {cause} (HTTP {status}).", status)


def read_answer(body: bytes, headers: Mapping[str, str], question: str) -> Answer:
    try:
        reply = msgspec.json.decode(body, type=_Reply)
        picked = msgspec.json.decode(reply.answers[question], type=_Choice)
    except KeyError as error:
        raise Malformed("The reply did not answer the question.") from error
    except msgspec.ValidationError as error:
        raise Malformed("The reply lacked a choice, or numbers for its probabilities.") from error
    except (ValueError, RecursionError) as error:
        raise Malformed("The reply was not valid JSON.") from error
    if ABSTAIN not in picked.probabilities:
        raise Malformed("The reply lacked a probability for an option.")
    usage = reply.usage if isinstance(reply.usage, dict) else {}
    read, written = (_amount(usage.get(name)) for name in ("input_tokens", "output_tokens"))
    request_id = headers.get("x-typesafe-request-id") or reply.id or headers.get("x-request-id")
    return Answer(
        None if picked.choice == ABSTAIN else picked.choice,
        picked.probabilities,
        _identifier(reply.model) or "unknown",
        _amount(usage.get("cost")),
        _identifier(request_id),
        None if read is None else int(read),
        None if written is None else int(written),
    )


def _identifier(value: object) -> str | None:
    return value if isinstance(value, str) and _IDENTIFIER.fullmatch(value) else None


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in {int, float} and 0 <= value < _MAX_COUNT else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    readers: list[Callable[[], float]] = [
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    ]
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            if 0 <= (seconds := read()) < math.inf:
                return seconds
    return None


class HostedSelector:
    max_candidates = 254  # the API takes 255 options, and one of them abstains

    def __init__(self, settings: HostedSettings) -> None:
        """Raises SelectorError for wrong settings."""
        self.backend: str = settings.service
        self._settings = settings
        self._url = destination(settings)
        self._name = SERVICES[settings.service].name
        self._client: AsyncClient | None = None
        self._warming: asyncio.Task[None] | None = None
        self._last_used = 0.0
        self._calls: set[asyncio.Event] = set()  # each is set when its call ends

    async def prepare(self) -> None:
        """Starts to connect, and does not wait for it: a dead service must cost no time here."""
        await self._credentials()
        client = await self._open()
        self._last_used = time.monotonic()
        if not self._warming or self._warming.done():
            self._warming = asyncio.create_task(self._keep_warm(client))

    async def choose(self, query: Query) -> Answer:
        self._calls.add(ended := asyncio.Event())
        try:
            return await self._post(query)
        finally:
            self._calls.remove(ended)
            ended.set()

    async def close(self) -> None:
        """Waits for calls under way, since another task may be the one that changed the mode."""
        if warming := self._warming:
            warming.cancel()
            await asyncio.wait([warming])
        while self._calls:
            await next(iter(self._calls)).wait()
        client, self._client = self._client, None
        if client:
            await client.aclose()

    async def _post(self, query: Query) -> Answer:
        headers = {"Content-Type": "application/json", **await self._credentials()}
        body, client = request_body(self._settings, query), await self._open()
        self._last_used = time.monotonic()
        import httpx2

        from tiller.system.network import diagnose

        try:
            async with client.stream("POST", self._url, content=body, headers=headers) as response:
                if response.status_code == 400 and b"max_tokens_exceeded" in await _read(response):
                    # The service has not failed, so the circuit breaker must not count this.
                    raise NotReady(f"The question has more tokens than {self._name} takes.")
                check_status(self._name, response.status_code, response.headers)
                return read_answer(await _read(response), response.headers, query.family)
        except (httpx2.ConnectError, httpx2.ProxyError) as error:
            raise SelectorError(
                f"{self._name} could not be reached. {diagnose(error) or ''}".strip()
            ) from error
        except httpx2.TransportError as error:
            raise Transient(f"{self._name} broke off the connection.") from error

    async def _credentials(self) -> dict[str, str]:
        """Every call starts here, so the managed settings are enforced here."""
        if managed_or_locked().forbid_hosted:
            raise NotReady(f"Hosted mode is {FORBIDDEN}.")
        if (service := self._settings.service) == "loopback":
            return {}
        key = await keys.fetch(service)
        if not key or not keys.is_well_formed(key):
            raise NotReady(
                f"There is no usable key for {self._name}. "
                f"Save one with `tiller keys set {service}`, or set {keys.VARIABLES[service]}."
            )
        return {"Authorization": f"Bearer {key}"}

    async def _open(self) -> "AsyncClient":
        if not self._client:
            try:
                client = await asyncio.to_thread(_new_client, self._url)
            except NetworkError as error:
                raise NotReady(str(error)) from error
            self._client = self._client or client
        return self._client

    async def _keep_warm(self, client: "AsyncClient") -> None:
        import httpx2

        while time.monotonic() < self._last_used + WARM_SECONDS:
            if managed_or_locked().forbid_hosted:
                return
            with suppress(httpx2.HTTPError, OSError):
                async with asyncio.timeout(PING_SECONDS):
                    await client.head(self._url)
            await asyncio.sleep(PING_SECONDS)


def _new_client(url: str) -> "AsyncClient":
    import httpx2

    from tiller.system.network import client_options

    return httpx2.AsyncClient(
        **client_options(url),
        follow_redirects=False,
        timeout=None,  # the host sets one deadline for the whole decision
        limits=httpx2.Limits(keepalive_expiry=PING_SECONDS * 2),
        # Uncompressed, so that the limit on a reply's size is a limit on memory.
        headers={"User-Agent": "Tiller", "Accept-Encoding": "identity"},
    )


async def _read(response: "Response") -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise Malformed(f"The reply was larger than {MAX_REPLY_BYTES:,} bytes.")
    return bytes(body)
