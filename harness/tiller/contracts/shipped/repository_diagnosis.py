"""Find the function behind a recorded failure of pytest or unittest."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tiller.base.formatting import counted, first_few
from tiller.contracts.api import Budget, Choice, Observation, Stop, Task, Verdict, tool
from tiller.diagnosis.repository import report
from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import Clues
from tiller.diagnosis.repository.source import Revision, Source, Symbol
from tiller.diagnosis.repository.suspects import Suspect, read_suspects, run_suspects
from tiller.diagnosis.repository.tracing import NoResult, Sandboxed, interpreter
from tiller.workspace.text_files import read_text

SAVED = "diagnosis.json"
FAILURES = 50  # the most that are offered
SUSPECTS = 3
COMMITS = 3  # that are listed for each
EXCERPT = 4000  # characters
NOT_RUN = "For firmer evidence, set `trace` to have the test run in the sandbox."


class Inputs(Struct, forbid_unknown_fields=True):
    log: Annotated[str, Meta(description="A file with the output of pytest or unittest.")]
    repository: Annotated[str, Meta(description="The repository's folder.")] = "."
    revision: Annotated[str, Meta(description="The commit that failed; else the work tree.")] = ""
    test: Annotated[str, Meta(description="Part of a test's name, where several fail.")] = ""
    trace: Annotated[bool, Meta(description="Run the test in the sandbox, once you agree.")] = False
    python: Annotated[str, Meta(description="The Python that runs it; else .venv's.")] = ""


class State(Struct):
    basis: str = ""  # a hash of the log and the source
    failure: int | None = None
    has_tried_test: bool = False
    note: str = ""  # why the test was not traced
    findings: list[report.Finding] = []
    evidence: list[str] = []  # of the failure and of each suspect
    saved: bool = False


class RepositoryDiagnosis(Task[Inputs, State]):
    example_goal = "Find out why the test fails."
    budget = Budget(steps=10, seconds=600, call_seconds=360, selector_calls=20)

    def open(self) -> None:
        folder, file = (self.path(given) for given in (self.inputs.repository, self.inputs.log))
        revision, log = Revision(folder, self.inputs.revision.strip() or None), read_text(file)
        if revision.holds(self.folder / SAVED):
            cure = "Set TILLER_HOME to a folder outside it."
            raise Stop("failed", "inside_tree", f"The diagnosis would lie in {folder}. {cure}")
        basis = hashlib.sha256(msgspec.json.encode([log, revision.files])).hexdigest()
        if self.state.basis not in ("", basis):
            raise Stop("stale", "source_changed", "The log or the source has changed. Start anew.")
        self.state.basis, self.source = basis, Source(revision)
        self.failures = failures_in(log, revision.files, self.inputs.test)[:FAILURES]
        if self.inputs.trace:
            if not revision.work_tree:
                cure = "Check that revision out, and leave `revision` empty."
                raise Stop("failed", "bad_inputs", f"A test runs only in a work tree. {cure}")
            self.python = interpreter(revision.work_tree, self.inputs.python)
        if not self.source.paths:
            raise Stop("unresolved", "no_source", f"{folder} has no Python outside its tests.")

    def path(self, given: str) -> Path:
        return self.workspace / Path(given.strip()).expanduser()

    @cached_property
    def clues(self) -> Clues:
        assert self.state.failure is not None
        return Clues(self.source, self.failures[self.state.failure])

    def observe(self) -> Observation:
        state = self.state
        lacking = {
            "a saved diagnosis": state.findings,
            "a run of the failing test": self.may_run(),
            "a search of the repository and its history": self.may_search(),
            "the failure in the test log": True,
        }
        summary = f"{counted(len(state.findings), 'suspect')} found."
        return Observation(summary, [next(filter(lacking.get, lacking))], state.has_tried_test)

    @tool("Save the diagnosis", when=lambda task: task.state.findings)
    def save_diagnosis(self) -> str:
        state, failure, revision = self.state, self.clues.failure, self.source.revision
        diagnosis = report.Diagnosis(
            state.findings,
            failure.test,
            failure.error,
            report.claim_on_test(self.clues),
            revision.commit,
            revision.label,
            was_run=state.has_tried_test and not state.note,
            note=state.note,
        )
        if diagnosis.doubt and not self.inputs.trace:
            diagnosis.note = NOT_RUN
        self.save(SAVED, msgspec.json.format(msgspec.json.encode(diagnosis)).decode())
        self.save("diagnosis.md", report.document(diagnosis))
        if revision.top:
            self.offer_fix(report.fix_prompt(diagnosis), revision.top)
        state.saved = True
        return "The diagnosis is saved."

    def may_run(self) -> bool:
        is_due = self.inputs.trace and self.state.failure is not None
        return is_due and not self.state.has_tried_test and bool(self.tests())

    def tests(self) -> list[Choice]:
        test = self.clues.test
        return [Choice(test, f"{test.label}, with {self.python}")] if test and test.name else []

    @tool(
        "Run the failing test and the rest of its file in the sandbox, read-only and offline",
        when=may_run,
        effect=True,
        test=tests,
    )
    def run_test(self, test: Symbol) -> str:
        self.state.has_tried_test = True
        try:
            return self.find(run_suspects(self.clues, Sandboxed(self.source, test, self.python)))
        except NoResult as error:
            self.state.note = str(error)
            return self.state.note

    def may_search(self) -> bool:
        return self.state.failure is not None and not (self.state.findings or self.may_run())

    @tool("Search the repository and its history", when=may_search)
    def search(self) -> str:
        if not (suspects := read_suspects(self.clues)):
            raise Stop("unresolved", "no_source", "There is no function outside the tests.")
        return self.find(suspects)

    def find(self, suspects: list[Suspect]) -> str:
        for suspect in suspects[:SUSPECTS]:
            claims = report.claims_on(self.clues, suspect)
            commits = [change.title for change in suspect.changes[:COMMITS]]
            chance = round(suspect.chance, 3)
            self.state.findings.append(report.Finding(suspect.symbol, claims, commits, chance))
            self.quote(suspect.symbol)
        return f"Suspects: {first_few([s.symbol.name for s in suspects[:SUSPECTS]], SUSPECTS)}."

    def logged(self) -> list[Choice]:
        return [Choice(number, failure.test) for number, failure in enumerate(self.failures)]

    @tool("Inspect the test log", when=lambda task: task.state.failure is None, failure=logged)
    def inspect_log(self, failure: int) -> str:
        self.state.failure, chosen = failure, self.failures[failure]
        frames = [f"{frame.path}:{frame.line}: {frame.code}" for frame in chosen.frames[-12:]]
        told = "\n".join([chosen.test, *frames, chosen.error])
        self.state.evidence.append(self.keep(self.inputs.log, told).id)
        if self.clues.test:
            self.quote(self.clues.test)
        return f"The traceback has {counted(len(self.clues.frames), 'frame')} outside the tests."

    def quote(self, symbol: Symbol) -> None:
        place, text = f"{symbol.path}:{symbol.first}", self.source.text(symbol)[:EXCERPT]
        self.state.evidence.append(self.keep(place, text).id)

    def verify(self) -> Verdict:
        if not self.state.saved:
            return Verdict(False, "No diagnosis is saved.")
        saved = msgspec.json.decode((self.folder / SAVED).read_bytes(), type=report.Diagnosis)
        if broken := report.broken_citations(saved, self.source.revision):
            detail = f"{broken[0].path}:{broken[0].line} is no longer as the diagnosis quotes it."
            raise Stop("stale", "source_changed", detail)
        if saved.doubt:
            raise Stop("needs_review", "cause_unproven", report.summary(saved))
        return Verdict(True, report.summary(saved), self.state.evidence)
