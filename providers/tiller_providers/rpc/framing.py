"""Splits a peer's output into JSON-RPC messages, one a line, and skips other lines."""

import json
from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct

from tiller.base.redaction import whole_characters
from tiller.base.untrusted import MAX_NESTING, is_too_deep
from tiller_providers.rpc.fields import Json

#: Agents: An ACP message, in bytes. An agent's turn fails; an editor gets an error.
MAX_MESSAGE_BYTES = 64 << 20
#: Agents: Opening brackets in an ACP message. An agent's turn fails; an editor gets an error.
MAX_BRACKETS = 2_000_000  # a list or an object takes 30 times its text in memory


class FramingError(Exception):
    """Says what the agent sent, to follow "sent"."""


class _Content(Struct, gc=False):
    type: Literal["text"]
    text: str


class _Update(Struct, gc=False):
    kind: Literal["agent_message_chunk"] = msgspec.field(name="sessionUpdate")
    content: _Content
    meta: None = msgspec.field(name="_meta", default=None)
    message_id: str | None = msgspec.field(name="messageId", default=None)


class _Params(Struct, gc=False):
    update: _Update


class _TextChunk(Struct, gc=False):
    method: Literal["session/update"]
    params: _Params
    id: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class Framer:
    def __init__(self, complain: Callable[[str], None] | None = None) -> None:
        """With `complain`, which hears what was sent, any bad line is dropped and none raises."""
        self._complain = complain
        self._unfinished = bytearray()
        self._is_skipping = False
        self._message_id: str | None = None

    def feed(self, data: bytes) -> list[Json | list[str]]:
        """The messages that `data` completes. A run of plain text chunks is a list of texts.

        A chunk that begins a new message of the agent's comes whole, with its id.
        """
        first, *lines = data.split(b"\n")
        if not self._is_skipping:
            self._unfinished += first
        if len(self._unfinished) > MAX_MESSAGE_BYTES:
            self._unfinished, self._is_skipping = bytearray(), True
            self._reject(f"a message over Tiller's limit of {MAX_MESSAGE_BYTES >> 20} MB")
        if not lines:
            return []
        self._is_skipping = False
        lines.insert(0, bytes(self._unfinished))
        self._unfinished = bytearray(lines.pop())
        messages: list[Json | list[str]] = []
        texts: list[str] = []
        for line in lines:
            try:
                chunk = _decode_text_chunk(line).params.update
                if chunk.message_id == self._message_id:
                    texts.append(chunk.content.text)
                    continue
                self._message_id = chunk.message_id
            except (ValueError, RecursionError):
                self._message_id = self._message_id and ""  # another may have spoken meanwhile
            if message := self._message(line):
                messages += [texts, message] if texts else [message]
                texts = []
        return [*messages, texts] if texts else messages

    def _message(self, line: bytes) -> Json | None:
        try:
            message = _decode(line)
        except FramingError as error:
            self._reject(str(error))
            return None
        if self._complain and not message and line.strip():
            self._complain("a line that is not a JSON-RPC message")
        return message

    def _reject(self, what: str) -> None:
        if not self._complain:
            raise FramingError(what)
        self._complain(what)


def _decode(line: bytes) -> Json | None:
    line = line.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not line.startswith(b"{"):
        return None
    if line.count(b"[") + line.count(b"{") > MAX_BRACKETS:
        raise FramingError(f"a message over Tiller's limit of {MAX_BRACKETS:,} brackets")
    try:
        message = _decode_leniently(line)
        is_refused = is_too_deep(message)
    except ValueError:
        return None
    except RecursionError:
        is_refused = True
    if is_refused:
        raise FramingError(f"a message nested over Tiller's limit of {MAX_NESTING} levels")
    return message if "method" in message or "result" in message or "error" in message else None


def _decode_leniently(line: bytes) -> Json:
    try:
        message: Json = msgspec.json.decode(line)
    except ValueError:
        # JavaScript cuts strings in the middle of an emoji, and msgspec refuses the half.
        text = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
        message = json.loads(whole_characters(text))
    return message
