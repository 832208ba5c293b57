"""All that has been read of a service."""

from collections.abc import Iterator

from msgspec import Struct

from tiller.diagnosis.service.pages import links_below, records_in
from tiller.diagnosis.service.reader import Reply, shown
from tiller.diagnosis.service.records import (
    NEXT,
    Link,
    Record,
    as_words,
    collection_of,
    is_job_like,
)
from tiller.model.authored import Stop

#: Authored: Records that are read from an API.
MAX_RECORDS = 20_000


class Survey(Struct):
    statuses: dict[str, int] = {}  # of each page read
    records: dict[str, Record] = {}  # in the order of their discovery
    described_at: str = ""  # the OpenAPI document, once it is read

    def add(self, url: str, reply: Reply) -> list[Record]:
        self.statuses[url] = reply.status
        found = records_in(reply, url)
        if len(self.records) + len(found) > MAX_RECORDS:
            detail = f"The pages hold over {MAX_RECORDS:,} records. Start from the job's own URL."
            raise Stop("budget_exceeded", "too_many_records", detail)
        for record in found[1:]:
            self.records.setdefault(record.key, record)
        if found:
            self.records[url] = found[0]
            self.described_at = url if found[0].templates else self.described_at
        self._look_up_names()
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
        if self.described_at and self.is_whole(record.key):
            links += links_below(record, self.records[self.described_at].templates)
        return links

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
            return [self.records[url] for url in list(self.statuses)[:1] if url in self.records]
        named = [
            record
            for record in self.records.values()
            if name.casefold() in (record.name.casefold(), record.id.casefold())
            and (record.state or not self.is_whole(record.key))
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
