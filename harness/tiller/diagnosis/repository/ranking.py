"""Collects clues from a failure, and ranks files by how likely they are to hold its cause."""

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import PurePosixPath

from tiller.diagnosis.repository.failures import Failure, Frame
from tiller.diagnosis.repository.source import (
    Source,
    Symbol,
    around,
    dotted_names,
    is_test,
    names_in,
    words,
)

FOLLOWED = 12  # how many of the test's names are followed to their definitions

_IMPORT = re.compile(r"\s*(?:from|import) ([\w.]+)(?: import (.*))?")
_LACKING = re.compile(r"(?:import name '\w+' from|module) '([\w.]+)'")

MAX_WORDS = 40
WEIGHTS = {
    "frame": 2.9,
    "name": 1.1,
    "callee": 0.5,
    "titled": 0.5,
    "lacking": 4.0,
    "tied": 0.9,
    "imported": 1.2,
    "uncommitted": 3.0,
    "twin": 1.3,
    "stem": 1.1,
    "title": 1.9,
    "text": 1.7,
    "size": 0.9,
    "changed": 1.3,
    "changed with": 1.2,
    "aside": -3.0,
}

_FOR_TESTS = re.compile(r"(^|/)_?test(ing|_?utils?|_?helpers?|_?support)(/|\.py$)")
_AUXILIARY = re.compile(r"(^|/)(docs?|examples?|bench\w*|scripts|tools)/|^(setup|noxfile)\.py$")


class Clues:
    """What one failure reveals about the source: its test, its frames, and their names."""

    def __init__(self, source: Source, failure: Failure) -> None:
        self.source, self.failure = source, failure
        self.title = re.sub(r"\([\w.]*?\.(?=[A-Z])", "(", failure.test.split("[")[0])
        self.title_words = {*words(self.title)} - {"test"}
        lacking = set(_LACKING.findall(failure.error))  # modules that lack a name
        self.lacking = {p for p in source.paths if lacking and lacking & {*dotted_names(p)}}

    @cached_property
    def test(self) -> Symbol | None:
        """The failing test, or else the part of a test file where the failure arose."""
        frames = [frame for frame in self.failure.frames if is_test(frame.path)]
        named = set(re.findall(r"\w+", self.title))
        for path in filter(None, [*(frame.path for frame in frames), self.failure.module]):
            if own := [s for s in self.source.symbols(path)[1:] if {*s.name.split(".")} <= named]:
                return max(own, key=lambda symbol: len(symbol.name))
        return around(self.source.symbols(frames[0].path), frames[0].line) if frames else None

    @cached_property
    def paths(self) -> list[str]:
        """The code under test. A module made for testing counts only in its own tests."""
        own = _stem(self.test.path).removeprefix("test_") if self.test else ""
        return [p for p in self.source.paths if not _FOR_TESTS.search(p) or _stem(p) == own]

    @cached_property
    def test_text(self) -> str:
        return self.source.text(self.test) if self.test and self.test.name else ""

    @cached_property
    def frames(self) -> list[Frame]:
        """The frames in the code under test, the innermost first."""
        paths = {*self.paths}
        return list(dict.fromkeys(f for f in self.failure.frames[::-1] if f.path in paths))

    @cached_property
    def names(self) -> dict[str, float]:
        """Names in the test and its error that the source defines, weighted, the best first."""
        failing = "\n".join(f.code for f in self.failure.frames if is_test(f.path))
        hot = [*names_in(failing), *re.findall(r"[A-Za-z_]\w{2,}", self.failure.error)]
        weights = dict.fromkeys(names_in(self.test_text), 1) | dict.fromkeys(hot, 2)
        known = {
            name: (weight + 2 * share(name, self.title_words)) / len(definers) / 4
            for name, weight in weights.items()
            if (definers := self.source.definers(name))
        }
        return dict(sorted(known.items(), key=lambda item: -item[1]))

    @cached_property
    def imported(self) -> dict[str, int]:
        """The modules that the test's file imports, with the line. Packages are left out."""
        lines = self.source.lines(self.test.path) if self.test else []
        modules = {
            module: number
            for number, line in enumerate(lines, 1)
            if (found := _IMPORT.match(line))
            for module in [found[1], *(f"{found[1]}.{n}" for n in names_in(found[2] or ""))]
        }
        return {
            path: modules[module]
            for path in self.source.paths
            for module in dotted_names(path)
            if module in modules and not path.endswith("__init__.py")
        }

    @cached_property
    def callees(self) -> dict[str, Symbol]:
        """The names used by the definitions that the test names, each with its first user."""
        found: dict[str, Symbol] = {}
        for name in list(self.names)[:FOLLOWED]:
            for caller in self.source.definitions(name):
                for used in names_in(self.source.text(caller)):
                    if used not in self.names and self.source.definers(used):
                        found.setdefault(used, caller)
        return found


