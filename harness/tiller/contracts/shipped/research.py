"""Answer a question from a website, or compare things on it, with a proved quote for each."""

from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from msgspec import Meta

from tiller.browser.chrome import PAGE_SECONDS, Chrome
from tiller.browser.dossier import DATA, PAGE, Claim, Dossier, Mismatch, audit
from tiller.browser.matching import mentions, names, stems
from tiller.browser.origins import allowed_origins
from tiller.browser.page import BrowserError, Page
from tiller.browser.proof import Finding, answering, is_condition, judged
from tiller.browser.questions import Excerpt, Question
from tiller.browser.research import Lead, Notes, address
from tiller.browser.sentences import is_dated
from tiller.browser.site_search import hits
from tiller.browser.subjects import introduced, said_of, subject_of
from tiller.contracts.api import Budget, Choice, NoReader, Observation, Stop, Task, Verdict, tool
from tiller.contracts.shipped._browser import PageSeconds, Sources, named_stops, stop_at_planted

SUBJECTS = 200
SITE = "The site"  # the subject of questions that name none
#: Authored: Pages in a row that research reads with no answer. The run ends as `unresolved`.
QUESTION_PAGES = 15
#: Authored: Pages in a row with no finding for a comparison. The run ends as `unresolved`.
COMPARISON_PAGES = 40
OFFERED = 5  # links at a step
CLOSE = 0.8  # the least hint. The selector sees only labels, so it settles only near ties
DEAD_ENDS = ("page_missing", "page_failed", "download_refused")


@dataclass
class Inputs:
    url: Annotated[str, Meta(description="The page to start from.")]
    requirements: Annotated[
        list[str],
        Meta(max_length=20, description="Questions, topics or conditions. Else the goal is asked."),
    ] = field(default_factory=list)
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
        if not self.subjects and all(need.endswith("?") for need in self.requirements):
            self.subjects = [SITE]
        self.count = len(self.subjects) or self.count


