"""Serves a selector as a System One API, to programs on this machine and to no web page."""

import asyncio
import re
import socket
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from tiller.base.loopback import is_loopback
from tiller.decide.gate import flaw_in
from tiller.model.menu import Candidate
from tiller.model.selector import Answer, Malformed, Query, Selector, SelectorError
from tiller_selectors.hosted.endpoint import PATH

FAMILY = "choice"  # it has no head, so a backend answers it as an open menu
#: Decisions: Questions in a request to `tiller selector serve`.
MAX_QUESTIONS = 256

Text = str | dict[str, Any] | list[Any]

#: Decisions: A request to `tiller selector serve`, in bytes.
MAX_BODY_BYTES = 1_000_000
#: Decisions: Requests that `tiller selector serve` works on at once. The others wait.
MAX_AT_ONCE = 4
DEADLINE_SECONDS = 60
IDLE_SECONDS = 60
LINGER_SECONDS = 2
API_DATE = "2027-01-04"  # the API wants a release date for each model

_JEV_MODEL = re.compile(r"(~?typesafe/)?jev-(latest|preview|\d+\.\d+[\d.-]*)")


class Sides(Struct, forbid_unknown_fields=True):
    true: Text | None = None
    false: Text | None = None


class Noul(Struct, tag="noul"):
    instructions: Text | None = None
    criteria: Sides | None = None

    def options(self) -> list[str]:
        sides = self.criteria or Sides()
        yes = _as_text(sides.true) or f"Yes. {_as_text(self.instructions)}"
        return [yes, _as_text(sides.false) or "No, that is not the case."]

    def answer(self, shares: list[float]) -> dict[str, Any]:
        return {"type": "noul", "noul": shares[0]}


class Choice(Struct, tag="choice"):
    criteria: Annotated[dict[str, Text | None], Meta(min_length=1, max_length=255)]
    instructions: Text | None = None

    def options(self) -> list[str]:
        return [
            f"{name}: {_as_text(description)}" if description else name
            for name, description in self.criteria.items()
        ]

    def answer(self, shares: list[float]) -> dict[str, Any]:
        chance = 1 / len(shares)
        return {
            "type": "choice",
            "choice": list(self.criteria)[shares.index(max(shares))],
            "probabilities": dict(zip(self.criteria, shares, strict=True)),
            "confidence": _unit((max(shares) - chance) / (1 - chance)) if chance < 1 else 1,
        }


class Score(Struct, tag="score"):
    criteria: Annotated[list[Text], Meta(min_length=1, max_length=10)]
    instructions: Text | None = None

    def options(self) -> list[str]:
        return [_as_text(level) for level in self.criteria]

    def answer(self, shares: list[float]) -> dict[str, Any]:
        levels, mode = range(len(shares)), shares.index(max(shares))
        spread = sum(shares[level] * abs(level - mode) for level in levels)
        even_spread = sum(abs(level - levels[-1] / 2) for level in levels) / len(levels)
        return {
            "type": "score",
            "score": sum(level * shares[level] for level in levels),
            "legend": {str(level): self.criteria[level] for level in levels},
            "probabilities": {str(level): shares[level] for level in levels},
            "confidence": _unit(1 - spread / even_spread) if even_spread else 1,
        }


class Request(Struct):
    model: str
    state: Text
    questions: Annotated[
        dict[str, Noul | Choice | Score], Meta(min_length=1, max_length=MAX_QUESTIONS)
    ]


async def respond(selector: Selector, request: Request) -> dict[str, Any]:
    """Each question is asked alone, so that neither its id nor its neighbours can sway it."""
    state = request.state if isinstance(request.state, dict) else {"text": request.state}
    answers, calls = {}, list[Answer]()
    for id, question in request.questions.items():
        menu = [Candidate(f"c{n}", text) for n, text in enumerate(question.options(), 1)]
        shares = [1.0]
        if len(menu) > 1:
            query = Query(FAMILY, _as_text(question.instructions), state, menu)
            calls.append(await selector.choose(query))
            shares = _shares(calls[-1], [candidate.id for candidate in menu])
        answers[id] = question.answer(shares)
    return {
        "model": calls[0].model if calls else selector.backend,
        "answers": answers,
        "usage": {
            "input_tokens": sum(call.input_tokens or 0 for call in calls),
            "output_tokens": sum(call.output_tokens or 0 for call in calls),
        },
    }


