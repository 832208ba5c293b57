"""Works the fields that scripts dress up, and reads what a field would send."""

import re

import msgspec
from playwright import async_api as playwright

from tiller.browser.page import BrowserError, Control
from tiller_resources import FOLDER

_ASK = (FOLDER / "browser/fields.js").read_text("utf-8")
_DRAFTS = """() => [...document.querySelectorAll('input,textarea')]
    .map(field => field.value.toWellFormed())"""
_IS_TICKED = "box => box.checked ?? box.ariaChecked === 'true'"


class Held(msgspec.Struct):
    name: str  # under which it is sent, if the page says
    value: str  # as it is sent
    text: str  # as it is shown. "true" or "false" for a box


async def held(element: playwright.ElementHandle) -> list[Held]:
    return msgspec.convert(await element.evaluate(_ASK, "held"), list[Held])


async def drafts(page: playwright.Page) -> list[str]:
    return msgspec.convert(await page.evaluate(_DRAFTS), list[str])


async def tick(element: playwright.ElementHandle, wanted: bool) -> None:
    """By an event, since a styled box often lies under its label."""
    if await element.evaluate(_IS_TICKED) != wanted:
        await element.dispatch_event("click")


async def choose(
    page: playwright.Page, element: playwright.ElementHandle, control: Control, option: str
) -> None:
    if control.kind == "search":
        await _search(page, element, control, option)
        return
    before = await held(element)
    if not (movers := await (await element.evaluate_handle(_ASK, "movers")).get_properties()):
        kept = [each.text for each in before] if await element.evaluate("e => e.multiple") else []
        await element.select_option(label=[*kept, option], force=True)
    elif option not in (each.text for each in before):
        await element.select_option(label=option)
        await (await element.wait_for_selector("option:checked") or element).dblclick()
        if await held(element) == before and (mover := next(iter(movers.values())).as_element()):
            await mover.click()
        if len(await held(element)) != len(before) + 1:
            raise BrowserError("action_failed", f"“{control.label}” did not take just that option.")


async def _search(
    page: playwright.Page, element: playwright.ElementHandle, control: Control, option: str
) -> None:
    await element.click()
    if is_typed := await element.evaluate("e => e.matches('input:not([readonly])')"):
        await element.fill("")
    await page.keyboard.type(" ".join(option.split()))  # a line break would send the form
    text = re.compile(rf"^\s*{re.escape(option).replace('/', '.')}\s*$", re.IGNORECASE)
    found = page.locator("[role=option]:visible").filter(has_text=text)
    try:
        await found.first.click()
    except playwright.TimeoutError:
        if not (is_typed and control.name):  # else it only makes suggestions
            detail = f"“{control.label}” has no option “{option}”."
            raise BrowserError("no_such_option", detail) from None
