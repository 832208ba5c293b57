"""Works out from the records why a job is waiting, and writes the report."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from tiller.base.markdown import literal, section
from tiller.diagnosis.service.reader import Reader, shown
from tiller.diagnosis.service.records import (
    ITEM,
    NEXT,
    Link,
    Record,
    as_words,
    health,
    is_history,
    is_schema,
    needs,
)
from tiller.diagnosis.service.survey import Survey

Kind = Literal["prerequisite", "transition", "cycle"]

MAX_LINES = 20


class Hop(Struct):
    name: str
    state: str
    url: str
    reason: str


class Blocker(Struct):
    kind: Kind
    statement: str
    chain: list[Hop]  # from the job to the cause


class Inquiry:
    """Follows the job's unmet prerequisites, and collects blockers and open questions."""

    def __init__(self, survey: Survey, job: Record, allows: Callable[[str], bool]) -> None:
        self._survey, self._allows = survey, allows
        self.blockers: list[Blocker] = []
        self.questions: list[str] = []  # unread pages could answer these
        self.gaps: list[str] = []  # reasons why a cause cannot be proven
        self.pages = dict.fromkeys(filter(None, [survey.described_at, job.page]))  # the sources
        self._seen = {job.key}
        chains = [[job]]
        for chain in chains:
            chains += [[*chain, unmet] for unmet in self._examine(chain)]

    def _examine(self, chain: list[Record]) -> list[Record]:
        record = chain[-1]
        if not self._has(record.key, f"details of {record.label}"):
            return []
        links, settled = self._survey.links(record), True
        meanings: dict[str, str] = {}
        for link in links:
            if is_schema(link.relation):
                if self._has(link.target, record.about(link.relation)):
                    meanings |= self._survey.records[link.target].meanings
                elif self._allows(link.target):
                    settled &= link.target in self._survey.statuses
        recent = self._recent_events(record, links) if len(chain) == 1 else []
        unmet = []
        for owner, link in [(record, k) for k in links] + [(e, k) for e in recent for k in e.links]:
            if needs(link.relation) or needs(as_words(meanings.get(link.relation, ""))):
                members, complete = self._members(link, owner.about(link.relation))
                waiting = [member for member in members if health(member.state) != "met"]
                settled &= complete and not waiting
                unmet += [member for member in waiting if self._is_new(chain, member)]
        if len(chain) > 1 and settled and health(record.state) == "unmet":
            self._found("prerequisite", f"{_path(chain)}, which is {record.state}", chain)
        elif len(chain) > 1 and health(record.state) == "unknown":
            self.gaps.append(f"whether {record.label} is in order ({record.state or 'no state'})")
        return unmet

    def _is_new(self, chain: list[Record], member: Record) -> bool:
        if any(member.key == each.key for each in chain) and health(member.state) == "unmet":
            circle = [*chain, member]
            self._found("cycle", f"{_path(circle)}: they wait in a circle", circle)
        new = member.key not in self._seen
        self._seen.add(member.key)
        return new

    def _recent_events(self, job: Record, links: list[Link]) -> list[Record]:
        """The events since the job last moved. A refused move among them blocks it."""
        found = [
            self._members(link, job.about(link.relation))
            for link in links
            if is_history(link.relation) and not is_schema(link.relation)
        ]
        if not all(complete for _, complete in found):
            return []
        events = sorted((e for members, _ in found for e in members), key=lambda e: e.time)
        moved = max((n for n, e in enumerate(events) if e.move and not e.move.refused), default=0)
        for event in reversed(events[moved:]):
            if (move := event.move) and move.refused and move.before.lower() == job.state.lower():
                text = f"Its transition from {move.before} to {move.after} was refused"
                self._found("transition", text, [job, event])
                break
        return events[moved:]

    def _members(self, link: Link, question: str) -> tuple[list[Record], bool]:
        """The records that a link leads to, and whether all of them have been read."""
        records = self._survey.records
        if (one := records.get(link.target)) and (one.state or one.move or "#" in one.key):
            self.pages[one.page] = None
            return [one], True
        members: list[Record] = []
        for url in self._survey.pages(link.target):
            if not self._has(url, question if url == link.target else f"next page of {question}"):
                return members, False
            if (page := records[url]).id:
                return [page], True
            for item in page.links:
                if item.relation != NEXT and not is_schema(item.relation):
                    if known := records.get(item.target):
                        members.append(known)
                        self.pages[known.page] = None
                    elif item.relation in (ITEM, "items", "results", link.relation):
                        members.append(Record(item.target, url, item.title))
            if page.cut_short:
                self.gaps.append(f"{question} (the list does not say how it goes on)")
                return members, False
        return members, True

    def _has(self, key: str, question: str) -> bool:
        if whole := self._survey.is_whole(key):
            self.pages[self._survey.records[key].page] = None
        if status := self._survey.statuses.get(key):
            self.pages[key] = None
        if whole:
            return True
        if status:
            self.gaps.append(f"{question} ({f'HTTP {status}' if status >= 300 else 'no JSON'})")
        elif not self._allows(key):
            self.gaps.append(f"{question} (at an address that may not be read)")
        elif question not in self.questions:
            self.questions.append(question)
        return False

    def _found(self, kind: Kind, cause: str, chain: list[Record]) -> None:
        hops = [Hop(r.label, r.state, shown(r.key), r.reason) for r in chain]
        reason = f": {chain[-1].reason.rstrip('.')}" if chain[-1].reason and kind != "cycle" else ""
        statement = f"{chain[0].label} is {chain[0].state}. {cause}{reason}."
        if (blocker := Blocker(kind, statement, hops)) not in self.blockers:
            self.blockers.append(blocker)


