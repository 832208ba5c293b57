"""What a page really sent, as names and values. It is held in memory only."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from playwright import async_api as playwright

from tiller.base.untrusted import decode_json
from tiller.browser.fields import Held
from tiller.browser.matching import stems
from tiller.browser.page import Control


@dataclass
class Sent:
    pairs: list[tuple[str, str]]
    status: int = 200
    is_native: bool = False  # the browser sent the form, so each field has its own name

    def carries(self, control: Control, held: Held) -> bool:
        named = [_tidy(value) for name, value in self.pairs if name and name == held.name]
        if not (named or self.is_native):  # a script chooses its own names
            own = {stems(held.name), stems(control.label), stems(control.group)} - {frozenset()}
            named = [_tidy(value) for name, value in self.pairs if stems(name) in own]
        if control.kind == "checkbox":
            is_ticked = bool({held.value, "true"}.intersection(named))
            return is_ticked == (held.text == "true")
        if not (named or (self.is_native and held.name)):
            named = [_tidy(value) for _, value in self.pairs]
        shown = control.label if control.kind == "radio" else held.text
        return _tidy(held.value) in named or _tidy(shown) in named


class Outbox:
    """Notes nothing until `sent` is a list."""

    def __init__(self) -> None:
        self.sent: list[Sent] | None = None

    def follow(self, socket: playwright.WebSocket) -> None:
        socket.on("framesent", lambda frame: self._framed(frame))

    def answered(self, response: playwright.Response) -> None:
        request = response.request
        if self.sent is None or request.resource_type not in ("document", "xhr", "fetch"):
            return
        if request.redirected_from and self.sent and response.status >= 400:
            self.sent[-1].status = response.status
        elif not request.redirected_from:
            pairs = pairs_in(request.post_data_buffer or b"", request.headers.get("content-type"))
            pairs += parse_qsl(urlsplit(request.url).query, keep_blank_values=True)
            self.sent.append(Sent(pairs, response.status, request.is_navigation_request()))

    def _framed(self, frame: str | bytes) -> None:
        if self.sent is not None:
            self.sent.append(Sent(pairs_in(frame.encode() if isinstance(frame, str) else frame)))


def pairs_in(body: bytes, kind: str | None = None) -> list[tuple[str, str]]:
    if kind and kind.startswith("multipart/"):
        parts = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).walk()
        return [
            (str(name), content.decode(errors="replace"))
            for part in parts
            if (name := part.get_param("name", header="content-disposition"))
            and isinstance(content := part.get_payload(decode=True), bytes)
        ]
    text = body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        return list(_leaves("", decode_json(text)))
    return parse_qsl(text, keep_blank_values=True)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _leaves(inner, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)


def _tidy(text: str) -> str:
    return " ".join(text.split())
