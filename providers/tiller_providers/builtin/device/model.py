"""An on-device model behind pydantic-ai's `Model` interface."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from tiller_providers.builtin.device.messages import chat_messages, chat_tools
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
