"""One headless Chrome with a throwaway profile, and the tab that opens, reads and acts on pages.

It is driven over pipes, not a port. When Tiller ends, however it ends, the pipes close, and
Playwright's driver and the browser end too.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import msgspec
from playwright import async_api as playwright

from tiller.browser import fields, installation
from tiller.browser.origins import Origin, OriginProxy, origin_of
from tiller.browser.page import BrowserError, Control, Page, Verb
from tiller.browser.sent import Outbox
from tiller.browser.site_search import Ways
from tiller_resources import FOLDER

if TYPE_CHECKING:
    from playwright.async_api import Browser, ProxySettings


_REFUSALS = {
    "address": "It leads to {}, which is not an allowed source.",
    "file": "It leads to a file on this machine, which the browser never opens.",
    "redirect": "The page redirects to {}, which is not an allowed source.",
    "popup": "The page opened a window on {}, which is not an allowed source.",
    "resource": "The page is empty without {}, which is not an allowed source.",
    "download": "It is a download, and the browser saves no files.",
}
_WAITED_FOR = ("document", "script", "xhr", "fetch")

START_SECONDS = 60
ACTION_SECONDS = 5
SETTLE_SECONDS = 5  # after this, a page that keeps changing is read as it is
STILL_SECONDS = 0.5
STILL_AFTER_TYPING = 0.1
_SNAPSHOT = (FOLDER / "browser/snapshot.js").read_text("utf-8")
_WAYS = (FOLDER / "browser/ways.js").read_text("utf-8")
_TEXT_AT = "url => fetch(url).then(r => r.text()).then(t => t.length < 5e7 ? t : '', () => '')"
_IN_THIS_TAB = "element => (element.form ?? element).removeAttribute('target')"
_SIZE = "document.scripts.length && document.documentElement.outerHTML.length"


def refusal(kind: str, url: str) -> BrowserError:
    kind = "file" if url.strip().lower().startswith("file:") else kind
    where = origin_of(url) or "an address that is no plain http or https one"
    return BrowserError(f"{kind}_refused", _REFUSALS[kind].format(where))


class RequestMonitor:
    """Records what a page tried and the proxy refused. It enforces nothing itself."""

    def __init__(self, page: playwright.Page, proxy: OriginProxy) -> None:
        self.refused: BrowserError | None = None
        self.left_out: set[str] = set()  # the origins of scripts, styles and frames not loaded
        self.loading: set[playwright.Request] = set()
        self.outbox = Outbox()
        self._proxy = proxy
        page.context.on("request", self._requested)
        page.context.on("requestfinished", lambda request: self.loading.discard(request))
        page.context.on("requestfailed", lambda request: self.loading.discard(request))
        page.context.on("response", lambda response: self.outbox.answered(response))
        self.follow(page)

    def follow(self, page: playwright.Page) -> None:
        self._page = page
        page.on("websocket", lambda socket: self.outbox.follow(socket))
        page.on("download", lambda download: self._refuse("download", download.url))

    def raise_refusal(self) -> None:
        refused, self.refused = self.refused, None
        if refused:
            raise refused

    def forget(self) -> None:
        self.refused = None
        self.left_out.clear()

    def _requested(self, request: playwright.Request) -> None:
        is_page = request.is_navigation_request()
        try:
            frame = request.frame
        except playwright.Error:  # a new window has no frame yet
            frame = None
        if self._proxy.allows(request.url):
            if is_page and frame is self._page.main_frame:
                self.loading.clear()
            if request.resource_type in _WAITED_FOR:
                self.loading.add(request)
        elif is_page and not (frame and frame.parent_frame):
            self._refuse("redirect" if frame is self._page.main_frame else "popup", request.url)
        elif origin := origin_of(request.url):
            self.left_out.add(str(origin))

    def _refuse(self, kind: str, url: str) -> None:
        self.refused = self.refused or refusal(kind, url)


@asynccontextmanager
async def named_errors(name: str, what: str, seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError as error:
        raise BrowserError("page_hangs", f"{what}: no answer in {seconds:g} s.") from error
    except (playwright.Error, msgspec.ValidationError) as error:
        cause = str(error).partition("\n")[0].split(": ", 1)[-1][:200]
        if "ERR_SOCKS" in cause:
            cause = "its server cannot be reached"
        raise BrowserError(name, f"{what}: {cause.rstrip('.')}.") from error


class Tab:
    def __init__(self, page: playwright.Page, proxy: OriginProxy, seconds: float) -> None:
        self.proxy = proxy
        self.watch = RequestMonitor(page, proxy)
        self._page = page
        self._known: playwright.JSHandle | None = None  # this document's controls
        self._next_ref = 1
        self._seconds = seconds
        self._has_failed = self._hangs = False
        page.context.set_default_timeout(ACTION_SECONDS * 1000)

    @property
    def is_closed(self) -> bool:
        return self._page.is_closed()

    async def start_over(self, allowed: Iterable[Origin]) -> None:
        """Close the page, and only then allow the new origins. Cookies are kept."""
        await self.proxy.block_all()
        await self._renew()
        self.proxy.allowed.update(allowed)

    async def open(self, url: str) -> Page:
        if not self.proxy.allows(url):
            raise refusal("address", url)
        if self._has_failed or self._hangs:  # a late error page would interrupt this load
            await self._renew()
        self.watch.forget()
        async with self._watched("page_failed", f"{url} did not open"):
            response = await self._page.goto(url, wait_until="domcontentloaded", timeout=0)
            if response and response.status >= 400:
                raise BrowserError("page_missing", f"{url} answered {response.status}.")
            await self._settle(STILL_SECONDS)
        page = await self.snapshot()
        has_content = page.passages or any(not control.in_menu for control in page.controls)
        if self.watch.left_out and not has_content:
            raise refusal("resource", min(self.watch.left_out))
        return page

    async def show(self, html: str) -> Page:
        """Show this HTML. The page has no address, so it cannot load local files."""
        async with self._watched("page_failed", "The page did not open"):
            await self._page.set_content(html)
            await self._settle(STILL_SECONDS)
        return await self.snapshot()

    async def ways(self) -> Ways:
        async with self._in_time("page_failed", "The page could not be read"):
            return msgspec.json.decode(await self._page.evaluate(_WAYS), type=Ways)

    async def text_at(self, url: str) -> str:
        """A file as the open page would fetch it, so through the proxy. Empty if there is none."""
        async with self._in_time("page_failed", f"{url} did not open"):
            return str(await self._page.evaluate(_TEXT_AT, url))

    async def cookies(self) -> list[Any]:
        return list(await self._page.context.cookies())

    async def restore(self, cookies: list[Any]) -> None:
        await self._page.context.add_cookies(cookies)

    async def snapshot(self) -> Page:
        async with self._in_time("page_failed", "The page could not be read"):
            try:
                page = await self._read()
            except playwright.Error:  # another document has taken its place
                self._known = None
                await self._page.wait_for_load_state("domcontentloaded")
                page = await self._read()
        self._next_ref = max([self._next_ref, *(control.ref + 1 for control in page.controls)])
        return page

    async def act(self, verb: Verb, control: Control, value: str | None = None) -> Page:
        target = control.target
        if target and not target.startswith("javascript:") and not self.proxy.allows(target):
            raise refusal("address", target)
        async with self._watched("action_failed", f"“{control.label}” did not take it"):
            element = await self._element(control)
            if verb == "fill":
                await element.fill(value or "")
            elif verb == "select":
                await fields.choose(self._page, element, control, value or "")
            elif verb == "click":
                await element.evaluate(_IN_THIS_TAB)
                await element.click(trial=True)
                await element.click(timeout=0)  # it waits for the page that follows
            else:
                await fields.tick(element, verb == "check")
            await self._settle(STILL_SECONDS if verb == "click" else STILL_AFTER_TYPING)
        return await self.snapshot()

    async def held(self, control: Control) -> list[fields.Held]:
        """What the control would send. Snapshots mask secrets, so the page is asked."""
        async with self._in_time("page_failed", "The page could not be read"):
            return await fields.held(await self._element(control))

    async def drafts(self) -> list[str]:
        """The text of every field, hidden ones too."""
        async with self._in_time("page_failed", "The page could not be read"):
            return await fields.drafts(self._page)

    @asynccontextmanager
    async def _in_time(self, name: str, what: str) -> AsyncIterator[None]:
        if self._hangs:
            raise BrowserError("page_hangs", "The page no longer answers.")
        try:
            async with named_errors(name, what, self._seconds):
                yield
        except BrowserError as error:
            self._hangs = error.name == "page_hangs"
            raise

    @asynccontextmanager
    async def _watched(self, name: str, what: str) -> AsyncIterator[None]:
        """Reports a refused request in place of the failure that it caused."""
        self._has_failed = True
        try:
            async with self._in_time(name, what):
                yield
        except BrowserError as error:
            if "Download is starting" in str(error):
                raise refusal("download", "") from error
            self.watch.raise_refusal()
            raise
        self.watch.raise_refusal()
        self._has_failed = False

    async def _renew(self) -> None:
        async with named_errors("browser_failed", "The page did not close", START_SECONDS):
            old, self._page = self._page.context.pages, await self._page.context.new_page()
            for page in old:
                await page.close()
        self.watch.follow(self._page)
        self._known, self._has_failed, self._hangs = None, False, False

    async def _element(self, control: Control) -> playwright.ElementHandle:
        find = "(known, ref) => known.elements[ref - known.first]"
        handle = self._known and await self._known.evaluate_handle(find, control.ref)
        if not handle or not (element := handle.as_element()):
            raise BrowserError("control_gone", f"“{control.label}” is no longer on the page.")
        return element

    async def _read(self) -> Page:
        if self._known is None:
            start = "first => ({first, elements: []})"
            self._known = await self._page.evaluate_handle(start, self._next_ref)
        # As one string: Playwright is slow to carry many small values.
        text = await self._known.evaluate(f"known => JSON.stringify((\n{_SNAPSHOT})(known))")
        return msgspec.json.decode(text, type=Page)

    async def _settle(self, still: float) -> None:
        """Wait until the page has not loaded or changed anything for `still` seconds."""
        size, started = None, time.monotonic()
        changed = started
        while (now := time.monotonic()) - changed < still and now - started < SETTLE_SECONDS:
            before, size = size, None
            with suppress(playwright.Error):  # between two documents
                size = await self._page.evaluate(_SIZE)
            if self.watch.refused or (size == 0 and not self.watch.loading):
                return
            if size != before or self.watch.loading:
                changed = time.monotonic()
            await asyncio.sleep(0.05)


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
        """Open a tab with its own cookies and storage. It reaches only the allowed origins."""
        if problem := installation.problem():
            raise BrowserError("browser_missing", problem)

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
                # Blocks Chrome's background services.
                proxy=await self._settings_for(OriginProxy()),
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
