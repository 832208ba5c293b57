"""Which controls can take a supplied value, and whether a page's reply confirms a form."""

import re
from collections.abc import Iterable

from tiller.browser.matching import similarity
from tiller.browser.page import Action, Control, Page, Verb

Value = bool | int | float | str

_TROUBLE = re.compile(
    r"\b(errors?|invalid|required|must|fail(ed|ure)?|wrong|incorrect|missing|sorry|unable|already"
    r"|denied|declined|rejected|not|cannot|try again)\b|n['’]t\b",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"\b(thanks?|success(ful(ly)?)?|received|saved|ready|confirmed|submitted|sent|created)\b",
    re.IGNORECASE,
)


def entry_for(control: Control, value: Value) -> tuple[Verb, str] | None:
    """How the control would take the value, and what it would then hold. None if it cannot."""
    if isinstance(value, bool) and control.kind == "checkbox":
        return ("check", "true") if value else ("uncheck", "false")
    wanted = (
        ("yes" if value else "no") if isinstance(value, bool) else str(value).strip().casefold()
    )
    if control.kind == "radio":
        return ("check", "true") if control.label.casefold() == wanted else None
    if control.kind == "select":
        return next((("select", o) for o in control.options if o.casefold() == wanted), None)
    is_typed = control.kind in ("text", "secret") and not isinstance(value, bool)
    return ("fill", str(value)) if is_typed else None


def fit(name: str, control: Control) -> float:
    """How well the value's name matches the control's, from 0 to 1."""
    label, group = control.label, control.group
    return max(similarity(name, text) for text in (label, control.name, f"{group} {label}", group))


def is_unambiguous(name: str, value: Value, control: Control, page: Page) -> bool:
    """True if no other control matches the name as well, or offers this value as an option."""
    others = [c for c in page.controls if c.ref != control.ref and entry_for(c, value)]
    rivals = [fit(name, other) for other in others]
    if fit(name, control) > max(rivals, default=0):
        return True
    offering = [c for c in [control, *others] if c.kind in ("select", "radio")]
    return offering == [control] and not any(rivals)


def is_routine(button: Control) -> bool:
    return Action("click", button.kind, button.label).risk is None


def reply(before: Page, after: Page) -> str:
    """The page's new status messages, or else all of its new text."""
    old = {*_texts(before)}
    new = [text for text in after.statuses if text not in old]
    return " ".join(dict.fromkeys(new or [text for text in _texts(after) if text not in old]))


def confirms(answer: str, expected: str, values: Iterable[Value]) -> bool:
    if expected:
        return " ".join(expected.casefold().split()) in answer.casefold()
    for value in values:  # the user's own words are not the page's verdict
        answer = answer.replace(value, "") if isinstance(value, str) and " " in value else answer
    return bool(_SUCCESS.search(answer)) and not _TROUBLE.search(answer)


def _texts(page: Page) -> list[str]:
    texts = [text for passage in page.passages for text in (passage.heading, passage.text)]
    return list(filter(None, [page.heading, *page.statuses, *texts]))
