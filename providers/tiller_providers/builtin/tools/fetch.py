"""Fetching a web page as text."""

import asyncio
import ipaddress
import socket
from contextlib import suppress
from typing import Annotated
from urllib.request import getproxies, proxy_bypass

import httpx2
from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field

from tiller import __version__
from tiller.base.ids import new_id
from tiller.model.events import ToolCall
from tiller.permissions.rules import DomainRule, rules_of
from tiller.system.network import client_options, diagnose
from tiller.turn.provider import Answered
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.tool import Done, Tool, ToolError, Workbench

#: Built-in: A fetched page, in bytes. The rest is not read.
MAX_PAGE = 3_000_000
#: Built-in: Redirects of one fetch. The fetch fails.
MAX_REDIRECTS = 5
#: Built-in: Seconds for one request of a fetch. The fetch fails.
MAX_FETCH_SECONDS = 30

_HEADERS = {
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
    "User-Agent": f"Tiller/{__version__}",
}
_NOT_CONTENT = ["script", "style", "noscript", "template", "svg", "nav"]


class _Answer(Struct):
    response: httpx2.Response
    body: bytes


class LastPage:
    """Kept so that reading on in a page needs no second request."""

    url = text = ""

    async def close(self) -> None:
        pass


class Fetch(Tool):
    """Get a web page or a text file by its URL, as Markdown. Its scripts do not run."""

    name = "fetch"
    group = "read"

    url: Annotated[str, Field(max_length=4096)]
    offset: Annotated[int, Field(ge=0, description="Characters to pass over")] = 0
    _is_kept: bool = False

    def subject(self) -> str:
        return self.url

    def outgoing(self) -> list[str]:
        return [self.url]

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        self._is_kept = self.offset > 0 and bench.held(LastPage).url == self.url
        if self._is_kept:
            return replace(call, kind="think", title=f"Read on in {self.url[:200]}")
        return _described(call, _checked(self.url))

    async def permit(self, call: ToolCall, bench: Workbench) -> Answered:
        if self._is_kept:
            return await super().permit(call, bench)
        return await _permit(call, _checked(self.url), bench)

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        page = bench.held(LastPage)
        if not self._is_kept:
            url, answer = await _follow(call, _checked(self.url), bench)
            text = masked(await asyncio.to_thread(_as_text, url, answer), url.path)
            if not answer.response.is_success:
                return Done(f"HTTP {answer.response.status_code} from {url}\n{text[:1000]}", False)
            page.url, page.text = self.url, text
        end = self.offset + bench.text_limit
        more = f"\n[Go on with offset {end}.]" if end < len(page.text) else ""
        return Done((page.text[self.offset : end] + more) or "There is no more text in it.")


