"""Web origins, and the SOCKS5 proxy (RFC 1928) that lets the browser reach only allowed ones.

Playwright's own routing misses redirects, sockets and prefetches. A proxy sees them all.
"""

import asyncio
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from tiller.base.loopback import is_loopback
from tiller.errors import UsageError

_PORTS = {"http": 80, "https": 443}

_NO_LOGIN = b"\x05\x00"
_CONNECT_TO_NAME = b"\x05\x01\x00\x03"  # Chrome sends even a numeric address as a name
_CONNECTED, _NOT_ALLOWED, _UNREACHABLE = (bytes([5, code, 0, 1]) + bytes(6) for code in (0, 2, 4))


class BadAddress(UsageError, ValueError):
    """Also a ValueError, so that a task's input validation reports it."""


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}"


def origin_of(url: str) -> Origin | None:
    """None unless it is a plain web address. As in a browser, a backslash ends the host."""
    try:
        parts = urlsplit(url.strip().replace("\\", "/"))
        if parts.scheme not in _PORTS or not parts.hostname or "@" in parts.netloc:
            return None
        host = parts.hostname.encode("idna").decode()
        return Origin(parts.scheme, host, parts.port or _PORTS[parts.scheme])
    except ValueError:
        return None


def allowed_origins(urls: Iterable[str]) -> set[Origin]:
    origins = set()
    for url in urls:
        if not (origin := origin_of(url)):
            raise BadAddress(
                f"{url[:200]!r} is no plain web address. Start it with https:// or http://, "
                "and leave out any user name."
            )
        origins.add(origin)
    return origins


class OriginProxy:
    def __init__(self, allowed: Iterable[Origin] = ()) -> None:
        self.allowed = set(allowed)
        self._server: asyncio.Server | None = None
        self._relays: set[asyncio.Task[None]] = set()

    def allows(self, url: str) -> bool:
        return origin_of(url) in self.allowed

    async def start(self) -> str:
        """Returns the proxy's address."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await self.block_all()

    async def block_all(self) -> None:
        """Refuse every origin, and close the open connections."""
        self.allowed.clear()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.add(relay := asyncio.create_task(self._relay(reader, writer)))
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(_NO_LOGIN)
            if await reader.readexactly(4) != _CONNECT_TO_NAME:
                return
            name = await reader.readexactly((await reader.readexactly(1))[0])
            place = name.decode("latin-1"), int.from_bytes(await reader.readexactly(2))
            if not (origin := next((o for o in self.allowed if (o.host, o.port) == place), None)):
                writer.write(_NOT_ALLOWED)
                return
            try:
                far_reader, far_writer = await _connect(origin)
            except OSError:
                writer.write(_UNREACHABLE)
                return
            writer.write(_CONNECTED)
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))


async def _connect(origin: Origin) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """HTTPS goes through the user's own proxy, if there is one. Raises OSError."""
    from urllib.request import getproxies, proxy_bypass  # these are slow to import

    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy

    proxies = getproxies()
    url = proxies.get("https") or proxies.get("all")
    if not url or origin.scheme != "https" or is_loopback(origin.host) or proxy_bypass(origin.host):
        return await asyncio.open_connection(origin.host, origin.port)
    url = url.replace("socks5h://", "socks5://") if "://" in url else f"http://{url}"
    try:
        tunnel = await Proxy.from_url(url, rdns=True).connect(origin.host, origin.port)
    except (ProxyError, ValueError) as error:
        raise ConnectionError from error
    return await asyncio.open_connection(sock=tunnel)


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
