"""A model hub on loopback, with the faults that real downloads meet."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.loopback import running


class Hub(ThreadingHTTPServer):
    def __init__(self, files, revision):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = files
        self.revision = revision
        self.branches = {revision, "main"}
        self.cut_after = None  # bytes of a body, after which the connection drops
        self.stall_after = None  # bytes of a body, after which it waits for the client to go
        self.honours_ranges = True
        self.open = threading.Event()  # bodies wait for it
        self.open.set()
        self.gets = []  # (name, first byte)
        self.authorizations = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        pass  # clients are killed in mid-download on purpose


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._respond()

    def do_GET(self):
        if self.path.startswith("/api/models/"):
            self.send_response(200)
            self.end_headers()
            siblings = [{"rfilename": name} for name in self.server.files]
            self.wfile.write(
                json.dumps({"sha": self.server.revision, "siblings": siblings}).encode()
            )
            return
        name, start, body = self._respond()
        self.server.gets.append((name, start))
        self.server.open.wait(30)
        stall_after = self.server.stall_after
        self.wfile.write(body[: stall_after or self.server.cut_after])
        if stall_after:
            self.rfile.read(1)

    def _respond(self):
        hub = self.server
        hub.authorizations.append(self.headers["Authorization"])
        branch, name = self.path.split("/resolve/")[1].split("/", 1)
        if branch not in hub.branches or name not in hub.files:
            self.send_error(404)
            return name, 0, b""
        content, wanted = hub.files[name], hub.honours_ranges and self.headers["Range"]
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        is_large = name.endswith(".safetensors")
        blob = hashlib.sha1(b"blob %d\0" % len(content) + content)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("ETag", f'"{(hashlib.sha256(content) if is_large else blob).hexdigest()}"')
        self.send_header("X-Repo-Commit", hub.revision)
        self.end_headers()
        return name, start, content[start:]

    def log_message(self, *_):
        pass


@contextmanager
def serving(files, revision):
    hub = Hub(files, revision)
    with running(hub, hub.open):
        yield hub
