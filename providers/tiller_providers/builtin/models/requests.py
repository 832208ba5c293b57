"""One turn's requests to the model: streamed, retried within bounds, and counted."""

import asyncio
import math
import re
from contextlib import suppress
from copy import copy
from itertools import count
from typing import Any

from pydantic_ai import exceptions as errors
from pydantic_ai import messages as parts
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters

from tiller.base.redaction import whole_characters
from tiller.model.events import Notice, Text, Thought, Usage
from tiller.model.route import Route
from tiller.turn.provider import ProviderError, TurnHost
from tiller_providers.builtin import history
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.models import failures
from tiller_providers.builtin.models.connection import Connection, connect

#: Built-in: A model's reply, in characters. The turn ends.
MAX_REPLY = 2_000_000

CHARACTERS_A_TOKEN = 4

FORM = "Reply with a few candidates alone: one on each line, with no numbers, quotes or remarks."


class Requests:
    def __init__(
        self, connection: Connection, host: TurnHost, spending: "Spending | None" = None
    ) -> None:
        self._connection = connection
        self._host = host
        self._spending = spending or Spending(connection)
        self._is_aside = spending is not None
        self._preparation = Preparation(connection.model)

    def aside(self) -> "Requests":
        """For another conversation, whose tokens and cost count toward this turn's."""
        return Requests(self._connection, self._host, self._spending)

    async def send(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters, *, shown: bool
    ) -> ModelResponse:
        """Returns the whole reply. With `shown`, it also streams to the user."""
        connection = self._connection
        for retries_done in count():
            try:
                response = await self._stream(messages, parameters, shown)
                break
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                # The vendors' clients do not check the shape of what a server sends.
                raise ProviderError(
                    f"The reply of {connection.name} could not be read ({type(error).__name__}). "
                    f"Check `api` and `base_url` in [models.{connection.name}]."
                ) from error
            except errors.AgentRunError as error:
                pause = failures.pause_before_retry(error, retries_done)
                if pause is None or not connection.alive:
                    raise failures.explain(error, connection) from error
                cause = failures.cause(error, connection)
                self._host.emit(Notice(f"{cause}. Trying again in {pause:.0f} s.", "warning"))
                await asyncio.sleep(pause)
        self._host.emit(self._spending.add(response, is_aside=self._is_aside))
        return response

    async def _stream(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters, shown: bool
    ) -> ModelResponse:
        model, length = self._connection.model, 0
        prepared = self._preparation.of(messages, parameters)
        async with model.request_stream(prepared, self._connection.settings, parameters) as stream:
            try:
                async for event in stream:
                    piece = _piece(event)
                    length += len(piece if isinstance(piece, str) else piece.text)
                    if length > MAX_REPLY:
                        raise ProviderError(
                            f"{self._connection.name} wrote over {MAX_REPLY:,} characters in one "
                            "reply, so Tiller stopped it. Try again, or choose another route."
                        )
                    if shown and not isinstance(piece, str):
                        self._host.emit(piece)
                response = stream.get()
                if response.state != "complete" or response.finish_reason == "error":
                    raise errors.ModelConnectionError(model.model_name, "The stream ended early.")
            except BaseException:  # a stop too: what was written until then is billed
                if length:
                    self._count_unfinished(stream.get(), messages, parameters, length)
                raise
        return _with_whole_characters(response)

    def _count_unfinished(
        self,
        response: ModelResponse,
        messages: list[ModelMessage],
        parameters: ModelRequestParameters,
        written: int,
    ) -> None:
        fixed = [*parameters.function_tools, *(parameters.instruction_parts or [])]
        read = sum(map(history.length, messages)) + len(str(fixed))
        self._host.emit(usage := self._spending.add_unfinished(response, read, written))
        if usage.cost:
            self._host.emit(Notice("The cost of the unfinished reply is an estimate."))


def _with_whole_characters(response: ModelResponse) -> ModelResponse:
    for part in response.parts:
        for name in ("content", "tool_name", "args"):
            if isinstance(text := getattr(part, name, None), str):
                setattr(part, name, whole_characters(text))
    return response


