"""Runs a failing test in the sandbox, with no network and no right to write to the repository."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tiller.diagnosis.repository.failures import Failure
from tiller.diagnosis.repository.source import Source, Symbol
from tiller.errors import TillerError, UsageError
from tiller.permissions import sandbox
from tiller.permissions.scratch import Scratch
from tiller.settings.file import SettingsFile
from tiller_resources import FOLDER

#: Authored: A traced run of the failing test's file, in seconds. Its other tests get a third.
TRACE_SECONDS = 90
TRIAL_SECONDS = 15
QUOTED_OUTPUT = 300  # characters

Lines = dict[str, frozenset[int]]


class Trace(Struct):
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    is_sought: bool  # the failing test, with any of its parameters
    lines: Lines
    latest: Lines  # those behind the last of the test's own lines that ran any
    direct: Lines  # those at which the test, or a library, entered the project
    raised: str = ""  # the class of its exception


class NoResult(TillerError):
    """The test did not run, or did not fail as it does in the log."""


def interpreter(top: Path, named: str) -> str:
    """The named Python, or else the repository's own, or else the first on the PATH."""
    own = [f"{top}/.venv/bin/python", f"{top}/venv/bin/python", "python3"]
    named = os.path.expanduser(named.strip())
    for each in [str(top / named) if "/" in named else named] if named else own:
        if found := shutil.which(each):
            return found
    raise UsageError(f"There is no Python at {named or 'python3'}. Name one in `python`.")


class Sandboxed:
    def __init__(self, source: Source, test: Symbol, python: str) -> None:
        self._source, self._test, self._python = source, test, python

    def trace(self, logged: Failure) -> list[Trace]:
        """The failing test first, then the others of its file. Raises NoResult."""
        (traces,), printed = self._run([{}], TRACE_SECONDS, traces=True)
        if not (sought := [trace for trace in traces if trace.is_sought]):
            why = printed.strip()[-QUOTED_OUTPUT:] or f"It crashed, or took {TRACE_SECONDS} s."
            raise NoResult(f"The test did not run with {self._python}. {why}")
        if not (failed := [trace for trace in sought if trace.outcome == "failed"]):
            raise NoResult("The test does not fail here, so the cause may lie outside the code.")
        # The sandbox itself can fail a test, and what that run covers says nothing of the log's.
        if not (same := [trace for trace in failed if logged.may_be(trace.raised)]):
            raise NoResult(f"The test fails in another way here, with {failed[0].raised}.")
        return sorted(traces, key=lambda trace: trace is not same[0])

    def passes_with(self, variants: Sequence[dict[str, str]]) -> list[bool]:
        """Whether the test passes with each set of other texts for its files."""
        runs, _ = self._run(variants, TRIAL_SECONDS, traces=False)
        return [{trace.outcome for trace in run} == {"passed"} for run in runs]

    def _run(
        self, variants: Sequence[dict[str, str]], seconds: int, *, traces: bool
    ) -> tuple[list[list[Trace]], str]:
        top, paths = self._source.revision.work_tree, self._source.paths
        assert top
        if problem := sandbox.problem():
            raise NoResult(problem)
        job = {
            "file": self._test.path,
            "test": self._test.name,
            "sources": paths,
            "roots": ["src"] * any(path.startswith("src/") for path in paths) + [""],
            "variants": variants,
            "seconds": seconds,
            "traces": traces,
        }
        settings = SettingsFile().current
        with Scratch() as scratch:
            script = shutil.copy(FOLDER / "trace_tests.py", scratch)
            argv = sandbox.confine_shell(
                [self._python, "-B", str(script)],
                workspace=top,
                scratch=scratch,
                write_workspace=False,
                network=False,
                deny=[*settings.managed.deny, *settings.permissions.deny],
            )
            try:
                done = subprocess.run(
                    argv,
                    cwd=top,
                    env=sandbox.shell_environment(os.environ, scratch, top, confined=True),
                    input=msgspec.json.encode(job),
                    capture_output=True,
                    timeout=seconds * (len(variants) + 1),
                )
            except subprocess.TimeoutExpired:
                return [[] for _ in variants], ""
        lines = [*done.stdout.split(b"\n"), *[b""] * len(variants)][: len(variants)]
        return [*map(_decoded, lines)], done.stderr.decode(errors="replace")


def _decoded(line: bytes) -> list[Trace]:
    try:
        return msgspec.json.decode(line, type=list[Trace])
    except msgspec.DecodeError:
        return []
