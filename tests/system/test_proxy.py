"""The proxy of a Mac's System Settings, on an imitation of the module that reads it."""

import os
import sys
from types import SimpleNamespace

import httpx2
import pytest

from tiller.system import network, proxy
from tiller.system.environment import user_environment

PROXY = "http://proxy.invalid:3128"
EXCEPTIONS = ("*.local", "10.1/16", None, " 192.168.*", "10.0.0.7", "git.test", "a*b", "localhost")


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    proxies = {"http": PROXY, "https": PROXY}
    module = SimpleNamespace(
        _get_proxies=lambda: proxies, _get_proxy_settings=lambda: {"exceptions": EXCEPTIONS}
    )
    monkeypatch.setitem(sys.modules, "_scproxy", module)
    monkeypatch.setattr(proxy, "sys", SimpleNamespace(platform="darwin"))
    return proxies


async def test_a_program_gets_the_proxy_and_its_exceptions(monkeypatch):
    env = await user_environment()
    direct = "localhost,127.0.0.1,::1,.local,10.1.0.0/16,192.168.0.0/16,10.0.0.7,git.test"
    assert (env["HTTPS_PROXY"], env["NO_PROXY"], env.get("HTTP_PROXY")) == (PROXY, direct, None)
    monkeypatch.setenv("no_proxy", direct)
    httpx2.Client().close()  # it refuses a list that it cannot read


@pytest.mark.parametrize("name", ["NO_PROXY", "all_proxy", "https_proxy"])
def test_the_users_own_variables_win(name):
    assert proxy.proxy_variables({name: "*"}) == {}


def test_nothing_is_added_without_a_proxy_for_https(settings):
    del settings["https"]
    assert proxy.proxy_variables({}) == {}


def test_tiller_itself_keeps_to_the_exceptions(monkeypatch):
    monkeypatch.setattr(network, "proxy_bypass", lambda host: host == "git.test")
    urls = "https://git.test/a", "https://other.test/a"
    assert [network.client_options(url)["trust_env"] for url in urls] == [False, True]
