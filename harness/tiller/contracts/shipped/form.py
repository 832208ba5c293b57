"""Fill in a web form with the values that you supply, and check the page's reply."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from tiller.base.markdown import escaped
from tiller.browser.chrome import PAGE_SECONDS, Chrome
from tiller.browser.matching import similarity
from tiller.browser.origins import allowed_origins
from tiller.browser.page import REMOVING_VERBS, Action, Control, Page, Verb
from tiller.contracts.api import Budget, Choice, Observation, Stop, Task, Verdict, tool
from tiller.contracts.shipped._browser import PageSeconds, Sources, named_stops, stop_at_planted
from tiller.workspace.text_files import read_text
from tiller_resources import FOLDER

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


SAMPLE = FOLDER / "browser/trip.html"
SAMPLE_VALUES: dict[str, Value] = {"traveler": "Mira", "destination": "London", "flexible": True}
REPLY = 2000  # characters


@dataclass
class Inputs:
    url: Annotated[str, Meta(description="A web address or an HTML file. Else a sample.")] = ""
    values: Annotated[
        dict[str, Value], Meta(max_length=100, description="What to enter, by each field's label.")
    ] = field(default_factory=dict)
    button: Annotated[str, Meta(description="The label of the button to press.")] = ""
    expect: Annotated[str, Meta(description="Text that shows once the form is taken.")] = ""
    sources: Sources = field(default_factory=list)
    page_seconds: PageSeconds = PAGE_SECONDS

    def __post_init__(self) -> None:
        if self.url and not self.values:
            raise ValueError('Give `values` by the labels of their fields: {"Name": "Mira"}.')
        self.values = self.values or SAMPLE_VALUES
        allowed_origins(self.addresses())

    def is_file(self) -> bool:
        return not self.url or (
            ":" not in self.url and self.url.lower().endswith((".html", ".htm"))
        )

    def addresses(self) -> list[str]:
        return self.sources if self.is_file() else [self.url, *self.sources]


@dataclass
class State:
    placed: dict[str, Control] = field(default_factory=dict)  # by the value's name
    sending: list[int] = field(default_factory=list)  # buttons that turned out to use the network
    reply: str | None = None  # once a button is pressed


class Submission(Struct):
    """What the user is asked to approve."""

    button: Control
    to: str
    entered: list[str]


class Form(Task[Inputs, State]):
    example_goal = "Prepare a trip draft."
    budget = Budget(steps=110, seconds=600, call_seconds=300, selector_calls=400)

    async def open(self) -> None:
        self.chrome = Chrome(self.inputs.page_seconds)
        self.source = self.inputs.url or SAMPLE.name
        if self.state.reply is None:
            await self.load()

    async def close(self) -> None:
        await self.chrome.close()

    async def load(self) -> None:
        """Open the form in a new tab, and enter again the values that were already entered."""
        inputs = self.inputs
        with named_stops(self, self.source):
            self.tab = await self.chrome.tab(allowed_origins(inputs.addresses()))
            if inputs.is_file():
                file = self.workspace / Path(inputs.url or SAMPLE).expanduser()
                self.page = await self.tab.show(read_text(file))
            else:
                self.page = await self.tab.open(inputs.url)
        stop_at_planted(self, self.page)
        for name, control in self.state.placed.items():
            if not control.is_like(self.page.control(control.ref)):
                raise Stop("stale", "form_changed", "The form is not as it was.")
            await self.put(name, control)

    def action(self, name: str, control: Control) -> Action:
        verb, text = entry_for(control, self.inputs.values[name]) or ("fill", "")
        return Action(verb, control.kind, control.label, text)

    async def put(self, name: str, control: Control) -> Action:
        action = self.action(name, control)
        with named_stops(self, self.source):
            self.page = await self.tab.act(action.verb, control, action.value)
        stop_at_planted(self, self.page)
        return action

    def left(self) -> list[str]:
        return [name for name in self.inputs.values if name not in self.state.placed]

    def observe(self) -> Observation:
        summary = f"{len(self.state.placed)} of {len(self.inputs.values)} values are entered."
        wanted = self.left() or [self.inputs.button or "submit, save or prepare the form"]
        return Observation(summary, wanted, self.state.sending)

    def names(self) -> list[Choice]:
        return [Choice(name) for name in self.left() if self.fields(name)]

    def fields(self, value: str) -> list[Choice]:
        taken = {control.ref for control in self.state.placed.values()}
        choices = [
            Choice(control, control.full_label, fit(value, control))
            for control in self.page.controls
            if control.ref not in taken and entry_for(control, self.inputs.values[value])
        ]
        return sorted(choices, key=lambda choice: -(choice.hint or 0))

    @tool("Enter a supplied value in a field", value=names, control=fields)
    async def enter(self, value: str, control: Control) -> str:
        if not is_unambiguous(value, self.inputs.values[value], control, self.page):
            guess = f"The likeliest field for “{value}” is “{control.label}”, which is a guess."
            self.keep(self.source, guess)
            raise Stop("needs_review", "field_unclear", f"{guess} Name the value as its field is.")
        self.keep(self.source, (await self.put(value, control)).description)
        self.state.placed[value] = control
        return f"“{value}” is entered."

    def buttons(self, *, sending: bool) -> list[Choice]:
        """The buttons of the form that was filled in. Empty until every value is entered."""
        owners = {control.form for control in self.state.placed.values()}
        found = [c for c in self.page.controls if c.kind in ("button", "submit") and c.label]
        if named := self.inputs.button.strip().casefold():
            found = [c for c in found if c.label.casefold() == named]
        else:
            found = [c for c in found if not c.in_menu and not REMOVING_VERBS.search(c.label)]
        found = [c for c in found if c.form in owners] or [c for c in found if c.form < 0]
        found = [c for c in found if c.kind == "submit"] or found
        return [
            Choice(button, button.label)
            for button in ([] if self.left() else found)
            if sending == (self.can_send(button) and bool(self.inputs.addresses()))
        ]

    def can_send(self, button: Control) -> bool:
        is_known_to = button.ref in self.state.sending or self.tab.watch.has_socket
        return is_known_to or not is_routine(button)

    def quiet_buttons(self) -> list[Choice]:
        return self.buttons(sending=False)

    async def submissions(self) -> list[Choice]:
        """The form is checked here, before the effect, so a stop means that nothing was sent."""
        for choice in (buttons := self.buttons(sending=True)):
            await self.unchanged(choice.value)
        entered = [
            self.action(name, control).description for name, control in self.state.placed.items()
        ]
        return [
            Choice(Submission(c.value, c.value.target or self.source, entered), c.text)
            for c in buttons
        ]

    @tool("Press a button, with the network cut off", button=quiet_buttons)
    async def press(self, button: Control) -> str:
        await self.tab.proxy.block_all()
        self.tab.watch.left_out.clear()
        try:
            await self.click(button)
        except Stop as stop:
            if stop.status != "blocked" or not self.inputs.addresses():
                raise
        if self.inputs.addresses() and (self.state.reply is None or self.tab.watch.left_out):
            self.state.reply = None
            self.state.sending.append(button.ref)
            await self.load()
            return "It needs the network, so nothing was sent."
        return "It is pressed."

    @tool("Send the form", effect=True, form=submissions)
    async def submit(self, form: Submission) -> str:
        await self.click(form.button)
        return "It is sent."

    async def unchanged(self, button: Control) -> Page:
        """A fresh snapshot. Stops the run if a value or the button has changed."""
        with named_stops(self, self.source):
            before = await self.tab.snapshot()
            for name, control in self.state.placed.items():
                text = self.action(name, control).value or ""
                if not await self.tab.holds(before.control(control.ref), text):
                    detail = f"“{control.label}” does not hold the value of “{name}”."
                    raise Stop("needs_review", "value_not_kept", detail)
            if not button.is_like(before.control(button.ref)):
                raise Stop("stale", "form_changed", f"“{button.label}” is not as it was.")
        return before

    async def click(self, button: Control) -> None:
        before = await self.unchanged(button)
        with named_stops(self, self.source):
            self.page = await self.tab.act("click", button)
        stop_at_planted(self, self.page)
        self.state.reply = reply(before, self.page)[:REPLY]

    def verify(self) -> Verdict:
        inputs, reply = self.inputs, self.state.reply
        if reply is None:
            left = ", ".join(f"“{name}”" for name in self.left())
            return Verdict(False, f"Not entered: {left}." if left else "No button was pressed.")
        self.keep(self.source, reply or "The page showed nothing new.")
        if not confirms(reply, inputs.expect, inputs.values.values()):
            detail = f"The page does not confirm the form. It says: {reply[:300] or 'nothing new.'}"
            raise Stop("needs_review", "not_confirmed", detail)
        return Verdict(
            True, escaped(reply).replace("\\|", "|"), [item.id for item in self.evidence]
        )
