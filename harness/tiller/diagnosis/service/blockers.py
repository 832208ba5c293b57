"""Keeps what has been read of a service, works out why a job is waiting, and writes the report."""

from collections.abc import Callable, Iterator
from typing import Literal
from urllib.parse import quote

from msgspec import Struct, field

from tiller.base.markdown import literal, section
from tiller.diagnosis.service.description import Description, description_in
from tiller.diagnosis.service.pages import body_of, records_in
from tiller.diagnosis.service.reader import Reader, Reply, shown
from tiller.diagnosis.service.records import (
    ITEM,
    NEXT,
    Health,
    Link,
    Record,
    as_words,
    collection_of,
    has_failed,
    health,
    is_history,
    is_job_like,
    is_schema,
    needs,
)
from tiller.model.authored import Stop

#: Authored: Records that are read from an API.
MAX_RECORDS = 20_000


class Survey(Struct):
    statuses: dict[str, int] = {}  # of each page read
    records: dict[str, Record] = {}  # in the order of their discovery
    description: Description = field(default_factory=Description)  # once it is read
    healths: dict[str, Health] = {}  # what a reader made of unfamiliar states
    sublists: dict[str, list[str]] = {}  # what the description has under each record

    def health(self, record: Record) -> Health:
        return self.healths.get(record.state) or health(record.state)

    def add(self, url: str, reply: Reply) -> list[Record]:
        self.statuses[url] = reply.status
        if description := description_in(body := body_of(reply), url):
            self.description = description
            lists = [each.address for each in description.templates if "{" not in each.address]
            links = [Link(as_words(address.split("/", 3)[-1]), address) for address in lists]
            found = [Record(url, url, links=links)]
        else:
            found = records_in(body, reply, url, self.description)
        if len(self.records) + len(found) > MAX_RECORDS:
            detail = f"The pages hold over {MAX_RECORDS:,} records. Start from the job's own URL."
            raise Stop("budget_exceeded", "too_many_records", detail)
        for record in found[1:]:
            self.records.setdefault(record.key, record)
        if found:
            self.records[url] = found[0]
        self._look_up_names()
        for record in self.records.values():
            if record.state_at and self.was_read(record.state_at):
                record.state = self.records[record.state_at].name
        return found

    def was_read(self, url: str) -> bool:
        return url in self.records and self.records[url].page == url

    def is_whole(self, key: str) -> bool:
        """Whether the full record is known. An entry in a list may be only a summary."""
        if key not in self.records:
            return False
        nothing_more = self.records[key].guessed and self.statuses.get(key) in (404, 405)
        return "#" in key or nothing_more or self.was_read(key)

    def links(self, record: Record) -> list[Link]:
        """The record's links, and those that the OpenAPI document adds."""
        links = list(record.links)
        if record.id and "#" not in record.key and "?" not in record.key:
            if record.key not in self.sublists:
                below = self.description.below(record.key)
                self.sublists[record.key] = [s[0] for s in below if not s[1:] and "{" not in s[0]]
            start = record.key.rstrip("/")
            links += [Link(as_words(tail), f"{start}/{tail}") for tail in self.sublists[record.key]]
        return links

    def weight(self, url: str) -> int:
        """How many addresses the description has under a list. A record's details add none."""
        return 0 if url in self.records else len(self.description.below(url))

    def peers(self, record: Record, name: str = "") -> list[Record]:
        """The records of the same list, or those of them with this name."""
        home = collection_of(record.key)
        found = (r for r in self.records.values() if r.state and collection_of(r.key) == home)
        return [each for each in found if not name or name in each.names]

    def rival_runs(self, job: Record) -> list[Record]:
        """The run that holds the job and the others of its list, if there are others."""
        run = self.records.get(collection_of(collection_of(job.key)))
        return runs if run and run.state and len(runs := self.peers(run)) > 1 else []

    def pages(self, url: str | None) -> Iterator[str]:
        """The page and those after it, up to the first that has not been read."""
        seen = set()
        while url:
            if url in seen:
                raise Stop("blocked", "cursor_loop", f"The pages lead back to {shown(url)}.")
            seen.add(url)
            yield url
            links = self.records[url].links if self.was_read(url) else []
            url = next((link.target for link in links if link.relation == NEXT), None)

    def check_for_loop(self, url: str) -> None:
        """Stop if paging returns to an earlier page, or repeats the same entries."""
        list(self.pages(url))
        for earlier in (self.records[page] for page in self.statuses if self.was_read(page)):
            leads_here = any(link.relation == NEXT and link.target == url for link in earlier.links)
            if (
                leads_here
                and self._entries(url)
                and self._entries(earlier.key) == self._entries(url)
            ):
                raise Stop("blocked", "cursor_loop", f"{shown(url)} repeats the page before it.")

    def _entries(self, url: str) -> list[tuple[str, float]]:
        links = self.records[url].links if self.was_read(url) else []
        listed = [self.records.get(link.target) for link in links if link.relation != NEXT]
        return [(each.id, each.time) for each in listed if each and (each.id or each.time)]

    def unread(self) -> Iterator[tuple[Record, Link]]:
        for owner in self.records.values():
            for link in self.links(owner):
                if "#" not in link.target and link.target not in self.statuses:
                    yield owner, link

    def jobs(self, name: str) -> list[Record]:
        """The records with this name or id. Without a name, the entry page's own record."""
        if not name:
            read = [url for url in self.statuses if url != self.description.url]
            return [self.records[url] for url in read[:1] if url in self.records]
        named = [
            record
            for record in self.records.values()
            if name.casefold() in (record.name.casefold(), record.id.casefold())
            and (
                record.state or record.state_at or not (record.guessed or self.is_whole(record.key))
            )
            and not record.move
        ]
        likely = [r for r in named if is_job_like(as_words(f"{r.kind} {r.key.split('/', 3)[-1]}"))]
        named = likely if likely or name.isdigit() else named
        return [record for record in named if "#" not in record.key] or named

    def _look_up_names(self) -> None:
        """Resolve a link that has only a name to the record of that name in the same list."""
        named: dict[tuple[str, str], set[str]] = {}
        for key, record in self.records.items():
            for name in filter(None, [record.name, record.id]):
                named.setdefault((collection_of(key), name), set()).add(key)
        for link in (link for record in self.records.values() for link in record.links):
            guess = link.by_name and link.target not in self.records
            if guess and len(keys := named.get((collection_of(link.target), link.title), ())) == 1:
                link.target = min(keys)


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
        self.unread: dict[str, str] = {}  # pages, each with the question that it could answer
        self.gaps: list[str] = []  # reasons why a cause cannot be proven
        self.pages = dict.fromkeys(filter(None, [survey.description.url, job.page]))  # the sources
        self._seen = {job.key}
        chains = [[job]]
        for chain in chains:
            chains += [[*chain, unmet] for unmet in self._examine(chain)]

    @property
    def questions(self) -> list[str]:
        return list(dict.fromkeys(self.unread.values()))

    def _examine(self, chain: list[Record]) -> list[Record]:
        record = chain[-1]
        if not self._has(record.key, f"details of {record.label}"):
            return []
        if record.state_at and not self._has(record.state_at, record.about("state")):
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
        members, runs_anyway, complete = self._from_graph(record)
        for owner, link in [(record, k) for k in links] + [(e, k) for e in recent for k in e.links]:
            if needs(link.relation) or needs(as_words(meanings.get(link.relation, ""))):
                linked, is_all = self._members(link, owner.about(link.relation))
                members, complete = members + linked, complete and is_all
        waiting = [member for member in members if self._holds_up(record, member, runs_anyway)]
        state = self._survey.health(record)
        if len(chain) > 1 and not self._holds_up(chain[-2], record, False):
            return []  # its details say more than the list did
        if record.has_run:
            waiting, complete = [], True
        if len(chain) > 1 and state == "unknown":
            self.gaps.append(f"whether {record.label} is in order ({record.state or 'no state'})")
        elif len(chain) > 1 and state == "unmet" and settled and complete and not waiting:
            self._found("prerequisite", f"{_path(chain)}, which is {record.state}", chain)
        return [member for member in waiting if self._is_new(chain, member)] if complete else []

    def _holds_up(self, job: Record, member: Record, runs_anyway: bool) -> bool:
        if member.state and member.state_at:
            self.pages[member.state_at] = None
        if has_failed(member.state) and (member.may_fail or (runs_anyway and not job.is_victim)):
            self.gaps.append(f"whether {job.label} minds that {member.label} is {member.state}")
            return False
        return self._survey.health(member) != "met"

    def _from_graph(self, job: Record) -> tuple[list[Record], bool, bool]:
        """The jobs that list this one as a follower, or that its definition names.

        Also whether it may start despite their failure, and whether all of that is known.
        """
        survey, complete = self._survey, True
        found = [peer for peer in survey.peers(job) if job.names.intersection(peer.followers)]
        self.pages.update(dict.fromkeys(peer.page for peer in found))
        if job.followers and not survey.was_read(home := collection_of(job.key)):
            complete = self._members(Link(ITEM, home), job.about("the jobs beside it"))[1]
        runs_anyway, names = job.runs_anyway, []
        for url in survey.description.graphs_of(job.key):
            definitions, is_all = self._members(Link(ITEM, url), job.about("definitions"))
            complete &= is_all
            for each in definitions:
                names += [each.name] if job.names.intersection(each.followers) else []
                if each.names & job.names:
                    runs_anyway |= each.runs_anyway
                    names += [link.title for link in each.links if link.by_name]
        for name in names:
            address = f"{collection_of(job.key)}/{quote(name, safe='')}"
            if not (known := survey.peers(job, name)):
                self._has(address, f"details of {name}")
                complete = False
            self.pages.update(dict.fromkeys(each.page for each in known))
            found += known
        return found, runs_anyway, complete

    def _is_new(self, chain: list[Record], member: Record) -> bool:
        if any(member.key == each.key for each in chain) and self._survey.health(member) == "unmet":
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
        else:
            self.unread.setdefault(key, question)
        return False

    def _found(self, kind: Kind, cause: str, chain: list[Record]) -> None:
        hops = [Hop(r.label, r.state, shown(r.key), r.reason) for r in chain]
        reason = f": {chain[-1].reason.rstrip('.')}" if chain[-1].reason and kind != "cycle" else ""
        statement = f"{chain[0].label} is {chain[0].state}. {cause}{reason}."
        if (blocker := Blocker(kind, statement, hops)) not in self.blockers:
            self.blockers.append(blocker)


def _path(chain: list[Record]) -> str:
    return "It needs " + ", which needs ".join(each.label for each in chain[1:])


def holds(saved: Blocker, pages: list[str], reader: Reader, healths: dict[str, Health]) -> bool:
    """Check the diagnosis against a fresh reading of its pages."""
    survey = Survey(healths=healths)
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
