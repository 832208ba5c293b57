"""The shipped research task's work: finding claims on pages, keeping notes, and auditing them."""

import mimetypes
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.markdown import escaped
from tiller.browser.matching import mentions, names, opens_with
from tiller.browser.page import BrowserError, Page, Passage
from tiller.model.authored import Evidence

QUOTE = 500  # characters
NAME_WORDS = 4
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z“\"])")
_AFTER_NAME = re.compile(r"\s[-–—|·›]\s|[:,(]")
_FIGURE_OR_NAME = re.compile(r"\d|(?<=.)[A-Z]")
# Sentences that only ask a question, point elsewhere or promise an answer.
_SAYS_NOTHING = re.compile(
    r"\?$|^(please|see|read|visit|learn|click|contact|ask|check|find out|sign (in|up)|log in)\b"
    r"|\b(coming soon|to be (announced|confirmed)|tb[adc]|under construction|ha(s|ve) moved"
    r"|not (yet )?(been )?(published|announced|documented)|will be (published|announced))\b",
    re.IGNORECASE,
)


class Claim(Struct, frozen=True):
    subject: str
    requirement: str
    source: str
    quote: str
    evidence: str = ""  # its id, once it is captured


def introduced(page: Page, link: str, requirements: Sequence[str]) -> list[str]:
    """The new subjects that a page introduces."""
    if len(listed := _side_by_side(page, requirements)) > 1:
        return listed
    # Otherwise use the proper name that the link, the page's heading and its prose all use.
    name = _AFTER_NAME.split(page.heading or page.title)[0].strip()
    words, prose = name.split(), " ".join(passage.text for passage in page.passages)
    if not _is_name(name, requirements) or not names(link, name) or name not in prose:
        return []
    is_common = any(word.islower() for word in words[1:]) or (
        not name.islower() and f" {name.lower()} " in prose
    )
    return [] if is_common else [name]


def subject_of(page: Page, subjects: Collection[str]) -> str | None:
    """The subject named in the page's heading, or else in its title or its path."""
    path = re.sub(r"[-_]", " ", unquote(urlsplit(page.url).path))
    named = _first_named((page.heading, page.title, path), subjects)
    return named[0] if len(named) == 1 else None


def claims_on(page: Page, subjects: Collection[str], requirement: str) -> list[Claim]:
    """For each subject, the page's most direct statements about the requirement."""
    about = subject_of(page, subjects)
    stated: list[Claim] = []  # they open with the requirement, or have it under its heading
    mentioned: list[Claim] = []
    headed: list[Claim] = []
    for passage in page.passages:
        is_headed = mentions(passage.heading, requirement)
        if not is_headed and not mentions(passage.text, requirement):
            continue
        owners = _first_named((passage.heading, *passage.outer), subjects)
        owners = owners or ([about] if about else [])
        for sentence in [passage.text] if passage.row else _SENTENCE_END.split(passage.text):
            named = _named(sentence, subjects)
            subject = _one_of(named, owners)
            statement = sentence.removeprefix(f"{passage.row}: ")
            if not subject or len(sentence) > QUOTE or _SAYS_NOTHING.search(statement):
                continue
            claim = Claim(subject, requirement, page.url, sentence)
            is_its_own = named or passage.heading.casefold() == subject.casefold()
            if mentions(sentence, requirement):
                if is_headed or opens_with(sentence, requirement):
                    stated.append(claim)
                elif is_its_own and not passage.is_code:
                    mentioned.append(claim)
            elif is_headed and (passage.row or _is_specific(sentence, passage, page, subject)):
                headed.append(claim)
    found: list[Claim] = []
    for kind in (stated, mentioned, headed):
        covered = {claim.subject for claim in found}
        found += [claim for claim in dict.fromkeys(kind) if claim.subject not in covered]
    return found


def _side_by_side(page: Page, requirements: Sequence[str]) -> list[str]:
    """Subjects that a table compares, or whose sections have a heading for a requirement."""
    found: list[str] = []
    for passage, requirement in product(page.passages, requirements):
        if mentions(passage.heading, requirement):
            found += [passage.row] if passage.row else passage.outer[:1]
        elif mentions(passage.row, requirement):
            found.append(passage.heading)
    return [name for name in dict.fromkeys(found) if _is_name(name, requirements)]