class Research(Task[Inputs, Notes]):
    example_goal = "Which port does the server listen on by default?"
    budget = Budget(steps=300, seconds=1200, call_seconds=300, selector_calls=900)

    async def open(self) -> None:
        inputs, notes = self.inputs, self.state
        self.needs = inputs.requirements or [self.goal]
        self.chrome = Chrome(inputs.page_seconds)
        self.overviews: list[Page] = []  # general pages, which may cover a later subject
        if not notes.opened:
            notes.leads, notes.subjects = {inputs.url: Lead("The entry page")}, [*inputs.subjects]
        with named_stops(self, inputs.url):
            self.tab = await self.chrome.tab(allowed_origins([inputs.url, *inputs.sources]))
            await self.tab.restore(notes.cookies)

    async def close(self) -> None:
        await self.chrome.close()

    @property
    def is_manual(self) -> bool:
        """Whether the whole site is about the one subject, so that pages need not name it."""
        given = self.inputs.subjects
        return given == [SITE] or (len(given) == 1 and names(self.state.site, given[0]))

    def lacks(self, subject: str) -> list[str]:
        return self.state.lacks(subject, self.needs)

    def complete(self) -> list[str]:
        return [subject for subject in self.state.candidates if not self.lacks(subject)]

    def is_searching(self) -> bool:
        return len(self.complete()) < self.inputs.count

    def can_go_on(self) -> bool:
        patience = QUESTION_PAGES * len(self.needs) if self.is_manual else COMPARISON_PAGES
        is_ruled_out = bool(self.inputs.subjects and self.state.denials)
        return self.is_searching() and self.state.idle_pages < patience and not is_ruled_out

    def current_subject(self) -> str | None:
        notes = self.state
        linked = {lead.about for lead in notes.leads.values()}
        begun = [s for s in reversed(notes.met) if s in linked and s in notes.candidates]
        return next(filter(self.lacks, [*begun, *self.inputs.subjects]), None)

    def sought(self) -> str:
        subject = self.current_subject()
        lacking = self.lacks(subject) if subject else self.needs
        if self.is_manual:  # each in its turn, so that one with no answer starves no other
            return lacking[self.state.idle_pages // QUESTION_PAGES % len(lacking)]
        return " ".join([subject or "", *lacking]).strip()

    def observe(self) -> Observation:
        notes = self.state
        summary = f"{len(self.complete())} of {self.inputs.count} have every source."
        facts = [len(notes.opened), len(notes.leads), len(notes.searched), len(notes.captured)]
        return Observation(summary, [self.sought()] if self.is_searching() else [], facts)

    @tool("Save the findings with their citations", when=lambda self: not self.is_searching())
    def save_dossier(self) -> str:
        notes, compared = self.state, self.complete()[: self.inputs.count]
        claims = [claim for claim in notes.captured if claim.subject in compared]
        dossier = Dossier(self.goal, compared, self.needs, claims)
        self.save(DATA, msgspec.json.format(msgspec.json.encode(dossier)).decode())
        self.save(PAGE, dossier.markdown())
        notes.saved = True
        return "The dossier is saved."

    def can_search(self) -> bool:
        notes = self.state
        return self.can_go_on() and bool(notes.ways) and self.sought() not in notes.searched

    @tool("Use the site's search", when=can_search)
    async def search(self) -> str:
        notes, sought = self.state, self.sought()
        assert notes.ways
        notes.searched.append(sought)
        found = []
        if notes.ways.index:
            with named_stops(self, notes.ways.index):
                found = hits(await self.tab.text_at(notes.ways.index), notes.ways, sought)
        notes.note_hits([way for way in found if self.tab.proxy.allows(way.url)], sought)
        if not found and notes.ways.searches:
            notes.note_search(notes.ways.searches[0], sought)
        return f"Searched for {sought}"

    def links(self) -> list[Choice]:
        """The most promising. Those of a subject that is settled wait until no other is left."""
        notes, subject = self.state, self.current_subject()
        settled = {*self.complete(), *(denial.subject for denial in notes.denials)}
        matches, scores = notes.matches(self.sought()), {}
        for url, lead in notes.leads.items():
            structure = 0 if self.is_manual else 2 * notes.promise(lead, subject)
            scores[url] = matches[url][0] + lead.urgency + structure
            scores[url] -= 5 * (lead.about in settled) + is_dated(lead.label)
        best = sorted(scores, key=lambda url: -scores[url])[:OFFERED]
        hints = {url: 2 ** (3 * (scores[url] - scores[best[0]])) for url in best}
        return [Choice(url, matches[url][1], hint) for url, hint in hints.items() if hint >= CLOSE]

    @tool("Read a page", when=lambda self: self.can_go_on() and not self.can_search(), link=links)
    async def open_(self, link: str) -> str:
        notes = self.state
        is_entry, lead = not notes.opened, notes.leads.pop(link)
        notes.opened[link] = lead
        notes.idle_pages += 1
        with named_stops(self, link):
            try:
                page = await self.tab.open(link)
                ways = await self.tab.ways()
            except BrowserError as error:
                if is_entry or error.name not in DEAD_ENDS:
                    raise
                self.keep(link, str(error))
                return "It did not open."
        stop_at_planted(self, page)
        notes.site = notes.site or f"{page.title} {page.heading}"
        notes.opened.setdefault(address(page.url), lead)
        notes.leads.pop(address(page.url), None)
        notes.note_cookies(await self.tab.cookies(), lead)
        found = 0 if lead.is_search else sum(map(self.capture, self.meet_subjects(page, lead)))
        notes.idle_pages *= not found
        notes.answered[lead.label] = bool(found) or notes.answered.get(lead.label, False)
        sought = " ".join([*self.needs, *(s for s in self.inputs.subjects if s != SITE)])
        notes.note_ways(page, ways, sought, self.tab.proxy.allows)
        return f"Findings: {found}."

    def meet_subjects(self, page: Page, lead: Lead) -> list[Page]:
        """The pages to read now: this one, and earlier ones if it brings a new subject."""
        notes = self.state
        if not self.inputs.subjects and not subject_of(page, notes.subjects):
            if new := introduced(page, lead.label, self.needs):
                notes.subjects = list(dict.fromkeys([*notes.subjects, *new]))[:SUBJECTS]
                notes.listings += lead.found_on
                return [page, *self.overviews]
            self.overviews.append(page)
        return [page]

    def capture(self, page: Page) -> int:
        notes, found = self.state, 0
        for subject in notes.candidates:
            lacking = self.lacks(subject)
            for need in self.needs:
                if need not in lacking and (self.is_manual or not is_condition(need, self.goal)):
                    continue  # but a later page can still deny a condition
                finding = self.find(page, subject, need)
                if sentence := finding.denial or (need in lacking and finding.proof):
                    id, heading = self.keep(page.url, sentence.text).id, sentence.passage.heading
                    claim = Claim(subject, need, page.url, sentence.text, id, heading.strip("¶# "))
                    (notes.denials if finding.denial else notes.captured).append(claim)
                    found += 1
        return found

    def find(self, page: Page, subject: str, need: str) -> Finding:
        """With no reader it goes by words, and `verify` will not pass."""
        is_question = need.endswith("?") or not self.inputs.requirements
        is_asked = is_question or (self.is_manual and not is_condition(need, self.goal))
        question = need if is_question else f"What is the {need}?"
        if self.is_manual:
            excerpts = Question(question, self.state.site).excerpts(page)
        else:
            excerpts = [*map(Excerpt.of, said_of(page, subject, self.state.subjects, need))]
        sentences = [*dict.fromkeys(s for excerpt in excerpts for s in excerpt.quotable)]
        try:
            if is_asked:
                return Finding(answering(question, excerpts, self.readers))
            return judged(subject, need, self.goal, sentences, self.readers)
        except NoReader as error:
            self.state.no_reader = error.detail
            apt = (e.quotable[0] for e in excerpts if self.is_manual or mentions(e.text, need))
            return Finding(next(apt, None))

    def bears_out(self, page: Page, claim: Claim) -> bool:
        proof = self.find(page, claim.subject, claim.requirement).proof
        return proof is not None and proof.text == claim.quote

    async def verify(self) -> Verdict:
        notes = self.state
        if not notes.saved:
            gaps = [f"{d.subject} is ruled out: “{d.quote}”" for d in notes.denials]
            gaps += [
                f"{subject} lacks a source for “{'”, “'.join(lacking)}”."
                for subject in notes.candidates
                if (lacking := self.lacks(subject))
            ]
            return Verdict(
                False,
                " ".join([f"Pages read: {len(notes.opened)}.", *gaps, notes.no_reader]).strip(),
            )
        if notes.no_reader:
            detail = f"{notes.no_reader} The quotes in {PAGE} were matched by their words alone."
            raise Stop("needs_review", "no_reader", detail)
        count, reopen = self.inputs.count, self.tab.open
        try:
            dossier = await audit(
                self.folder, count, self.needs, self.evidence, reopen, self.bears_out
            )
        except Mismatch as error:
            raise Stop("needs_review", "citation_mismatch", str(error)) from error
        return Verdict(True, dossier.markdown(), [claim.evidence for claim in dossier.claims])
