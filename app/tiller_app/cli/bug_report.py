"""`tiller doctor --report`: the doctor's findings in a form that is safe to publish."""

import os
import platform
import pwd
import re
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil
from msgspec import Struct

from tiller import __version__
from tiller.base.paths import data_folder
from tiller.decide.state import scrub
from tiller.errors import StoreError

_LIBRARIES = ("mlx", "mlx-lm", "PySide6-Essentials", "keyring", "psutil")
_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|DEVELOPER_DIR"
    r"|TILLER_HOME|XDG_(DATA|CONFIG|CACHE)_HOME|CLAUDE_CONFIG_DIR|CODEX_HOME|LANG|LC_ALL"
)


class Finding(Struct):
    area: str
    id: str
    ok: bool
    state: str
    detail: str
    cure: str | None = None


def bug_report(findings: list[Finding], versions: Mapping[str, str | None]) -> list[Finding]:
    """Only the machine's findings keep their reasons. Others may quote an agent or the settings."""
    report = [Finding("system", id, True, "known", detail) for id, detail in _system()]
    for each in findings:
        version = versions.get(each.id) if each.area == "agent" else None
        detail = _anonymous(f"{each.state}, version {version}") if version else each.state
        cure = _anonymous(each.cure) if each.cure and each.area == "machine" else None
        id = "entry" if each.state == "no_effect" else each.id  # which is as the user typed it
        id = _without_names(id) if each.area in ("agent", "login", "model") else id
        report.append(Finding(each.area, id, each.ok, each.state, detail, cure))
    return report


def _system() -> Iterator[tuple[str, str]]:
    release = platform.mac_ver()[0] or platform.release()
    gigabytes = round(psutil.virtual_memory().total / 2**30)
    yield "tiller", __version__
    yield "os", f"{sys.platform} {release}, {platform.machine()}, {gigabytes} GB"
    yield "python", f"{platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            yield name, metadata.version(name)
    yield "shell", Path(os.environ.get("SHELL", "")).name or "unknown"
    yield "variables", ", ".join(sorted(filter(_VARIABLES.fullmatch, os.environ))) or "none"


def _anonymous(text: str) -> str:
    with suppress(StoreError):
        text = text.replace(str(data_folder()), "DATA")
    if chosen := os.environ.get("TILLER_HOME"):
        text = text.replace(os.path.abspath(os.path.expanduser(chosen)), "DATA")
    return _without_names(scrub(text))


def _without_names(text: str) -> str:
    names = {os.environ.get("USER", ""), Path.home().name, platform.node().partition(".")[0]}
    with suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        names |= {account.pw_name, *re.findall(r"\w{3,}", account.pw_gecos)}
    for name in sorted(filter(None, names), key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![a-z]){re.escape(name)}(?![a-z])", "USER", text)
    return text
