"""Checks what a final answer claims: that files were written, and that tests pass."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from tiller.decide.families.output_guardrail import Tests
from tiller.decide.state import without_fences
from tiller.model.events import CheckRun, ToolCall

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
    """Agents shorten paths, so a file of that name in any folder counts. It walks the disk."""
    from tiller.permissions.paths import inside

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
    """An edit of such a file leaves an earlier run standing."""
    return path.lower().endswith((".md", ".mdx", ".rst", ".txt"))


def last_result(runs: Sequence[Run]) -> Tests:
    """How the tests last ended. Whatever may have been them gets the benefit of the doubt."""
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
