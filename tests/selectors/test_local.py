"""The worker's bounds, shown with a user's own classifier that misbehaves on request."""

import asyncio
import subprocess
import sys
import time

import psutil
import pytest

from support.hub import serving
from tiller.model.menu import Candidate
from tiller.model.selector import Malformed, NotReady, Query, SelectorError
from tiller.settings.schema import HostedSettings, SelectorSettings, Settings
from tiller_selectors import local
from tiller_selectors.backends.encoder import WEIGHTS
from tiller_selectors.registry import Selectors, backends

PLUGIN = """
import os, pathlib, re, time

HERE = pathlib.Path(__file__).parent

class Mine:
    def __init__(self):
        with (HERE / "pids").open("a") as pids:
            print(os.getpid(), file=pids)
        print("chatter on standard output")
        if (HERE / "broken").exists():
            raise RuntimeError("/secret/path is missing")
        if (HERE / "stuck").exists():
            time.sleep(100)

    def probabilities(self, query):
        match query.state["do"]:
            case "hang":
                (HERE / "hanging").touch()
                re.match("(a+)+b", "a" * 100)  # holds the GIL
            case "dawdle":
                time.sleep(0.3)
            case "crash":
                os._exit(1)
            case "raise":
                raise KeyError("a private prompt")
            case "nonsense":
                return "c1"
            case "abstain":
                return {"c1": 0.1, "c2": 0.1, "none": 0.8}
        return {"c1": 0.9, "c2": 0.1} if query.state["do"] != "second" else {"c1": 0, "c2": 1}
"""


def settings(backend):
    return Settings(selector=SelectorSettings(backend=backend))


def query(do):
    return Query("route", "Pick.", {"do": do}, [Candidate("c1", "one"), Candidate("c2", "two")])


def pids(plugin):
    return [int(pid) for pid in (plugin / "pids").read_text().split()]


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    end = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tiller.selectors]\nmine = mine:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def statuses():
    return []


@pytest.fixture
async def selectors(statuses):
    selectors = Selectors(statuses.append)
    yield selectors
    await selectors.close()


@pytest.fixture
def mine(plugin, selectors):
    return selectors.local(settings("Mine"))


async def test_a_plugin_is_listed_and_answers_at_no_cost(mine, plugin, statuses):
    assert [b.id for b in backends()] == ["encoder", "laya", "llama-cpp", "mlx-lm", "mine"]
    await asyncio.gather(mine.prepare(), mine.prepare())
    answers = await asyncio.gather(*(mine.choose(query(do)) for do in ["x", "second", "abstain"]))
    assert [(a.choice, a.cost) for a in answers] == [("c1", 0), ("c2", 0), (None, 0)]
    assert answers[0].model == "mine (mine 1.0)"
    assert len(pids(plugin)) == 1 and "mine" not in sys.modules
    assert [status.state for status in statuses] == ["loading", "ready"]


@pytest.mark.parametrize(
    ("do", "kind", "reason"),
    [
        ("crash", SelectorError, "The local selector's process ended unexpectedly."),
        ("raise", SelectorError, "The local selector failed (KeyError)."),
        ("nonsense", Malformed, "The local selector returned no probabilities."),
    ],
)
async def test_a_fault_costs_one_answer(mine, do, kind, reason):
    with pytest.raises(kind) as caught:
        await mine.choose(query(do))
    assert str(caught.value) == reason
    assert (await mine.choose(query("x"))).choice == "c1"


async def test_a_hang_is_killed_and_replaced(mine, plugin, monkeypatch):
    monkeypatch.setattr(local, "GRACE_SECONDS", 0.1)
    await mine.prepare()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(mine.choose(query("hang")), 0.1)
    assert (await mine.choose(query("x"))).choice == "c1"
    assert [running(pid) for pid in pids(plugin)] == [False, True]


async def test_a_late_answer_is_never_given_to_the_next_query(mine, plugin):
    await mine.prepare()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(mine.choose(query("dawdle")), 0.05)
    assert (await mine.choose(query("second"))).choice == "c2"
    assert len(pids(plugin)) == 1


