"""A model server for what the scripted one cannot play: batches, headers and broken streams."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: str
    status: int = 200
    headers: dict = field(default_factory=dict)
    missing_bytes: int = 0  # promised in Content-Length and never sent


@dataclass
class Received:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


def frames(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def chunk(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    return {**head, "choices": [choice], **fields}


def say(text, finish="stop", **fields):
    return Response(frames(chunk({"content": text}, **fields), chunk({}, finish, **fields)))


def calls(*named_arguments, finish="tool_calls"):
    """Arguments that are a string go out as they are. Ids repeat from reply to reply."""
    made = [
        {
            "index": index,
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for index, (name, a) in enumerate(named_arguments)
    ]
    return Response(frames(chunk({"tool_calls": made}), chunk({}, finish)))


def refuse(status, message="no", code=None, **headers):
    body = json.dumps({"error": {"message": message, "code": code, "type": code}})
    return Response(body, status, {name.replace("_", "-"): v for name, v in headers.items()})


class RawModel:
    """Plays responses in order, and the last one for good. A function gets the request."""

    def __init__(self, *responses, pages=None):
        self.requests = []
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_GET(self):
                if self.path not in (pages or {}):
                    self.send_error(404)
                    return
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(pages[self.path]).encode())

            def do_POST(self):
                raw = self.rfile.read(int(self.headers["Content-Length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                requests.append(Received(self.path, headers, raw))
                response = responses[min(len(requests), len(responses)) - 1]
                response = response(requests[-1]) if callable(response) else response
                body = response.body.encode()
                kind = "text/event-stream" if response.status == 200 else "application/json"
                with contextlib.suppress(ConnectionError):
                    self.send_response(response.status)
                    self.send_header("Content-Type", kind)
                    self.send_header("Content-Length", str(len(body) + response.missing_bytes))
                    for name, value in response.headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
