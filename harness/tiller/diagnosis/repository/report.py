"""The diagnosis: claims that tie a definition to a failure, each with lines that can be checked."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from msgspec import Struct

from tiller.base.markdown import block, literal, section
from tiller.diagnosis.repository.failures import Frame
from tiller.diagnosis.repository.ranking import Clues, share
from tiller.diagnosis.repository.source import Revision, Symbol, around, names_in, words

MAX_QUOTE = 200
MAX_CLAIMS = 4

_DEFINING = re.compile(r"\b(def|class) \w+")


class Citation(Struct, frozen=True):
    path: str
    line: int
    quote: str  # how the line starts

    def holds(self, lines_of: Callable[[str], list[str]]) -> bool:
        lines = lines_of(self.path)
        return 0 < self.line <= len(lines) and lines[self.line - 1].strip().startswith(self.quote)


class Claim(Struct, frozen=True):
    text: str
    citations: list[Citation]
    supported: bool


def suspects_in(clues: Clues, path: str) -> dict[Symbol, float]:
    """The file's definitions that the failure points to, likeliest first. The top score is 1."""
    symbols, title = clues.source.symbols(path), clues.title_words
    scores = {symbols[0]: 4.0 if path in clues.lacking else 0.1}
    for symbol in symbols[1:]:
        used = {*words(clues.source.text(symbol))}
        scores[symbol] = (
            2 * clues.names.get(symbol.own_name, 0)
            + (0.3 if symbol.own_name in clues.callees else 0)
            + share(symbol.name, title)
            # A long definition matches more words by chance, so it is discounted.
            + 2 * len(used & title) / (len(title) or 1) / (1 + len(used) / 200)
        )
    for depth, frame in enumerate(clues.frames):
        if frame.path == path:
            scores[around(symbols, frame.line)] += 6 * 0.5**depth
    ranked = sorted(filter(scores.get, scores), key=lambda symbol: -scores[symbol])
    return {symbol: scores[symbol] / scores[ranked[0]] for symbol in ranked}


def claims_on(clues: Clues, symbol: Symbol) -> list[Claim]:
    if found := [*_frames(clues, symbol), *_uses(clues, symbol)] or [*_imports(clues, symbol)]:
        return found[:MAX_CLAIMS]
    text = "Only its words and its history point to it. No line ties it to the test."
    return [Claim(text, [_cite(clues, symbol.path, symbol.first)], supported=False)]


def claim_on_test(clues: Clues) -> Claim:
    """The claim that the log comes from this revision, checked on the test's own lines."""
    if frames := [f for f in clues.failure.frames if clues.test and f.path == clues.test.path]:
        return _logged(clues, frames[-1], "The test fails here.")
    if clues.test:
        return Claim("This is the test.", [_cite(clues, clues.test.path, clues.test.first)], True)
    if clues.frames:
        return _logged(clues, clues.frames[-1], "The traceback enters the project here.")
    return Claim("The failing test is not in this revision.", [], supported=False)


def _frames(clues: Clues, symbol: Symbol) -> Iterator[Claim]:
    for depth, frame in enumerate(clues.frames):
        if (
            frame.path == symbol.path
            and around(clues.source.symbols(frame.path), frame.line) == symbol
        ):
            text = "The traceback passes through it." if depth else "The traceback ends in it."
            yield _logged(clues, frame, text)


def _uses(clues: Clues, symbol: Symbol) -> Iterator[Claim]:
    own = _cite(clues, symbol.path, symbol.first)
    if not symbol.name and symbol.path in clues.lacking:
        yield Claim("The error says that this module lacks a name.", [own], True)
    for name in reversed(symbol.name.split(".")):
        whose = "its name" if name == symbol.own_name else "what it is part of"
        caller = clues.callees.get(name)
        if name in clues.names and (used := _mention(clues, clues.test, name)):
            yield Claim(f"The test uses {whose}.", [own, used], True)
        elif name in clues.names and name in clues.failure.error:
            yield Claim(f"The error mentions {whose}.", [own], True)
        elif caller and (used := _mention(clues, caller, name)):
            yield Claim(f"Code that the test or its error names uses {whose}.", [own, used], True)
        else:
            continue
        return


