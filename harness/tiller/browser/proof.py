"""Whether a sentence answers a question, or shows that a subject meets a condition."""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from tiller.browser.matching import identifiers, mentions, names, stems, words_of
from tiller.browser.questions import Excerpt
from tiller.browser.sentences import Sentence, is_promise
from tiller.model.selector import Reading

ANSWERED = 4  # of a page's excerpts, how many the answerer gets
FITS = 0.9  # the ranker's least score
SURE = 0.9  # the answerer's, and that of entailment
DENIED = 0.5

_KIND = re.compile(r"what is the (.*?)\??$|(?:which|what) (\w+(?: \w+(?= (?:do|does|is) ))?)", re.I)
_YES_OR_NO = re.compile(r"(is|are|can|does|do|has|have|will) ", re.IGNORECASE)


class Readers(Protocol):
    def rank(self, question: str, passages: Iterable[str]) -> list[float]: ...

    def check(self, pairs: Iterable[tuple[str, str]]) -> list[Reading]: ...

    def answer(self, question: str, passages: Iterable[str]) -> list[Reading]: ...


def answering(question: str, excerpts: Sequence[Excerpt], readers: Readers) -> Sentence | None:
    """The sentence that holds the answer, from the excerpt that fits best among those with one."""
    fits = readers.rank(question, [excerpt.text for excerpt in excerpts])
    ranked = sorted(zip(fits, excerpts, strict=True), key=lambda pair: -pair[0])
    for excerpt in [excerpt for fit, excerpt in ranked if fit >= FITS][:ANSWERED]:
        if opener := _YES_OR_NO.match(question):
            claim = f"{question[opener.end() :].rstrip('?')}."
            for sentence in excerpt.quotable:
                if mentions(read := Excerpt.of(sentence).text, claim):
                    (found,) = readers.check([(claim, read)])
                    if max(found.score, found.against) >= SURE:
                        return sentence
        elif answer := _answer(question, excerpt.text, readers):
            holder = next((s for s in excerpt.quotable if _holds(s, answer)), None)
            if holder and _is_of_the_kind(question, answer, excerpt.text, readers):
                return holder
    return None


def _answer(question: str, read: str, readers: Readers) -> str:
    """Empty where the answerer is unsure, or only repeats the question."""
    (found,) = readers.answer(question, [read])
    plain = " ".join(word for word in question.split() if not identifiers(word))
    is_news = stems(found.answer) - stems(plain) or identifiers(found.answer)
    is_sure = found.score >= SURE and is_news and not names(question, found.answer)
    return found.answer if is_sure else ""


def _holds(sentence: Sentence, answer: str) -> bool:
    """In its text, or as the term that it describes."""
    term = sentence.passage.heading.strip("¶# ")
    start = " ".join(term.split()[:2])  # as in `exception json.JSONDecodeError(msg)`
    is_term = identifiers(start)[:1] == [answer] or term == answer
    return is_term or names(sentence.text, answer)


def _is_of_the_kind(question: str, answer: str, read: str, readers: Readers) -> bool:
    """Asked for a branch, the answerer will name a host."""
    if not (asked := _KIND.match(question)):
        return True
    kind = asked[1] or asked[2]
    if re.fullmatch("[a-z ]+", answer) and mentions(answer, kind):  # “a test database” names none
        return False
    (found,) = readers.check([(f"The {kind} is {answer}.", read)])
    return found.score >= DENIED


def is_condition(requirement: str, goal: str) -> bool:
    """“Self-hosted” is something to be, and “price” something to tell, by their grammar."""
    first, last = (words := words_of(requirement.casefold()))[0], words[-1]
    if _YES_OR_NO.match(requirement) or (len(last) > 5 and last.endswith(("ed", "able"))):
        return True
    as_noun = rf"\b(the|their|its|by|on|compare)\b[^.]*\b{re.escape(first)}"
    return mentions(goal, requirement) and not re.search(as_noun, goal, re.IGNORECASE)


class Finding(Struct):
    proof: Sentence | None = None
    denial: Sentence | None = None


def judged(
    subject: str, requirement: str, goal: str, sentences: Sequence[Sentence], readers: Readers
) -> Finding:
    """What these sentences about a subject show. One denial outweighs any support."""
    must_hold = is_condition(requirement, goal)
    sides = re.split(r"\sor\s", requirement.rstrip("?"))
    finding = Finding()
    for sentence in sentences:
        passage = sentence.passage
        statement = sentence.text.removeprefix(f"{passage.row}: ")
        labels = (text for text in (passage.heading, passage.row) if mentions(text, requirement))
        read = ": ".join([subject, *labels, statement])
        side = next((side for side in sides if mentions(read, side)), sides[0])
        if not must_hold:
            answer = _answer(f"What is the {side} of {subject}?", read, readers)
            if answer and answer in statement and _states(subject, side, answer, read, readers):
                return Finding(sentence)
            continue
        verb = "" if _YES_OR_NO.match(side) or re.match(r"\w+s ", side) else "is "
        (found,) = readers.check([(f"{subject} {verb}{side}.", read)])
        if found.against >= DENIED and mentions(read, side):
            return Finding(denial=sentence)
        if found.score >= SURE and not finding.proof and not is_promise(sentence):
            finding.proof = sentence
    return finding


def _states(subject: str, topic: str, answer: str, read: str, readers: Readers) -> bool:
    """The answerer also finds words in a promise or in “contact sales”, so it is checked."""
    claims = [
        f"The {topic} of {subject} is {answer}.",
        f"The {topic} is not known yet.",
        f"You have to ask for the {topic}.",
    ]
    stated, *withheld = readers.check([(claim, read) for claim in claims])
    return stated.score >= DENIED > max(reading.score for reading in withheld)
