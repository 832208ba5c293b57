"""The HTTP client and the pydantic-ai model for each API. Only the library in use is imported."""

import re
import warnings
from collections.abc import AsyncIterator
from typing import Any, cast

import httpx2
import msgspec
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from tiller.system.network import client_options
from tiller_providers.builtin.models.endpoint import Endpoint

TIMEOUT = httpx2.Timeout(300, connect=10)  # 300 s is the longest silence, not the longest reply

# The vendors' clients add headers from the environment, which may be meant for another server.
_HEADERS = {"accept", "accept-encoding", "anthropic-beta", "anthropic-version", "connection",
            "content-type", "user-agent"}  # fmt: skip
_GROWING_FIELDS = ("messages", "input")
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

NO_REPLY = "…"
NO_KEY = "unused"  # keeps a client from looking for a key of its own; the transport adds ours
MAX_TOKENS = 32_000  # what is reserved for a reply counts against the context, and the credit
LONG_EFFORTS = ("xhigh", "max")  # these get twice as many
# The announcement would enter the system prompt in mid-conversation, and so throw the cache away.
_UNFRAMED: ModelSettings = {"framing_announcement": "never"}
_SETTINGS: ModelSettings = {**_UNFRAMED, "cache": True}


class Transport(httpx2.AsyncClient):
    """Decides which headers and which key are sent, whatever a vendor's library adds."""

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
        response = await super().send(request, **options)
        if isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _ErrorsAsData(response.stream)
        return response


class _ErrorsAsData(httpx2.AsyncByteStream):
    """llama.cpp's server may refuse a request in a field `error:`, which clients pass over."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        starts_a_line = True
        async for chunk in self._stream:
            found = re.match(rb"error: (\{.*\})(?=\n)", chunk) if starts_a_line else None
            yield b'data: {"error": %b}%b' % (found[1], chunk[found.end() :]) if found else chunk
            starts_a_line = chunk.endswith(b"\n")

    async def aclose(self) -> None:
        await self._stream.aclose()


def _history_last(body: bytes) -> bytes:
    """Puts the messages last, so that each request starts with the bytes of the one before."""
    fields = _decode_fields(body)
    names = sorted(fields, key=lambda name: name in _GROWING_FIELDS)
    return msgspec.json.encode({name: fields[name] for name in names})


def build_model(endpoint: Endpoint, transport: Transport) -> Model:
    build = _anthropic if endpoint.entry.api == "anthropic" else _openai
    return build(endpoint, transport)


def request_settings(endpoint: Endpoint, model: Model, effort: str | None) -> ModelSettings:
    """The reasoning level and the output limit, in the terms of the endpoint's API."""
    api, settings = endpoint.entry.api, dict[str, Any]()
    limit: int | None = MAX_TOKENS * (2 if effort in LONG_EFFORTS else 1)
    if api == "openai" and not endpoint.is_official:
        # Nothing is known of such a model, and its server may refuse what the user did not ask for.
        settings["openai_reasoning_effort"], limit = effort, None
    elif api == "openrouter" and effort not in (None, "none"):  # it finds the nearest level itself
        settings["openrouter_reasoning"] = {"effort": effort}
    elif effort or api != "openrouter":
        settings["thinking"] = False if effort == "none" else effort or True
    if limit and api != "anthropic":  # older models refuse a limit above their own
        is_large = (model.context_window or 0) >= 4 * limit
        limit = limit if is_large and model.profile.get("supports_thinking") else None
    settings["max_tokens"] = endpoint.entry.max_tokens or limit
    return cast(ModelSettings, {key: value for key, value in settings.items() if value is not None})


def _anthropic(endpoint: Endpoint, transport: Transport) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicStaleThinkingBlockWarning
    from pydantic_ai.providers.anthropic import AnthropicProvider

    warnings.simplefilter("ignore", AnthropicStaleThinkingBlockWarning)  # after each compaction
    client = AsyncAnthropic(
        api_key=NO_KEY, base_url=endpoint.url, http_client=transport, max_retries=0, timeout=TIMEOUT
    )
    return AnthropicModel(
        endpoint.entry.model,
        provider=AnthropicProvider(anthropic_client=client),
        settings=_SETTINGS,
    )


def _openai(endpoint: Endpoint, transport: Transport) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models import openai
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    name = endpoint.entry.model
    client = AsyncOpenAI(
        api_key=NO_KEY, base_url=endpoint.url, http_client=transport, max_retries=0, timeout=TIMEOUT
    )
    _skip_message_checks(client.chat.completions)
    # Without this, a stream that stops halfway would pass for a whole reply.
    profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    if endpoint.entry.api == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel, OpenRouterModelSettings
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(
            name,
            provider=OpenRouterProvider(openai_client=client),
            profile=profile,
            settings=_SETTINGS | OpenRouterModelSettings(openrouter_usage={"include": True}),
        )
    provider = OpenAIProvider(openai_client=client)
    if endpoint.is_official:  # its reasoning models take tools through the Responses API only
        settings = _SETTINGS | openai.OpenAIResponsesModelSettings(openai_store=False)
        return openai.OpenAIResponsesModel(name, provider=provider, settings=settings)
    profile["openai_chat_supports_max_completion_tokens"] = False  # Ollama knows only `max_tokens`
    return openai.OpenAIChatModel(name, provider=provider, profile=profile, settings=_UNFRAMED)


def _skip_message_checks(completions: Any) -> None:
    """The client would walk every message against its types, in each request. It leaves
    `extra_body` alone."""
    create = completions.create

    def create_quickly(*, messages: Any, extra_body: Any = None, **options: Any) -> Any:
        extra_body = {**(extra_body or {}), "messages": _in_turns(messages)}
        return create(messages=[], extra_body=extra_body, **options)

    completions.create = create_quickly


def _in_turns(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Mistral's API, and chat templates such as Gemma's, want the model to speak before each
    message of the user. It has not after a stop, a failure, a steer or a tool's image."""
    ordered: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] == "user" and ordered and ordered[-1]["role"] in ("tool", "user"):
            ordered.append({"role": "assistant", "content": NO_REPLY})
        ordered.append(message)
    return ordered
