"""Where a hosted question goes, and all that it holds. The environment cannot change either."""

from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import Struct

from tiller.loopback import is_loopback
from tiller.selector import NotReady
from tiller.settings.schema import HostedSettings

PATH = "/v1/systemone"


class Service(Struct):
    name: str
    root: str | None
    model: str  # a fixed version where there is one, since thresholds hold for one version


SERVICES = {
    "typesafe": Service("TypeSafe", "https://api.typesafe.ai", "jev-1.14.0"),
    "openrouter": Service("OpenRouter", "https://openrouter.ai/api", "typesafe/jev-1.14"),
    "loopback": Service("The loopback server", None, "jev-latest"),
}


def destination(settings: HostedSettings) -> str:
    """The address that questions are posted to. Raises SelectorError for wrong settings."""
    root = SERVICES[settings.service].root
    if root and settings.base_url:
        raise NotReady(
            'Only the service "loopback" takes a `base_url`. '
            "Remove it from [selector.hosted], or change `service`."
        )
    return (root or _loopback_root(settings.base_url or "")) + PATH


def model_for(settings: HostedSettings) -> str:
    return settings.model or SERVICES[settings.service].model


def _loopback_root(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        host = parts.hostname or ""
        is_plain = url.isprintable() and not {"@", "?", "#", "%", "\\"} & set(url)
        if parts.scheme in {"http", "https"} and is_loopback(host) and is_plain:
            # Put together again, so that no other parser can read another host in it.
            address = f"[{host}]" if ":" in host else host
            if parts.port:
                address += f":{parts.port}"
            path = parts.path.rstrip("/").removesuffix(PATH).removesuffix("/v1")
            return f"{parts.scheme}://{address}{path}"
    raise NotReady(
        'The service "loopback" needs a server on this machine. '
        "Set `base_url` in [selector.hosted] to its address on 127.0.0.1 or localhost."
    )
