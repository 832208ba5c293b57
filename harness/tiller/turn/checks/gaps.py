"""What a check leaves unproven: tests that the turn rewrote, and work that it never ran on."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from tiller.model.events import CheckRun, FileChange, Result, Undone
from tiller.store.tasks import TaskStore

_TEST = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata)/"
    r"|(^|/)(test_[^/]*|conftest\.py|pytest\.ini|tox\.ini|(jest|vitest)\.config\.\w+)$"
    r"|([._-](test|spec)|[A-Za-z](Tests?|Spec))\.\w+$"
)
_EXCUSES = ("failed_before", "cannot_run")
_OPTION = re.compile(r"-|\w+=")
_RUNNER = re.compile(
    r"(ba|z|da)?sh|source|python[\d.]*|pytest|node|tsx|deno|bun|ruby|perl|php|bats|make|run"
)


def changed_tests(changes: Iterable[FileChange], command: str) -> list[str]:
    """A script that the check runs counts as a test. A file that it only reads does not."""
    scripts = set(_scripts(command))
    return [each.path for each in changes if _TEST.search(each.path) or each.path in scripts]


def _scripts(command: str) -> Iterator[str]:
    for part in re.split(r"[;&|()\n]", command):
        words = [word for word in re.findall(r"""[^\s'"]+""", part) if not _OPTION.match(word)]
        for before, word in pairwise(["sh", *words]):
            if _RUNNER.fullmatch(before.rpartition("/")[2]):
                yield word.removeprefix("./")


def has_unchecked_work(tasks: TaskStore, task: str) -> bool:
    """Whether a turn changed files and ended before its check, by Stop, a limit or a kill."""
    results = [event for _, event in tasks.events_of_type(task, "result")]
    if not any(isinstance(last, Result) and last.status != "done" for last in results[-1:]):
        return False
    is_unchecked = is_excused = False
    for _, event in tasks.events_of_type(task, "result", "check", "undo"):
        match event:
            case CheckRun(baseline=True):
                is_excused = event.status in ("failed", "cannot_run")
            case CheckRun() if event.status not in ("running", "cancelled"):
                is_unchecked, is_excused = False, event.status in _EXCUSES
            case Result():
                is_cut_short = event.status != "done" and not is_excused
                is_unchecked |= is_cut_short and bool(event.changed_files)
                is_excused = False
            case Undone(turn=turn) if turn == len(results):
                is_unchecked = event.action == "redo"
    return is_unchecked
