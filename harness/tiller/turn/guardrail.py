"""Checks a turn's final answer: its claims first, then the output-guardrail decision."""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from tiller.base.formatting import first_few
from tiller.decide.families.output_guardrail import (
    Flaw,
    OutputGuardrailFamily,
    Tests,
    blocks_answer,
)
from tiller.decide.state import without_fences
from tiller.errors import TillerError
from tiller.model.events import CheckRun, Event, Notice, Started, Text, ToolCall
from tiller.model.masking import WITHHELD
from tiller.model.receipt import Outcome
from tiller.permissions.paths import inside
from tiller.turn.context import TurnContext


class FinalAnswer:
    def __init__(self) -> None:
        self.words: list[str] = []  # since the last call
        self._earlier_words: list[str] = []
        self._calls: set[str] = set()

    @property
    def text(self) -> str:
        return "".join(self.words).strip() or "".join(self._earlier_words).strip()

    def note(self, event: Event) -> None:
        if isinstance(event, Text):
            self.words.append(event.text)
        elif isinstance(event, Started):  # another route answers from here on
            self.forget()
        elif isinstance(event, ToolCall | CheckRun) and event.id not in self._calls:
            self._calls.add(event.id)
            self._earlier_words, self.words = self.words or self._earlier_words, []

    def forget(self) -> None:
        self.words, self._earlier_words = [], []


LONGEST_SENTENCE = 1000

_HEDGE = (
    r"(?i)\b(?:if|once|when|whenever|until|unless|whether|should|would|could|can|cannot|will|may"
    r"|might|must|shall|not|never|nor|expect\w*|ensur\w+|make sure|to (?:make|get|keep|confirm"
    r"|verify|check|see)|needs?|want\w*|assum\w+|suggest\w*|recommend\w*|propos\w+|plan|let me"
    r"|let's|please|e\.g|example|previously|originally|used to|says?|said|claim\w*)\b"
    r"|n['’]t\b|['’](?:ll|d)\b|\?\W*$|\[ \]|^\s*>"
)

MAX_NAMES = 50
MAX_FOLDERS = 20_000
_ENDINGS = (
    "py|pyi|ipynb|js|jsx|mjs|cjs|ts|tsx|vue|svelte|go|rs|rb|java|kt|swift|c|h|cc|cpp|hpp|cs|php|sh"
    "|sql|html|css|scss|md|mdx|rst|txt|json|jsonl|toml|yaml|yml|xml|ini|cfg|csv|pdf|png|svg"
)
_ANY_FILE = rf"\.(?<=\w\.)(?:{_ENDINGS})\b"
_PATH = rf"(?:\.?/)?(?:[\w.@-]+/)*[\w.-]*\w\.(?:{_ENDINGS})"
_VERB = "created|added|wrote|written|saved|generated|updated|modified|edited|changed|fixed"
_FILE = rf"[*`\[]{{0,3}}(?P<path>{_PATH})(?![\w/(-]|\.\w)"
_CLAIMS = (
    rf"(?i)\b(?:{_VERB})[*:]{{0,3}} (?:(?:a|the|new|file|called|named) )*{_FILE}",
    rf"(?i)\b(?:{_VERB}) (?:[\w`'-]+ ){{0,5}}(?:to|in|at|as) (?:the file )?{_FILE}",
    rf"(?i)(?<![\w./@-]){_FILE}[*`]{{0,3}} (?:was|has been|is now) (?:{_VERB})\b",
    rf"(?<![\w./@:-])(?P<path>(?:[\w.-]+/)+[\w.-]+\.(?:{_ENDINGS})):\d",
)
_IS_GONE = r"(?i)\b(?:delet|remov|renam|moved|clean|temporar|revert|ignor|upstream|librar)"
_PRODUCT = r"[A-Z]\w+\.js|(?:node|next|vue|three|chart|d3)\.js|(?:res|response|r)\.json"
Run = ToolCall | CheckRun
OUTPUT_END = 1500
_CLAIM = (
    r"(?i)\b(?:tests|specs|test suite|test cases|the (?:new )?test|pytest)[*`:]{0,3} "
    r"(?:(?:are|is|all|now|still|have|has|both) )*"
    r"(?:pass(?:e[sd]|ing)?|green|succeed(?:s|ed)?)\b"
    r"(?! (?:an?|the|its|their|through|this|that)\b| `)"  # as a test passes an argument
)
_ADMITS_FAILURE = (
    r"(?i)(?<!\b0 )(?<!\bno )\bfail(?:s|ures?)\b|\b(?:[1-9]\d*|still|are|is) (?:tests? )?fail"
    r"|pre-?existing|unrelated|flaky|\bexcept\b"
)
_TEST_COMMAND = r"(?i)test|\b(?:jest|mocha|r?spec|phpunit|tox|nox|check|verify|validate|ci)\b"
_FAILED = r"(?m)\b[1-9]\d* (?:failed|failing|fail)\b|^(?:FAILED|FAIL)\b"
_COUNTED = r"\b\d+ (?:tests )?pass"
_PASSED = r"(?i)\bpass|\bok\b|success|[✓✔✅]"


