"""Kills Tiller at seeded moments of a phase, and checks what must hold afterwards."""

import random
import re
import signal
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from support.kills.stage import Stage

DRAWS = 12  # for each kill that is wanted, since a moment may not come, or come too late


@dataclass
class Kill:
    site: str  # the last step that it had begun
    fault: str | None


@contextmanager
def rehearsed(kind, folder, server):
    with ExitStack() as held:
        yield Trials(kind(Stage(folder, server), held))


class Trials:
    def __init__(self, phase):
        """One undisturbed run shows which steps there are, and how the files should end."""
        self._phase, self._stage = phase, phase.stage
        self._log = self._stage.folder / "steps"
        self._stage.keep()
        self._before, self._history = self._stage.files(), self._stage.history()
        ran = self._run()
        assert (ran.status, ran.survivors) == (0, []), ran
        self._after = self._stage.files()
        self._end = self._stage.history() if phase.commits else self._history
        self.steps = Counter(s for s in self._taken() if re.search(phase.sites, s))
        del self.steps["outside"]

    def kills(self, wanted, seed):
        """Each kind of step has its turn, however rare. Half the kills come a little after it."""
        rng, sites = random.Random(f"{seed} {self._phase.name}"), []
        for _ in range(wanted):
            for _ in range(DRAWS):
                sites = sites or rng.sample(sorted(self.steps), len(self.steps))
                site, share = sites.pop(), rng.random()
                delay = rng.choice([0, rng.random() * self._phase.longest_delay])
                if kill := self.kill_at(site, 1 + int(share * self.steps[site]), delay):
                    yield kill
                    break

    def kill_at(self, site, count=1, delay=0):
        """None unless the kill landed inside the phase."""
        self._stage.put_back()
        ran = self._run(site=site, count=count, delay=delay)
        assert ran.status in (0, -signal.SIGKILL), ran
        last = self._taken()[-1]
        if ran.status == 0 or last == "outside" or not self._phase.is_unfinished():
            return None
        return self._checked(ran, last)

    def _checked(self, ran, site):
        try:
            self._check(ran)
        except AssertionError as error:
            return Kill(site, str(error) or repr(error))
        return Kill(site, None)

    def _run(self, **moment):
        steps = {"log": self._log, "within": self._phase.within, **moment}
        return self._phase.run(steps)

    def _taken(self):
        return self._log.read_text().splitlines()

    def _check(self, killed):
        stage = self._stage
        assert not killed.survivors, f"still running: {killed.survivors}"
        self._phase.check_kept(killed)
        task = next((task["id"] for task in stage.do("tasks", "list")), None)
        self._check_record()
        files = stage.files()
        for name in {*files, *self._before}:
            whole = (self._before.get(name), self._after.get(name), *self._phase.passing)
            assert files.get(name) in whole, f"{name} is neither as it was nor as it should be"
        assert stage.history() in (self._history, self._end), "the commit is half made"
        self._phase.go_on(task)
        assert stage.files() == self._after, "going on led to other files"
        self._check_record()
        if task:
            deleted = stage.run("tasks", "delete", task, "--discard")
            assert deleted.status == 0, deleted.errors
        assert stage.history() == self._end, "the commits or the index changed"
        self._check_tidiness()

    def _check_tidiness(self):
        stage = self._stage
        left = stage.worktrees_and_branches()
        assert len(left) == 2 + self._phase.keeps_branch, f"left in the repository: {left}"
        assert not (left := list(stage.home.parent.glob("*-worktrees/t*"))), f"left: {left}"

    def _check_record(self):
        self._stage.do("decisions", "verify")
        assert not (wrong := list(filter(self._is_fault, unsound(self._stage.home)))), wrong

    def _is_fault(self, row):
        return True


def unsound(home):
    """What is wrong with the databases, where no turn is running."""
    count = "SELECT count(*) FROM events WHERE task = id AND body ->> 'type' ="
    tasks = f"""SELECT id, status, turns, ({count} 'prompt') AS prompts,
        ({count} 'result') AS results FROM tasks
        WHERE status IN ('queued', 'running', 'waiting') OR prompts != turns OR results != turns"""
    both = ["SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok'"]
    both += ["PRAGMA foreign_key_check"]
    wrong = []
    for name, queries in (("tasks.db", [*both, tasks]), ("receipts.db", both)):
        with closing(sqlite3.connect(home / name)) as database:
            database.row_factory = sqlite3.Row
            wrong += [dict(row) for query in queries for row in database.execute(query)]
    return wrong
