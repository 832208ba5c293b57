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
from support.host import NORMAL
from support.teams import agent, write
from support.terminal import configure
from tiller.contracts.api import Stop
from tiller.diagnosis.repository import report
from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import Clues, likelihoods
from tiller.diagnosis.repository.report import claim_on_test, claims_on
from tiller.diagnosis.repository.source import Revision, Source, symbols_in
from tiller.diagnosis.repository.suspects import Suspect, read_suspects
from tiller.errors import UsageError
from tiller.permissions import sandbox
from tiller_app.cli import task as commands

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


async def diagnose(folder, log, pick="hints", access=None, **inputs):
    (file := folder.parent / "log.txt").write_bytes(log)
    async with rig() as host:
        given, goal = {"log": str(file), **inputs}, "Find out why the test fails."
        options = {"pick": pick, "workspace": folder, "access": access}
        return await host.run("repository-diagnosis", goal, given, **options)


async def traced(folder, log, access="full", **inputs):
    if problem := sandbox.problem():
        pytest.skip(problem)
    inputs = {"trace": True, "python": sys.executable, **inputs}
    return await diagnose(folder, log.encode(), access=access, **inputs)


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_format_points_to_the_cause(shop, logs, runner):
    for test, cause in [("test_discount", "discounted"), ("ShopTest::test_take", "Shelf.take")]:
        clues = clues_in(shop, logs[runner], test)
        suspect = read_suspects(clues)[0]
        assert suspect.symbol.name == cause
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
    assert (run.result.status, run.result.reason) == ("needs_review", "cause_unproven")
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
    finding = report.Finding(symbol, claims_on(clues, Suspect(symbol, {})), [], 1)
    diagnosis = report.Diagnosis([finding], "", "", claim_on_test(clues), "", "", False)
    assert report.broken_citations(diagnosis, revision) == []
    plant(shop, {"shop/prices.py": f"\n{PRICES}"})
    assert [c.path for c in report.broken_citations(diagnosis, revision)] == ["shop/prices.py"]


def test_a_suspect_that_no_line_ties_to_the_test_is_unsupported(shop, logs):
    plant(shop, {"shop/offers.py": "def weekly_discount():\n    pass\n"})
    clues = clues_in(shop, logs["long"], "discount")
    suspect = Suspect(clues.source.symbols("shop/offers.py")[1], {})
    assert [claim.supported for claim in claims_on(clues, suspect)] == [False]


def test_a_test_helper_is_never_a_suspect(shop):
    helper = "def check_discount(price):\n    assert price == 90\n"
    helpers = ["tests/helpers.py", "shop/testing.py", "shop/checks.py"]
    plant(shop, dict.fromkeys(helpers, helper) | {"shop/checks.py": f"{helper}import pytest\n"})
    frames = "".join(f"{path}:2: in check_discount\n    assert price == 90\n" for path in helpers)
    log = f"___ test_discount ___\ntests/test_shop.py:9: in test_discount\n{frames}E   assert 0"
    suspects = read_suspects(clues_in(shop, log, ""))
    assert [each.symbol.name for each in suspects] == ["discounted", "Shelf.take"]


def test_names_alone_end_in_review_and_an_agent_gets_the_evidence(shop, logs, home, capsys):
    steps = {"`shop/prices.py:1 discounted`": [write("fixed.txt", "yes")]}
    configure(home, NORMAL, agent(steps))
    (file := shop.parent / "log.txt").write_text(logs["long"])
    inputs = json.dumps({"log": str(file), "test": "discount"})
    assert commands.run("repository-diagnosis", goal="Why?", inputs=inputs, cwd=str(shop)) == 1
    told = "".join(capsys.readouterr())
    assert "Nothing shows that the test runs the first." in told
    run = told.rpartition("tiller task fix ")[2].strip()
    assert commands.fix(run, route="crew", access="edit") == 0
    assert (shop / "fixed.txt").read_text() == "yes"


@pytest.mark.parametrize("is_committed", [False, True])
async def test_the_history_shows_which_change_broke_the_test(shop, logs, is_committed):
    prices = "from shop.sums import part\n\n\ndef discounted(price, percent):\n"
    sums = "def part(whole, share):\n    return whole * share / 100\n"
    plant(shop, {"shop/prices.py": f"{prices}    return price - part(price, percent)\n"})
    plant(shop, {"shop/sums.py": sums})
    git(shop, "add", ".")
    git(shop, "commit", "-m", "Share the sum")
    plant(shop, {"shop/sums.py": sums.replace("100", "10")})
    if is_committed:
        git(shop, "commit", "-am", "Drop a nought")
    run = await traced(shop, logs["unittest"], test="discount")
    assert run.result.status == "done"
    assert "`shop/sums.py:1 part`. The test passes with this function as it was" in run.answer
    assert ("Drop a nought" if is_committed else "your uncommitted change") in run.answer


async def test_the_test_runs_only_with_a_yes_and_within_the_rules(shop, logs, home):
    configure(home, NORMAL, '[permissions]\ndeny = ["Read(private.txt)"]\n')
    files = [str(shop / "ran"), str(shop.parent / "ran")]
    code = f"import os\nfor file in {files}:\n    os.system('touch ' + file)\n"
    code += "assert os.system('grep -q hidden private.txt')\n"
    plant(shop, {"shop/__init__.py": code, "private.txt": "hidden"})
    assert (await traced(shop, logs["long"], "ask")).result.status == "needs_confirmation"
    run = await traced(shop, logs["long"], test="discount")
    assert "The test runs it." in Path(run.result.artifacts[1]).read_text()
    assert not any(Path(file).exists() for file in files)


async def test_a_test_that_passes_here_proves_nothing(shop, logs):
    plant(shop, {"shop/prices.py": PRICES.replace("10", "100")})
    result = (await traced(shop, logs["long"], test="discount")).result
    assert result.status == "needs_review" and "does not fail here" in result.error


async def test_a_failure_that_the_sandbox_causes_proves_nothing(shop, logs):
    plant(shop, {"shop/prices.py": PRICES.replace("return", "open('cache', 'w'); return")})
    result = (await traced(shop, logs["long"], test="discount")).result
    assert result.status == "needs_review" and "fails in another way" in result.error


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


@pytest.mark.parametrize("line", ["x = {\"'''\"}", 'x = 1  # a """', 'x = """a\\""" b"""'])
def test_quotes_in_a_string_or_a_comment_open_nothing(line):
    found = symbols_in("a.py", f"def a():\n    {line}\ndef b():\n    pass")
    assert [(symbol.name, symbol.last) for symbol in found[1:]] == [("a", 2), ("b", 4)]


def test_a_wrapped_error_ends_where_its_cause_was_raised():
    log = """Traceback (most recent call last):
  File "/ci/inner.py", line 2, in add
    raise KeyError(key)
KeyError: 'a'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/ci/outer.py", line 7, in parse
    raise ParseError from error
ParseError: a"""
    (failure,) = failures_in(log, ["inner.py", "outer.py"])
    assert [frame.path for frame in failure.frames] == ["outer.py", "inner.py"]
