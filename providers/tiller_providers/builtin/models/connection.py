"""A model that is ready for requests, on a server or on this machine."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic_ai.exceptions import DeprecatedModelWarning, UserError
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings as RequestSettings

from tiller.errors import NetworkError
from tiller.model.events import Notice
from tiller.model.route import Route
from tiller.settings.schema import ModelSettings
from tiller.turn.provider import ProviderError, TurnHost
from tiller_providers.builtin.device.servers import ollama_context
from tiller_providers.builtin.models.endpoint import DEVICE_APIS, Endpoint
from tiller_providers.builtin.models.vendors import Transport, build_model, request_settings

ASSUMED_CONTEXT = 128_000  # tokens, until the server says that they do not fit
SMALLEST_CONTEXT = 4000
COMFORTABLE_CONTEXT = 16_000
#: Built-in: A tool's result, in characters. It is cut, and sooner for a small context.
MAX_TEXT = 40_000


@dataclass
class Connection:
    name: str
    model: Model
    context: int | None
    close: Callable[[], Awaitable[None]]
    endpoint: Endpoint | None = None  # None on this machine
    is_running: Callable[[], bool] = lambda: True
    settings: RequestSettings | None = None
    is_ollama: bool | None = None  # None until the server has said
    _shrunk: int | None = None

    @property
    def alive(self) -> bool:
        return self.is_running()

    @property
    def room(self) -> int:
        """The tokens that a request and its reply may take."""
        return self._shrunk or self.context or ASSUMED_CONTEXT

    async def learn_context(self, host: TurnHost) -> None:
        """Asks Ollama for the context's size. It cuts longer input without an error."""
        endpoint = self.endpoint
        if self.is_ollama is False or not (endpoint and endpoint.may_be_ollama):
            return
        tokens = await ollama_context(endpoint.url, endpoint.entry.model)
        if tokens is None:  # the next turn asks again
            return
        self.is_ollama = tokens > 0
        if not tokens or (context := min(tokens, endpoint.entry.context or tokens)) == self.context:
            return
        self.context, self._shrunk = context, None
        if tokens < COMFORTABLE_CONTEXT:
            text = (
                f"Ollama gives {endpoint.entry.model} a context of only {tokens:,} tokens, so "
                "older messages are summarized early. Raise the context length in Ollama."
            )
            host.emit(Notice(text, "warning"))

    def shrink_to(self, tokens: int) -> None:
        """For when the server says that a request does not fit."""
        self._shrunk = max(min(self.room, tokens), SMALLEST_CONTEXT)

    @property
    def text_limit(self) -> int:
        """The characters that one tool result may take: about a sixth of a small context."""
        return min(MAX_TEXT, max(self.room * 2 // 3, 1000))


async def connect(route: Route, entry: ModelSettings, host: TurnHost) -> Connection:
    name = route.model or ""
    if entry.api not in DEVICE_APIS:
        endpoint = Endpoint(name, entry)
        key = await asyncio.wrap_future(endpoint.key())
        connection = await asyncio.to_thread(_to_server, endpoint, key, route.reasoning)
        if connection.model.profile.get("deprecation"):
            warnings.simplefilter("ignore", DeprecatedModelWarning)
            text = (
                f"Its maker is retiring {entry.model}. Choose a newer `model` in [models.{name}]."
            )
            host.emit(Notice(text, "warning"))
        return connection
    from tiller_providers.builtin.device.runtime import start

    runtime = await start(entry, lambda text: host.emit(Notice(text)))
    settings = RequestSettings(max_tokens=entry.max_tokens) if entry.max_tokens else None
    return Connection(
        name, runtime.model, runtime.context, runtime.close, None, lambda: runtime.alive, settings
    )


def _to_server(endpoint: Endpoint, key: str | None, effort: str | None) -> Connection:
    if problem := endpoint.problem(key):
        raise ProviderError(f"{endpoint.name} cannot run: {problem[0]}. {problem[1]}")
    try:
        transport = Transport(endpoint, key)
        model = build_model(endpoint, transport)
    except NetworkError as error:
        raise ProviderError(f"{endpoint.name} cannot run: {error.cause}. {error.cure}.") from error
    except UserError as error:
        raise ProviderError(f"{error} Check `model` in [models.{endpoint.name}].") from error
    context = endpoint.entry.context or model.context_window
    settings = request_settings(endpoint, model, effort)
    return Connection(endpoint.name, model, context, transport.aclose, endpoint, settings=settings)
