"""How every HTTP client of Tiller treats a company's proxy and certificates."""

import os
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from tiller.base.loopback import is_loopback
from tiller.errors import NetworkError
from tiller.system.proxy import is_proxy_set

# Where other tools are told of a company's authority. httpx2 itself reads SSL_CERT_FILE,
# SSL_CERT_DIR and the Keychain.
CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def client_options(url: str, *, is_private: bool = True) -> dict[str, Any]:
    """Arguments for an httpx2 client that talks to `url`. Raises NetworkError.

    A proxy can read plain HTTP, so private requests go through one only over HTTPS.
    """
    address = urlsplit(url)
    is_encrypted = address.scheme == "https"
    may_proxy = not is_loopback(address.hostname) and (is_encrypted or not is_private)
    if may_proxy and not is_proxy_set(os.environ):  # httpx2 skips the system's exceptions
        may_proxy = not proxy_bypass(address.hostname or "")
    if may_proxy:
        _check_proxies()
    return {"trust_env": may_proxy, "verify": _ssl_context() if is_encrypted else True}


def diagnose(error: BaseException) -> NetworkError | None:
    """The real cause of a failed request, if that is a certificate or the proxy."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    for link in chain:
        if isinstance(link, ssl.SSLCertVerificationError):
            reason = str(getattr(link, "verify_message", None) or link).rstrip(".")
            return NetworkError(
                f"the server's certificate is not trusted ({reason})",
                "If your company has its own authority, name its file in SSL_CERT_FILE",
            )
    if any(map(_is_from_the_proxy, chain)):
        return NetworkError(
            "the connection through the proxy failed", "Check HTTPS_PROXY, ALL_PROXY and NO_PROXY"
        )
    return None


def _is_from_the_proxy(error: BaseException) -> bool:
    if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        return isinstance(error, httpx2.ProxyError)
    url = error.request.url
    is_set = url.scheme == "https" and bool(getproxies().keys() & {"https", "all"})
    return is_set and not is_loopback(url.host) and not proxy_bypass(url.host)


def _check_proxies() -> None:
    for scheme, proxy in getproxies().items():
        if scheme in ("http", "https", "all"):
            try:
                httpx2.Proxy(proxy if "://" in proxy else f"http://{proxy}")
            except (ValueError, httpx2.InvalidURL):
                raise NetworkError(  # without the address, which may hold a password
                    f"the proxy in {scheme.upper()}_PROXY cannot be used",
                    "Give it an http, https, socks5 or socks5h address",
                ) from None


def _ssl_context() -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()
    except OSError as error:
        cause = "the certificates in SSL_CERT_FILE cannot be read"
        raise NetworkError(cause, "Set it to a PEM file, or unset it") from error
    for file in filter(None, map(os.environ.get, CERTIFICATE_VARIABLES)):
        with suppress(OSError):  # another tool's stale setting must not stop Tiller
            context.load_verify_locations(file)
    # Python 3.13 began to refuse company authorities that browsers and curl accept, for example
    # over a missing key usage. The chain and the host's name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
