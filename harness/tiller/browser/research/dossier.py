"""The saved comparison, and its audit against the sources, which ignores the run's own state."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import product
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from tiller.base.markdown import escaped
from tiller.browser.page import BrowserError, Page
from tiller.browser.research.claims import Claim, claims_on
from tiller.model.authored import Evidence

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
