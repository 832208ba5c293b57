"""The manual's links lead somewhere, and the README leads to every page."""

from urllib.parse import unquote, urlsplit

from support.manual import PAGES, ROOT, anchors, code_spans, links


def targets(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            file = (page.parent / unquote(link.path)).resolve() if link.path else page
            yield file, link.fragment


def test_relative_links_and_anchors_resolve():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES.values()
        for file, anchor in targets(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in targets(PAGES["README"])}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} - listed == set()


def test_every_picture_is_shown():
    shown = {file for page in PAGES.values() for file, _ in targets(page)}
    assert {picture.resolve() for picture in ROOT.glob("docs/**/*.png")} - shown == set()


def test_the_files_and_benchmarks_that_are_named_exist():
    rooms = ("app/", "harness/", "packaging/", "providers/", "resources/", "selectors/", "tests/")
    missing = []
    for name, page in PAGES.items():
        for path, *rest in (span.split() for span in code_spans(page) if span.startswith(rooms)):
            paths = [path, *(f"packaging/benchmarks/{n}.py" for n in rest if "bench" in path)]
            missing += [(name, path) for path in paths if not (ROOT / path).exists()]
    assert missing == []