def _shares(answer: Answer, ids: list[str]) -> list[float]:
    """The API has no abstention, so that share is spread evenly."""
    if flaw := flaw_in(answer, ids):
        raise Malformed(f"The selector's answer {flaw}.")
    given = [answer.probabilities[id] for id in ids]
    spare = max(0.0, 1 - sum(given)) / len(ids)
    return [_unit((share + spare) / max(1.0, sum(given))) for share in given]


def _as_text(text: Text | None) -> str:
    return text if isinstance(text, str) else msgspec.json.encode(text).decode() if text else ""


def _unit(value: float) -> float:
    return min(1.0, max(0.0, value))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, selector: Selector, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.selector = selector
        self.places = threading.Semaphore(MAX_AT_ONCE)  # a parsed body can be 25 times its size
        self.loop = asyncio.get_running_loop()


@asynccontextmanager
async def serving(selector: Selector, port: int) -> AsyncIterator[str]:
    """Yields the server's address. Port 0 takes a free one. Raises OSError."""
    with _Server(selector, port) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # the client gave up
            super().handle()
            # Closing on an unread body would reset the connection before the refusal is read.
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(LINGER_SECONDS)
            end = time.monotonic() + LINGER_SECONDS
            while self.connection.recv(1 << 16) and time.monotonic() < end:
                pass

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        hosts, origins = self.headers.get_all("Host", []), self.headers.get_all("Origin", [])
        own_origins = [f"http://{host}" for host in hosts]
        if len(hosts) == 1 and _names_this_machine(hosts[0]) and origins in ([], own_origins):
            return True
        self.send_error(403, "Only programs on this machine are served, and no web page.")
        return False

    def do_HEAD(self) -> None:
        self.send_response(204)  # clients send this to keep their connection open
        self.end_headers()

    def do_GET(self) -> None:
        if self.path != "/v1/models":
            return self.send_error(404, f"There is only GET /v1/models and POST {PATH}.")
        backend = self.server.selector.backend
        about = {"description": f"Tiller's local selector: {backend}", "release_date": API_DATE}
        models = [{"name": name, **about} for name in ("jev-latest", backend)]
        return self._send(200, {"models": models})

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path != PATH:
            self.send_error(404, f"Post questions to {PATH}.")
        elif not length.isdecimal() or "Transfer-Encoding" in self.headers:
            self.send_error(411, "Send the body with a Content-Length.")
        elif len(length) > 12 or int(length) > MAX_BODY_BYTES:
            self.send_error(413, f"The body may have {MAX_BODY_BYTES:,} bytes at most.")
        else:
            body = self.rfile.read(int(length))
            with self.server.places:
                self._answer(body)

    def _answer(self, body: bytes) -> None:
        selector = self.server.selector
        try:
            request = msgspec.json.decode(body.decode("utf-8-sig"), type=Request)
            limit = selector.max_candidates
            if any(len(question.options()) > limit for question in request.questions.values()):
                raise ValueError(f"The {selector.backend} backend takes {limit} options at most")
        except (ValueError, RecursionError) as error:
            detail = [{"loc": ["body"], "msg": str(error), "type": "value_error"}]
            return self._send(422, {"detail": detail})
        if not _JEV_MODEL.fullmatch(request.model) and request.model != selector.backend:
            return self.send_error(400, f"Ask for any Jev model, or for {selector.backend}.")
        work = asyncio.wait_for(respond(selector, request), DEADLINE_SECONDS)
        try:
            reply = asyncio.run_coroutine_threadsafe(work, self.server.loop).result()
        except Exception as error:
            plain = f"The selector failed with {type(error).__name__}."
            return self.send_error(503, str(error) if isinstance(error, SelectorError) else plain)
        return self._send(200, reply)

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True  # its body may be unread
        kind = {403: "permission_error", 404: "not_found", 503: "api_error"}
        detail = {"error_type": kind.get(code, "api_usage_error"), "message": message or ""}
        self._send(code, {"detail": detail})

    def _send(self, status: int, content: object) -> None:
        body = msgspec.json.encode(content)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since requests may be private."""


def _names_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname)
    return False
