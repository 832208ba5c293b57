"""Matches the names of a user's values to a form's fields, and tells what a button does."""

import re
from collections.abc import Callable, Sequence

from tiller.browser.matching import stems
from tiller.browser.page import Control, Verb
from tiller.model.selector import Reading

Value = bool | int | float | str
#: Checks claims against passages. It gives nothing where there is no reader.
Check = Callable[[Sequence[tuple[str, str]]], list[Reading]]

SAME_MEANING = 0.85
MAX_READ = 40  # labels, for one value


def entry_for(control: Control, value: Value) -> tuple[Verb, str] | None:
    """How the control would take the value, and what it would then hold. None if it cannot."""
    if isinstance(value, bool) and control.kind == "checkbox":
        return ("check", "true") if value else ("uncheck", "false")
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    wanted = text.strip().casefold()
    if control.kind == "radio" or (control.kind == "checkbox" and control.group):
        return ("check", "true") if control.label.casefold() == wanted else None
    if control.kind == "select":
        whole = [option for option in control.options if option.casefold() == wanted]
        # A long list often qualifies its options: `Shop | City | Can add`.
        ends = [o for o in control.options if re.split(r" [|›>] ", o.casefold())[-1] == wanted]
        return ("select", (whole or ends)[0]) if whole or len(ends) == 1 else None
    if control.kind == "search":
        return "select", text.strip()
    is_typed = control.kind in ("text", "secret") and not isinstance(value, bool)
    return ("fill", text) if is_typed else None


def caption(control: Control, value: Value) -> str:
    """What the field is called. Where its label is the value, that is the heading above it."""
    is_option = control.kind == "radio" or (
        control.kind == "checkbox" and not isinstance(value, bool)
    )
    return (control.group or control.name) if is_option else control.label


def fit(name: str, value: Value, control: Control) -> float:
    """From 0 to 1, by words alone. A label that lacks a word of the name is another field's."""
    own = caption(control, value)
    texts = (own, f"{control.group} {own}", control.name)
    for place, text in enumerate(texts):
        if _letters(text) == _letters(name) != "":
            return 1 - place / 20
    asked = stems(name)
    shares = [len(asked) / len(stems(text)) for text in texts[:2] if asked and asked <= stems(text)]
    return 0.8 * max(shares, default=0)


def fields_for(name: str, value: Value, controls: list[Control], check: Check) -> list[Control]:
    """The fields that the name may mean. Only a single one is a match."""
    able = [control for control in controls if entry_for(control, value)]
    fits = [fit(name, value, control) for control in able]
    if (best := max(fits, default=0)) >= 0.8:
        return [control for control, each in zip(able, fits, strict=True) if each == best]
    partly = [control for control, each in zip(able, fits, strict=True) if each]
    offering = [control for control in able if control.kind in ("select", "radio")]
    return (
        [control for control in partly if control in offering]
        or _same_meaning(name, value, partly or able[:MAX_READ], check)
        or partly
        # An option is evidence of its own, unless any question could have it.
        or ([] if str(value).casefold() in ("true", "false", "yes", "no") else offering)
    )


def _same_meaning(name: str, value: Value, controls: list[Control], check: Check) -> list[Control]:
    """Each must follow from the other: a company name is a name, but not the reverse."""

    def said(text: str) -> str:
        return f"This is my {text.strip(' :*').replace('_', ' ').casefold()}."

    for order in (1, -1):
        pairs = [(said(name), said(caption(control, value)))[::order] for control in controls]
        readings = check([(claim, passage) for claim, passage in pairs])
        controls = [c for c, r in zip(controls, readings, strict=False) if r.score >= SAME_MEANING]
    return controls


def commits(button: Control, check: Check) -> bool | None:
    """Whether it saves or sends, as against previewing or cancelling. None with no reader."""
    claims = ("I save it.", "I submit it.", "I look at it.", "I cancel it.")
    readings = check([(claim, f"I click {button.label}.") for claim in claims])
    scores = [reading.score for reading in readings]
    return max(scores[2:]) < max(*scores[:2], 0.5) if scores else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())
