"""Parses one response into records and links, including paging and JSON Schema."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

import httpx2

from tiller.base.untrusted import decode_json
from tiller.diagnosis.service.description import Description
from tiller.diagnosis.service.reader import Reply, origin, resolve
from tiller.diagnosis.service.records import (
    ITEM,
    MAX_ADDRESS,
    MAX_TEXT,
    NEXT,
    Link,
    Move,
    Record,
    as_words,
    collection_of,
    is_action,
    is_history,
    is_refusal,
    lists_followers,
    may_fail,
    names_peers,
    needs,
    plain,
    prose,
    relation_of,
    runs_anyway,
)
from tiller.model.authored import Stop

MAX_DEPTH = 12
#: Authored: Links on a page of an API.
MAX_LINKS = 50_000

_BACKWARDS = {"self", "prev", "previous", "first", "last", "curies", "included", "html"}
_STATES = ("conclusion", "state", "status", "phase")
_FLAGS = ("ready", "satisfied", "met", "approved")
_BEFORE = ("from", "from state", "from status", "old state", "old status", "previous state")
_AFTER = ("to", "to state", "to status", "new state", "new status")
_REASONS = ("reason", "status reason", "failure reason", "error", "message", "detail")
_TIMES = ("sequence", "seq", "at", "time", "timestamp", "created at", "created", "occurred at")
_OWN_ID = "own_id"  # added to an entry whose id has another name
_STATE_AT = "tiller:state_at"  # added where the state is a record of its own
_SELVES = ("self", "href", "url", "uri", "selfLink", "link")
_ADDRESS = re.compile(r"(https?://|/|\.\.?/|\?\w+=)\S*")

_CURSOR = re.compile(r"(next )?(cursor|page token|continuation token)|next( token| page| offset)?")


def body_of(reply: Reply) -> Any:
    """None unless the page is JSON, or an OpenAPI document in YAML."""
    if reply.status >= 300:
        return None
    with suppress(ValueError):
        return decode_json(reply.body)
    if re.search(r"^[\"']?(openapi|swagger)[\"']?:", reply.body, re.MULTILINE):
        import yaml

        with suppress(yaml.YAMLError, ValueError, RecursionError):
            return yaml.safe_load(reply.body)
    return None


def records_in(body: Any, reply: Reply, key: str, description: Description) -> list[Record]:
    """The page's own record, under `key`, then those in it."""
    if not isinstance(body := {"items": body} if isinstance(body, list) else body, dict):
        return []
    if schema := _schema(body, key):
        return [schema]
    page = _Page(reply.url, key, body, description.id_of_entries(key))
    template = description.template_of(key)
    own = page.record(body := _unwrapped(body), key, 0, _id_in_address(body, key))
    for address, relation in reply.links:
        page.link(own, relation_of(relation), address)
    if not own.id and not any(link.relation == NEXT for link in own.links):
        paging = Paging(reply.url, body, bool(template and template.takes_offset))
        if following := paging.next_page():
            page.link(own, NEXT, following)
        own.cut_short = not following and paging.promises_more
    return page.records


