"""Fill in a web form with the values that you supply, and check the page's reply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from tiller.base.formatting import first_few
from tiller.base.markdown import escaped
from tiller.browser.chrome import PAGE_SECONDS, Chrome
from tiller.browser.confirmation import Reply
from tiller.browser.fields import Held
from tiller.browser.labels import Value, commits, entry_for, fields_for, fit
from tiller.browser.origins import allowed_origins
from tiller.browser.page import REMOVING_VERBS, Action, Control, Page
from tiller.browser.sent import Sent
from tiller.contracts.api import (
    Budget,
    Choice,
    NoReader,
    Observation,
    Reading,
    Stop,
    Task,
    Verdict,
    tool,
)
from tiller.contracts.shipped._browser import PageSeconds, Sources, named_stops, stop_at_planted
from tiller.workspace.text_files import read_text
from tiller_resources import FOLDER

SAMPLE = FOLDER / "browser/trip.html"
SAMPLE_VALUES: dict[str, Value] = {"traveler": "Mira", "destination": "London", "flexible": True}
REPLY = 2000  # characters
#: Authored: Values for one form.
MAX_VALUES = 100


@dataclass
class Inputs:
    url: Annotated[str, Meta(description="A web address or an HTML file. Else a sample.")] = ""
    values: Annotated[
        dict[str, Value], Meta(description="What to enter, by each field's label.")
    ] = field(default_factory=dict)
    button: Annotated[str, Meta(description="The label of the button to press.")] = ""
    expect: Annotated[str, Meta(description="Text that shows once the form is taken.")] = ""
    sources: Sources = field(default_factory=list)
    page_seconds: PageSeconds = PAGE_SECONDS

    def __post_init__(self) -> None:
        if self.url and not self.values:
            raise ValueError('Give `values` by the labels of their fields: {"Name": "Mira"}.')
        if len(self.values) > MAX_VALUES:
            raise ValueError(f"One run enters at most {MAX_VALUES} `values`.")
        self.expect = self.expect if self.values else self.expect or "Draft ready"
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
    reply: str | None = None  # once a button is pressed
    doubt: tuple[str, str] | None = None  # the reason and the detail, if the form was not taken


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
        self.has_reader = True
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
        if self.page.is_cut:  # the part that is left out may hold a better field, or an error
            raise Stop("budget_exceeded", "page_too_large", "The page is too large to read whole.")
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

    def check(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        try:
            return self.readers.check(pairs) if pairs and self.has_reader else []
        except NoReader:
            self.has_reader = False
            return []

    def left(self) -> list[str]:
        return [name for name in self.inputs.values if name not in self.state.placed]

    def observe(self) -> Observation:
        summary = f"{len(self.state.placed)} of {len(self.inputs.values)} values are entered."
        return Observation(summary, self.left() or ["submit, save or prepare the form"])

    def matches(self, name: str) -> list[Control]:
        """A field that another value's name fits better is not free, nor one of another form."""
        values, placed = self.inputs.values, self.state.placed.values()
        taken, forms = {c.ref for c in placed}, {c.form for c in placed} - {-1}
        free = [
            control
            for control in self.page.controls
            if control.ref not in taken
            and entry_for(control, values[name])
            and (control.form in forms or control.form < 0 or not forms)
            and all(
                fit(other, values[other], control) <= fit(name, values[name], control)
                for other in self.left()
                if entry_for(control, values[other])
            )
        ]
        return fields_for(name, values[name], free, self.check)

    def names(self) -> list[Choice]:
        """The next value that has one field. Entering it may reveal the fields of the others."""
        for name in (left := self.left()):
            if len(self.matches(name)) == 1:
                return [Choice(name)]
        if left:
            found = [f"“{control.full_label}”" for control in self.matches(left[0])]
            said = f"could be {first_few(found, 5)}" if found else "fits no field with that value"
            self.keep(self.source, detail := f"“{left[0]}” {said}.")
            raise Stop("needs_review", "field_unclear", f"{detail} Name the value as its field is.")
        return []

    def fields(self, value: str) -> list[Choice]:
        return [Choice(control, control.full_label) for control in self.matches(value)]

    @tool("Enter a supplied value in a field", value=names, control=fields)
    async def enter(self, value: str, control: Control) -> str:
        self.keep(self.source, (await self.put(value, control)).description)
        self.state.placed[value] = control
        return f"“{value}” is entered."

    def button(self) -> Control | None:
        """The one that was named, or else the form's first that saves or sends."""
        if self.left():
            return None
        placed = self.state.placed.values()
        found = [c for c in self.page.controls if c.kind in ("button", "submit") and c.label]
        if named := self.inputs.button.strip().casefold():
            found = [c for c in found if c.label.casefold() == named]
        else:
            found = [c for c in found if not c.in_menu]
        found = [c for c in found if c.form in {each.form for each in placed}] or [
            c for c in found if c.form < 0
        ]
        found = [c for c in found if c.kind == "submit"] or found
        if len(found) == 1 and (named or found[0].kind == "submit"):
            return found[0]
        found = [c for c in found if named or not REMOVING_VERBS.search(c.label)]
        if len(found) == 1:
            return found[0]
        return next((c for c in found if commits(c, self.check) is not False), None)

    def quiet_buttons(self) -> list[Choice]:
        button = None if self.inputs.addresses() else self.button()
        return [Choice(button, button.label)] if button else []

    async def submissions(self) -> list[Choice]:
        """The form is checked here, before the effect, so a stop means that nothing was sent."""
        if not (self.inputs.addresses() and (button := self.button())):
            return []
        await self.unchanged(button)
        entered = [self.action(*each).description for each in self.state.placed.items()]
        return [Choice(Submission(button, button.target or self.source, entered), button.label)]

    @tool("Press a button of a page that has no network", button=quiet_buttons)
    async def press(self, button: Control) -> str:
        await self.click(button)
        return "It is pressed."

    @tool("Send the form", effect=True, form=submissions)
    async def submit(self, form: Submission) -> str:
        await self.click(form.button)
        return "It is sent."

    async def unchanged(self, button: Control) -> tuple[Page, dict[str, Held]]:
        """A fresh snapshot, and each value as it is held. Stops the run if one has changed."""
        held = {}
        with named_stops(self, self.source):
            before = await self.tab.snapshot()
            for name, control in self.state.placed.items():
                text = (self.action(name, control).value or "").replace("\r\n", "\n")
                for each in await self.tab.held(control) if before.control(control.ref) else []:
                    is_found = control.kind == "search" and each.text.casefold() == text.casefold()
                    if each.text == text or is_found:
                        held[name] = each
                if name not in held:
                    detail = f"“{control.label}” does not hold the value of “{name}”."
                    raise Stop("needs_review", "value_not_kept", detail)
            if not button.is_like(before.control(button.ref)):
                raise Stop("stale", "form_changed", f"“{button.label}” is not as it was.")
        return before, held

    async def click(self, button: Control) -> None:
        before, held = await self.unchanged(button)
        sent = self.tab.watch.outbox.sent = list[Sent]()
        with named_stops(self, self.source):
            self.page = await self.tab.act("click", button)
            drafts = set(await self.tab.drafts())
        stop_at_planted(self, self.page)
        texts = [each for name, each in held.items() if self.state.placed[name].kind == "text"]
        typed = [each.text for each in texts if each.text.strip()]
        reply = Reply(before, self.page, typed, has_draft=bool(drafts.intersection(typed)))
        self.state.reply = reply.text[:REPLY]
        has_rival = sum((c.kind, c.form) == (button.kind, button.form) for c in before.controls) > 1
        if self.inputs.addresses() and (flaw := self.flaw_in(sent, held)):
            self.state.doubt = flaw
        elif has_rival and commits(button, self.check) is False:
            self.state.doubt = "not_confirmed", f"“{button.label}” does not save the form."
        elif doubt := reply.doubt(self.inputs.expect, self.check):
            self.state.doubt = "not_confirmed", doubt

    def flaw_in(self, sent: list[Sent], held: dict[str, Held]) -> tuple[str, str] | None:
        """One request must carry every value, and none that does may be refused."""
        placed = self.state.placed
        lacking = [[n for n in held if not each.carries(placed[n], held[n])] for each in sent]
        if missing := min(lacking, key=len, default=list(held)):
            names = first_few([f"“{name}”" for name in missing], 5)
            return "value_not_sent", f"What the page sent did not have {names}."
        status = max(each.status for each, lacks in zip(sent, lacking, strict=True) if not lacks)
        return ("not_confirmed", f"The server answered {status}.") if status >= 400 else None

    def verify(self) -> Verdict:
        if (reply := self.state.reply) is None:
            left = ", ".join(f"“{name}”" for name in self.left())
            return Verdict(False, f"Not entered: {left}." if left else "No button was pressed.")
        self.keep(self.source, reply or "The page showed nothing new.")
        if self.state.doubt:
            reason, detail = self.state.doubt
            raise Stop("needs_review", reason, f"{detail} It says: {reply[:300] or 'nothing new.'}")
        return Verdict(
            True, escaped(reply).replace("\\|", "|"), [item.id for item in self.evidence]
        )
