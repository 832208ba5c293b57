"""Find where a recorded failure of pytest or unittest comes from, by reading the repository."""

import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from tiller.base.formatting import counted, first_few
from tiller.contracts.api import Budget, Choice, Observation, Stop, Task, Verdict, tool
from tiller.diagnosis.repository import report
from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import Clues, likelihoods
from tiller.diagnosis.repository.report import claim_on_test, claims_on, suspects_in
from tiller.diagnosis.repository.source import Revision, Source, Symbol
from tiller.workspace.text_files import read_text

SAVED = "diagnosis.json"
EVERY_SIGN = "*"
FAILURES, FILES, NAMES, SYMBOLS = 50, 6, 5, 3  # the most that are offered
RIVALS = 2  # files that are compared before one is blamed
EXCERPT = 4000  # characters


class Inputs(Struct, forbid_unknown_fields=True):
    log: Annotated[str, Meta(description="A file with the output of pytest or unittest.")]
    repository: Annotated[str, Meta(description="The repository's folder.")] = "."
    revision: Annotated[str, Meta(description="The commit that failed; else the work tree.")] = ""
    test: Annotated[str, Meta(description="Part of a test's name, where several fail.")] = ""


class State(Struct):
    basis: str = ""  # a hash of the log and the source
    failure: int | None = None
    searched: list[str] = []
    found: list[str] = []
    files: list[str] = []
    symbols: list[Symbol] = []
    findings: list[report.Finding] = []
    evidence: list[str] = []  # of the failure and of each symbol
    saved: bool = False


class RepositoryDiagnosis(Task[Inputs, State]):
    example_goal = "Find out why the test fails."
    budget = Budget(steps=40, seconds=600, call_seconds=120, selector_calls=100)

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
        self.suspects = cache(lambda path: suspects_in(self.clues, path))
        if not self.source.paths:
            raise Stop("unresolved", "no_source", f"{folder} has no Python outside its tests.")

    def path(self, given: str) -> Path:
        return self.workspace / Path(given.strip()).expanduser()

    @cached_property
    def clues(self) -> Clues:
        assert self.state.failure is not None
        return Clues(self.source, self.failures[self.state.failure])

    @cached_property
    def promise(self) -> dict[str, float]:
        """Each file's likelihood, as a share of the likeliest's."""
        chances = likelihoods(self.clues)
        best = max(chances.values())
        return {path: chance / best for path, chance in chances.items()}

    def hint(self, symbol: Symbol) -> float:
        return self.promise[symbol.path] * self.suspects(symbol.path)[symbol]

    def ranked(self, symbols: list[Symbol]) -> list[Choice]:
        return [Choice(s, s.label, self.hint(s)) for s in sorted(symbols, key=self.hint)[::-1]]

    def observe(self) -> Observation:
        state = self.state
        compared = {finding.symbol.path for finding in state.findings}
        lacking = {
            "a saved diagnosis": self.has_rivals(),
            "a comparison of the suspect with the failure": self.uncompared(),
            "the code of a function or class": {*state.files} - compared,
            "the outline of another file": self.unread_files(),
            "a search of the repository": state.failure is not None,
            "the failure in the test log": True,
        }
        summary = f"{counted(len(compared), 'file')} compared with the failure."
        progress = [state.searched, state.files, state.symbols, len(state.findings)]
        return Observation(summary, [next(filter(lacking.get, lacking))], progress)

    def has_rivals(self) -> bool:
        compared = {finding.symbol.path for finding in self.state.findings}
        enough = len(compared) >= min(RIVALS, len(self.source.paths))
        return enough and EVERY_SIGN in self.state.searched

    def compared(self) -> list[Choice]:
        return self.ranked([finding.symbol for finding in self.state.findings])

    @tool("Save the diagnosis", when=has_rivals, cause=compared)
    def save_diagnosis(self, cause: Symbol) -> str:
        failure, revision = self.clues.failure, self.source.revision
        findings = sorted(
            self.state.findings, key=lambda f: (f.symbol != cause, -self.hint(f.symbol))
        )
        failing = claim_on_test(self.clues)
        diagnosis = report.Diagnosis(
            findings, failure.test, failure.error, failing, revision.commit, revision.label
        )
        self.save(SAVED, msgspec.json.format(msgspec.json.encode(diagnosis)).decode())
        self.save("diagnosis.md", report.document(diagnosis))
        self.state.saved = True
        return "The diagnosis is saved."

    def uncompared(self) -> list[Choice]:
        compared = [finding.symbol for finding in self.state.findings]
        return self.ranked([symbol for symbol in self.state.symbols if symbol not in compared])

    @tool("Compare a suspect with the failure", suspect=uncompared)
    def compare(self, suspect: Symbol) -> str:
        claims, commits = claims_on(self.clues, suspect), self.source.revision.log(suspect.path, 3)
        self.state.findings.append(report.Finding(suspect, claims, commits))
        return claims[0].text

    def unread_symbols(self) -> list[Choice]:
        listed = [s for path in self.state.files for s in [*self.suspects(path)][:SYMBOLS]]
        return self.ranked([symbol for symbol in listed if symbol not in self.state.symbols])

    @tool("Read the code of a function or class", symbol=unread_symbols)
    def read_symbol(self, symbol: Symbol) -> str:
        self.state.symbols.append(symbol)
        self.quote(symbol)
        return f"Read {counted(symbol.last - symbol.first + 1, 'line')}."

    def unread_files(self) -> list[Choice]:
        unread = [path for path in self.state.found if path not in self.state.files]
        return [Choice(path, hint=self.promise[path]) for path in unread]

    @tool("Read the outline of a file", path=unread_files)
    def read_file(self, path: str) -> str:
        self.state.files.append(path)
        outline = [f"{symbol.first}: {symbol.name}" for symbol in self.source.symbols(path)[1:]]
        self.keep(path, "\n".join(outline)[:EXCERPT])
        return f"It has {counted(len(outline), 'definition')}."

    def queries(self) -> list[Choice]:
        names = [Choice(n, hint=w / 2) for n, w in [*self.clues.names.items()][:NAMES]]
        queries = [Choice(EVERY_SIGN, "all that the failure points to", 1), *names]
        return [query for query in queries if query.value not in self.state.searched]

    @tool("Search the repository", when=lambda task: task.state.failure is not None, query=queries)
    def search(self, query: str) -> str:
        paths = [*self.promise][:FILES] if query == EVERY_SIGN else self.source.definers(query)
        self.state.searched.append(query)
        self.state.found = sorted({*self.state.found, *paths}, key=lambda p: (-self.promise[p], p))
        return f"Found {first_few(paths, FILES)}."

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
        if saved.doubts:
            detail = f"{report.summary(saved)} For review: {saved.doubts[0].text}"
            raise Stop("needs_review", "unsupported_claim", detail)
        return Verdict(True, report.summary(saved), self.state.evidence)