class _Page:
    def __init__(self, base: str, key: str, body: dict[str, Any], id_field: str) -> None:
        self._base, self._key = base, key
        self._id_field = id_field  # of a list's entries, as the service's description names it
        included = body.get("included")
        included = included if isinstance(included, list) else []
        self._included = {_identity(item): item for item in included if isinstance(item, dict)}
        self._keys: dict[str, str] = {}  # of the JSON:API `included` records already read
        self._links = 0
        self.records: list[Record] = []

    def record(self, value: dict[str, Any], key: str, depth: int, id: str = "") -> Record:
        self.records.append(record := _record(value := _flat(value), key, self._key, id))
        if isinstance(address := value.pop(_STATE_AT, None), str) and len(address) <= MAX_ADDRESS:
            record.state_at = resolve(self._base, address)
        self._contents(record, value, "", depth)
        return record

    def _contents(self, owner: Record, value: dict[str, Any], relation: str, depth: int) -> None:
        for field, item in value.items():
            inner = relation_of(field)
            if _is_table(item):
                item = [{"id": id} | entry for id, entry in item.items()]
            joined = inner if inner in _BACKWARDS else f"{relation} {inner}".strip()
            self._walk(owner, item, joined[-MAX_TEXT:], depth + 1)

    def link(self, owner: Record, relation: str, address: str, title: str = "") -> None:
        if len(address) > MAX_ADDRESS:
            return
        address = re.sub(r"\{[?&/][^{}]*\}", "", address)  # a template's optional parts
        if "{" not in address and relation not in _BACKWARDS and not is_action(relation):
            relation = NEXT if relation in ("next", "next page") else relation
            if (target := resolve(self._base, address)) != owner.key or relation == NEXT:
                self._add(owner, Link(relation, target, title))

    def _add(self, owner: Record, link: Link) -> None:
        self._links += 1
        if self._links > MAX_LINKS:
            detail = f"A page holds over {MAX_LINKS:,} links. Start from the job's own URL."
            raise Stop("budget_exceeded", "too_many_records", detail)
        owner.links.append(link)

    def _walk(self, owner: Record, value: Any, relation: str, depth: int) -> None:
        if depth > MAX_DEPTH or relation in _BACKWARDS or is_action(relation):
            return
        if isinstance(value, str) and _ADDRESS.fullmatch(value):
            self.link(owner, relation, value)
        elif isinstance(value, list) and lists_followers(relation):
            names = (v.get("id", v.get("name")) if isinstance(v, dict) else v for v in value)
            owner.followers += filter(None, map(plain, names))
        elif isinstance(value, list):
            field = _id_field(value, relation, self._id_field if depth == 1 else "")
            for item in value:
                if field and isinstance(item, dict):
                    item = item | {_OWN_ID: item.get(field)}
                if type(item) is int:
                    self._peer(owner, relation, item)
                else:
                    self._walk(owner, item, relation or ITEM, depth + 1)
        elif isinstance(value, dict) and str(value.get("method", "GET")).upper() == "GET":
            self._object(owner, value, relation, depth)
        elif isinstance(value, str) or (type(value) is int and not relation.endswith("s")):
            self._peer(owner, relation, value)  # a number under a plural is a count

    def _peer(self, owner: Record, relation: str, name: Any, is_record: bool = False) -> None:
        """`"depends_on": [12]` in the job at `/jobs/7` means `/jobs/12`."""
        if (is_record or names_peers(relation)) and (title := plain(name)):
            target = _child(collection_of(owner.key), title, owner.key)
            self._add(owner, Link(relation, target, title, by_name=True))

    def _object(self, owner: Record, value: dict[str, Any], relation: str, depth: int) -> None:
        identity = _identity(value) if value.keys() <= {"type", "id", "meta"} else ""
        if identity in self._keys:
            self._add(owner, Link(relation or ITEM, self._keys[identity]))
            return
        is_included = identity in self._included
        value = _flat(self._included.pop(identity, value))  # read once, however often it is named
        fields = {*map(as_words, value)}
        stateful = fields.intersection([*_STATES, *_FLAGS, *_BEFORE])
        if isinstance(address := value.get("href"), str) and not stateful:
            title = plain(value.get("title") or value.get("name") or value.get("id"))
            rel = plain(value.get("rel"))
            self.link(owner, relation_of(rel) or relation, address, title)
            if is_included:
                self._included[identity] = {"href": address, "title": title, "rel": rel}
        elif needs(relation) and "id" in value and not (stateful or self._own_address(value)):
            self._peer(owner, relation, value["id"], is_record=True)
        elif (
            stateful
            or fields & {"id", "name", "own id"}
            or (relation == ITEM and fields & {*_TIMES})
        ):
            address = self._own_address(value)
            guess = None if address else self._guess(owner, value, fields)
            key = address or guess or f"{self._key}#{len(self.records)}"
            self._keys |= {identity: key} if is_included else {}
            self._add(owner, Link(relation or ITEM, key))
            self.record(value, key, depth, plain(value.get(_OWN_ID))).guessed = bool(guess)
        else:
            if isinstance(links := value.get("links"), dict) and "related" in links:
                value = {"related": links["related"]}  # JSON:API: all of the relationship is there
            self._contents(owner, value, relation, depth)

    def _own_address(self, value: dict[str, Any]) -> str | None:
        links = value.get("_links") or value.get("links")
        if isinstance(links, list):
            links = {str(link.get("rel")): link for link in links if isinstance(link, dict)}
        given = [links.get("self") if isinstance(links, dict) else None]
        for address in [*given, *map(value.get, _SELVES)]:
            address = address.get("href") if isinstance(address, dict) else address
            is_address = isinstance(address, str) and len(address) <= MAX_ADDRESS
            if is_address and origin(found := resolve(self._base, str(address))):
                return found
        return None

    def _guess(self, owner: Record, value: dict[str, Any], fields: set[str]) -> str | None:
        """The likely address of a list's entry, if it has a state or the description has one."""
        listing = self._base.partition("?")[0]
        id = plain(value.get(self._id_field) or value.get("id") or value.get(_OWN_ID))
        is_worth_it = fields & {*_STATES} or self._id_field
        if not (id and is_worth_it and owner.key == self._key) or owner.id:
            return None
        if is_history(as_words(listing.split("/", 3)[-1])):
            return None
        return _child(listing.rstrip("/"), id, listing)


