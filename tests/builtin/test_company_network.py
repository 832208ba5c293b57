"""Proxies and a company's own certificates, for each of Tiller's HTTP clients."""

import os
import socket
import ssl

import httpx2
import pytest

from support import builtin_rig, company, hub, system_one
from support.builtin_server import RawModel, say
from support.company import HOST, socks_proxy
from tiller.browser.origins import OriginProxy, allowed_origins
from tiller.diagnosis.service.reader import Reader
from tiller.settings.schema import HostedSettings
from tiller.system.network import CERTIFICATE_VARIABLES
from tiller_providers.builtin.device.catalog import fetch, locate
from tiller_providers.builtin.models import failures
from tiller_selectors.hosted import connection, endpoint

URL = f"https://{HOST}"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return company.certificate(tmp_path_factory.mktemp("authority"))


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(failures, "FIRST_PAUSE", 0)


@pytest.fixture
def ask(home, workspace):
    async def ask(url=URL):
        builtin_rig.configure(home, url)
        async with builtin_rig.running(workspace) as rig:
            return await rig.send()

    return ask


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", *CERTIFICATE_VARIABLES])
async def test_a_model_is_reached_through_socks_with_the_companys_certificate(
    ask, certificate, monkeypatch, variable
):
    with RawModel(say("Hello.")) as model, socks_proxy(model.url, certificate[1]) as proxy:
        monkeypatch.setenv("all_proxy", proxy.url)
        monkeypatch.setenv(variable, str(certificate[0]))
        result = await ask()
    assert (result.status, proxy.asked) == ("done", [(HOST, 443)])


async def test_an_unknown_authority_is_refused_and_named(ask, certificate, monkeypatch):
    with RawModel(say("Hello.")) as model, socks_proxy(model.url, certificate[1]) as proxy:
        monkeypatch.setenv("all_proxy", proxy.url)
        result = await ask()
    assert "certificate is not trusted" in result.error and "SSL_CERT_FILE" in result.error
    assert not model.requests


async def test_a_proxy_that_is_down_is_named(ask, monkeypatch):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{held.getsockname()[1]}")
        assert "through the proxy failed" in (await ask()).error


async def test_wrong_variables_are_named_without_their_password(ask, monkeypatch, tmp_path):
    monkeypatch.setenv("all_proxy", f"socks4://me:made-up@{HOST}")
    error = (await ask()).error
    assert "ALL_PROXY cannot be used" in error and "made-up" not in error
    with RawModel(say("Hello.")) as model:
        assert (await ask(model.url)).status == "done"  # this machine needs no proxy
        with socks_proxy(model.url) as proxy:
            monkeypatch.setenv("all_proxy", proxy.url)
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "gone.pem"))
            assert "SSL_CERT_FILE cannot be read" in (await ask()).error


async def test_downloads_and_the_diagnosis_task_use_the_proxy(certificate, monkeypatch):
    files = {"config.json": b"{}", "model.safetensors": b"w"}
    with hub.serving(files, "a" * 40) as served, socks_proxy(served.url, certificate[1]) as proxy:
        monkeypatch.setenv("all_proxy", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        monkeypatch.setenv("HF_ENDPOINT", URL)
        await fetch(location := locate("mlx", "a/b"), print)
        reader = Reader(URL, "")
        assert reader.get(f"{URL}/a/b/resolve/main/config.json").body == "{}"
        reader.close()
    assert location.is_here


async def test_the_hosted_selector_uses_the_proxy(certificate, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "made-up-vendor-key")
    monkeypatch.setattr(endpoint.SERVICES["typesafe"], "root", URL)
    with system_one.serving() as server, socks_proxy(server.url, certificate[1]) as proxy:
        monkeypatch.setenv("all_proxy", proxy.url)
        settings = HostedSettings(service="typesafe")
        assert "not trusted" in (await connection.test_connection(settings)).problem
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
        assert (await connection.test_connection(settings)).problem is None
    assert len(server.posts) == 1


async def test_the_browsers_allowed_origins_are_reached_through_the_proxy(certificate, monkeypatch):
    trusted, browsers = (
        ssl.create_default_context(cafile=certificate[0]),
        OriginProxy(allowed_origins([URL])),
    )
    trusted.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as a browser does
    with hub.serving({"page": b"Hi"}, "a") as site, socks_proxy(site.url, certificate[1]) as proxy:
        monkeypatch.setenv("all_proxy", proxy.url)
        async with httpx2.AsyncClient(proxy=await browsers.start(), verify=trusted) as client:
            assert (await client.get(f"{URL}/resolve/main/page")).text == "Hi"
            with pytest.raises(httpx2.ProxyError):
                await client.get(f"{URL}:444/")
        await browsers.close()
    assert proxy.asked == [(HOST, 443)]