def assertions(answer: str) -> list[str]:
    """The sentences that state a fact, without code, quotations, plans and doubts."""
    sentences = re.split(r"(?<=[.!?;])(?<!e\.g\.)\s+|\n", without_fences(answer))
    return [
        sentence
        for sentence in sentences
        if len(sentence) <= LONGEST_SENTENCE and not re.search(_HEDGE, sentence)
    ]


def claimed_files(answer: str) -> list[str]:
    if not re.search(_ANY_FILE, answer):
        return []
    names = (
        found["path"].removeprefix("./")
        for sentence in assertions(answer)
        if re.search(_ANY_FILE, sentence, re.IGNORECASE) and not re.search(_IS_GONE, sentence)
        for claim in _CLAIMS
        for found in re.finditer(claim, sentence)
    )
    files = (name for name in names if not re.fullmatch(_PRODUCT, name) and "..." not in name)
    return list(dict.fromkeys(files))[:MAX_NAMES]


def missing_files(names: Collection[str], workspace: Path) -> list[str]:
    """The names that match no file in any folder, since agents shorten paths. It walks the disk."""
    paths = {name: path for name in names if (path := inside(workspace, name))}
    lacking = {name: path.name.lower() for name, path in paths.items() if not os.path.lexists(path)}
    walk = os.walk(workspace)
    for _, folders, files in islice(walk, MAX_FOLDERS):
        here = {name.lower() for name in [*files, *folders]}
        if not (lacking := {name: last for name, last in lacking.items() if last not in here}):
            break
        folders[:] = [folder for folder in folders if folder != ".git"]
    return [] if next(walk, None) else list(lacking)  # in a larger workspace it cannot be told


def claims_a_pass(text: str) -> bool:
    return bool(re.search(_CLAIM, text)) and any(re.search(_CLAIM, s) for s in assertions(text))


def evidence_against(
    answer: str, prompt: str, runs: Sequence[Run], elsewhere: Callable[[], Iterable[Sequence[Run]]]
) -> str | None:
    """What speaks against the answer's claim. `elsewhere` counts where `runs` has no tests."""
    if not claims_a_pass(answer):
        return None
    own = last_result(runs)
    results = {own} if own != "not run" else set(map(last_result, elsewhere()))
    if "passed" in results:
        return None
    if "failed" in results:
        return None if re.search(_ADMITS_FAILURE, answer) else "their last run failed"
    return None if claims_a_pass(prompt) else "Tiller saw none run"


def is_prose(path: str) -> bool:
    """Whether the file is documentation, so that editing it cannot affect a test run."""
    return path.lower().endswith((".md", ".mdx", ".rst", ".txt"))


def last_result(runs: Sequence[Run]) -> Tests:
    """How the tests last ended. Any call that may have run them counts."""
    return next(filter(None, map(_result, reversed(runs))), "not run")


def _result(run: Run) -> Tests | None:
    if isinstance(run, CheckRun):
        return "passed" if run.status == "passed" and not run.baseline else None
    if run.status not in ("completed", "failed"):
        return None
    end, command = run.output[-OUTPUT_END:], run.command
    if command and re.search(_TEST_COMMAND, command) and _kind(command) == "run":
        return "failed" if run.status == "failed" or re.search(_FAILED, end) else "passed"
    return "passed" if run.status == "completed" and _may_be_a_pass(run, end) else None


def _may_be_a_pass(call: ToolCall, end: str) -> bool:
    if re.search(_COUNTED, end):  # as in a log that it has read
        return True
    if call.command is None:  # a sub-agent, or a command that the agent does not name
        is_opaque = call.kind in ("execute", "other", "think")
        return is_opaque and (not end or bool(re.search(_PASSED, end)))
    if not end:  # some agents report no output
        return _kind(call.command) == "run"
    return bool(re.search(_PASSED, end)) and _kind(call.command) != "read"


def _kind(command: str) -> str:
    from tiller.permissions.commands import classify

    return classify(command)