def _piece(event: parts.ModelResponseStreamEvent) -> Text | Thought | str:
    """What an event adds. A plain string is part of a tool call."""
    match event:
        case parts.PartStartEvent(part=parts.TextPart(content=text)):
            return Text(text)
        case parts.PartDeltaEvent(delta=parts.TextPartDelta(content_delta=text)):
            return Text(text)
        case parts.PartStartEvent(part=parts.ThinkingPart(content=text)):
            return Thought(text)
        case parts.PartDeltaEvent(delta=parts.ThinkingPartDelta(content_delta=str(text))):
            return Thought(text)
        case parts.PartStartEvent(part=parts.ToolCallPart() as call):
            return f"{call.tool_name}{call.args}"
        case parts.PartDeltaEvent(delta=parts.ToolCallPartDelta(args_delta=str(text))):
            return text
    return ""


class Preparation:
    """Caches pydantic-ai's preparation of messages, which it would repeat at every step.

    A response and the request that follows it can be prepared without the other messages.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        # By the identity of its messages, which are kept so that no other object takes their ids.
        self._exchanges: dict[tuple[int, ...], tuple[list[ModelMessage], list[ModelMessage]]] = {}

    def of(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> list[ModelMessage]:
        earlier, self._exchanges = self._exchanges, {}
        for end in range(0, len(messages), 2):
            pair = messages[max(end - 1, 0) : end + 1]
            key = tuple(map(id, pair))
            self._exchanges[key] = earlier.get(key) or (
                pair,
                self._model.prepare_messages(list(map(_acceptable, pair)), parameters),
            )
        return [message for _, exchange in self._exchanges.values() for message in exchange]


def _acceptable(message: ModelMessage) -> ModelMessage:
    """A model may write what its API refuses to read back, and each later request would fail:
    blank text for Anthropic, an odd name of a tool for OpenAI."""
    parts: list[Any] = []
    for part in message.parts:
        if isinstance(part, ToolCallPart | ToolReturnPart):
            name = re.sub("[^A-Za-z0-9_-]", "_", part.tool_name)[:64] or "unnamed"
            parts.append(renamed := copy(part))
            renamed.tool_name = name
        elif not isinstance(part, TextPart) or part.content.strip():
            parts.append(part)
    cleaned = copy(message)
    cleaned.parts = parts
    return cleaned


class Spending:
    """The tokens and money that a turn has used."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._input = self._output = self._cached = self._last_cached = self._context_used = 0
        self._cost: float | None = None
        self._is_estimate = False
        self._model: str | None = None

    def add(self, response: ModelResponse, *, is_aside: bool = False) -> Usage:
        """The totals with this response. Whatever no response has reported stays None."""
        usage = response.usage
        self._input += usage.input_tokens
        self._output += usage.output_tokens
        self._cached += usage.cache_read_tokens
        if not is_aside:
            self._last_cached, self._context_used = usage.cache_read_tokens, usage.total_tokens
            self._model = response.model_name
        if (cost := self._price(response)) is not None:
            self._cost = (self._cost or 0) + cost
            self._is_estimate |= bool(cost) and usage.cost is None
        total = Usage(context_size=self._connection.context, cost=self._cost)
        total.estimated, total.model = self._is_estimate, self._model
        if self._input:
            total.input_tokens, total.output_tokens = self._input, self._output
            total.cached_tokens = self._cached
            total.context_used = self._context_used or None
        return total

    def add_unfinished(self, response: ModelResponse, read: int, written: int) -> Usage:
        """Servers report usage at the end of a reply, so here it is estimated from characters."""
        usage = response.usage
        if not usage.input_tokens:
            usage.input_tokens = math.ceil(read / CHARACTERS_A_TOKEN)
            usage.cache_read_tokens = min(self._last_cached, usage.input_tokens)
        usage.output_tokens = max(usage.output_tokens, math.ceil(written / CHARACTERS_A_TOKEN))
        return self.add(response)

    def _price(self, response: ModelResponse) -> float | None:
        if self._connection.endpoint is None:
            return 0
        if response.usage.cost is not None:  # as the server reported it
            return float(response.usage.cost)
        with suppress(LookupError, ValueError):
            return float(response.cost().total_price)
        return None


async def complete(route: Route, prompt: str, host: TurnHost) -> str:
    """Asks a model for plain text, with no tools, on behalf of an authored task."""
    connection = await connect(route, host.settings.models[route.model or ""], host)
    try:
        request = ModelRequest([UserPromptPart(f"{masked(prompt)}\n\n{FORM}")])
        requests = Requests(connection, host)
        return (await requests.send([request], ModelRequestParameters(), shown=False)).text or ""
    finally:
        await connection.close()
