"""Each feature of feature_table.py through each interface, and how its time grows with its input.

Each figure is one run. Growth that looks too fast is measured again.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from feature_table import FEATURES, Feature
from measure import TILLER, Row, offline, report
from place import Place

SLACK = 1.5  # times linear growth: a sort, and caches that no longer hold it all
NOISE_SECONDS = 0.03


def run() -> Iterator[Row]:
    return offline(__file__, display=True)


def command_line(feature: Feature, place: Place, size: int) -> float:
    assert feature.words
    started = time.perf_counter()
    place.tiller(*(place.task if word == "{task}" else word for word in feature.words(size)))
    return time.perf_counter() - started


def window(feature: Feature, place: Place, size: int) -> float:
    return float(place.play("feature_probe.py", "timed", size, ACT=feature.scene)["seconds"])


def editor(feature: Feature, place: Place, size: int) -> float:
    """From the launch to the answer, or to the update that the feature names."""
    assert feature.request
    (method, params), pipe = feature.request(size), subprocess.PIPE
    started, where = time.perf_counter(), {"cwd": str(place.work), "mcpServers": []}
    with subprocess.Popen([TILLER, "acp"], stdin=pipe, stdout=pipe, env=place.env) as tiller:

        def call(method: str, **params: object) -> Any:
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            tiller.stdin.write(json.dumps(request).encode() + b"\n")
            tiller.stdin.flush()
            while (message := json.loads(tiller.stdout.readline())).get("id") != method:
                pass
            return message.get("result") or sys.exit(f"{method} failed: {message}")

        call("initialize", protocolVersion=1, clientCapabilities={})
        if method == "session/prompt":
            call(method, sessionId=call("session/new", **where)["sessionId"], **params)
        elif method.startswith("session/"):
            call(method, **where, **params)
        else:
            call("session/new", **where)
            assert method.encode() in (update := tiller.stdout.readline())
            assert update.count(b'"name"') > size
        return time.perf_counter() - started


def rows(feature: Feature, folder: Path) -> Iterator[Row]:
    places: dict[int, Place] = {}

    def seconds(interface: Callable[[Feature, Place, int], float], size: int) -> float:
        if feature.uses_up or size not in places:
            places[size] = Place(Path(tempfile.mkdtemp(dir=folder)))
            feature.prepare(places[size], size)
        return interface(feature, places[size], size)

    interfaces = {
        "command line": feature.words and command_line,
        "`tiller acp`": feature.request and editor,
        "window": feature.scene and window,
    }
    for name, interface in interfaces.items():
        if not interface:
            continue
        times = [seconds(interface, size) for size in feature.sizes]
        for _ in range(2):
            if _growth(feature, times) > SLACK:
                times = list(map(min, times, [seconds(interface, size) for size in feature.sizes]))
        growth = _growth(feature, times)
        yield Row(
            f"{name}: {feature.what.format(' / '.join(f'{size:,}' for size in feature.sizes))}",
            f"growth at most {SLACK} times linear",
            f"{' / '.join(f'{each:.2f}' for each in times)} s; {growth:.1f} times",
            growth <= SLACK,
        )


def _growth(feature: Feature, times: list[float]) -> float:
    """The time for a unit of input at the largest size, over that at the large one."""
    small, large, largest = feature.sizes
    fixed = min(times)
    expected = (times[1] - fixed + NOISE_SECONDS) * (largest - small) / (large - small)
    return (times[2] - fixed) / expected


if __name__ == "__main__":
    for name in sys.argv[2:] or FEATURES:
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
            report(rows(FEATURES[name], Path(scratch)))
