"""The research task's notes: what it has found, and which pages are worth opening next."""

import mimetypes
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus, unquote, urldefrag, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tiller.browser.dossier import Claim
from tiller.browser.matching import mentions, relevance, stems
from tiller.browser.page import Page
from tiller.browser.sentences import is_dated
from tiller.browser.site_search import Way, Ways
from tiller.browser.subjects import headed_by, subject_of

MAX_REFERRERS = 20
MAX_LEADS = 5000
INDEX_LINKS = 500  # a page with more is an index itself
PHRASES = 3  # that are kept of all that links say of one page
_READABLE = (None, "text/html", "text/plain", "text/markdown", "application/xhtml+xml")
_TYPES = mimetypes.MimeTypes()  # Python's own table, the same on every machine
_INDEX = re.compile(
    r"(\w+ ){0,2}(index|contents)|(\w+ )?(documentation|docs)|site ?map", re.IGNORECASE
)


class Lead(Struct):
    """A page that may be worth opening."""

    label: str
    found_on: list[str] = []  # the pages whose own text links to it
    about: str | None = None  # the subject in its label, or else the subject of its page
    in_menu: bool = False
    phrases: list[str] = []  # what links to it say, where they share words with what is sought
    urgency: float = 0  # a search or a signpost points here, or it is an index
    is_search: bool = False  # its text is only scraps of other pages


class Notes(Struct):
    site: str = ""  # the entry page's title
    opened: dict[str, Lead] = {}
    leads: dict[str, Lead] = {}
    ways: Ways | None = None  # the site's search and index, without links
    searched: list[str] = []
    listings: list[str] = []  # the pages that led to a subject
    subjects: list[str] = []
    met: list[str] = []  # subjects with at least one page read
    answered: dict[str, bool] = {}  # by a link's label: whether such a page had a source
    captured: list[Claim] = []
    denials: list[Claim] = []  # each rules its subject out
    idle_pages: int = 0  # since the latest finding
    no_reader: str = ""  # why quotes were picked by their words alone
    saved: bool = False
    cookies: list[Any] = []

    def lacks(self, subject: str, requirements: list[str]) -> list[str]:
        has = {claim.requirement for claim in self.captured if claim.subject == subject}
        return [requirement for requirement in requirements if requirement not in has]

    @property
    def candidates(self) -> list[str]:
        denied = {denial.subject for denial in self.denials}
        return [subject for subject in self.subjects if subject not in denied]

    def promise(self, lead: Lead, subject: str | None) -> float:
        """How promising a link is for a comparison, by the site's structure."""
        if lead.about and lead.about not in self.met:
            return 1
        if lead.in_menu:
            return 0
        if subject and lead.about == subject:  # a site tends to lay out each subject alike
            return {True: 0.8, None: 0.6, False: 0.35}[self.answered.get(lead.label)]
        return 0.5 if not subject and any(page in self.listings for page in lead.found_on) else 0.2

    def matches(self, sought: str) -> dict[str, tuple[float, str]]:
        """For each lead, its best phrase and how well that matches, from 0 to 1."""
        said = [(url, p) for url, lead in self.leads.items() for p in lead.phrases or [lead.label]]
        scores = relevance(sought, [phrase for _, phrase in said])
        top, best = max(scores, default=0) or 1, dict[str, tuple[float, str]]()
        for (url, phrase), score in zip(said, scores, strict=True):
            best[url] = max(best.get(url, (0, "")), (score / top, phrase))
        return best

    def note_ways(self, page: Page, ways: Ways, sought: str, allows: Callable[[str], bool]) -> None:
        if (about := subject_of(page, self.subjects)) and about not in self.met:
            self.met.append(about)
        here, wanted = address(page.url), stems(sought)
        in_text = {c.target for c in page.controls if c.kind == "link" and not c.in_menu}
        in_menus = {c.target for c in page.controls if c.in_menu} - in_text
        is_signpost = bool(about) and self.idle_pages > 0 and len(in_text) == 1
        is_new_here = sum(not lead.is_search for lead in self.opened.values()) <= 2
        is_index = len(ways.links) > INDEX_LINKS
        is_results = self.opened[here].is_search
        for way in ways.links:
            if not (way.label and allows(way.url) and (lead := self._lead(way, about, wanted))):
                continue
            if way.url in in_menus:
                lead.in_menu = not lead.found_on
            elif here not in lead.found_on:
                lead.in_menu, lead.found_on = False, [*lead.found_on[-MAX_REFERRERS + 1 :], here]
            if is_signpost and way.url in in_text:
                lead.urgency = 1
            elif is_results and way.url in in_text and lead.phrases:
                lead.urgency = max(lead.urgency, 0.5)
            elif is_new_here and not (ways.index or is_index) and _INDEX.fullmatch(way.label):
                lead.urgency = max(lead.urgency, 1.2)
        for way in ways.filters:
            is_apt = allows(way.url) and mentions(sought, way.label)
            if is_apt and (lead := self._lead(way, None, wanted)):
                lead.urgency = 1
        if not self.ways and (ways.index or ways.searches):
            self.ways = replace(
                ways, links=[], filters=[], searches=[*filter(allows, ways.searches)]
            )

    def note_hits(self, found: list[Way], sought: str) -> None:
        for place, way in enumerate(sorted(found, key=lambda way: is_dated(way.label))):
            if lead := self._lead(way, None, stems(sought)):
                lead.urgency = max(lead.urgency, 1.5 * 0.8**place)

    def note_search(self, form: str, sought: str) -> None:
        """Most searches want every word, so the two longest are tried alone as well."""
        words = [word.strip("?.,") for word in sought.split() if stems(word) - stems(self.site)]
        for urgency, some in ((0.9, sorted(words, key=len)[-2:]), (1.5, words)):
            if (url := form + quote_plus(query := " ".join(some))) not in self.opened:
                self.leads[url] = Lead(f"Search for {query}", urgency=urgency, is_search=True)

    def note_cookies(self, cookies: list[Any], lead: Lead) -> None:
        """After a new cookie, revisit the pages that linked here, which may show more."""
        if {cookie["name"] for cookie in cookies} - {cookie["name"] for cookie in self.cookies}:
            for url in filter(self.opened.__contains__, lead.found_on):
                self.leads[url] = replace(self.opened[url], urgency=1)
        self.cookies = cookies

    def _lead(self, way: Way, about: str | None, wanted: frozenset[str]) -> Lead | None:
        path = urlsplit(url := address(way.url)).path
        if url in self.opened or _TYPES.guess_type(path)[0] not in _READABLE:
            return None
        if url not in self.leads and len(self.leads) >= MAX_LEADS:
            return None
        named = headed_by(way.label, self.subjects)
        about = named[0] if len(named) == 1 else about
        lead = self.leads.setdefault(url, Lead(way.label, about=about))
        if lead.about != about and not headed_by(lead.label, self.subjects):  # shared
            lead.about = None
        name = unquote(path).rstrip("/").rpartition("/")[2].removesuffix(".html")
        phrase = way.about if way.label in way.about else f"{way.label} {way.about}".strip()
        if stems(phrase := f"{phrase} ({name})") & wanted and phrase not in lead.phrases:
            phrases = sorted(
                [*lead.phrases, phrase], key=lambda p: (-len(stems(p) & wanted), len(p))
            )
            lead.phrases = phrases[:PHRASES]
        return lead


def address(url: str) -> str:
    """The URL without its fragment, unless that is a single-page site's route."""
    plain, fragment = urldefrag(url)
    return url if fragment.startswith(("/", "!")) else plain
