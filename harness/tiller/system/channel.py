"""Messages between Tiller and one of its worker processes: msgpack, each after its length.

This is the worker's end, which is quick to import. `worker.py` is the host's end.
"""

import os
from typing import Any, Generic, TypeVar

import msgspec

from tiller.base import redaction

LENGTH_BYTES = 4
Request = TypeVar("Request")


def framed(message: object) -> bytes:
    try:
        body = msgspec.msgpack.encode(message)
    except UnicodeEncodeError:  # a lone surrogate, such as half of an emoji
        body = msgspec.msgpack.encode(redaction.masked(message))
    return len(body).to_bytes(LENGTH_BYTES) + body


class Channel(Generic[Request]):
    """Takes over standard input and output, so that no library can read or garble a message."""

    def __init__(self, request_type: Any = None) -> None:
        self._decoder: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(request_type)
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Request | None:
        """None once the host has gone."""
        length = int.from_bytes(self._requests.read(LENGTH_BYTES))
        return self._decoder.decode(self._requests.read(length)) if length else None

    def send(self, reply: object) -> None:
        self._replies.write(framed(reply))
        self._replies.flush()
