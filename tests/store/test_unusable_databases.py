"""A database that cannot be used is named in every front end, and is never overwritten."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from support.editor import editing, refusal
from support.host import NORMAL
from support.mounts import PRIVATELY, need_mounts
from support.terminal import TILLER, configure, flood_entry, json_lines, tiller
from support.window import opened, store_task, wait_for
from tiller.errors import StoreError
from tiller.model.events import Text
from tiller.store import migrations
from tiller.store.database import Database
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore

STORES = {"tasks.db": TaskStore, "receipts.db": ReceiptStore}


def run_sql(file, sql):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute(sql).fetchone()


def overwrite_header(file):
    file.write_bytes(b"not a database" + file.read_bytes()[14:])


def cut_short(file):
    file.write_bytes(file.read_bytes()[:10_000])


def make_newer(file):
    run_sql(file, "PRAGMA user_version = 99")


def make_foreign(file):
    file.unlink()
    run_sql(file, "CREATE TABLE mine (x)")


def overwrite_table(file, table):
    (page,) = run_sql(file, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    with file.open("r+b") as content:
        content.seek((page - 1) * 4096)
        content.write(b"x" * 4096)


FATES = {
    overwrite_header: "is damaged",
    cut_short: "is damaged",
    make_newer: "was written by a newer Tiller",
    make_foreign: "is another program's",
}


@pytest.fixture
def stores(home):
    configure(home, NORMAL, flood_entry())
    for store in STORES.values():
        store().database.close()


@pytest.mark.parametrize("name", STORES)
@pytest.mark.parametrize("fate", FATES)
def test_it_is_named_and_left_alone(stores, home, name, fate):
    fate(file := home / name)
    before = file.read_bytes()
    for _ in range(2):
        with pytest.raises(StoreError, match=f"{name} {FATES[fate]}"):
            STORES[name]()
    assert file.read_bytes() == before
    file.rename(home / "moved away")
    STORES[name]().database.execute("CREATE TABLE writable (x)")


def test_once_damage_is_met_the_rest_can_be_read_and_nothing_written(home, workspace):
    task, file = store_task(workspace, [Text("Hello")]), home / "tasks.db"
    shutil.copy(file, home / "backup")
    overwrite_table(file, "events")
    before = file.read_bytes()
    for meets_it in (True, False):
        with TaskStore.briefly() as tasks:
            if meets_it:
                with pytest.raises(StoreError, match=r"tasks\.db is damaged"):
                    list(tasks.events(task.id))
            with pytest.raises(StoreError, match=r"tasks\.db is damaged"):
                tasks.update(task, title="Another")
            assert tasks.get(task.id) == task
    assert file.read_bytes() == before
    shutil.copy(home / "backup", file)
    with TaskStore.briefly() as tasks:
        tasks.update(task, title="Another")
    assert not list(home.glob("*-damaged"))


def test_a_damaged_database_of_an_earlier_release_is_not_migrated(home):
    Database("tasks", migrations.TASKS[:1]).close()
    overwrite_table(file := home / "tasks.db", "memos")
    before = file.read_bytes()
    with pytest.raises(StoreError, match=r"tasks\.db is damaged"):
        TaskStore()
    assert file.read_bytes() == before


def test_the_doctor_finds_damage_that_nothing_has_met(stores, home):
    overwrite_table(home / "tasks.db", "scenarios")
    only_git = {"PATH": "/usr/bin:/bin", "SHELL": "/usr/bin/false", "TILLER_HOME": str(home)}
    only_git |= {"HOME": str(home), "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
    found = json_lines("doctor", env=only_git | {"TILLER_LOCAL_SERVERS": ""})
    assert "tasks.db is damaged" in next(f["cure"] for f in found if f["id"] == "tasks")


@pytest.mark.parametrize(("name", "fate"), [("tasks.db", cut_short), ("receipts.db", make_newer)])
def test_each_front_end_names_it(stores, home, workspace, qapp, name, fate):
    fate(file := home / name)
    before, words = file.read_bytes(), f"{file} {FATES[fate]}"
    done = tiller("run", "go", "--json", cwd=workspace)
    assert done.returncode == 1 and words in done.stderr and words in done.stdout
    with editing(workspace) as editor:
        assert words in refusal(editor.open)["message"]
    with opened(workspace) as ui:
        ui.see(words)
        assert file.read_bytes() == before
        file.rename(home / "moved away")
        wait_for(lambda: words not in ui.words())


def test_a_read_only_data_folder_is_named_with_the_cure(stores, home, workspace):
    need_mounts()
    script = 'mount --bind -o ro "$TILLER_HOME" "$TILLER_HOME" && exec "$0" run go'
    command = [*PRIVATELY, "sh", "-c", script, TILLER]
    done = subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert str(home) in done.stderr and "Make the data folder writable" in done.stderr
