"""What a research run has seen so far."""

import mimetypes
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import urldefrag, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tiller.browser.page import Page
from tiller.browser.research.claims import Claim, claims_on, headed_by, subject_of

QUOTES_A_PAGE = 8  # for one requirement of one subject
MAX_REFERRERS = 20
_READABLE = (None, "text/html", "text/plain", "text/markdown", "application/xhtml+xml")
_TYPES = mimetypes.MimeTypes()  # Python's own table, the same on every machine


class Lead(Struct):
    """A link that may be worth opening."""

    label: str
    found_on: list[str] = []  # the pages whose own text links to it
    about: str | None = None  # the subject in its label, or else the subject of its page
    in_menu: bool = False
    is_urged: bool = False  # a page with no answer points here, or a new cookie may unlock it

    def label_for(self, subject: str | None) -> str:
        """The label, with its subject's name unless that is the current subject."""
        is_plain = self.about in (None, subject) or headed_by(self.label, [self.about or ""])
        return self.label if is_plain else f"{self.about}: {self.label}"


class Notes(Struct):
    unread: str | None = None  # the address of the page that is open, until it is read
    opened: dict[str, Lead] = {}
    unlisted: dict[str, Lead] = {}  # links on pages that were read, until `discover` lists them
    leads: dict[str, Lead] = {}  # links of the latest page come first
    listings: list[str] = []  # the pages that led to a subject
    subjects: list[str] = []
    met: list[str] = []  # subjects with at least one page read
    answered: dict[str, bool] = {}  # by a link's label: whether such a page had a source
    seen: list[Claim] = []
    captured: list[Claim] = []
    compared: list[str] = []
    saved: bool = False
    cookies: list[Any] = []

    def lacks(self, subject: str, requirements: list[str]) -> list[str]:
        has = {claim.requirement for claim in self.captured if claim.subject == subject}
        return [requirement for requirement in requirements if requirement not in has]

    def promise(self, lead: Lead, subject: str | None, listings: Collection[str]) -> float:
        """How promising a link is, by the site's structure. `listings` may list more subjects."""
        if lead.is_urged or (lead.about and lead.about not in self.met):
            return 1
        if lead.in_menu:
            return 0
        if subject and lead.about == subject:  # a site tends to lay out each subject alike
            return {True: 0.8, None: 0.6, False: 0.35}[self.answered.get(lead.label)]
        return 0.5 if not subject and any(page in listings for page in lead.found_on) else 0.2

    def note_links(self, page: Page, allows: Callable[[str], bool], *, has_answered: bool) -> None:
        if (about := subject_of(page, self.subjects)) and about not in self.met:
            self.met.append(about)
        links = [c for c in page.controls if c.kind == "link" and c.label and allows(c.target)]
        is_signpost = bool(about) and not has_answered and sum(not c.in_menu for c in links) == 1
        for link in sorted(links, key=lambda control: control.in_menu):
            url = address(link.target)
            if url in self.opened or _TYPES.guess_type(urlsplit(url).path)[0] not in _READABLE:
                continue
            named = headed_by(link.label, self.subjects)
            new = Lead(link.label, [], named[0] if len(named) == 1 else about, link.in_menu)
            lead = self.leads.get(url) or self.unlisted.setdefault(url, new)
            if not link.in_menu:
                lead.is_urged |= is_signpost
                lead.found_on = [*lead.found_on[-MAX_REFERRERS + 1 :], address(page.url)]
            if lead.about != new.about and not headed_by(lead.label, self.subjects):  # shared
                lead.about = None

    def note_claims(self, page: Page, requirements: list[str]) -> int:
        """Returns how many are new."""
        before, found = len(self.seen), dict.fromkeys(self.seen)
        for requirement in requirements:
            counts: Counter[str] = Counter()
            for claim in claims_on(page, self.subjects, requirement):
                counts[claim.subject] += 1
                if counts[claim.subject] <= QUOTES_A_PAGE:
                    found[claim] = None
        self.seen = list(found)
        return len(self.seen) - before

    def note_cookies(self, cookies: list[Any], lead: Lead) -> None:
        """After a new cookie, revisit the pages that linked here, which may show more."""
        if {cookie["name"] for cookie in cookies} - {cookie["name"] for cookie in self.cookies}:
            for url in filter(self.opened.__contains__, lead.found_on):
                self.leads[url] = replace(self.opened[url], is_urged=True)
        self.cookies = cookies


def address(url: str) -> str:
    """The URL without its fragment, unless that is a single-page site's route."""
    plain, fragment = urldefrag(url)
    return url if fragment.startswith(("/", "!")) else plain
