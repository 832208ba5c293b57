"""The failures in a saved run of pytest or unittest, with their frames in the project's files."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath

from msgspec import Struct

from tiller.base.formatting import first_few
from tiller.model.authored import Stop

MAX_LINE = 500  # characters; a longer line is cut

_CAUSE = "The above exception was the direct cause of the following exception:"
_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_HEADING = re.compile(r"_+ (?!_ )(?:ERROR at \w+ of )?(.+) _+|(?:FAIL|ERROR): (\w+ \(.+\).*)")
_END = re.compile(r"=+ .+ =+|-+ Captured .+ -+|Ran \d+ tests? in .+")
_SUMMARY = re.compile(r"(?:FAILED|ERROR) (\S+\.py)(?:::(.+?))?(?: - (.+))?")
_PYTEST_FRAME = re.compile(r"(\S.*?\.py):(\d+):(?: in (\S+)| (.*))?")
_PYTHON_FRAME = re.compile(r'[E|\s]*File "(.+\.py)", line (\d+)(?:, in (\S+))?')
_RAISED = re.compile(r"[\w.]*(?:Error|Exception|Failed|Warning)\b.*|[\w.]+: .*|assert .*")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/")
_STANDARD = re.compile(r"/python\d[\d.]*t?/(?!site-|dist-)|/Python\d+/Lib/(?!site-)")


class Frame(Struct, frozen=True):
    path: str
    line: int
    code: str  # as the log shows it; empty where it does not


class Failure(Struct):
    test: str
    error: str
    frames: list[Frame]  # the outermost first
    module: str = ""  # the test's file, where only the summary names it

    def may_be(self, exception: str) -> bool:
        """Whether the log agrees with this class of exception. A summary may cut its name."""
        logged = re.match(r"(?:\w+\.(?=\w))*(\w*)", re.sub(r"^assert\b", "Assertion", self.error))
        return exception in self.error or bool(logged and exception.startswith(logged[1]))


def failures_in(log: str, paths: Collection[str], test: str = "") -> list[Failure]:
    """The failures in this repository whose test's name contains `test`. Never empty."""
    if not (found := _all_in(log, paths)):
        cure = "Save what pytest or unittest prints, with its errors: `pytest > log.txt 2>&1`."
        raise Stop("failed", "no_failure", f"The log holds no failed test. {cure}")
    if not (own := [failure for failure in found if failure.frames or failure.module]):
        detail = "No file in the log's tracebacks is in this revision. Check `repository`."
        raise Stop("unresolved", "other_repository", detail)
    wanted = test.strip().rpartition(".py::")[2].replace("::", ".").casefold()
    exact = [f for f in own if f".{f.test.split(' (')[0].casefold()}".endswith(f".{wanted}")]
    if not (named := exact or [f for f in own if wanted in f.test.casefold()]):
        names = first_few([failure.test for failure in own], 5)
        raise Stop("failed", "no_such_test", f"No failed test is named {test}. These are: {names}.")
    return named


def _all_in(log: str, paths: Collection[str]) -> list[Failure]:
    lines = [line[:MAX_LINE].rstrip() for line in _NOISE.sub("", log).splitlines()]
    locate = cache(_Paths(paths).locate)

    def read(test: str, body: list[str]) -> Failure:
        # An error that only wraps another is printed after it, but its frames are the outer ones.
        chain = reversed("\n".join(body).split(_CAUSE))
        logged = (frame for part in chain for frame in _frames(part.split("\n")))
        frames = [Frame(p, f.line, f.code) for f in logged if (p := locate(f.path))]
        return Failure(test, _error(body), frames)

    if found := [read(test, body) for test, body in _sections(lines) if any(_frames(body))]:
        return found
    if summary := [match for line in lines if (match := _SUMMARY.fullmatch(line))]:
        return [
            Failure((m[2] or m[1]).replace("::", "."), m[3] or "", [], locate(m[1]) or "")
            for m in summary
        ]
    bare = read("the traceback", lines)
    return [bare] if bare.error and any(_frames(lines)) else []


def _sections(lines: list[str]) -> list[tuple[str, list[str]]]:
    sections: list[tuple[str, list[str]]] = []
    body: list[str] = []
    for line in lines:
        if heading := _HEADING.fullmatch(line):
            sections.append((heading[1] or heading[2], body := []))
        elif _END.fullmatch(line):
            body = []
        else:
            body.append(line)
    return sections


def _frames(body: list[str]) -> Iterator[Frame]:
    marked = ""
    for line, after in zip(body, [*body[1:], ""], strict=False):
        below = after.removeprefix("E").strip(" |") if after[:3] in ("   ", "E  ") else ""
        if line.startswith(">"):
            marked = line[1:].strip()
        elif match := _PYTHON_FRAME.fullmatch(line):
            yield Frame(match[1], int(match[2][:9]), below)
        elif line[:2] != "E " and (match := _PYTEST_FRAME.fullmatch(line)):
            yield Frame(match[1], int(match[2][:9]), below if match[3] else marked)
            marked = ""


def _error(body: list[str]) -> str:
    """What was raised last, with the first lines of its explanation."""
    blocks: list[list[str]] = []
    for before, line in zip(["", *body], body, strict=False):
        if re.match(r"E( |$)", line):
            if not re.match(r"E( |$)", before):
                blocks.append([])
            blocks[-1].append(line[1:].strip())
    if blocks:
        return "\n".join(filter(None, blocks[-1][:8]))
    raised = (line for before, line in pairwise(body) if before[:1] == " ")
    return next((line for line in reversed([*raised]) if _RAISED.fullmatch(line)), "")


class _Paths:
    """Maps a path in a log, which may come from another machine, to the repository's."""

    def __init__(self, paths: Collection[str]) -> None:
        self._by_name: dict[str, list[str]] = {}
        for path in paths:
            self._by_name.setdefault(PurePosixPath(path).name, []).append(path)

    def locate(self, given: str) -> str | None:
        given = given.replace("\\", "/")
        named = self._by_name.get(PurePosixPath(given).name, [])
        if _INSTALLED.search(given):
            given = _INSTALLED.split(given)[-1]
        elif _STANDARD.search(given):
            return None
        elif within := [path for path in named if f"/{given}".endswith(f"/{path}")]:
            return max(within, key=len)
        below = [path for path in named if f"/{path}".endswith(f"/{given}")]
        return min(below, key=len, default=None)