def _imports(clues: Clues, symbol: Symbol) -> Iterator[Claim]:
    if clues.test and (line := clues.imported.get(symbol.path)):
        cited = [_cite(clues, symbol.path, symbol.first), _cite(clues, clues.test.path, line)]
        yield Claim("The test's file imports its module.", cited, True)


def _logged(clues: Clues, frame: Frame, text: str) -> Claim:
    """A citation that quotes the log. It is valid only if the revision has the same line."""
    cited = Citation(frame.path, frame.line, frame.code[:MAX_QUOTE])
    if cited.holds(clues.source.lines):
        return Claim(text, [_cite(clues, frame.path, frame.line)], True)
    other = "The log shows a line that the revision does not have there."
    return Claim(f"{text} {other}", [cited], supported=False)


def _mention(clues: Clues, within: Symbol | None, name: str) -> Citation | None:
    lines = clues.source.text(within).split("\n") if within else []
    used = (names_in(_DEFINING.sub("", line)) for line in lines)
    offset = next((n for n, names in enumerate(used) if name in names), None)
    return (
        _cite(clues, within.path, within.first + offset) if within and offset is not None else None
    )


def _cite(clues: Clues, path: str, line: int) -> Citation:
    return Citation(path, line, clues.source.lines(path)[line - 1].strip()[:MAX_QUOTE])


class Finding(Struct):
    symbol: Symbol
    claims: list[Claim]
    commits: list[str]  # the last that changed its file


class Diagnosis(Struct):
    findings: list[Finding]  # the likeliest first
    test: str
    error: str
    failing: Claim
    commit: str
    revision: str

    @property
    def claims(self) -> list[Claim]:
        return [self.failing, *(claim for finding in self.findings for claim in finding.claims)]

    @property
    def doubts(self) -> list[Claim]:
        """The unsupported claims that the first finding depends on."""
        return [c for c in [self.failing, *self.findings[0].claims] if not c.supported]


def broken_citations(diagnosis: Diagnosis, revision: Revision) -> list[Citation]:
    lines_of = cache(revision.lines)
    cited = (each for claim in diagnosis.claims if claim.supported for each in claim.citations)
    return [citation for citation in cited if not citation.holds(lines_of)]


def summary(diagnosis: Diagnosis) -> str:
    first, *others = diagnosis.findings
    reasons = " ".join(claim.text for claim in first.claims if claim.supported)
    paths = dict.fromkeys(f.symbol.path for f in others if f.symbol.path != first.symbol.path)
    also = ", ".join(map(literal, paths))
    text = (
        f"The likeliest cause of {literal(diagnosis.test)} is in {literal(_place(first.symbol))}."
    )
    return " ".join(filter(None, [text, reasons, also and f"Also compared: {also}."]))


def document(diagnosis: Diagnosis) -> str:
    read = f"Read from {diagnosis.revision}. Nothing was run, so the order is an estimate."
    lines = ["# Diagnosis", "", summary(diagnosis), "", read]
    for number, finding in enumerate(diagnosis.findings, 1):
        commits = [f"Its file changed in {literal(c)}" for c in finding.commits if number == 1]
        heading = f"{number}. {literal(_place(finding.symbol))}"
        lines += section(heading, [*map(_as_markdown, finding.claims), *commits])
    lines += section("The failure", [_as_markdown(diagnosis.failing)])
    return "\n".join([*lines, "", block(diagnosis.error), ""])


def _as_markdown(claim: Claim) -> str:
    cited = [f"\n  - {literal(f'{c.path}:{c.line}')} {literal(c.quote)}" for c in claim.citations]
    flag = "" if claim.supported else "**For review:** "
    return flag + claim.text + "".join(cited)


def _place(symbol: Symbol) -> str:
    return f"{symbol.path}:{symbol.first} {symbol.name}".strip()
