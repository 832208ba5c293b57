"""Compare things on a website, with a captured source for every requirement."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tiller.browser.chrome import PAGE_SECONDS, Chrome
from tiller.browser.matching import stems
from tiller.browser.origins import allowed_origins
from tiller.browser.page import BrowserError, Page
from tiller.browser.research import (
    DATA,
    PAGE,
    Claim,
    Dossier,
    Lead,
    Mismatch,
    Notes,
    address,
    audit,
    introduced,
    subject_of,
)
from tiller.contracts.api import Budget, Choice, Observation, Stop, Task, Verdict, tool
from tiller.contracts.shipped._browser import PageSeconds, Sources, named_stops, stop_at_planted

SUBJECTS = 200
DEAD_ENDS = ("page_missing", "page_failed", "download_refused")


@dataclass
class Inputs:
    url: Annotated[str, Meta(description="The page to start from.")]
    requirements: Annotated[
        list[str], Meta(min_length=1, max_length=20, description="Topics, such as “price or cost”.")
    ]
    subjects: Annotated[
        list[str], Meta(max_length=20, description="What to compare. Else they are found.")
    ] = field(default_factory=list)
    count: Annotated[int, Meta(ge=1, le=20, description="How many subjects to find.")] = 3
    sources: Sources = field(default_factory=list)
    page_seconds: PageSeconds = PAGE_SECONDS

    def __post_init__(self) -> None:
        allowed_origins([self.url, *self.sources])
        if not all(map(stems, self.requirements)) or not all(map(str.strip, self.subjects)):
            raise ValueError("Each requirement and subject needs a word, such as `licence`.")
        self.requirements = list(dict.fromkeys(self.requirements))
        self.subjects = list({name.casefold(): name.strip() for name in self.subjects}.values())
        self.count = len(self.subjects) or self.count


class Research(Task[Inputs, Notes]):
    example_goal = "Compare three tools from this site."
    budget = Budget(steps=300, seconds=1200, call_seconds=300, selector_calls=900)

    async def open(self) -> None:
        inputs, notes = self.inputs, self.state
        self.chrome = Chrome(inputs.page_seconds)
        self.page: Page | None = None
        self.overviews: list[Page] = []  # general pages, which may cover a later subject
        if not notes.opened:
            notes.leads, notes.subjects = {inputs.url: Lead("The entry page")}, [*inputs.subjects]
        with named_stops(self, inputs.url):
            self.tab = await self.chrome.tab(allowed_origins([inputs.url, *inputs.sources]))
            await self.tab.restore(notes.cookies)

    async def close(self) -> None:
        await self.chrome.close()

    def lacks(self, subject: str) -> list[str]:
        return self.state.lacks(subject, self.inputs.requirements)

    def complete(self) -> list[str]:
        return [subject for subject in self.state.subjects if not self.lacks(subject)]

    def is_searching(self) -> bool:
        return len(self.complete()) < self.inputs.count

    def current_subject(self) -> str | None:
        """The unfinished subject that the latest quote or link is about."""
        notes = self.state
        linked = dict.fromkeys(lead.about for lead in (notes.unlisted | notes.leads).values())
        latest = [choice.value.subject for choice in self.quotes()]
        latest += [subject for subject in linked if subject in notes.met]
        return next(filter(self.lacks, latest), None)

    def observe(self) -> Observation:
        notes, inputs, subject = self.state, self.inputs, self.current_subject()
        named = [name for name in inputs.subjects if self.lacks(name)]
        summary = f"{len(self.complete())} of {inputs.count} have a source for every requirement."
        return Observation(
            f"{summary} Now: {subject}." if subject else summary,
            self.lacks(subject) if subject else [*named, self.goal],
            [
                len(notes.opened),
                len(notes.leads),
                notes.unread,
                notes.compared,
                len(notes.captured),
            ],
        )

    @tool("Save the comparison with its citations", when=lambda self: self.state.compared)
    def save_dossier(self) -> str:
        notes = self.state
        claims = [claim for claim in notes.captured if claim.subject in notes.compared]
        dossier = Dossier(self.goal, notes.compared, self.inputs.requirements, claims)
        self.save(DATA, msgspec.json.format(msgspec.json.encode(dossier)).decode())
        self.save(PAGE, dossier.markdown())
        notes.saved = True
        return "The dossier is saved."

    @tool(
        "Compare those that have a source for every requirement",
        when=lambda self: not self.is_searching() and not self.state.compared,
    )
    def compare(self) -> str:
        self.state.compared = self.complete()
        return f"Compared {', '.join(self.state.compared)}."

    def quotes(self) -> list[Choice]:
        """Earlier quotes get higher hints, since a page tends to say the main thing first."""
        choices, earlier = [], Counter[tuple[str, str]]()
        for claim in self.state.seen:
            if claim.requirement in self.lacks(claim.subject):
                hint = 0.8 ** earlier[cell := (claim.subject, claim.requirement)]
                choices.append(Choice(claim, f"{': '.join(cell)}: {claim.quote}", hint))
                earlier[cell] += 1
        return choices

    @tool("Capture a sentence as the source for a requirement", when=is_searching, quote=quotes)
    def collect_evidence(self, quote: Claim) -> str:
        kept = self.keep(quote.source, quote.quote)
        self.state.captured.append(replace(quote, evidence=kept.id))
        return f"Captured as {kept.id}."

    @tool("Read the page that is open", when=lambda self: self.state.unread)
    async def read(self) -> str:
        notes, url = self.state, self.state.unread or ""
        with named_stops(self, url):
            page = self.page or await self.tab.open(url)  # after a resume
        stop_at_planted(self, page)
        requirements, pages = self.inputs.requirements, [page]
        if not self.inputs.subjects and not subject_of(page, notes.subjects):
            if names := introduced(page, notes.opened[url].label, requirements):
                notes.subjects = list(dict.fromkeys([*notes.subjects, *names]))[:SUBJECTS]
                notes.listings += notes.opened[url].found_on
                pages += self.overviews
            else:
                self.overviews.append(page)
        found = sum(notes.note_claims(each, requirements) for each in pages)
        label = notes.opened[url].label
        notes.answered[label] = bool(found) or notes.answered.get(label, False)
        notes.note_links(page, self.tab.proxy.allows, has_answered=bool(found))
        notes.unread = None
        if found:
            return f"Sentences on a requirement: {found}."
        return next((passage.text[:200] for passage in page.passages), "The page has no text.")

    @tool(
        "List the new links of the pages that were read",
        when=lambda self: self.state.unlisted and self.is_searching(),
    )
    def discover(self) -> str:
        found, self.state.unlisted = self.state.unlisted, {}
        self.state.leads = found | self.state.leads
        return f"New links: {len(found)}."

    def links(self) -> list[Choice]:
        """The most promising first. Those of a finished subject wait until no other is left."""
        notes, subject, complete = self.state, self.current_subject(), self.complete()
        leads = {url: lead for url, lead in notes.leads.items() if lead.about not in complete}
        latest = next((lead.found_on for lead in leads.values() if not lead.in_menu), [])
        listings = notes.listings or latest
        choices = [
            Choice(url, lead.label_for(subject), notes.promise(lead, subject, listings))
            for url, lead in (leads or notes.leads).items()
        ]
        return sorted(choices, key=lambda choice: -(choice.hint or 0))

    @tool(
        "Open a link",
        when=lambda self: self.is_searching() and not (self.state.unread or self.state.unlisted),
        link=links,
    )
    async def open_(self, link: str) -> str:
        notes = self.state
        is_entry, lead = not notes.opened, notes.leads.pop(link)
        notes.opened[link] = lead
        with named_stops(self, link):
            try:
                self.page = await self.tab.open(link)
            except BrowserError as error:
                if is_entry or error.name not in DEAD_ENDS:
                    raise
                self.keep(link, str(error))
                return "It did not open."
        notes.unread = address(self.page.url)
        notes.opened.setdefault(notes.unread, lead)
        notes.leads.pop(notes.unread, None)
        notes.note_cookies(await self.tab.cookies(), lead)
        return "It is open."

    async def verify(self) -> Verdict:
        inputs = self.inputs
        if not self.state.saved:
            gaps = [
                f"{s} lacks {', '.join(self.lacks(s))}."
                for s in self.state.subjects
                if self.lacks(s)
            ]
            return Verdict(False, " ".join([self.observe().summary, *gaps]))
        try:
            dossier = await audit(
                self.folder, inputs.count, inputs.requirements, self.evidence, self.tab.open
            )
        except Mismatch as error:
            raise Stop("needs_review", "citation_mismatch", str(error)) from error
        return Verdict(True, dossier.markdown(), [claim.evidence for claim in dossier.claims])
