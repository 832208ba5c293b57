"""The repository task, on what pytest and unittest really print."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from authored_rig import rig
from hypothesis import given
from hypothesis import strategies as st

from support.folders import git, plant, repository
from tiller.contracts.api import Stop
from tiller.diagnosis.repository import report
from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import Clues, likelihoods
from tiller.diagnosis.repository.report import claim_on_test, claims_on, suspects_in
from tiller.diagnosis.repository.source import Revision, Source, symbols_in
from tiller.errors import UsageError

PRICES = "def discounted(price, percent):\n    return price - price * percent / 10\n"
FILES = {
    "shop/__init__.py": "",
    "shop/prices.py": PRICES,
    "shop/stock.py": "class Shelf:\n    def take(self, name):\n        return {}[name]\n",
    "tests/__init__.py": "",
    "tests/test_shop.py": """import unittest

from shop.prices import discounted
from shop.stock import Shelf


class ShopTest(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(discounted(100, 10), 90)

    def test_take(self):
        self.assertIsNone(Shelf().take("tea"))
""",
}
RUNNERS = {
    "long": ["pytest"],
    "short": ["pytest", "--tb=short", "--color=yes"],
    "native": ["pytest", "--tb=native"],
    "summary": ["pytest", "--tb=no", "-q"],
    "unittest": ["unittest", "-v"],
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Recorded in another folder, as on a build machine."""
    plant(folder := tmp_path_factory.mktemp("elsewhere"), FILES)
    options = {"cwd": folder, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, "text": True}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return {
        name: subprocess.run([sys.executable, "-m", *command], **options).stdout
        for name, command in RUNNERS.items()
    }


@pytest.fixture
def shop(workspace):
    repository(workspace, FILES)
    return workspace


def clues_in(folder, log, test, revision=None):
    source = Source(Revision(folder, revision))
    return Clues(source, failures_in(log, source.files, test)[0])


async def diagnose(folder, log, pick="hints", **inputs):
    (file := folder.parent / "log.txt").write_bytes(log)
    async with rig() as host:
        given, goal = {"log": str(file), **inputs}, "Find out why the test fails."
        return await host.run("repository-diagnosis", goal, given, pick=pick, workspace=folder)


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_format_points_to_the_cause(shop, logs, runner):
    for test, cause in [("test_discount", "discounted"), ("ShopTest::test_take", "Shelf.take")]:
        clues = clues_in(shop, logs[runner], test)
        suspect = next(iter(suspects_in(clues, next(iter(likelihoods(clues))))))
        assert suspect.name == cause
        assert all(claim.supported for claim in [claim_on_test(clues), *claims_on(clues, suspect)])


def test_a_crash_outweighs_a_busy_file_that_shares_the_tests_words(shop, logs):
    for count in (50, 60):
        plant(shop, {"shop/page.py": "# take the shop's tea off the shelf: key error\n" * count})
        git(shop, "add", ".")
        git(shop, "commit", "-m", "Reword")
    assert next(iter(likelihoods(clues_in(shop, logs["unittest"], "take")))) == "shop/stock.py"


def test_an_uncommitted_change_counts_against_its_file(shop, logs):
    before = likelihoods(clues_in(shop, logs["long"], "discount"))["shop/stock.py"]
    plant(shop, {"shop/stock.py": FILES["shop/stock.py"] + "\n"})
    assert likelihoods(clues_in(shop, logs["long"], "discount"))["shop/stock.py"] > 5 * before


async def test_nothing_in_the_repository_runs_or_changes(shop, logs, shared_models):
    marker = shop.parent / "ran"
    (trap := shop.parent / "trap").write_text(f"#!/bin/sh\ntouch {marker}\n")
    trap.chmod(0o755)
    code = f"open({str(marker)!r}, 'w')"
    plant(shop, {".gitattributes": "* filter=x diff=x", "msgspec.py": code, "conftest.py": code})
    for hook in ("post-index-change", "reference-transaction"):
        (shop / ".git/hooks" / hook).symlink_to(trap)
    keys = "core.fsmonitor core.pager filter.x.clean diff.x.textconv diff.external gpg.program"
    for key in keys.split():
        git(shop, "config", key, str(trap))

    def contents():
        return {f: (f.stat().st_mtime_ns, f.is_file() and f.read_bytes()) for f in shop.rglob("*")}

    before, saved_on_windows = contents(), logs["long"].replace("\n", "\r\n").encode("utf-16")
    run = await diagnose(shop, saved_on_windows, "local", test="take")
    assert run.result.status == "done"
    assert "`shop/stock.py:2 Shelf.take`. The traceback ends in it." in run.answer
    assert not marker.exists()
    assert contents() == before
    assert [Path(file).name for file in run.result.artifacts] == ["diagnosis.json", "diagnosis.md"]


async def test_a_log_of_another_revision_is_marked_for_review(shop, logs):
    plant(shop, {"shop/stock.py": FILES["shop/stock.py"].replace("{}[name]", "None")})
    run = await diagnose(shop, logs["short"].encode(), test="take")
    assert (run.result.status, run.result.reason) == ("needs_review", "unsupported_claim")
    saved, page = (Path(file).read_text() for file in run.result.artifacts)
    assert not json.loads(saved)["findings"][0]["claims"][0]["supported"]
    assert "**For review:** The traceback ends in it. The log shows a line" in page
    run = await diagnose(shop, logs["short"].encode(), test="take", revision="HEAD")
    assert run.result.status == "done"


async def test_the_diagnosis_is_never_saved_in_the_tree(shop, logs, monkeypatch):
    monkeypatch.setenv("TILLER_HOME", str(shop / "home"))
    assert (await diagnose(shop, logs["long"].encode())).result.reason == "inside_tree"


def test_the_check_reads_the_source_again(shop, logs):
    clues = clues_in(shop, logs["long"], "discount")
    symbol, revision = clues.source.symbols("shop/prices.py")[1], clues.source.revision
    finding = report.Finding(symbol, claims_on(clues, symbol), [])
    diagnosis = report.Diagnosis([finding], "", "", claim_on_test(clues), "", "")
    assert report.broken_citations(diagnosis, revision) == []
    plant(shop, {"shop/prices.py": f"\n{PRICES}"})
    assert [c.path for c in report.broken_citations(diagnosis, revision)] == ["shop/prices.py"]


def test_a_suspect_that_no_line_ties_to_the_test_is_unsupported(shop, logs):
    plant(shop, {"shop/offers.py": "def weekly_discount():\n    pass\n"})
    clues = clues_in(shop, logs["long"], "discount")
    assert [c.supported for c in claims_on(clues, clues.source.symbols("shop/offers.py")[1])] == [
        False
    ]


def test_only_the_repositorys_own_files_are_read(shop, tmp_path):
    plant(tmp_path, {"outside/private.py": "KEY = 1"})
    plant(shop, {"new.py": "\ufeffa = 1\r\n", ".gitignore": "built.py", "built.py": ""})
    plant(shop, {"env/lib/site-packages/six.py": ""})
    (shop / "link.py").symlink_to(tmp_path / "outside/private.py")
    git(shop, "config", "core.worktree", str(tmp_path))
    files = Revision(shop / "shop", None).files
    assert (files.keys(), files["new.py"]) == ({*FILES, "new.py"}, "a = 1\n")
    assert Revision(shop / "shop", "HEAD").files == FILES


@pytest.mark.parametrize(("folder", "name"), [("..", None), ("gone", None), (".", "--all")])
def test_a_wrong_folder_or_revision_is_named(shop, folder, name):
    with pytest.raises(UsageError, match=name or "no repository"):
        Revision(shop / folder, name)


def test_a_log_that_is_of_no_use_says_why(logs):
    for log, paths, test, reason in [
        ("== 3 passed in 0.1s ==", FILES, "", "no_failure"),
        (logs["long"], ["other.py"], "", "other_repository"),
        (logs["long"], FILES, "refund", "no_such_test"),
    ]:
        with pytest.raises(Stop, match=reason):
            failures_in(log, paths, test)


def test_a_traceback_from_windows_or_an_installed_copy_finds_its_files():
    log = r"""2026-03-02T10:00:00.0000000Z Traceback (most recent call last):
  File "C:\ci\tests\test_shop.py", line 9, in test_discount
    run()
  File "/usr/lib/python3.12/shop/stock.py", line 1, in other
    elsewhere()
  File "/env/lib/python3.12/site-packages/shop/prices.py", line 2, in discounted
    return 1 / 0
ZeroDivisionError: division by zero"""
    (failure,) = failures_in(log, ["tests/test_shop.py", "src/shop/prices.py", "shop/stock.py"])
    assert [frame.path for frame in failure.frames] == ["tests/test_shop.py", "src/shop/prices.py"]
    assert failure.error == "ZeroDivisionError: division by zero"


@given(st.lists(st.sampled_from(["def a():", "  def b(", "class C:", '"""', " x", ")", "", "\t#"])))
def test_the_symbols_of_any_text_lie_inside_it(lines):
    module, *symbols = symbols_in("a.py", "\n".join(lines))
    assert all(1 <= symbol.first <= symbol.last <= module.last for symbol in symbols)
