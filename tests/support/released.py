"""A released Tiller's own code, from the repository's history."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.terminal import tiller

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1.0": "41f23e9", "0.2.0": "9e5a397"}
ROOMS = ["app", "harness", "selectors", "providers", "resources"]


def unpack(release, folder):
    """Returns a function that runs that release's `tiller`, and gives what it printed."""
    archive = ["git", "-C", ROOT, "archive", RELEASES[release], *ROOMS, "docs"]
    if (made := subprocess.run(archive, capture_output=True)).returncode:
        give_up = pytest.fail if os.environ.get("TILLER_CI") else pytest.skip
        give_up("This copy has no git history.")
    subprocess.run(["tar", "-x", "-C", folder], input=made.stdout, check=True)
    # 0.2.0 cannot start on SQLite 3.46 or later, which rejects this call. It writes nothing.
    store = folder / "harness/tiller/store/database.py"
    store.write_text(store.read_text().replace("pragma_quick_check(1)", "pragma_quick_check"))
    path = {"PYTHONPATH": os.pathsep.join(str(folder / room) for room in ROOMS)}

    def run(*arguments, **env):
        done = tiller(*arguments, env=os.environ | path | env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def rows_of(database, tables=None):
    """Of the given tables and columns, or of all."""
    with closing(sqlite3.connect(database)) as connection:
        query = """SELECT t.name, group_concat(c.name) FROM pragma_table_list t,
            pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name NOT GLOB '*sqlite_*'
            GROUP BY t.name"""
        tables = tables or dict(connection.execute(query))
        rows = {t: set(connection.execute(f"SELECT {c} FROM {t}")) for t, c in tables.items()}
    return tables, rows


def tables_that_lost_rows(database, before):
    tables, rows = before
    now = rows_of(database, tables)[1]
    return [table for table in rows if not rows[table] <= now[table]]