def _is_table(value: Any) -> bool:
    """Whether it holds records under their ids."""
    entries = list(value.values()) if isinstance(value, dict) else []
    return len(entries) > 1 and all(isinstance(e, dict) and e.keys() & {*_STATES} for e in entries)


def _id_field(entries: list[Any], relation: str, described: str) -> str:
    """The field that tells a list's entries apart: `task_id` in `task_instances`."""
    rows = [entry for entry in entries if isinstance(entry, dict)]
    if not rows or described in rows[0]:
        return described
    nouns = {word.removesuffix("s") for word in relation.split()}
    for field in sorted(rows[0], key=len, reverse=True):
        *noun, last = as_words(field).split() or [""]
        is_named_so = last == "id" and noun and {*noun} <= nouns
        if is_named_so and len({plain(row.get(field)) for row in rows}) == len(rows):
            return str(field)
    return ""


def _id_in_address(value: dict[str, Any], url: str) -> str:
    last = unquote(url.partition("?")[0].rstrip("/").rpartition("/")[2])
    ids = (plain(item) for name, item in value.items() if as_words(name).endswith(" id"))
    return last if last in ids else ""


def _record(value: dict[str, Any], key: str, page: str, id: str) -> Record:
    values = {as_words(name): item for name, item in value.items() if plain(item) or item in (0, 1)}

    def first(*names: str) -> Any:
        return next((values[name] for name in names if plain(values.get(name))), "")

    flags = [flag for flag in _FLAGS if isinstance(values.get(flag), bool)]
    flagged = next((flag if values[flag] else f"not {flag}" for flag in flags), "")
    record = Record(
        key,
        page,
        name=plain(first("name", "display name", "slug")) or prose(first("title")) or id,
        id=plain(first("id", "uuid")) or id,
        kind=prose(first("type", "kind", "event", "object")),
        state=prose(first(*_STATES)) or flagged,
        reason=prose(first(*_REASONS)),
        time=_timestamp(first(*_TIMES)),
        may_fail=any(may_fail(*each) for each in value.items()),
        runs_anyway=any(runs_anyway(*each) for each in value.items()),
    )
    if (before := prose(first(*_BEFORE))) and (after := prose(first(*_AFTER))):
        refused = is_refusal(f"{record.kind} {record.state} {first('outcome', 'result')}")
        record.move = Move(before, after, refused or values.get("accepted") is False)
    return record


def _timestamp(value: str | float) -> float:
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"\d{1,20}(\.\d+)?", str(value)):
            return float(value)
        return datetime.fromisoformat(str(value)).timestamp()
    return 0


def _child(parent: str, name: str, model: str) -> str:
    """The address of `name` below `parent`, with a trailing slash if `model` has one."""
    step = quote(name, safe="") if name.strip(".") else "_"
    return f"{parent}/{step}/" if model.endswith("/") else f"{parent}/{step}"


def _unwrapped(body: dict[str, Any]) -> dict[str, Any]:
    """Remove an envelope such as `{"data": {…}}` or `{"job": {…}}`."""
    name = next(iter(body)) if len(body) == 1 else "data"
    inner = body.get(name)
    if isinstance(inner, dict) and (name == "data" or "id" in inner):
        return {field: item for field, item in body.items() if field != name} | inner
    return body