def share(name: str, among: set[str]) -> float:
    """The share of the name's words that are in `among`."""
    own = words(name)
    return sum(word in among for word in own) / len(own) if own else 0


def likelihoods(clues: Clues) -> dict[str, float]:
    """Each file's probability of holding the cause, the likeliest first."""
    signs = signs_of(clues)
    scores = {
        path: math.exp(sum(WEIGHTS[kind] * found.get(path, 0) for kind, found in signs.items()))
        for path in clues.paths
    }
    total = sum(scores.values())
    return {path: scores[path] / total for path in sorted(scores, key=lambda path: -scores[path])}


def signs_of(clues: Clues) -> dict[str, Mapping[str, float]]:
    """For each kind of sign, its strength in each file, from 0 to 1."""
    source, paths, title = clues.source, clues.source.paths, clues.title_words
    test_file = clues.test.path if clues.test else clues.failure.module
    test_words = {*words(PurePosixPath(test_file).stem)}
    titled = {n: len(words(n)) ** 2 for n in source.defined if share(n, title) == 1}
    named = _defining(source, clues.names)
    called = _defining(source, {n: 0.1 + share(n, title) for n in clues.callees})
    return {
        "frame": {f.path: 0.5**depth for depth, f in reversed(list(enumerate(clues.frames)))},
        "name": named,
        "callee": called,
        "titled": _defining(source, titled),
        "lacking": dict.fromkeys(clues.lacking, 1),
        "tied": dict.fromkeys(
            [*(f.path for f in clues.frames), *named, *called, *clues.imported], 1
        ),
        "imported": dict.fromkeys(clues.imported, 1),
        "uncommitted": dict.fromkeys(source.revision.uncommitted, 1),
        "twin": {path: share(_stem(path), test_words) for path in paths},
        "stem": {path: share(_stem(path), title) for path in paths},
        "title": _resemblance(source, title),
        "text": _resemblance(source, words(f"{clues.test_text} {clues.failure.error}")),
        "size": _scaled({path: math.sqrt(len(source.files[path])) for path in paths}),
        "changed": _busiest(source, ""),
        "changed with": _busiest(source, test_file) if test_file else {},
        "aside": {path: 1 for path in paths if _AUXILIARY.search(path)},
    }


def _defining(source: Source, weights: Mapping[str, float]) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for name, weight in weights.items():
        for path in source.definers(name):
            found.setdefault(path, []).append(weight)
    return _scaled({path: math.hypot(*own) for path, own in found.items()})


def _busiest(source: Source, along_with: str) -> dict[str, float]:
    changes = source.revision.changes(along_with)
    return _scaled({path: math.sqrt(changes[path]) for path in source.paths})


def _resemblance(source: Source, query: Iterable[str]) -> dict[str, float]:
    """BM25 of the words in each file."""
    common = (word for word, _ in Counter(query).most_common())
    wanted = [word for word in common if word != "test" and not keyword.iskeyword(word)][:MAX_WORDS]
    lowered = ((path, source.files[path].lower()) for path in source.paths)
    counts = {path: [text.count(word) for word in wanted] for path, text in lowered}
    holders = [sum(map(bool, column)) for column in zip(*counts.values(), strict=True)]
    rarity = [math.log(1 + (len(counts) - n + 0.5) / (n + 0.5)) for n in holders]
    usual = sum(len(source.files[path]) for path in counts) / (len(counts) or 1) or 1
    scores = {}
    for path, row in counts.items():
        damping = 1.2 * (0.5 + 0.5 * len(source.files[path]) / usual)
        scores[path] = sum(rare * n / (n + damping) for rare, n in zip(rarity, row, strict=True))
    return _scaled(scores)


def _scaled(scores: dict[str, float]) -> dict[str, float]:
    best = max(scores.values(), default=0) or 1
    return {path: score / best for path, score in scores.items()}


def _stem(path: str) -> str:
    return PurePosixPath(path.removesuffix("/__init__.py")).stem
