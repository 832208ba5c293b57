"""The probe of Metal. Off a Mac, the CPU stands in for it, with each fault that it could have."""

import sys

import pytest

from tiller.settings.schema import Settings
from tiller.system import metal, probes
from tiller_selectors.registry import Selectors

STAND_IN = """
import os, time
import mlx.core as mx
from tiller_selectors import metal_check
mx.gpu, real = mx.cpu, mx.quantized_matmul
mx.quantized_matmul = lambda x, *rest: real(x, *rest) if x.dtype == mx.float32 else {fault}
metal_check.main()
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(metal, "CHECK_MODULE", "stand_in")
    return lambda fault: (tmp_path / "stand_in.py").write_text(STAND_IN.format(fault=fault))


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("real(x, *rest) * 0.8", "differs from the CPU's"),
        ("real(x, *rest) * float('nan')", "differs from the CPU's"),
        ("os.kill(os.getpid(), 9)", "Metal crashed"),
        ("1 / 0", "Metal failed: division by zero."),
    ],
)
def test_each_fault_is_named(stand_in, fault, why):
    stand_in(fault)
    assert why in metal.probe()


def test_a_hang_is_given_up(stand_in, monkeypatch):
    stand_in("time.sleep(100)")
    monkeypatch.setattr(metal, "SECONDS", 0.5)
    assert "did not finish" in metal.probe()


def test_half_precision_passes_and_a_mac_probes_once(stand_in, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    stand_in("real(x, *rest)")
    assert metal.failure() is None and probes.result(metal.NAME).passed
    stand_in("1 / 0")
    assert metal.failure() is None


async def test_the_selector_says_why_it_runs_on_the_cpu(shared_models):
    probes.record(metal.NAME, "Metal crashed.")
    selectors = Selectors()
    try:
        await (selector := selectors.local(Settings())).prepare()
    finally:
        await selectors.close()
    status = selector.status()
    assert status.state == "ready" and "CPU, which is slower. Metal crashed." in status.detail
