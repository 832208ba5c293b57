"""Reads a failed check's output: whether a prompt is about it, and whether a run got further."""

import re
from typing import NamedTuple

READ_CHARACTERS = 4_000  # of a prompt

_COLOR = re.compile(r"\x1b\[[\d;]*m")
_FAILED = re.compile(r"(\d{1,7}) (?:failed|failing|failures?|errors?)\b|(?:failures|errors)=(\d+)")
_PASSED = re.compile(r"(\d{1,7}) (?:passed|passing)\b")
_RAN = re.compile(r"^Ran (\d+) tests?|^(\d+) (?:examples|runs|tests),", re.MULTILINE)
_FAILING_NAME = re.compile(
    r"^ *(?:FAILED|FAIL:|ERROR:?|--- FAIL:) ([^\s(]\S*)|^test (\S+) \.\.\. FAILED|^ *● (.+)",
    re.MULTILINE,
)
# ASCII, since Chinese and Japanese put no space around a name.
_TEST_NAME = re.compile(r"\btest_\w+|\bTest[A-Z_]\w+|\b\w+(?:[._](?:test|spec)|Tests?)\b", re.ASCII)
_SUBJECT, _STATE = r"(?:tests?|specs?|suite|checks?|build|ci)", r"(?:fail\w*|broken?|red)"
_ASKS_FOR_A_PASS = re.compile(
    rf"\b(?:{_STATE}(?: \w+)? {_SUBJECT}|{_SUBJECT}(?: \w+){{0,2}} {_STATE}"
    rf"|fix(?: \w+){{0,2}} {_SUBJECT}"
    rf"|(?:make|get)(?: \w+){{0,2}} {_SUBJECT}(?: \w+)? (?:pass|green))",
    re.IGNORECASE,
)


def is_about(prompt: str, command: str, output: str | None = None) -> bool:
    """Whether the prompt plainly asks to fix this failure. With no output yet, whether it may."""
    prompt = prompt[:READ_CHARACTERS]
    if f"`{command}`" in prompt or _ASKS_FOR_A_PASS.search(prompt):
        return True
    names = _TEST_NAME.findall(prompt)
    if output is None:
        return bool(names)
    failures = "\n".join(re.findall(r"(?im)^.*(?:fail|error|●).*", output))
    return any(name in failures for name in names)


def stated_count(output: str, *, of_passed: bool) -> int | None:
    """How many tests passed, or failed. None unless the output gives exactly one such number."""
    output = _COLOR.sub("", output)
    output = "".join(re.findall(r"(?m)^ *Tests:? +\d.*", output)) or output  # not its suites
    found = (_PASSED if of_passed else _FAILED).findall(output)
    found = found or (_RAN.findall(output) if of_passed and "skip" not in output else [])
    return int("".join(found[0])) if len(found) == 1 else None


class _Tally(NamedTuple):
    passed: int
    failed: int
    failing: set[str]  # the names, where the runner gives them


def is_progress(before: str, after: str) -> bool:
    """Whether more tests pass and none fails anew. Output with no counts shows no progress."""
    was, now = _tally(before), _tally(after)
    return now.passed > was.passed and 0 < now.failed < was.failed and now.failing <= was.failing


def _tally(output: str) -> _Tally:
    output = _COLOR.sub("", output)
    failed = _total(_FAILED, output)
    passed = _total(_PASSED, output) or _total(_RAN, output) - failed
    return _Tally(passed, failed, set(map("".join, _FAILING_NAME.findall(output))))


def _total(pattern: re.Pattern[str], output: str) -> int:
    return sum(int("".join(found)) for found in pattern.findall(output))
