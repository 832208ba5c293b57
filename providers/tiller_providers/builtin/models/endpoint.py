"""Where a model's requests go, and which key may go with them."""

import re
from concurrent.futures import Future
from urllib.parse import urlsplit

from tiller.model.route import Billing
from tiller.settings import keys
from tiller.settings.schema import ModelSettings

DEVICE_APIS = ("mlx", "llama-cpp")
OFFICIAL_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
_EFFORTS = ("none", "low", "medium", "high", "xhigh", "max")
_LOOPBACK = re.compile(r"https?://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", re.IGNORECASE)


def efforts_of(entry: ModelSettings) -> tuple[str, ...]:
    """The reasoning levels on offer. A vendor's model that lacks one takes its nearest."""
    if entry.api in DEVICE_APIS:
        return ()
    is_compatible = entry.api == "openai" and not Endpoint("", entry).is_official
    return _EFFORTS[:4] if is_compatible else _EFFORTS


class Endpoint:
    """A vendor's key goes to that vendor alone. Any other address gets only its own key."""

    def __init__(self, name: str, entry: ModelSettings) -> None:
        official = OFFICIAL_URLS[entry.api]
        url = (entry.base_url or official).strip().rstrip("/")
        self.name = name
        self.entry = entry
        self.url = url.removesuffix("/v1") if entry.api == "anthropic" else url
        self.is_official = self.url.lower() == official
        self.needs_key = self.is_official or bool(entry.api_key_env)
        self.keychain_name = (
            entry.api if self.is_official and not entry.api_key_env else f"model-{name}"
        )

    def key(self) -> Future[str | None]:
        """Done at once, unless the keychain has to be asked."""
        return keys.look_up(self.keychain_name, env=self.entry.api_key_env)

    @property
    def may_be_ollama(self) -> bool:
        """Whether the user may run the server, which can then cut long input in silence."""
        return self.entry.api != "openrouter" and not self.needs_key

    @property
    def billing(self) -> Billing:
        if self.needs_key:
            return "metered"
        is_relayed = self.entry.model.endswith(("-cloud", ":cloud"))  # by Ollama, to its service
        return "device" if _LOOPBACK.match(self.url) and not is_relayed else "unknown"

    @property
    def key_cure(self) -> str:
        variable = self.entry.api_key_env or keys.VARIABLES.get(self.keychain_name)
        setting = f"Set {variable}" if variable else f"Set `api_key_env` in [models.{self.name}]"
        return f"{setting}, or run `tiller keys set {self.keychain_name}`."

    def problem(self, key: str | None, *, is_awaited: bool = False) -> tuple[str, str] | None:
        """Why no request can be sent, and the cure. A key that is awaited counts as there."""
        if not _is_web_address(self.url):
            return "its address is no http or https URL", (
                f'Correct `base_url` in [models.{self.name}], as in "http://127.0.0.1:8080/v1".'
            )
        if key is None and self.needs_key and not is_awaited:
            return "no API key", self.key_cure
        if key and not keys.is_well_formed(key):
            return "its API key holds spaces or odd characters", self.key_cure
        return None


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_plain = url.isprintable() and " " not in url
        return (
            is_plain
            and parts.scheme in ("http", "https")
            and parts.port != 0
            and bool(parts.hostname)
        )
    except ValueError:
        return False
