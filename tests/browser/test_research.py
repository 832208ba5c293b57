"""What the research task takes for proof, with the real readers, and how it finds a page."""

import json

import pytest
from authored_rig import rig

from support.sites import serving
from tiller.browser.page import Page, Passage
from tiller.browser.proof import answering, is_condition, judged
from tiller.browser.questions import Question
from tiller.browser.sentences import sentences_of
from tiller.browser.site_search import Ways, hits
from tiller.contracts.api import Readers
from tiller_selectors.readers.catalog import READERS
from tiller_selectors.weights import ensure

PORT = "What is the default port?"
FIND = "Find three self-hosted tools"


class InProcess:
    def __init__(self):
        self.models = {}

    def read(self, name, pairs):
        if name not in self.models:
            self.models[name] = READERS[name].load(ensure(READERS[name].weights))
        return self.models[name].read(pairs) if (pairs := list(pairs)) else []


@pytest.fixture
def readers(shared_models):
    return Readers(InProcess())


def page(heading, *texts):
    return Page(
        "http://site.test/", "", heading, [Passage(heading, t) for t in texts], [], [], False
    )


def test_only_a_current_sentence_that_holds_the_answer_is_quoted(readers):
    def quoted(heading, text):
        found = answering(PORT, Question(PORT, "").excerpts(page(heading, text)), readers)
        return found and found.text

    assert quoted("Serving", said := "The default port is 8080.") == said
    assert quoted("Birch 3.2 documentation", said) == said
    assert not quoted("Porting", "By default it is easy to port it to a new operating system.")
    assert not quoted("The default port is 8080", "Read on.")
    assert not quoted("Serving", "The default port was 80.")
    assert not quoted("Release 1.2", "The default port is now 81.")


@pytest.mark.parametrize(
    ("question", "title", "heading", "text", "is_read"),
    [
        ("What is the default of --depth?", "", "--width=N", "Not with --depth=4, the default.", 0),
        ("What is the default of --depth?", "", "--depth=N", "The default is 4.", 1),
        ("How long is the retry wait by default?", "", "disk_max_retry_wait_ms", "Default: 3.", 0),
        ("How long is the retry wait by default?", "", "retry_wait_ms", "Default: 3.", 1),
        ("What is the default log file?", "The log file", "Access", "Default entries go.", 0),
    ],
)
def test_another_settings_default_is_not_read(question, title, heading, text, is_read):
    shown = Page("http://site.test/", title, title, [Passage(heading, text)], [], [], False)
    assert len(Question(question, "").excerpts(shown)) == is_read


def test_a_subject_must_meet_a_condition_and_have_a_value_for_a_topic(readers):
    def shown(need, text):
        found = judged("Birch", need, FIND, [*sentences_of(page("Birch", text))], readers)
        return "denied" if found.denial else "proved" if found.proof else "open"

    cases = {
        ("self-hosted", "Birch cannot be self-hosted."): "denied",
        ("self-hosted", "You can run Birch on your own server."): "proved",
        ("self-hosted", "Birch can be self-hosted."): "proved",
        ("self-hosted", "Self-hosting is planned for next year."): "open",
        ("self-hosted", "Many people ask us about self-hosting."): "open",
        ("licence", "Released under the MIT license."): "proved",
        ("licence", "Licence: MIT."): "proved",
        ("licence", "The licence will be announced."): "open",
        ("licence", "See the licence page."): "open",
        ("price or cost", "Price: $5."): "proved",
        ("price or cost", "Contact sales for the price."): "open",
        ("price or cost", "Birch copies files."): "open",
    }
    assert {case: shown(*case) for case in cases} == cases


@pytest.mark.parametrize(
    ("need", "goal", "must_hold"),
    [
        ("self-hosted", "Compare tools", True),
        ("open source", "Find three open source tools", True),
        ("licence", "Find the licence of three tools", False),
        ("price or cost", "Compare three backup tools", False),
    ],
)
def test_a_condition_is_told_from_a_topic(need, goal, must_hold):
    assert is_condition(need, goal) is must_hold


def test_a_search_index_is_read_and_a_strange_one_is_passed_over():
    sphinx = {"docnames": ["a", "b/c"], "titles": ["A", "C"], "titleterms": {}}
    sphinx["terms"] = {"default": [0, 1], "port": 1}
    ways = Ways(index="http://site.test/v1/searchindex.js")
    assert hits(f"Search.setIndex({json.dumps(sphinx)})", ways, PORT)[0].url.endswith("v1/b/c.html")
    assert hits("Search.setIndex({docnames:[]})", ways, PORT) == hits("", ways, PORT) == []
    mkdocs = {"docs": [{"location": "net/#x", "title": "Net", "text": "The port is 1."}]}
    ways = Ways(index="http://site.test/search/search_index.json")
    assert [way.url for way in hits(json.dumps(mkdocs), ways, PORT)] == ["http://site.test/net/#x"]


@pytest.mark.usefixtures("browser", "shared_models")
async def test_a_search_and_a_filter_lead_to_proof_and_words_alone_are_never_done(workspace):
    pages = {
        "/": "<form action=/find><input type=search name=w></form><h1>Manual</h1>",
        "/find": lambda asked: "<a href=/p>Ports</a>" if "port" in asked.path else "Nothing",
        "/p": "<h1>Ports</h1><p>The default port is 8080.",
        "/tools": lambda asked: (
            "<h1>Found</h1><p><a href=/Birch>Birch</a><p><a href=/Elm>Elm</a>"
            if "own=1" in asked.path
            else "<form><label><input type=checkbox name=own value=1>Self-hosted</label></form>"
        ),
        "/Birch": "<h1>Birch</h1><p>Birch cannot be self-hosted.",
        "/Elm": "<h1>Elm</h1><p>Elm can be self-hosted.",
    }
    with serving(pages) as site:
        async with rig() as host:
            ran = await host.run("research", PORT, {"url": site.url}, workspace=workspace)
            assert ran.result.status == "done" and "The default port is 8080" in ran.answer
            ran = await host.run(
                "research", PORT, {"url": site.url}, pick="hints", workspace=workspace
            )
            assert (ran.result.status, ran.result.reason) == ("needs_review", "no_reader")
            inputs = {"url": f"{site.url}/tools", "requirements": ["self-hosted"], "count": 2}
            result = (await host.run("research", FIND, inputs, workspace=workspace)).result
    assert result.status == "unresolved" and "Birch is ruled out" in result.error