def _path(chain: list[Record]) -> str:
    return "It needs " + ", which needs ".join(each.label for each in chain[1:])


def holds(saved: Blocker, pages: list[str], reader: Reader) -> bool:
    """Check the diagnosis against a fresh reading of its pages."""
    survey = Survey()
    for url in pages:
        survey.add(url, reader.get(url))
    jobs = [r for r in survey.records.values() if shown(r.key) == saved.chain[0].url]
    return any(saved in Inquiry(survey, job, reader.allows).blockers for job in jobs)


def digest(status: int, records: list[Record]) -> str:
    """A page as evidence: its records' names and states, and none of their other fields."""
    lines = [line for record in records for line in _lines(record)]
    more = [f"and {len(lines) - MAX_LINES} more"] if len(lines) > MAX_LINES else []
    return "\n".join([f"HTTP {status}", *lines[:MAX_LINES], *more])


def visible_text(records: list[Record]) -> str:
    """All text of a page that a selector or a report may show."""
    titles = [f"{link.relation}. {link.title}" for record in records for link in record.links]
    return "\n".join([*(line for record in records for line in _lines(record)), *titles])


def document(blocker: Blocker, inquiry: Inquiry) -> str:
    lines = ["# Diagnosis", "", literal(blocker.statement), "", "## From the job to the cause", ""]
    for number, hop in enumerate(blocker.chain, 1):
        text = ", ".join(filter(None, [hop.name, hop.state, hop.reason]))
        lines.append(f"{number}. {literal(text)} at {literal(hop.url)}")
    others = [each.statement for each in inquiry.blockers if each != blocker]
    lines += section("Other causes, not checked again", map(literal, others))
    lines += section("Not looked into", map(literal, inquiry.questions + inquiry.gaps))
    return "\n".join([*lines, ""])


def _lines(record: Record) -> list[str]:
    move = f"{record.move.before} → {record.move.after}" if record.move else ""
    own = ", ".join(filter(None, [record.kind, record.name or record.id, record.state, move]))
    own += f": {record.reason}" if record.reason else ""
    meanings = [f"{field}: {meaning}" for field, meaning in record.meanings.items()]
    return [own, *meanings] if own else meanings
