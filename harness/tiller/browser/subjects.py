"""Which things a site describes, and which of them a sentence is about."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import product
from urllib.parse import unquote, urlsplit

from tiller.browser.matching import mentions, names
from tiller.browser.page import Page
from tiller.browser.sentences import Sentence, is_outdated, sentences_of

NAME_WORDS = 4
SENTENCES = 6  # of a page, for one requirement of one subject
_AFTER_NAME = re.compile(r"\s[-–—|·›]\s|[:,(]")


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


def said_of(page: Page, subject: str, subjects: Collection[str], topic: str) -> list[Sentence]:
    """The page's current sentences about the subject, those that name the topic first."""
    about, found = subject_of(page, subjects), []
    for sentence in sentences_of(page):
        passage = sentence.passage
        owners = _first_named((passage.heading, *passage.outer), subjects)
        owner = _one_of(_named(sentence.text, subjects), owners or ([about] if about else []))
        if owner == subject and not is_outdated(sentence, page, topic):
            found.append(sentence)
    found.sort(key=lambda s: (not mentions(s.text, topic), not mentions(s.passage.heading, topic)))
    return found[:SENTENCES]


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
