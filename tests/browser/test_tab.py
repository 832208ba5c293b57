"""One real browser serves the whole file."""

import pytest
import pytest_asyncio

from support.sites import Reply, redirect, serving
from tiller.browser.chrome import Chrome
from tiller.browser.origins import allowed_origins
from tiller.browser.page import BrowserError
from tiller.browser.subjects import introduced, said_of

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("browser")]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def chrome():
    yield (chrome := Chrome())
    await chrome.close()


async def stop_of(awaitable):
    with pytest.raises(BrowserError) as caught:
        await awaitable
    return caught.value.name


async def test_nothing_reaches_an_origin_that_is_not_allowed(chrome):
    with serving({"/": "<p>Elsewhere</p>"}) as other, serving({}) as site:
        to = other.url
        site.pages |= {
            "/status": redirect(to),
            "/script": f"<script>location = '{to}'</script>",
            "/meta": f"<meta http-equiv=refresh content='0;{to}'>",
            "/window": f"<p>Here</p><script>open('{to}')</script>",
            "/empty": f"<script src='{to}'></script>",
            "/file": Reply("x", headers={"Content-Disposition": "attachment"}),
            "/parts": f"<p>Here</p><a href={to}>Away</a><iframe src={to}></iframe>"
            f"<link rel=prefetch href={to}><script>fetch('{to}'); navigator.sendBeacon('{to}');"
            f"new WebSocket('{to.replace('http', 'ws')}')</script>",
        }
        tab = await chrome.tab(allowed_origins([site.url]))
        for path in ("/status", "/script", "/meta"):
            assert await stop_of(tab.open(site.url + path)) == "redirect_refused", path
        assert await stop_of(tab.open(f"{site.url}/window")) == "popup_refused"
        assert await stop_of(tab.open(f"{site.url}/empty")) == "resource_refused"
        assert await stop_of(tab.open(f"{site.url}/file")) == "download_refused"
        assert await stop_of(tab.open(f"{site.url}/absent")) == "page_missing"
        assert await stop_of(tab.open(to)) == "address_refused"
        page = await tab.open(f"{site.url}/parts")
        assert await stop_of(tab.act("click", page.controls[0])) == "address_refused"
        assert not other.requests
        await tab.start_over(allowed_origins([to]))
        assert (await tab.open(to)).passages[0].text == "Elsewhere"
        assert await stop_of(tab.open(site.url)) == "address_refused"


async def test_a_snapshot_holds_what_a_person_sees(chrome):
    html = """<title>T</title><nav><a href=/a>Menu</a> text</nav><h1>Top</h1>
        <p hidden>Unseen</p><p>Seen <b>well</b></p><input type=hidden name=token value=1>
        <label>Key <input type=password value=hunter2></label><input disabled aria-label=Off>
        <fieldset><legend>Seat</legend><label><input type=radio name=s> Aisle</label></fieldset>
        <label>City <select><option>Rome<option disabled>Oslo</select></label>
        <a href=/next target=_blank>Next</a>"""
    with serving({"/": html, "/next": "<h1>Second</h1>"}) as site:
        tab = await chrome.tab(allowed_origins([site.url]))
        page = await tab.open(site.url)
        assert [(p.heading, p.text) for p in page.passages] == [("Top", "Seen well")]
        assert [(c.kind, c.full_label, c.value) for c in page.controls] == [
            ("link", "Menu", ""),
            ("secret", "Key", "•••••••"),
            ("radio", "Seat Aisle", "false"),
            ("select", "City", "Rome"),
            ("link", "Next", ""),
        ]
        assert page.controls[3].options == ("Rome",)
        assert (await tab.act("click", page.controls[4])).heading == "Second"
        assert await stop_of(tab.act("click", page.controls[4])) == "control_gone"


async def test_a_comparison_is_read_however_it_is_laid_out(chrome):
    layouts = [
        "<table><tr><th>Tool<th>License<tr><td>Ash<td>MIT<tr><td>Elm<td>GPL</table>",
        "<table><tr><td><th>Ash<th>Elm<tr><th>Licence<td>MIT<td>GPL</table>",
        "<h2>Ash</h2><h3>Licensing</h3><p>MIT</p><h2>Elm</h2><dl><dt>Licence<dd>GPL</dl><p>Bye",
    ]
    tab = await chrome.tab()
    for html in layouts:
        page = await tab.show(f"<h1>Trees</h1>{html}")
        subjects = introduced(page, "Trees", ["licence"])
        found = [(s, said_of(page, s, subjects, "licence")[0].text[-3:]) for s in subjects]
        assert found == [("Ash", "MIT"), ("Elm", "GPL")], html


async def test_a_tab_outlives_a_page_that_hangs(chrome, monkeypatch):
    with serving({"/": "<h1>Fine</h1>", "/spin": "<script>for (;;);</script>"}) as site:
        tab = await chrome.tab(allowed_origins([site.url]))
        with monkeypatch.context() as hurried:
            hurried.setattr(tab, "_seconds", 0.5)
            assert await stop_of(tab.open(f"{site.url}/spin")) == "page_hangs"
        assert (await tab.open(site.url)).heading == "Fine"
