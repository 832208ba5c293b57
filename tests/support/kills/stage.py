"""A data folder and a project that can be put back as they were, and a quick `tiller` for them."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.folders import git, plant, repository

LINES = "".join(f"line {number}\n" for number in range(2000))
COMMITTED = {"a.txt": LINES, "src/b.txt": "b\r\n", "src/gone.txt": "gone\n", "mine.txt": "old\n"}
UNCOMMITTED = {"mine.txt": "my own edit\n", "notes.txt": "untracked\n"}


@dataclass
class Ran:
    status: int
    output: str
    errors: str
    survivors: list

    @property
    def lines(self):
        return [json.loads(line) for line in self.output.split("\n")[:-1]]


@contextmanager
def forking():
    command = [sys.executable, "-P", Path(__file__).with_name("forks.py")]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(command, env=env, stdin=-1, stdout=-1, text=True, bufsize=1) as server:
        yield server


class Stage:
    def __init__(self, folder, server):
        self.folder, self._server = folder.resolve(), server
        self._live, self._kept = self.folder / "live", self.folder / "kept"
        self.home, self.project = self._live / "home", self._live / "project"
        self.env = {"TILLER_HOME": str(self.home), "TILLER_LOCAL_SERVERS": ""}
        self.home.mkdir(parents=True)
        plant(repository(self.project, COMMITTED), UNCOMMITTED)

    def keep(self):
        shutil.rmtree(self._kept, ignore_errors=True)
        shutil.copytree(self._live, self._kept, symlinks=True)

    def put_back(self):
        shutil.rmtree(self._live, ignore_errors=True)  # a mount point is only emptied
        shutil.copytree(self._kept, self._live, symlinks=True, dirs_exist_ok=True)

    def run(self, *arguments, steps=None, terminal=None, acts=None):
        output, errors = self.folder / "output", self.folder / "errors"
        errors.write_text("")
        request = {
            "arguments": arguments,
            "cwd": self.project,
            "env": self.env,
            "streams": [terminal or os.devnull, output, terminal or errors],
            "steps": steps,
            "acts": acts,
        }
        print(json.dumps(request, default=str), file=self._server.stdin)
        status, survivors = json.loads(self._server.stdout.readline())
        return Ran(status, output.read_text(), errors.read_text(), survivors)

    def do(self, *arguments):
        """The JSON lines of a command that must succeed."""
        ran = self.run(*arguments, "--json")
        assert ran.status == 0, f"tiller {arguments}: {ran.errors} {ran.output[-600:]}"
        return ran.lines

    def files(self):
        found = (path for path in self.project.rglob("*") if ".git" not in path.parts)
        return {str(p.relative_to(self.project)): p.read_bytes() for p in found if p.is_file()}

    def history(self):
        """What the user has committed and staged."""
        return git(self.project, "log", "--format=%T %s") + git(self.project, "ls-files", "-s")

    def last_position(self):
        with closing(sqlite3.connect(self.home / "tasks.db")) as database:
            return database.execute("SELECT max(seq) FROM events").fetchone()[0] or 0

    def worktrees_and_branches(self):
        listed = git(self.project, "worktree", "list") + git(self.project, "branch")
        return listed.decode().splitlines()
