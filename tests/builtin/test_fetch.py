"""Every request here goes to a server of the test's own, on loopback."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from model_server import Call
from support.builtin_rig import play
from tiller.turn.inbox import Reply
from tiller_providers.builtin.tools import fetch

KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
PAGE = f"<script>hidden()</script><h1>Café</h1><a href='/next'>On</a><pre>a_b = {KEY}</pre>"


@pytest.fixture
def site(monkeypatch):
    """Every name leads to it."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            seen.append((self.headers["Host"].partition(":")[0], self.path))
            status, headers, body = {
                "/": (200, {"Content-Type": "text/html; charset=cp1252"}, PAGE.encode("cp1252")),
                "/away": (302, {"Location": f"http://other.test:{server.server_port}/"}, b""),
                "/home": (302, {"Location": f"http://localhost:{server.server_port}/"}, b""),
                "/file": (302, {"Location": "file:///nothing"}, b""),
                "/loop": (302, {"Location": "/loop"}, b""),
                "/binary": (200, {}, bytes(10)),
                "/huge": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"word\n" * 30_000)),
            }.get(self.path, (404, {}, b"gone"))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    async def resolve(host):
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "_resolve", resolve)
    monkeypatch.setattr(fetch, "getproxies", dict)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.seen = seen
        server.call = lambda host, path="/", **more: Call(
            "fetch", {"url": f"http://{host}:{server.server_port}{path}", **more}
        )
        yield server
        server.shutdown()


@pytest.fixture
def public(monkeypatch):
    """The test's server passes for one on the internet."""
    monkeypatch.setattr(fetch, "is_private", lambda host: host == "localhost")


def rules(allow="", deny=""):
    lists = {"allow": allow, "deny": deny}
    lines = [f'{side} = ["WebFetch(domain:{host})"]' for side, host in lists.items() if host]
    return "\n".join(["[permissions]", *lines])


async def test_a_page_is_asked_for_and_comes_as_masked_markdown(home, workspace, site, public):
    steps = [site.call("docs.test")]
    rig = await play(home, workspace, steps, access="edit", answer=lambda _: Reply(allowed=True))
    page = rig.outputs[0]
    assert len(rig.asked) == 1 and site.seen == [("docs.test", "/")]
    assert page.startswith("# Café") and f"(http://docs.test:{site.server_port}/next)" in page
    assert "a_b = [redacted" in page and "hidden" not in page


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "inner.test"])
async def test_nothing_private_is_reached_unasked(home, workspace, site, host):
    rig = await play(home, workspace, [site.call(host)], access="full", rest=rules("*"))
    assert rig.result.status == "needs_approval" and not site.seen
    rig = await play(home, workspace, [site.call(host)], answer=lambda _: Reply(allowed=True))
    assert len(rig.asked) == 1 and site.seen == [(host, "/")]


async def test_a_rule_that_spells_out_this_machine_allows_it(home, workspace, site):
    await play(home, workspace, [site.call("localhost")], access="ask", rest=rules("localhost"))
    assert site.seen == [("localhost", "/")]


@pytest.mark.parametrize(
    ("path", "access", "rest"),
    [
        ("/away", "ask", rules("docs.test")),
        ("/away", "full", rules(deny="other.test")),
        ("/home", "full", ""),
    ],
)
async def test_a_redirect_needs_its_own_permission(
    home, workspace, site, public, path, access, rest
):
    rig = await play(home, workspace, [site.call("docs.test", path)], access=access, rest=rest)
    assert site.seen == [("docs.test", path)] and "Not allowed to go on" in rig.outputs[0]


async def test_a_denied_domain_is_denied_in_every_spelling(home, workspace, site, public):
    hosts = ["bücher.test", "xn--bcher-kva.test", "WWW.Bücher.test."]
    rig = await play(home, workspace, list(map(site.call, hosts)), rest=rules(deny="bücher.test"))
    assert not site.seen and all("deny rule" in output for output in rig.outputs)


async def test_limits_and_bad_answers_are_named(home, workspace, site, public, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_PAGE", 50_000)
    steps = [site.call("docs.test", path) for path in ("/file", "/loop", "/binary", "/no", "/huge")]
    steps += [site.call("docs.test", "/huge", offset=40_000), site.call("me:word@docs.test")]
    rig = await play(home, workspace, steps)
    expected = ["no http", "more than 5", "not text", "HTTP 404", "offset 40000", "50,000", "user"]
    assert all(words in output for words, output in zip(expected, rig.outputs, strict=True))
    assert site.seen.count(("docs.test", "/huge")) == 1


def test_which_addresses_are_private():
    assert all(map(fetch.is_private, ["10.0.0.1", "100.64.0.1", "::", "fd00::1", "::ffff:7f00:1"]))
    assert not fetch.is_private("example.com")
