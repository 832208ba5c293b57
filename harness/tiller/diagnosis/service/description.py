"""What a service's OpenAPI document says of its addresses, its ids and its links."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from msgspec import Struct

from tiller.diagnosis.service.reader import resolve
from tiller.diagnosis.service.records import MAX_ADDRESS, lists_followers, names_peers, relation_of

_PARAMETER = re.compile(r"\{([^{}]+)\}")
MAX_SCHEMAS = 200  # for one address


class Template(Struct, array_like=True):
    """An address that answers a GET, such as `/dags/{dag_id}/tasks`."""

    address: str
    has_graph: bool = False  # its records name what they need, or what follows them
    takes_offset: bool = False

    def values_in(self, url: str) -> dict[str, str] | None:
        """The parameters' values, if the URL is one of this template's."""
        steps, given = _steps(self.address), _steps(url)
        if len(steps) != len(given) or "#" in url:
            return None
        values = {}
        for step, text in zip(steps, given, strict=True):
            if parameter := _PARAMETER.fullmatch(step):
                values[parameter[1]] = unquote(text)
            elif step != text:
                return None
        return values

    def filled(self, values: dict[str, str]) -> str | None:
        if not {*_PARAMETER.findall(self.address)} <= values.keys():
            return None
        return _PARAMETER.sub(lambda found: quote(values[found[1]], safe=""), self.address)


class Description(Struct):
    url: str = ""
    templates: list[Template] = []

    def template_of(self, url: str) -> Template | None:
        """The most literal one that fits."""
        fitting = (each for each in self.templates if each.values_in(url) is not None)
        return min(fitting, key=lambda each: each.address.count("{"), default=None)

    def below(self, url: str) -> list[list[str]]:
        """The further steps of each address under this one."""
        if not (own := self.template_of(url)):  # it may list `/jobs/{id}/events` alone
            depth = len(_steps(url))
            starts = ["/".join(_steps(each.address)[:depth]) for each in self.templates]
            own = Description(templates=[*map(Template, starts)]).template_of(url)
        if not own:
            return []
        start = _shape(own.address)
        longer = (each.address for each in self.templates)
        found = (_steps(a)[len(start) :] for a in longer if _shape(a)[: len(start)] == start)
        return [steps for steps in found if steps]

    def id_of_entries(self, listing: str) -> str:
        """The parameter that picks one entry of the list."""
        found = (_PARAMETER.fullmatch(steps[0]) for steps in self.below(listing))
        return next((parameter[1] for parameter in found if parameter), "")

    def graphs_of(self, url: str) -> list[str]:
        """Lists elsewhere that say what follows what, as a workflow's definition does for a run."""
        if not ((own := self.template_of(url)) and (values := own.values_in(url))):
            return []
        lists = [
            each.filled(values)
            for each in self.templates
            if each.has_graph and self.id_of_entries(each.address) == list(values)[-1]
        ]
        return [found for found in lists if found and not url.startswith(found)]


def description_in(body: Any, url: str) -> Description | None:
    match body:
        case {"paths": dict(paths)} if body.keys() & {"openapi", "swagger"}:
            pass
        case _:
            return None
    base, templates = _base(body, url), []
    for path, item in paths.items():
        item = _resolved(body, item)
        if not isinstance(get := item.get("get"), dict) or "#" in str(path):
            continue
        listed = [*_list(item.get("parameters")), *_list(get.get("parameters"))]
        queries = [p for p in (_resolved(body, each) for each in listed) if p.get("in") == "query"]
        if len(address := f"{base}{path}") > MAX_ADDRESS or any(p.get("required") for p in queries):
            continue
        answers = _resolved(body, get.get("responses"))
        fields = map(relation_of, _fields(body, answers.get("200", answers.get(200))))
        has_graph = any(names_peers(field) or lists_followers(field) for field in fields)
        takes_offset = any(p.get("name") == "offset" for p in queries)
        templates.append(Template(address, has_graph, takes_offset))
    return Description(url, templates)


def _base(body: dict[str, Any], url: str) -> str:
    match body:
        case {"servers": [{"url": str(base)} as server, *_]}:
            for name, variable in _resolved(body, server.get("variables")).items():
                base = base.replace(f"{{{name}}}", str(_resolved(body, variable).get("default")))
        case {"basePath": str(base)}:
            pass
        case _:
            base = "/"
    # A document often names the host that it was written for.
    return resolve(url, re.sub(r"^[^/]*//[^/]*", "", base) or "/").rstrip("/")


def _resolved(body: dict[str, Any], value: Any) -> dict[Any, Any]:
    """Follows `$ref` within the document."""
    for _ in range(10):
        if not (isinstance(value, dict) and isinstance(pointer := value.get("$ref"), str)):
            break
        value = None
        with suppress(KeyError, TypeError):
            found: Any = body
            for step in unquote(pointer).removeprefix("#/").split("/"):
                found = found[step.replace("~1", "/").replace("~0", "~")]
            value = found
    return value if isinstance(value, dict) else {}


def _fields(body: dict[str, Any], response: Any) -> Iterator[str]:
    """The names of the fields in a response, at any depth."""
    parts = [response]
    for part in parts:
        part = _resolved(body, part)
        yield from map(str, fields := _resolved(body, part.get("properties")))
        inner = [part.get("schema"), part.get("items"), *fields.values()]
        inner += _resolved(body, part.get("content")).values()
        inner += [each for key in ("allOf", "anyOf", "oneOf") for each in _list(part.get(key))]
        parts += [each for each in inner if each][: MAX_SCHEMAS - len(parts)]


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _steps(url: str) -> list[str]:
    return url.partition("?")[0].rstrip("/").split("/")


def _shape(address: str) -> list[str]:
    return _steps(_PARAMETER.sub("{}", address))