def _checked(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = base.join(text) if base else httpx2.URL(text.strip())
        is_valid = url.host and "%" not in _host(url) and (url.port or 0) < 1 << 16
        if url.scheme in ("http", "https") and is_valid and not url.userinfo:
            return url.copy_with(fragment=None)
    raise ToolError(f"{text[:200]!r} is no http or https address, or holds a user name.")


def _host(url: httpx2.URL) -> str:
    return url.raw_host.decode()


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _described(call: ToolCall, url: httpx2.URL) -> ToolCall:
    """The rules read the host from this, so it is spelled as it will be requested."""
    return replace(call, kind="fetch", title=f"Fetch {_origin(url)}", input=str(url))


def is_private(host: str) -> bool:
    """Whether it spells out this machine, or an address that is not on the internet."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return not (getattr(address, "ipv4_mapped", None) or address).is_global


async def _permit(call: ToolCall, url: httpx2.URL, bench: Workbench) -> Answered:
    """No access level and no wildcard covers a private address. A rule that spells it does."""
    rules = rules_of(DomainRule, bench.host.settings.permissions.allow, "allow")
    is_named = _host(url) in [rule.pattern for rule in rules]
    return await bench.host.permit(call, ask=is_private(_host(url)) and not is_named)


async def _follow(call: ToolCall, url: httpx2.URL, bench: Workbench) -> tuple[httpx2.URL, _Answer]:
    """A redirect to another origin needs a permission of its own."""
    for _ in range(MAX_REDIRECTS + 1):
        addresses = await _resolve(_host(url))
        if not is_private(_host(url)) and (private := list(filter(is_private, addresses))):
            title = f"Fetch {_origin(url)}, which leads to the private address {private[0]}"
            asking = replace(_described(call, url), id=new_id("c"), title=title)
            _require(await bench.host.permit(asking, ask=True), url)
        answer = await _request(url, addresses)
        if not answer.response.has_redirect_location:
            return url, answer
        earlier, url = url, _checked(answer.response.headers["location"], url)
        if _origin(url) != _origin(earlier):
            _require(await _permit(replace(_described(call, url), id=new_id("c")), url, bench), url)
    raise ToolError(f"It redirects more than {MAX_REDIRECTS} times.")


def _require(answer: Answered, url: httpx2.URL) -> None:
    if not answer.allowed:
        raise ToolError(f"Not allowed to go on to {_origin(url)}. {answer.reason}")


async def _resolve(host: str) -> list[str]:
    """Only after a permission, since a name that is looked up can itself carry data out."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []  # a proxy may still know it
    return list(dict.fromkeys(str(place[4][0]) for place in found))


async def _request(url: httpx2.URL, addresses: list[str]) -> _Answer:
    """Connects to the addresses that were checked, so a second look-up cannot lead elsewhere."""
    options = client_options(str(url), is_private=False)
    has_proxy = bool(getproxies().keys() & {url.scheme, "all"}) and not proxy_bypass(_host(url))
    options["trust_env"] = is_proxied = options["trust_env"] and has_proxy
    targets = [url] if is_proxied else [url.copy_with(host=address) for address in addresses]
    headers = _HEADERS | {"Host": url.netloc.decode()}
    extensions = {} if is_proxied else {"sni_hostname": _host(url)}
    problem = "its name is not known"
    timeout = httpx2.Timeout(None, connect=MAX_FETCH_SECONDS / 3)
    try:
        async with (
            asyncio.timeout(MAX_FETCH_SECONDS),
            httpx2.AsyncClient(headers=headers, timeout=timeout, **options) as client,
        ):
            for target in targets:
                try:
                    async with client.stream("GET", target, extensions=extensions) as response:
                        return _Answer(response, await _start_of(response))
                except httpx2.HTTPError as error:
                    found = diagnose(error)
                    problem = found.cause if found else str(error) or type(error).__name__
    except TimeoutError:
        problem = f"it took over {MAX_FETCH_SECONDS} s"
    raise ToolError(f"Cannot fetch from {_origin(url)}: {problem.rstrip('.')}.")


async def _start_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk[: MAX_PAGE + 1 - len(body)]
        if len(body) > MAX_PAGE:
            break
    return bytes(body)


def _as_text(url: httpx2.URL, answer: _Answer) -> str:
    body, response = answer.body[:MAX_PAGE], answer.response
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if "html" in kind:
        text = _markdown(url, body, response.charset_encoding)
    else:
        text = body.decode(response.encoding or "utf-8", errors="replace")
    if "\0" in text or kind == "application/pdf":
        raise ToolError(f"It is not text, but {kind[:80] or 'binary'}. Download it with a command.")
    is_cut = len(answer.body) > MAX_PAGE
    return f"{text}\n[Only the first {MAX_PAGE:,} bytes were read.]" if is_cut else text


def _markdown(url: httpx2.URL, html: bytes, encoding: str | None) -> str:
    from bs4 import BeautifulSoup  # these are slow to import
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser", from_encoding=encoding)
    for element in page(_NOT_CONTENT):
        element.extract()
    for link in page("a", href=True):
        with suppress(httpx2.InvalidURL, ValueError):
            link["href"] = str(url.join(str(link["href"])))
    converter = MarkdownConverter(
        heading_style="atx", strip=["img"], escape_underscores=False, escape_asterisks=False
    )
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:
        return page.get_text()
