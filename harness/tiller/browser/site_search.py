"""A site's own ways to find a page: its links, search form, filters and search index."""

import html
import math
import re
from collections import defaultdict
from typing import Any
from urllib.parse import urljoin

import msgspec
from msgspec import Struct

from tiller.browser.matching import identifiers, relevance, stems, words_of

HITS = 10
HEADING_WEIGHT = 1.5  # of a word in one of a page's headings, beside 1 in its text
OBJECT_WEIGHT = 10  # of the page that defines a name in the question


class Way(Struct):
    url: str
    label: str
    about: str = ""  # the words beside it


class Ways(Struct):
    links: list[Way] = []
    searches: list[str] = []  # each address lacks only the words at its end
    filters: list[Way] = []
    index: str = ""  # the address of a Sphinx or MkDocs search index
    is_by_folder: bool = False  # Sphinx's pages are `name/`, not `name.html`


class _Sphinx(Struct):
    docnames: list[str]
    titles: list[str]
    terms: dict[str, int | list[int]]
    titleterms: dict[str, int | list[int]]
    objects: dict[str, Any] = {}


class _Section(Struct):
    location: str
    title: str
    text: str


class _MkDocs(Struct):
    docs: list[_Section]


def hits(index: str, ways: Ways, question: str) -> list[Way]:
    """The best pages first. The site's own search would want every word of the question."""
    try:
        if ways.index.endswith(".json"):
            return _mkdocs_hits(msgspec.json.decode(index, type=_MkDocs), ways, question)
        inside = index[index.find("(") + 1 : index.rfind(")")]
        return _sphinx_hits(msgspec.json.decode(inside, type=_Sphinx), ways, question)
    except (msgspec.DecodeError, LookupError, TypeError):  # another version's; links remain
        return []


def _mkdocs_hits(index: _MkDocs, ways: Ways, question: str) -> list[Way]:
    scores = relevance(question, [f"{s.title} {s.text}" for s in index.docs])
    best = sorted(zip(scores, index.docs, strict=True), key=lambda hit: -hit[0])[:HITS]
    root = urljoin(ways.index, "..")
    return [Way(urljoin(root, s.location), s.title, s.text[:200]) for score, s in best if score]


def _sphinx_hits(index: _Sphinx, ways: Ways, question: str) -> list[Way]:
    def listed(pages: int | list[int]) -> list[int]:
        return [pages] if isinstance(pages, int) else pages

    titles = [html.unescape(re.sub("<[^>]*>", "", title)) for title in index.titles]
    scores = defaultdict(float, enumerate(relevance(question, titles)))
    words = {word.casefold() for word in words_of(question) if stems(word)}
    for word in words:
        forms = {word, *stems(word)}
        for table, weight in ((index.terms, 1), (index.titleterms, HEADING_WEIGHT)):
            pages = {page for form in forms for page in listed(table.get(form, []))}
            for page in pages:
                scores[page] += weight * math.log(1 + len(index.docnames) / len(pages))
    asked = identifiers(question)
    for prefix, objects in index.objects.items():
        for page, *_, name in objects if isinstance(objects, list) else []:
            if f"{prefix}.{name}".strip(".") in asked:
                scores[page] += OBJECT_WEIGHT
    ending = "/" if ways.is_by_folder else ".html"
    return [
        Way(urljoin(ways.index, f"./{index.docnames[page]}{ending}"), titles[page])
        for page in sorted(scores, key=lambda page: -scores[page])[:HITS]
        if scores[page]
    ]