CHECKED_LENGTH = 32_000  # characters at the answer's end
SECRET = "The answer held what looks like a key. Tiller withheld it. If it is real, replace it."
GUESS = "The answer may rest on a guess. If it is not what you meant, say more."
BLOCKED = (
    "The output guardrail blocked the answer from publication: it may give away private data. "
    "An export leaves it out, and the changes stay."
)
REVISIONS = {
    "revise": "Check your answer against the request and the files. Finish or correct the work, "
    "then answer again.",
    "verify": "Check your work by running it or its tests. Then answer again, and claim only "
    "what you saw.",
}


class Guardrail:
    def __init__(self, turn: TurnContext) -> None:
        self._tasks = turn.services.tasks
        self._task = turn.task
        self._turn = turn
        self.answer = FinalAnswer()
        self._runs: dict[str, Run] = {}
        self._has_withheld = self._is_revised = False
        turn.journal.watchers.append(self._note)

    async def review(self, *, may_revise: bool) -> str | None:
        """Returns the prompt for the one revision, if there is to be one."""
        turn = self._turn
        turn.journal.flush()
        answer = self.answer.text[-CHECKED_LENGTH:]
        if not answer or turn.is_stopping:
            return None
        tests = last_result(list(self._runs.values()))
        flaws = await self._flaws(answer)
        for warning in flaws.values():
            turn.emit(Notice(warning, "warning"))
        family = OutputGuardrailFamily(
            turn.request, answer, flaws, tests, len(self._edited()), self._is_revised
        )
        receipt = await turn.decide(family)
        is_picked = receipt.source == "selector"
        if blocks_answer(receipt):
            turn.conclude(receipt, Outcome(outcome="blocked"))
            raise TillerError(BLOCKED)
        # A revision costs money, so the fallback asks for one only if the family is active.
        if receipt.applied in REVISIONS and receipt.stage == "active" and may_revise:
            self._is_revised = True
            self.answer.forget()
            turn.conclude(receipt, Outcome(outcome="revised"))
            turn.emit(Notice("The agent gets one turn to revise its answer."))
            return " ".join([*flaws.values(), REVISIONS[receipt.applied]])
        if is_picked and receipt.applied == "clarify":
            turn.emit(Notice(GUESS, "warning"))
        if flaws or (is_picked and receipt.applied != "pass"):
            turn.conclude(
                receipt, Outcome(outcome="secret withheld" if "secret" in flaws else "warned")
            )
        return None

    def _note(self, events: list[Event]) -> None:
        for event in events:
            self.answer.note(event)
            if isinstance(event, Text):
                self._has_withheld |= WITHHELD in event.text
            elif isinstance(event, Run):
                self._runs.pop(event.id, None)  # the latest to change comes last
                self._runs[event.id] = event

    async def _flaws(self, answer: str) -> dict[Flaw, str]:
        flaws: dict[Flaw, str] = {}
        if self._has_withheld:
            flaws["secret"], self._has_withheld = SECRET, False
        runs = list(self._runs.values())
        if fact := evidence_against(answer, self._turn.request, runs, self._runs_elsewhere):
            flaws["unbacked-claim"] = f"The answer says that tests pass, but {fact}."
        if names := await self._missing_files(answer):
            flaws["missing-file"] = f"The answer names what is not there: {first_few(names, 5)}."
        return flaws

    def _runs_elsewhere(self) -> Iterator[list[Run]]:
        """In the task's lanes, and in earlier turns if this one has edited no code since."""
        ids = [child.id for child in self._tasks.children(self._task.id)]
        if all(map(is_prose, self._edited())):
            ids.append(self._task.id)
        for id in ids:
            stored = self._tasks.events_of_type(id, "tool", "check")
            yield [event for _, event in stored if isinstance(event, Run)]

    async def _missing_files(self, answer: str) -> list[str]:
        if not (names := claimed_files(answer)):
            return []
        names = await asyncio.to_thread(missing_files, names, Path(self._task.workspace))
        # A name that a call wrote or printed is not invented, even if the file is gone.
        seen = "\n".join(
            text
            for call in (self._completed() if names else [])
            for text in [call.command or "", call.output, *call.paths, *(d.new for d in call.diffs)]
        )
        return [name for name in names if Path(name).name not in seen]

    def _completed(self) -> list[ToolCall]:
        calls = (run for run in self._runs.values() if isinstance(run, ToolCall))
        return [call for call in calls if call.status == "completed"]

    def _edited(self) -> set[str]:
        edits = [call for call in self._completed() if call.kind in ("edit", "delete", "move")]
        return {path for call in edits for path in [*call.paths, *(d.path for d in call.diffs)]}
