import threading

import pytest

from tiller.base.paths import data_folder
from tiller.system import probes


def test_a_probe_runs_once_however_many_ask():
    runs = []
    threads = [
        threading.Thread(target=probes.run_once, args=["part", lambda: runs.append(1)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert runs == [1]
    assert probes.result("part").passed
    assert probes.failure("part") is None


def test_a_failure_stands_until_it_is_tried_again():
    assert probes.run_once("part", lambda: 1 / 0).why == "ZeroDivisionError: division by zero"
    assert not probes.run_once("part", lambda: None).passed
    assert probes.failure("part") == "ZeroDivisionError: division by zero"
    assert probes.run_once("part", lambda: None, retry=True).passed
    assert probes.run_once("part", lambda: "Not asked.", retry=True).passed


def test_a_new_release_is_probed_again(monkeypatch):
    probes.record("part", "It broke.")
    monkeypatch.setattr(probes, "__version__", "99.0")
    assert probes.result("part") is None


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"\xff"])
def test_a_damaged_result_counts_as_none(content):
    (data_folder("probes") / "part").write_bytes(content)
    assert probes.run_once("part", lambda: None).passed
