"""A page as sentences that can be quoted, and which of them speak of another time."""

import re
from collections.abc import Iterator

from msgspec import Struct

from tiller.browser.page import Page, Passage

QUOTE = 500  # characters
HEADING = 120

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z“\"(])")
_WITH_DEFAULT = re.compile(r"\(.*(\w=[^\s,)]|default: )")
_VERSION = re.compile(r"(?<=[A-Za-z] )v?\d+\.\d+|\b(19|20)\d\d\b")
# A signature, or the name of the whole manual, may have such a number too.
_CURRENT = re.compile(r"\w\(|\(default|\d (\w+ )?(documentation|manual)", re.IGNORECASE)
_PAST = re.compile(
    r"\b(was|were|previously|formerly|(before|prior to|until)( \w+){0,2} v?\d|version [\d.]+:)",
    re.IGNORECASE,
)
_FUTURE = re.compile(r"\b(will|would|going to|plans? to|planned|soon|roadmap)\b", re.IGNORECASE)


class Sentence(Struct, frozen=True):
    text: str
    passage: Passage
    setting: str  # its two nearest headings


def sentences_of(page: Page) -> Iterator[Sentence]:
    """Prose and table cells. A question is never one, nor a heading unless it gives a default."""
    terms = set()
    for passage in page.passages:
        if passage.is_code:
            continue
        headings = dict.fromkeys(h.strip(" ¶#") for h in (*passage.outer[:1], passage.heading))
        for term in headings:
            if term not in terms and _WITH_DEFAULT.search(term):
                terms.add(term)
                yield Sentence(term, Passage(term, term), "")
        setting = "".join(f"{heading[:HEADING]}: " for heading in headings if heading)
        for text in [passage.text] if passage.row else _SENTENCE_END.split(passage.text):
            if len(text) <= QUOTE and not text.endswith("?"):
                yield Sentence(text, passage, setting)


def is_dated(heading: str) -> bool:
    """Whether it names a release or a year, as “Release 15.1” does."""
    return bool(_VERSION.search(heading)) and not _CURRENT.search(heading)


def is_outdated(sentence: Sentence, page: Page, question: str) -> bool:
    """Whether it is in the past tense or under a release's heading, unless that is asked for."""
    if _VERSION.search(question) or _PAST.search(question):
        return False
    headings = (page.heading, *sentence.passage.outer, sentence.passage.heading)
    return bool(_PAST.search(sentence.text)) or any(map(is_dated, headings))


def is_promise(sentence: Sentence) -> bool:
    """The entailment reader is blind to tense: it takes what is planned for what is so."""
    return bool(_FUTURE.search(f"{sentence.passage.heading} {sentence.text}"))
