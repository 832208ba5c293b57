"""GET requests to one origin, and nothing else."""

import os
import re
from urllib.parse import urldefrag, urljoin

import httpx2
from msgspec import Struct

from tiller.base import redaction
from tiller.base.loopback import is_loopback
from tiller.decide.state import scrub
from tiller.diagnosis.service.records import acts
from tiller.model.authored import Stop
from tiller.settings import keys
from tiller.system.network import client_options, diagnose

#: Authored: A page of an API, in bytes.
MAX_BYTES = 4 << 20
#: Authored: Redirects to a page of an API.
MAX_REDIRECTS = 5
SECONDS = 20
TOKEN_PREFIX = "TILLER_TOKEN_"  # so that whoever writes the inputs cannot send off any other key

_HEADER_LINK = re.compile(r'<([^<>]*)>[^<]*?\brel="?([^";,]+)')


class Reply(Struct):
    url: str  # after redirects
    status: int
    body: str
    links: list[tuple[str, str]]  # of the Link header: the address and its relation


def origin(url: str) -> tuple[str, str, int | None] | None:
    """None unless it is a plain web address. It is parsed as the HTTP client parses it."""
    try:
        parsed = httpx2.URL(url)
        plain = parsed.scheme in ("http", "https") and parsed.host and not parsed.userinfo
    except (httpx2.InvalidURL, ValueError):
        return None
    return (parsed.scheme, parsed.host, parsed.port) if plain else None


def resolve(base: str, reference: str) -> str:
    try:
        return urldefrag(urljoin(base, reference)).url
    except ValueError:
        return "invalid:"


def shown(url: str) -> str:
    """The URL with secrets removed from its query. Ids in the path are kept."""
    path, mark, query = url.partition("#")[0].partition("?")
    return path + mark + scrub(query)


def check_access(url: str, token_env: str) -> None:
    if not (place := origin(url)):
        raise ValueError("`url` must be an http or https address with no user or password in it.")
    if token_env and not token_env.startswith(TOKEN_PREFIX):
        raise ValueError(f"`token_env` must name a variable that starts with {TOKEN_PREFIX}.")
    if token_env and place[0] == "http" and not is_loopback(place[1]):
        raise ValueError("A token goes only over https, or to this machine. Use an https `url`.")


class Reader:
    def __init__(self, entry: str, token_env: str) -> None:
        self._origin = origin(entry)
        self._token = os.environ.get(token_env, "").strip()
        if token_env and not keys.is_well_formed(self._token):
            raise Stop("failed", "no_token", f"Set {token_env} to the token, and nothing else.")
        redaction.remember(self._token)
        # Nothing compressed, so that the limit on a response is one on memory too.
        headers = {"Accept": "application/json, */*;q=0.5", "Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self._token}"} if self._token else {}
        self._client = httpx2.Client(headers=headers, timeout=SECONDS, **client_options(entry))

    def allows(self, url: str) -> bool:
        return origin(url) == self._origin and not acts(url)

    def get(self, url: str) -> Reply:
        asked = shown(url)
        for _ in range(MAX_REDIRECTS + 1):
            if origin(url) != self._origin:
                raise Stop("blocked", "off_origin", f"{asked} redirects to another origin.")
            if acts(url):
                raise Stop("blocked", "not_a_read", f"{asked} leads to an action.")
            try:
                with self._client.stream("GET", url) as response:
                    if not response.has_redirect_location:
                        links = _HEADER_LINK.findall(self._masked(response.headers.get("link", "")))
                        return Reply(url, response.status_code, self._body(response, asked), links)
                    url = resolve(url, self._masked(response.headers["location"]))
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cure = diagnose(error) or "Is the service up?"
                detail = f"{asked} gave no answer ({type(error).__name__}). {cure}"
                raise Stop("failed", "unreachable", detail) from None
        raise Stop("blocked", "redirect_loop", f"{asked} redirects over {MAX_REDIRECTS} times.")

    def close(self) -> None:
        self._client.close()

    def _body(self, response: httpx2.Response, asked: str) -> str:
        kind = response.headers.get("content-type", "json")
        is_yaml = response.url.path.endswith((".yaml", ".yml"))  # often served as a download
        if not is_yaml and not re.search("json|yaml|openapi|text/plain", kind, re.IGNORECASE):
            return ""  # a download or a stream
        body = bytearray()
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > MAX_BYTES:
                detail = f"{asked} sent over {MAX_BYTES >> 20} MB. Start from the job's own URL."
                raise Stop("budget_exceeded", "response_too_large", detail)
        return self._masked(body.decode("utf-8-sig", "replace"))

    def _masked(self, text: str) -> str:
        return text.replace(self._token, redaction.MASK) if self._token else text
