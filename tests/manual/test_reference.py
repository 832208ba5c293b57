"""The generated pages say what the code says."""

import runpy

from support.manual import ROOT
from tiller_app.cli.main import COMMANDS

PAGES = runpy.run_path(str(ROOT / "packaging/reference.py"))["pages"]


def test_the_reference_is_current():
    stale = [file.name for file, text in PAGES().items() if file.read_text() != text]
    assert stale == [], "run `.venv/bin/python packaging/reference.py`"


def test_it_has_every_command_and_reads_settings_and_limits_from_the_code():
    commands, settings, limits = PAGES().values()
    assert [words for words, _, _ in COMMANDS if f"\ntiller {words}" not in commands] == []
    assert "| Ctrl+N | New Task |" in commands
    assert "## [permissions]" in settings and '| `access` | `"ask"` |' in settings
    assert "| A prompt | 1,000,000 characters | It is refused. |" in limits
    assert "| The middle is left out. |" in limits and "| 64 MiB |" in limits
