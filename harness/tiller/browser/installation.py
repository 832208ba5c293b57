"""Whether there is a browser to drive. It imports nothing slow."""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_MAC_APPS = ("Google Chrome", "Chromium")
_PROGRAMS = ("google-chrome-stable", "google-chrome", "chromium", "chromium-browser")


def places(platform: str, home: Path) -> list[str]:
    """An app's program lies in Contents/MacOS of its bundle, and is not on the PATH."""
    folders = [Path("/Applications"), home / "Applications"] if platform == "darwin" else []
    apps = [f"{folder}/{app}.app/Contents/MacOS/{app}" for app in _MAC_APPS for folder in folders]
    return [*apps, *_PROGRAMS]


def program() -> str | None:
    named = os.environ.get("TILLER_BROWSER")
    found = map(shutil.which, [named] if named else places(sys.platform, Path.home()))
    return next(filter(None, found), None)


def is_ready() -> bool:
    """Whether the browser can be used. The answer is cached until Tiller exits."""
    return _was_ready(os.environ.get("TILLER_BROWSER"))


@cache
def _was_ready(_named: str | None) -> bool:
    return problem() is None


def problem() -> str | None:
    missing = []
    if not find_spec("playwright") or not find_spec("python_socks"):
        missing.append("Playwright is missing: install Tiller as `tiller-harness[browser]`.")
    if not program():
        missing.append(
            f"TILLER_BROWSER names {named}, which is no program: correct or unset it."
            if (named := os.environ.get("TILLER_BROWSER"))
            else "Chrome was not found: install Google Chrome or Chromium, or set TILLER_BROWSER "
            "to its program."
        )
    return " ".join(missing) or None
