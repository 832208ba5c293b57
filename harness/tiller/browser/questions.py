"""Which parts of a page are about a question, by its words and its grammar.

A reader takes any default for the one that is asked about, so the words must settle that first.
"""

import re
from itertools import groupby

from msgspec import Struct

from tiller.browser.matching import identifiers, names, relevance, stems, words_of
from tiller.browser.page import Page, Passage
from tiller.browser.sentences import Sentence, is_outdated, sentences_of

EXCERPTS = 8  # of a page
BEFORE = 400  # characters of a paragraph that are read before a sentence
COVERED = 0.65  # of a question's words, the share that an excerpt and its headings must have

_PROPERTY = re.compile(r"what( is|'s| are) the ", re.IGNORECASE)
_UNSAID = re.compile(r"\bhow (many|much|long|often)\b|(?<=default) value\b", re.IGNORECASE)
_SUBJECT = re.compile(r"\b(?:does|do|can|must|may) (.*)", re.IGNORECASE)
_WHICH_ONE = stems("default maximum minimum")


class Excerpt(Struct, frozen=True):
    """What a reader gets: some sentences of one paragraph, and those that may be quoted."""

    text: str
    quotable: list[Sentence]

    @classmethod
    def of(cls, sentence: Sentence) -> "Excerpt":
        return cls(sentence.setting + sentence.text, [sentence])


class Question:
    def __init__(self, text: str, given: str) -> None:
        """`given` has the words that go without saying on this site."""
        self.text = text
        self._words = stems(_UNSAID.sub("", text)) - stems(given) or stems(text)
        self._names = [name for name in identifiers(text) if not names(given, name)]
        self._share = 1 if _PROPERTY.match(text) else COVERED
        after_verb = words_of(found[1]) if (found := _SUBJECT.search(text)) else []
        subject = (stems(word) & self._words for word in after_verb)
        self._subject = next(filter(None, subject), frozenset[str]())

    def excerpts(self, page: Page) -> list[Excerpt]:
        """The best first. A sentence is read alone too, as its paragraph can mislead."""
        current = (s for s in sentences_of(page) if not is_outdated(s, page, self.text))
        found = []
        for passage, paragraph in groupby(current, lambda sentence: sentence.passage):
            if not self._defines_another(passage):
                above = " ".join([page.title, page.heading, *passage.outer[:2], passage.heading])
                found += self._within([*paragraph], above)
        scores = relevance(self.text, [excerpt.text for excerpt in found])
        return [found[n] for n in sorted(range(len(found)), key=lambda n: -scores[n])[:EXCERPTS]]

    def _within(self, paragraph: list[Sentence], above: str) -> list[Excerpt]:
        if not self._is_covered([above, *(sentence.text for sentence in paragraph)]):
            return []
        alone, led_up_to, read = [], [], list[str]()
        for sentence in paragraph:
            is_in_reach = sum(map(len, read)) <= BEFORE
            read += [sentence.text] if is_in_reach else []
            said = stems(sentence.text) | stems(sentence.passage.heading)
            if not self._words & _WHICH_ONE <= said or not self._is_on_topic(sentence, read):
                continue
            if self._words & stems(sentence.text) and self._is_covered([above, sentence.text]):
                alone.append(Excerpt.of(sentence))
            if is_in_reach and len(read) > 1 and self._is_covered([above, *read]):
                led_up_to.append(sentence)
        whole = Excerpt(paragraph[0].setting + " ".join(read), led_up_to)
        return [*alone, whole] if led_up_to else alone

    def _is_on_topic(self, sentence: Sentence, read: list[str]) -> bool:
        """A page's title, and the word “default”, do not make a sentence the one that is sought."""
        topic, heading = self._words - _WHICH_ONE, sentence.passage.heading
        if not topic or topic & stems(" ".join([*read, sentence.text])):
            return True
        # `retry_wait` may be the wait before a retry, but `cosmos_max_retry_wait_time` is not.
        term = "" if self._names else " ".join(identifiers(heading)[:1])
        return bool(topic & stems(sentence.setting)) and len(stems(term) - self._words) <= 1

    def _is_covered(self, texts: list[str]) -> bool:
        has = frozenset[str]().union(*(self._words & stems(text) for text in texts))
        return (
            len(has) >= self._share * len(self._words)
            and self._subject <= has
            and all(any(names(text, name) for text in texts) for name in self._names)
        )

    def _defines_another(self, passage: Passage) -> bool:
        """Under `wal_buffers`, a default is not that of the `shared_buffers` that is mentioned."""
        headings = " ".join([passage.row, passage.heading, *passage.outer[:1]])
        term = (passage.row or passage.heading).partition("(")[0]
        owners = self._names[-1:]  # in “the max_length of a SlugField”, the last
        return not all(names(headings, name) for name in owners) and bool(identifiers(term))
