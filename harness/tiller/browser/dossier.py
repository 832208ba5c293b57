"""What the research task saves, and the audit of it against its sources."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import product
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from tiller.base.markdown import escaped
from tiller.browser.page import BrowserError, Page
from tiller.model.authored import Evidence

DATA, PAGE = "dossier.json", "dossier.md"


class Claim(Struct, frozen=True):
    subject: str
    requirement: str
    source: str
    quote: str
    evidence: str = ""  # its id, once it is captured
    heading: str = ""  # above the quote


class Dossier(Struct):
    goal: str
    subjects: list[str]
    requirements: list[str]
    claims: list[Claim]

    def markdown(self) -> str:
        sources = {c.evidence: quote(c.source, safe=":/?#[]@!$&'()*+,;=%") for c in self.claims}
        cited = "\n".join(f"- [{id}] <{source}>" for id, source in sources.items())
        body = self._table() if len(self.subjects) > 1 else self._answers()
        return f"# {escaped(self.goal)}\n\n{body}\n\n## Sources\n\n{cited}\n"

    def _answers(self) -> str:
        return "\n\n".join(
            ("" if c.requirement == self.goal else f"## {escaped(c.requirement)}\n\n")
            + (f"Under “{escaped(c.heading)}”:\n\n" if c.heading else "")
            + f"> {escaped(c.quote)} [{c.evidence}]"
            for c in self.claims
        )

    def _table(self) -> str:
        cells = {
            (c.subject, c.requirement): f"{escaped(c.quote)} [{c.evidence}]" for c in self.claims
        }
        rows = [["", *map(escaped, self.requirements)], ["---"] * (len(self.requirements) + 1)]
        for subject in self.subjects:
            rows.append([escaped(subject), *(cells[subject, need] for need in self.requirements)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


class Mismatch(Exception):
    """What is wrong with the dossier."""


async def audit(
    folder: Path,
    count: int,
    requirements: Sequence[str],
    evidence: Sequence[Evidence],
    fetch: Callable[[str], Awaitable[Page]],
    bears_out: Callable[[Page, Claim], bool],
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
        if not bears_out(page, claim):
            raise Mismatch(f"The source of {claim.evidence} does not say what is quoted.")
    return dossier
