"""Sets MLX up: Metal if it works, and a fast BLAS on Linux. Always import `mx` from here."""

import ctypes
import os
import sys

from tiller.system import metal


def _preload_openblas() -> str:
    """MLX's Linux wheel bundles a reference BLAS, which yields to one that is loaded first."""
    if sys.platform != "linux":
        return ""
    # Its threads spin while they wait, so they must leave cores to the agents.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(min(4, max(1, (os.cpu_count() or 1) // 2))))
    try:
        ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)
    except OSError:
        return "It is slow without OpenBLAS. Install that (Debian: libopenblas0-pthread)."
    return ""


SPEED_ADVICE = _preload_openblas()
_metal_failure = metal.failure()

import mlx.core as mx  # noqa: E402

if _metal_failure:
    mx.set_default_device(mx.cpu)
# A CPU has no fast half precision.
PRECISION = "float16" if mx.metal.is_available() and not _metal_failure else "float32"
DTYPE: mx.Dtype = getattr(mx, PRECISION)

__all__ = ["DTYPE", "PRECISION", "SPEED_ADVICE", "mx"]
