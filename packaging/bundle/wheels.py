"""Turns a pylock.toml on standard input into pins that name each wheel and its SHA-256.

It fails if a package has no wheel for Apple silicon. The pins hold no address.
"""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

PYTHON = tuple(map(int, (Path(__file__).parents[2] / ".python-version").read_text().split(".")))
MACOS = (15, 0)
MAC = list(tags.mac_platforms(MACOS, "arm64"))
LINUX = [
    f"manylinux{glibc}_{machine}"
    for glibc in ("1", "2010", "2014", *(f"_2_{minor}" for minor in range(5, 50)))
    for machine in ("x86_64", "aarch64")
]


def tags_of(platforms: list[str]) -> set[tags.Tag]:
    python = "cp{}{}".format(*PYTHON)
    return {
        *tags.cpython_tags(PYTHON, [python], platforms),
        *tags.compatible_tags(PYTHON, python, platforms),
    }


def is_needed(marker: str | None, system: str) -> bool:
    version = "{}.{}".format(*PYTHON)
    machine = {
        "sys_platform": system,
        "platform_system": system.title(),
        "platform_machine": "arm64" if system == "darwin" else "x86_64",
        "python_version": version,
        "python_full_version": f"{version}.0",
    }
    return not marker or Marker(marker).evaluate(machine)


def pins(packages: list[dict[str, Any]]) -> Iterator[str]:
    usable = {"darwin": tags_of(MAC), "linux": tags_of(LINUX)}
    for package in packages:
        pin, marker = f"{package['name']}=={package['version']}", package.get("marker")
        wheels = {
            wheel["url"].rpartition("/")[2]: wheel["hashes"]["sha256"]
            for wheel in package.get("wheels", [])
        }
        chosen: dict[str, str] = {}
        for system in (system for system in usable if is_needed(marker, system)):
            fitting = [name for name in wheels if parse_wheel_filename(name)[3] & usable[system]]
            if not fitting:
                wanted = "macOS {}.{} on arm64".format(*MACOS) if system == "darwin" else "Linux"
                raise SystemExit(f"{pin} has no wheel for {wanted}. Pin a version that has.")
            chosen |= {name: wheels[name] for name in fitting}
        if chosen:
            yield from (f"# {name}" for name in chosen)
            hashes = [f"--hash=sha256:{digest}" for digest in chosen.values()]
            yield " \\\n    ".join([f"{pin} ; {marker}" if marker else pin, *hashes])


if __name__ == "__main__":
    print(*pins(tomllib.load(sys.stdin.buffer)["packages"]), sep="\n")
