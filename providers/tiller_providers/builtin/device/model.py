"""An on-device model behind pydantic-ai's `Model` interface."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec
from pydantic_ai import messages as parts
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from tiller_providers.builtin.content import text_in
from tiller_providers.builtin.device.engine import Json
from tiller_providers.builtin.device.process import (
    Call,
    Done,
    Generate,
    Piece,
    Process,
    Reply,
    Stop,
)


class DeviceChat(Model):
    def __init__(self, process: Process, name: str, api: str, context: int) -> None:
        super().__init__()
        self.process = process
        self.context = context
        self._name = name
        self._api = api
        self._turn = asyncio.Lock()
        self._requests = 0
        self._is_writing = False

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return self._api

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async with self.request_stream(messages, model_settings, model_request_parameters) as reply:
            async for _ in reply:
                pass
            return reply.get()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse]:
        settings, parameters = model_settings or {}, model_request_parameters
        async with self._turn:
            while self._is_writing:  # the end of a reply that was abandoned
                await self.receive()
            self._requests += 1
            request = Generate(
                self._requests,
                msgspec.json.encode(chat_messages(messages, parameters)),
                msgspec.json.encode(chat_tools(parameters)),
                settings.get("max_tokens"),
                settings.get("temperature"),
            )
            self.process.send(request)
            self._is_writing = True
            try:
                yield _Stream(parameters, self)
            finally:
                if self._is_writing:
                    self.process.send(Stop(request.id))

    async def receive(self) -> Reply:
        reply = await self.process.receive()
        self._is_writing = not isinstance(reply, Done)
        return reply


@dataclass
class _Stream(StreamedResponse):
    _model: DeviceChat
    _started: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        parts = self._parts_manager
        while not isinstance(reply := await self._model.receive(), Done):
            if isinstance(reply, Call):
                yield parts.handle_tool_call_part(
                    vendor_part_id=None, tool_name=reply.name, args=reply.arguments
                )
            elif isinstance(reply, Piece):
                is_text = reply.kind == "text"
                add = parts.handle_text_delta if is_text else parts.handle_thinking_delta
                for event in add(vendor_part_id=None, content=reply.text):
                    yield event
        if reply.ending == "no room":
            sizes = f"It has {reply.input_tokens:,} tokens, of {self._model.context:,} in all."
            raise ModelContextWindowExceededError(self.model_name, sizes)
        self.finish_reason = reply.ending
        self._usage = RequestUsage(
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cache_read_tokens=reply.cached_tokens,
        )

    @property
    def model_name(self) -> str:
        return self._model.model_name

    @property
    def provider_name(self) -> str:
        return self._model.system

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self._started


def chat_messages(
    messages: Sequence[parts.ModelMessage], parameters: ModelRequestParameters
) -> list[Json]:
    system = [part.content for part in parameters.instruction_parts or []]
    chat = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    for message in messages:
        if isinstance(message, parts.ModelRequest):
            chat += _request(message)
        else:
            chat.append(_response(message))
    return chat


def chat_tools(parameters: ModelRequestParameters) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": tool.parameters_json_schema,
            },
        }
        for tool in parameters.function_tools
    ]


def _request(request: parts.ModelRequest) -> Iterator[Json]:
    for part in request.parts:
        if isinstance(part, parts.ToolReturnPart):
            call = {"name": part.tool_name, "tool_call_id": part.tool_call_id}
            yield {"role": "tool", "content": text_in(part), **call}
        elif isinstance(part, parts.UserPromptPart):
            yield {"role": "user", "content": text_in(part)}


def _response(response: parts.ModelResponse) -> Json:
    message: Json = {"role": "assistant", "content": response.text or ""}
    if response.thinking:
        message["reasoning_content"] = response.thinking
    if response.tool_calls:
        message["tool_calls"] = [
            {
                "id": call.tool_call_id,
                "type": "function",
                "function": {"name": call.tool_name, "arguments": call.args_as_dict()},
            }
            for call in response.tool_calls
        ]
    return message
