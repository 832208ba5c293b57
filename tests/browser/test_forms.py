"""How values meet fields, and what counts as proof that a form was taken."""

from urllib.parse import parse_qsl

import pytest

from support.sites import serving
from tiller.browser.chrome import Chrome
from tiller.browser.confirmation import Reply
from tiller.browser.fields import Held
from tiller.browser.labels import entry_for, fields_for
from tiller.browser.origins import allowed_origins
from tiller.browser.page import Control, Message, Page, Passage
from tiller.browser.sent import Sent, pairs_in

FORM = """<form method=post action=/save>
    <table><tr><th>Password<td><input name=a><tr><th>Password confirmation<td><input name=b></table>
    <h3>Newsletter</h3><label><input type=radio name=n value=1>Yes</label>
    <h3>Invoices</h3><label><input type=radio name=i value=1>Yes</label>
    <div><select multiple name=free id=free aria-label="Available roles"><option value=7>Editor
    </select><button type=button onclick="taken.append(...free.selectedOptions)">Add</button>
    <select multiple name=roles id=taken aria-label="Chosen roles"></select></div>
    <label for=city>City</label><select name=city id=city hidden></select>
    <span><span role=combobox tabindex=0 onclick="found.hidden = false">Pick</span></span>
    <p role=option id=found hidden onclick="city.add(new Option('Oslo', 3, true, true))">Oslo</p>
    <button>Save</button></form>"""


def no_reader(pairs):
    return []


async def test_dressed_up_fields_reach_the_server(browser):
    values = {"password": "x", "Invoices": True, "Roles": "editor", "City": "Oslo"}
    chrome = Chrome()
    with serving({"/": FORM, "/save": "Saved"}) as site:
        try:
            tab = await chrome.tab(allowed_origins([site.url]))
            page = await tab.open(site.url)
            for name, value in values.items():
                (control,) = fields_for(name, value, page.controls, no_reader)
                verb, text = entry_for(control, value)
                await tab.act(verb, control, text)
            tab.watch.outbox.sent = []
            await tab.act("click", page.controls[-1])
        finally:
            await chrome.close()
    assert parse_qsl(site.posts[0]) == [("a", "x"), ("i", "1"), ("roles", "7"), ("city", "3")]
    assert [sent.pairs for sent in tab.watch.outbox.sent] == [parse_qsl(site.posts[0], True)]


def test_a_label_that_lacks_a_word_of_the_name_is_no_match():
    controls = [Control(1, "text", "Phone number", ""), Control(2, "text", "Name", "")]
    for name in ("fax number", "company name"):
        assert fields_for(name, "x", controls, no_reader) == []


@pytest.mark.parametrize(
    ("body", "kind", "carried"),
    [
        (b"roles=7", None, True),
        (b"roles=8&free=7", None, False),
        (b'{"user": {"roles": [7]}}', "application/json", True),
        (
            b'--b\r\nContent-Disposition: form-data; name="roles"\r\n\r\n7\r\n--b--\r\n',
            "multipart/form-data; boundary=b",
            True,
        ),
        (b"\xff", None, False),
    ],
)
def test_a_value_counts_under_its_own_name(body, kind, carried):
    control, held = Control(1, "select", "Roles", ""), Held("roles", "7", "Editor")
    assert Sent(pairs_in(body, kind)).carries(control, held) == carried


@pytest.mark.parametrize(
    ("has_draft", "more", "is_taken"),
    [
        (False, {}, True),
        (True, {}, False),
        (True, {"messages": [Message("Slow search is in", "good")]}, True),
        (False, {"messages": [Message("No", "bad")]}, False),
        (False, {"controls": [Control(9, "submit", "Confirm", "")]}, False),
    ],
)
def test_an_echo_of_the_values_is_not_a_confirmation(has_draft, more, is_taken):
    before = Page("/new", "", "", [], [], [], False)
    parts = {"passages": [Passage("", "Slow search")], "controls": [], "statuses": []} | more
    after = Page("/next", "", "", is_cut=False, **parts)
    reply = Reply(before, after, ["Slow search"], has_draft)
    assert (reply.doubt("Slow search", no_reader) is None) == is_taken


def test_a_name_that_fits_two_fields_picks_neither():
    first, last = controls = [
        Control(1, "text", "First name", ""),
        Control(2, "text", "Last name", ""),
    ]
    assert fields_for("first_name", "Mira", controls, no_reader) == [first]
    assert fields_for("name", "Mira", controls, no_reader) == [first, last]