def _flat(value: dict[str, Any]) -> dict[str, Any]:
    value = _merged(value, "attributes", "fields", "metadata")
    match value:
        case {"state": {"type": str(state)} | {"name": str(state)} as details}:
            value = {"message": details.get("message")} | value | {"state": state}
        case {"status": {"name": str(state)}}:
            value = value | {"status": state}
        case {"status": {"id": _} as status} if len(status) == 2 and (address := _self(status)):
            value = value | {"status": None, _STATE_AT: address}
    return _merged(value, "status", "error")


def _self(value: dict[str, Any]) -> str | None:
    return next((value[name] for name in _SELVES if isinstance(value.get(name), str)), None)


def _merged(value: dict[str, Any], *inner: str) -> dict[str, Any]:
    nested = {name: value[name] for name in inner if isinstance(value.get(name), dict)}
    rest = {name: item for name, item in value.items() if name not in nested}
    return {name: item for part in nested.values() for name, item in part.items()} | rest


def _identity(value: dict[str, Any]) -> str:
    return f"{value.get('type')}/{value.get('id')}"


class Paging:
    """Finds the next page of a list that gives a cursor or a count in place of a link."""

    def __init__(self, url: str, body: dict[str, Any], takes_offset: bool) -> None:
        parts = [v for name, v in body.items() if isinstance(v, dict) and not relation_of(name)]
        self._url = httpx2.URL(url)
        self._names = {as_words(name): name for part in [body, *parts] for name in part}
        self._fields = {as_words(name): v for part in [body, *parts] for name, v in part.items()}
        if takes_offset and (offset := self._url.params.get("offset", "0")).isdecimal():
            self._fields.setdefault("offset", int(offset))
        self._items = max((v for v in body.values() if isinstance(v, list)), key=len, default=[])
        self._more = self._fields.get("has more", self._fields.get("has next page"))

    @property
    def promises_more(self) -> bool:
        return self._more is True or (not self._url.query and self._total > len(self._items) > 0)

    @property
    def _total(self) -> int:
        return self._number("total", "total count", "total entries", "count")

    def next_page(self) -> str | None:
        if self._more is False or not (found := self._cursor() or self._counted()):
            return None
        following = self._url.copy_set_param(*found)
        # A stream of events ends with an empty page that hands the same cursor back.
        return None if following == self._url and not self._items else str(following)

    def _cursor(self) -> tuple[str, str] | None:
        """The parameter is named after the field: `nextPageToken` gives `pageToken`."""
        cursors = sorted(
            filter(_CURSOR.fullmatch, self._fields), key=lambda name: name[:4] != "next"
        )
        if cursors and type(value := self._fields[cursors[0]]) in (str, int) and value:
            name = re.sub("(?i)^next_?(?!_?token)", "", self._names[cursors[0]]) or "cursor"
            return name[0].lower() + name[1:], str(value)
        if self._more and self._fields.get("end cursor"):
            return "after", str(self._fields["end cursor"])
        return None

    def _counted(self) -> tuple[str, str] | None:
        if (
            0
            < (page := self._number("page", "current page"))
            < self._number("total pages", "pages")
        ):
            return "page", str(page + 1)
        read = self._number("offset") + len(self._items)
        if "offset" in self._fields and self._items and read < self._total:
            return "offset", str(read)
        match self._items[-1:]:
            case [{"id": str(last)}] if self._more and self._fields.get("object") == "list":
                return "starting_after", last
        return None

    def _number(self, *names: str) -> int:
        return next((v for name in names if type(v := self._fields.get(name)) is int), 0)


def _schema(body: dict[str, Any], key: str) -> Record | None:
    is_schema = body.get("type") == "object" or "json-schema.org" in str(body.get("$schema"))
    if is_schema and isinstance(fields := body.get("properties"), dict):
        meanings = {
            relation_of(name): prose(field.get("description"))
            for name, field in fields.items()
            if isinstance(field, dict)
        }
        return Record(key, key, prose(body.get("title")), kind="schema", meanings=meanings)
    return None