async def test_a_failed_load_tells_the_user_more_than_the_receipt_and_can_be_retried(mine, plugin):
    (plugin / "broken").touch()
    with pytest.raises(SelectorError, match=r"could not be loaded \(RuntimeError\)\.$"):
        await mine.prepare()
    assert mine.status().state == "failed" and "/secret/path" in mine.status().detail
    with pytest.raises(NotReady):
        await mine.choose(query("x"))
    assert len(pids(plugin)) == 1
    (plugin / "broken").unlink()
    await mine.prepare()
    assert mine.status().state == "ready"


async def test_a_load_that_hangs_is_given_up(mine, plugin, monkeypatch):
    monkeypatch.setattr(local, "LOAD_SECONDS", 0.5)
    (plugin / "stuck").touch()
    with pytest.raises(SelectorError, match="did not load"):
        await mine.prepare()
    assert not any("tiller_selectors.worker" in c.cmdline() for c in psutil.Process().children())


async def test_closing_in_mid_answer_fails_that_answer_only(mine, plugin):
    await mine.prepare()
    asking = asyncio.create_task(mine.choose(query("hang")))
    await asyncio.to_thread(wait_until, (plugin / "hanging").exists)
    await mine.close()
    with pytest.raises(SelectorError):
        await asking
    with pytest.raises(NotReady, match="closed"):
        await mine.choose(query("x"))
    assert not any(map(running, pids(plugin)))


async def test_a_change_of_backend_ends_the_old_worker(mine, plugin, selectors):
    await mine.prepare()
    assert selectors.get("local", settings("Mine")) is mine
    assert selectors.local(settings("encoder")).status().state == "missing"
    await selectors.close()
    assert not running(pids(plugin)[0])


async def test_the_hosted_selector_is_kept_while_its_settings_hold(selectors):
    def hosted(model):
        wanted = HostedSettings(service="loopback", base_url="http://127.0.0.1:9", model=model)
        return selectors.get("hosted", Settings(selector=SelectorSettings(hosted=wanted)))

    assert hosted("a") is hosted("a") is not (latest := hosted("b"))
    selectors.get("local", Settings())
    assert hosted("b") is not latest


async def test_an_unknown_backend_names_the_known_ones(selectors):
    selector = selectors.local(settings("encodr"))
    assert selector.status().state == "failed"
    with pytest.raises(NotReady, match="one of: encoder, laya"):
        await selector.choose(query("x"))


async def test_a_decision_never_waits_for_a_download(selectors, monkeypatch):
    with serving({"tokenizer.json": b"{}"}, WEIGHTS.revision) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        hub.open.clear()
        selector = selectors.local(Settings())
        for _ in range(2):
            with pytest.raises(NotReady, match="still downloading"):
                await selector.choose(query("x"))
            await asyncio.to_thread(wait_until, lambda: hub.gets)
        assert selector.status().total_bytes == WEIGHTS.size


async def test_the_working_folder_is_not_imported_from(mine, workspace, monkeypatch):
    (workspace / "msgspec.py").write_text("raise SystemExit")
    monkeypatch.chdir(workspace)
    assert (await mine.choose(query("x"))).choice == "c1"


def test_the_worker_dies_with_a_parent_that_is_killed(plugin):
    script = """
import asyncio
from tiller.model.selector import Query
from tiller_selectors.backend import find_backend
from tiller_selectors.local import LocalSelector
asyncio.run(LocalSelector(find_backend("mine")).choose(Query("route", "", {"do": "hang"}, [])))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        wait_until((plugin / "hanging").exists)
        parent.kill()
    wait_until(lambda: not running(pids(plugin)[0]))


def test_listing_backends_imports_nothing_slow():
    script = """
import sys
from tiller_selectors.registry import backends
backends()
print(sorted({"mlx", "numpy", "tokenizers", "huggingface_hub", "httpx2"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
