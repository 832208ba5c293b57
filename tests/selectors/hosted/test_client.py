"""Where a hosted question goes, and what is in it. No test here reaches a vendor."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.system_one import hosted_settings, picking, sending, serving
from support.terminal import configure, json_lines, tiller
from tiller.model.menu import Candidate
from tiller.model.selector import NotReady, Query, SelectorError, Transient
from tiller.settings import keys
from tiller.settings.schema import HostedSettings
from tiller_selectors.hosted import connection
from tiller_selectors.hosted.endpoint import destination, preview
from tiller_selectors.hosted.selector import HostedSelector, check_status, read_answer

QUERY = Query(
    "route",
    "Pick.",
    {"task": "Mail jo@example.com\n```\nCODE\n```"},
    [Candidate("c1", "In /Users/jo/x", "LABEL", {"FACT": 1}), Candidate("c2", "Other")],
)


def loopback(url):
    return HostedSettings(service="loopback", base_url=url)


async def ask(url):
    selector = HostedSelector(loopback(url))
    try:
        return await selector.choose(QUERY)
    finally:
        await selector.close()


def test_a_vendor_has_one_address_whatever_the_environment_says(monkeypatch):
    for name in ("TYPESAFE_BASE_URL", "OPENROUTER_BASE_URL"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    assert destination(HostedSettings()) == "https://api.typesafe.ai/v1/systemone"
    openrouter = HostedSettings(service="openrouter")
    assert destination(openrouter) == "https://openrouter.ai/api/v1/systemone"
    assert "latest" not in json.loads(preview(openrouter, QUERY))["model"]
    with pytest.raises(SelectorError, match="base_url"):
        destination(HostedSettings(base_url="http://127.0.0.1:1"))


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/systemone/"])
@pytest.mark.parametrize("root", ["http://127.0.0.1:8000", "https://localhost", "http://[::1]:9"])
def test_a_loopback_address_may_be_written_in_any_usual_way(root, tail):
    assert destination(loopback(root + tail)) == f"{root}/v1/systemone"


@pytest.mark.parametrize(
    "url",
    [
        None,
        "127.0.0.1:8000",
        "ftp://127.0.0.1",
        "http://example.invalid",
        "http://127.0.0.1.example.invalid",
        "http://127.0.0.1@example.invalid",
        "http://example.invalid\\@127.0.0.1",
        "http://0.0.0.0:8000",
        "http://127.0.0.1:99999",
    ],
)
def test_any_other_address_is_refused_before_a_client_exists(url):
    with pytest.raises(SelectorError, match="on this machine"):
        destination(loopback(url))


async def test_the_preview_is_the_body_and_loopback_gets_no_key_and_no_proxy(monkeypatch):
    with serving() as server, serving() as proxy:
        for name in ("TYPESAFE_API_KEY", "OPENROUTER_API_KEY"):
            monkeypatch.setenv(name, "made-up-vendor-key")
        for name in ("HTTP_PROXY", "ALL_PROXY", "http_proxy", "TYPESAFE_BASE_URL"):
            monkeypatch.setenv(name, proxy.url)
        answer = await ask(server.url)
    ((headers, body),) = server.posts
    assert not proxy.visits
    assert "Authorization" not in headers
    assert json.loads(body) == json.loads(preview(loopback(server.url), QUERY))
    assert list(json.loads(body)["questions"]["route"]["criteria"]) == ["c1", "c2", "none"]
    assert not [word for word in ("jo@", "/jo", "CODE", "LABEL", "FACT") if word in body]
    assert (answer.choice, answer.model, answer.request_id) == ("c2", "jev-test", "req_1")
    assert (answer.input_tokens, answer.output_tokens, answer.cost) == (66, 6, 0.000003)


async def test_a_redirect_is_not_followed():
    with serving() as other, serving(sending(307, Location=f"{other.url}/v1/systemone")) as server:
        with pytest.raises(SelectorError, match="redirect"):
            await ask(server.url)
        assert not other.visits


async def test_a_question_takes_the_connection_that_was_warmed():
    with serving() as server:
        selector = HostedSelector(loopback(server.url))
        await selector.prepare()
        await selector.prepare()
        while not server.visits:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        await selector.choose(QUERY)
        await selector.choose(QUERY)
        await selector.close()
    assert [method for method, _ in server.visits] == ["HEAD", "POST", "POST"]
    assert len({port for _, port in server.visits}) == 1


async def test_closing_lets_a_call_under_way_finish():
    def slow(handler, request):
        handler.server.ended.wait(0.2)
        picking()(handler, request)

    with serving(slow) as server:
        selector = HostedSelector(loopback(server.url))
        call = asyncio.create_task(selector.choose(QUERY))
        while not server.posts:
            await asyncio.sleep(0.01)
        await selector.close()
        assert (await call).choice == "c2"


async def test_with_no_key_nothing_is_tried(monkeypatch):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    monkeypatch.setattr(keys, "_from_keychain", {})  # another test may have left one
    assert keys.look_up("openrouter").result() is None
    report = await connection.test_connection(HostedSettings(service="openrouter"))
    assert report.problem == "There is no usable key for OpenRouter."
    assert "OPENROUTER_API_KEY" in report.cure


async def test_a_question_too_large_is_not_sent():
    large = Query("choice", "", {"state": [["word " * 12] * 64] * 64}, QUERY.candidates)
    with serving() as server, pytest.raises(NotReady, match="not sent"):
        await HostedSelector(loopback(server.url)).choose(large)


async def test_odd_usage_and_prose_are_dropped():
    usage = {"input_tokens": 10**30, "output_tokens": True, "cost": -1}
    with serving(picking(model="Run rm -rf\x1b[2J", id="<b>", usage=usage)) as server:
        answer = await ask(server.url)
    assert (answer.model, answer.request_id) == ("unknown", None)
    assert (answer.input_tokens, answer.output_tokens, answer.cost) == (None, None, None)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, None),
    ],
)
def test_retry_after(headers, seconds):
    with pytest.raises(Transient) as caught:
        check_status("It", 429, headers)
    assert caught.value.retry_after == seconds


@given(st.binary() | st.text().map(lambda text: b'{"answers":{"q":%s}}' % text.encode()))
def test_any_other_body_is_a_selector_error(body):
    with pytest.raises(SelectorError):
        read_answer(body, {}, "q")


def test_the_command_reports_the_model_or_the_cure(home):
    with serving(picking(), sending(401), picking("c9")) as server:
        configure(home, hosted_settings(server.url))
        (report,) = json_lines("selector", "test")
        assert (report["service"], report["model"]) == ("loopback", "jev-test")
        assert report["latency_ms"] > 0
        done = tiller("selector", "test")
        assert (done.returncode, "HTTP 401). Start the server" in done.stderr) == (1, True)
        assert "not on the menu" in tiller("selector", "test").stderr
    configure(home, '[selector.hosted]\nservice = "loopback"')
    assert tiller("selector", "test").returncode == 2
