"""One headless Chrome, with a profile that is thrown away.

It is driven over pipes, not a port. When Tiller ends, however it ends, the pipes close, and
Playwright's driver and the browser end too.
"""

import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from tiller.browser import installation
from tiller.browser.origins import Origin, OriginProxy
from tiller.browser.page import BrowserError, Page

if TYPE_CHECKING:
    from playwright.async_api import Browser, ProxySettings

    from tiller.browser.tab import Tab

PAGE_SECONDS = 25  # for anything that a page is asked
_SWITCHES = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # the proxy looks names up
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
    "--blink-settings=imagesEnabled=false",
]
_VARIABLES = ("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "TZ")  # so that it inherits no key


class Chrome:
    """The browser process is started when the first tab is opened."""

    def __init__(self, page_seconds: float = PAGE_SECONDS) -> None:
        self._page_seconds = page_seconds
        self._browser: Browser | None = None
        self._opened = AsyncExitStack()

    async def tab(self, allowed: Iterable[Origin] = ()) -> "Tab":
        """With cookies and storage of its own. It reaches only the allowed origins."""
        if problem := installation.problem():
            raise BrowserError("browser_missing", problem)
        from tiller.browser.tab import START_SECONDS, Tab, named_errors

        proxy = OriginProxy(allowed)
        async with named_errors("browser_failed", "The browser did not start", START_SECONDS):
            browser = await self._launch()
            context = await browser.new_context(
                proxy=await self._settings_for(proxy),
                accept_downloads=False,
                service_workers="block",
            )
            return Tab(await context.new_page(), proxy, self._page_seconds)

    async def close(self) -> None:
        self._browser = None
        await self._opened.aclose()

    async def _launch(self) -> "Browser":
        from playwright.async_api import async_playwright

        if self._browser is None or not self._browser.is_connected():
            await self.close()
            playwright = await self._opened.enter_async_context(async_playwright())
            self._browser = await playwright.chromium.launch(
                executable_path=installation.program(),
                args=_SWITCHES,
                env={name: os.environ[name] for name in _VARIABLES if name in os.environ},
                proxy=await self._settings_for(OriginProxy()),  # its own services reach nothing
                chromium_sandbox=os.geteuid() != 0,  # Chrome has none for root
                handle_sigint=False,
            )
        return self._browser

    async def _settings_for(self, proxy: OriginProxy) -> "ProxySettings":
        self._opened.push_async_callback(proxy.close)
        # Without that rule, Chrome goes round any proxy to reach this machine.
        return {"server": await proxy.start(), "bypass": "<-loopback>"}


class Visit:
    """An agent's one tab, kept from turn to turn. Nothing starts until a page is opened."""

    def __init__(self) -> None:
        self.shown: Page | None = None  # the snapshot that the model last saw
        self._chrome = Chrome()
        self._tab: Tab | None = None

    @property
    def tab(self) -> "Tab":
        if not (self._tab and self.shown):
            raise BrowserError("no_page", "No page is open. Open one first.")
        return self._tab

    async def open(self, url: str, allowed: Iterable[Origin]) -> Page:
        """Only `allowed` can be reached from now on, whatever was allowed before."""
        self.shown = None
        if self._tab is None or self._tab.is_closed:
            self._tab = await self._chrome.tab(allowed)
        else:
            await self._tab.start_over(allowed)
        return await self._tab.open(url)

    async def close(self) -> None:
        self._tab = self.shown = None
        await self._chrome.close()
