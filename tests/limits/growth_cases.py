"""Input below the limits that takes a careless parser minutes or gigabytes. Run under caps."""

import json
import re

import pytest

from tiller.changes.diffs import changed_words
from tiller.diagnosis.repository.source import symbols_in
from tiller.diagnosis.service.description import Description, description_in
from tiller.diagnosis.service.pages import records_in
from tiller.diagnosis.service.reader import Reply
from tiller.model.events import Diff
from tiller.settings.documents import parse_toml
from tiller.workspace.text_files import keep_untouched
from tiller_app.export import _contained
from tiller_app.window.rows.items import show_edits
from tiller_app.window.rows.markdown import to_html
from tiller_providers.builtin.tools.search import compile_glob
from tiller_providers.builtin.tools.tool import ToolError

URL = "http://service.invalid/job"


def page(body):
    return records_in(body, Reply(URL, 200, json.dumps(body), []), URL, Description())


def diffs():
    old = [f"line {number % 150}\n" for number in range(40_000)]
    new = "".join(line if number % 2 else "x\n" for number, line in enumerate(old))
    shown = show_edits([Diff("a", "".join(old), new)])
    assert shown.added == shown.removed >= 20_000
    kept = keep_untouched("".join(old).replace("\n", "\r\n"), new)
    assert kept == new.replace("\n", "\r\n")
    for _ in range(10):
        assert changed_words("." * 500, ".," * 250) == ([], [])


def pages():
    assert len(page({"id": 1, "a b " * 100_000: ["/x"] * 5000})[0].links) == 5000
    wide = {"type": "t", "id": 1, "href": "/a"} | {f"k{n}": 1 for n in range(20_000)}
    assert len(page({"x": [{"type": "t", "id": 1}] * 5000, "included": [wide]})[0].links) == 5000
    assert not page({"x": {}, "included": [{name: {} for name in "abcdefghij"}]})[0].links
    paths = {f"/{number}": {"get": {}} for number in range(10_000)}
    described = description_in({"openapi": "3", "basePath": "/" + "a" * 10**6, "paths": paths}, URL)
    assert described and not described.templates


def markdown():
    assert "<td" not in to_html("|a" * 1400 + "\n" + "|-" * 1400 + "\n" + "x\n" * 50)
    assert to_html("|a" * 60 + "|\n" + "|-" * 60 + "|\nx").count("<td") == 60
    assert _contained(run := "a" + "`" * 100_000) == run


def globs():
    assert not compile_glob("*a" * 5 + "b")("a" * 255)
    assert compile_glob("src/**/a*/b*c")("src/a/x/ab/bcc")
    for glob in ("{a,b}" * 60, "{1..999999999}"):
        with pytest.raises(ToolError, match="simpler"):
            compile_glob(glob)


def sources():
    long = f"class {'a' * 500_000}:\n" + " def b():\n" * 20_000
    assert len(symbols_in("a.py", long)) == 20_002
    keys = "".join(f"{'a.' * 31}k{number} = 1\n" for number in range(2000))
    assert len(re.findall("'k", str(parse_toml(keys.encode())))) == 2000


if __name__ == "__main__":
    for check in (diffs, pages, markdown, globs, sources):
        print(check.__name__, flush=True)
        check()
