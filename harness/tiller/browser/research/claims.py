"""Finds a page's subject, and the sentences that make a claim about a requirement."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import product
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from tiller.browser.matching import mentions, names, opens_with
from tiller.browser.page import Page, Passage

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
