"""The proxy of a Mac's System Settings, for the many programs that read only variables."""

import re
import sys
from collections.abc import Mapping
from importlib import import_module

_VARIABLES = {"http_proxy", "https_proxy", "all_proxy", "no_proxy"}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def proxy_variables(env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`. Nothing if it speaks of proxies itself."""
    if is_proxy_set(env):
        return {}
    proxy, exceptions = system_proxy()
    if not proxy:
        return {}
    direct = ",".join(dict.fromkeys([*_THIS_MACHINE, *filter(None, map(_no_proxy, exceptions))]))
    return {"https_proxy": proxy, "HTTPS_PROXY": proxy, "no_proxy": direct, "NO_PROXY": direct}


def is_proxy_set(env: Mapping[str, str]) -> bool:
    return any(value for name, value in env.items() if name.lower() in _VARIABLES)


def system_proxy() -> tuple[str | None, list[str]]:
    """The one for HTTPS, and the hosts that go past it."""
    if sys.platform != "darwin":
        return None, []
    settings = import_module("_scproxy")  # urllib's own source, which alone lists the exceptions
    exceptions = settings._get_proxy_settings().get("exceptions", ())
    return settings._get_proxies().get("https"), list(filter(None, exceptions))


def _no_proxy(exception: str) -> str:
    """A Mac writes `*.local`, `10.1/16` and `10.*`. NO_PROXY has suffixes and whole networks."""
    exception = exception.strip()
    if found := re.fullmatch(r"(\d+(?:\.\d+){0,3})(?:\.\*)*(?:/(\d+))?", exception):
        parts = found[1].split(".")
        address, bits = ".".join([*parts, "0", "0", "0"][:4]), int(found[2] or 8 * len(parts))
        return address if bits >= 32 else f"{address}/{bits}"
    if exception == "*":
        return exception
    return exception.removeprefix("*") if re.fullmatch(r"\*?[\w.-]+", exception) else ""