def _is_name(text: str, requirements: Sequence[str]) -> bool:
    is_topic = any(mentions(text, requirement) for requirement in requirements)
    return 0 < len(text.split()) <= NAME_WORDS and not is_topic


def _is_specific(sentence: str, passage: Passage, page: Page, subject: str) -> bool:
    """Whether it is a short answer such as `Free`, or has a figure or name outside links."""
    if len(passage.text.split()) <= NAME_WORDS:
        return True
    for words in (subject, *(control.label for control in page.controls)):
        sentence = sentence.replace(words, "")
    return bool(_FIGURE_OR_NAME.search(sentence))


def _one_of(named: list[str], owners: list[str]) -> str | None:
    """A sentence that names another subject than its section does could be about either."""
    if named and owners and not {*named} <= {*owners}:
        return None
    return found[0] if len(found := named or owners) == 1 else None


def _first_named(texts: Iterable[str], subjects: Collection[str]) -> list[str]:
    return next(filter(None, (headed_by(text, subjects) for text in texts)), [])


def headed_by(heading: str, subjects: Collection[str]) -> list[str]:
    """`Pricing | Ash` is about Ash, and `Elm: an editor like Ash` is not."""
    first, *rest = (part.strip(" )").casefold() for part in _AFTER_NAME.split(heading))
    return _named(first, subjects) or [name for name in subjects if name.casefold() in rest]


def _named(text: str, subjects: Collection[str]) -> list[str]:
    """The subjects in the text. A mention of `Vue Router` does not count for `Vue`."""
    found = [subject for subject in subjects if names(text, subject)]
    return [one for one in found if not any(one != other and names(other, one) for other in found)]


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


DATA, PAGE = "dossier.json", "dossier.md"


class Dossier(Struct):
    goal: str
    subjects: list[str]
    requirements: list[str]
    claims: list[Claim]

    def markdown(self) -> str:
        cells = {
            (c.subject, c.requirement): f"{escaped(c.quote)} [{c.evidence}]" for c in self.claims
        }
        rows = [["", *map(escaped, self.requirements)], ["---"] * (len(self.requirements) + 1)]
        for subject in self.subjects:
            rows.append([escaped(subject), *(cells[subject, need] for need in self.requirements)])
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        sources = {c.evidence: quote(c.source, safe=":/?#[]@!$&'()*+,;=%") for c in self.claims}
        cited = "\n".join(f"- [{id}] <{source}>" for id, source in sources.items())
        return f"# {escaped(self.goal)}\n\n{table}\n\n## Sources\n\n{cited}\n"


class Mismatch(Exception):
    """What is wrong with the dossier."""


async def audit(
    folder: Path,
    count: int,
    requirements: Sequence[str],
    evidence: Sequence[Evidence],
    fetch: Callable[[str], Awaitable[Page]],
) -> Dossier:
    """`fetch` opens a source again, and refuses one that is not allowed."""
    try:
        dossier = msgspec.json.decode((folder / DATA).read_bytes(), type=Dossier)
        shown = (folder / PAGE).read_text("utf-8")
    except (OSError, ValueError) as error:
        raise Mismatch("The dossier cannot be read.") from error
    if len({subject.casefold() for subject in dossier.subjects}) < count:
        raise Mismatch(f"It does not compare {count} distinct subjects.")
    cells = sorted((claim.subject, claim.requirement) for claim in dossier.claims)
    if cells != sorted(product(dossier.subjects, requirements)):
        raise Mismatch("It does not cite one source for each subject and requirement.")
    if dossier.requirements != list(requirements) or shown != dossier.markdown():
        raise Mismatch(f"{PAGE} does not say what {DATA} says.")
    pages: dict[str, Page] = {}
    for claim in dossier.claims:
        if Evidence(claim.evidence, claim.source, claim.quote) not in evidence:
            raise Mismatch(f"The citation {claim.evidence} differs from what was captured.")
        try:
            page = pages[claim.source] = pages.get(claim.source) or await fetch(claim.source)
        except BrowserError as error:
            raise Mismatch(f"The source of {claim.evidence} did not open again. {error}") from error
        found = claims_on(page, dossier.subjects, claim.requirement)
        if (claim.subject, claim.quote) not in {(one.subject, one.quote) for one in found}:
            raise Mismatch(f"The source of {claim.evidence} does not say what is quoted.")
    return dossier
