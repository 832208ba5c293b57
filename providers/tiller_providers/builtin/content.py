"""Builds the content of messages for the model: text, attachments, and cuts to a size."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import cast

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from tiller.model.events import Attachment
from tiller.turn.attachments import as_text, content_of, media_of
from tiller.turn.provider import ProviderError
from tiller_providers.builtin.masks import masked

Content = str | Sequence[UserContent]

MEDIA_LENGTH = 5000  # characters that take about as many tokens as an image
LEFT_OUT = "(An image or PDF file is left out here.)"


def of(text: str, attachments: Sequence[Attachment]) -> Content:
    media = [each for each in attachments if media_of(each) in ("image", "pdf")]
    texts = [masked(as_text(each), each.name) for each in attachments if each not in media]
    text = "\n\n".join([text, *texts])
    binaries = [BinaryContent(content_of(each), media_type=each.media_type) for each in media]
    return [*binaries, text] if binaries else text


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(part if isinstance(part, str) else LEFT_OUT for part in content)


def text_in(part: object) -> str:
    """Of a prompt or a tool's result. Other parts have none."""
    is_given = isinstance(part, UserPromptPart | ToolReturnPart)
    return text_of(cast(UserPromptPart, part).content) if is_given else ""


def length(content: Content) -> int:
    parts = [content] if isinstance(content, str) else content
    return sum(len(part) if isinstance(part, str) else MEDIA_LENGTH for part in parts)


def extended(content: Content, text: str) -> Content:
    return f"{content}\n\n{text}" if isinstance(content, str) else [*content, text]


def without_media(message: ModelMessage) -> ModelMessage:
    if not isinstance(message, ModelRequest):
        return message
    parts = [copy(part) for part in message.parts]
    for part in parts:
        if isinstance(part, UserPromptPart) or type(part) is ToolReturnPart:
            part.content = text_in(part)
    return replace(message, parts=parts)


def has_attached_media(messages: Sequence[ModelMessage]) -> bool:
    parts = (part for message in messages for part in message.parts)
    return any(isinstance(p, UserPromptPart) and not isinstance(p.content, str) for p in parts)


def may_be_refused(error: ProviderError) -> bool:
    """Whether a request may have failed for its media. Servers say so in no common way."""
    status = getattr(error.__cause__, "status_code", None)
    is_about_media = status is not None and "image" in str(error).lower()
    return type(error) is ProviderError and (status in (400, 413, 415, 422) or is_about_media)


def clip(text: str, limit: int) -> str:
    """Keeps both ends. Mask secrets first, since a cut could leave half of one unrecognised."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 3], text[-(limit - limit // 3) :]
    return f"{head}\n[… {len(text) - limit:,} characters left out …]\n{tail}"
