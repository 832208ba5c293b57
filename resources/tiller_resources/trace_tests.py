"""Runs a file of tests in a project's own Python, and prints the lines that each test ran.

It needs only the standard library of Python 3.8. The job comes as JSON on standard input. Each
of its `variants` maps paths to other text for them, and gets a process and a line of output.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import signal
import sys
import time
import unittest
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

JOB = json.load(sys.stdin)
SECONDS: int = JOB["seconds"]
TOP = os.getcwd()
SOURCES = {os.path.join(TOP, path): path for path in JOB["sources"]}
TEST_FILE = os.path.join(TOP, JOB["file"])
# They call the project's `__repr__` and `__eq__` only to describe a failure.
REPORTERS = ("_pytest/_io/saferepr.py", "_pytest/assertion/util.py")


class Tracer:
    def __init__(self) -> None:
        self.tests: list[dict[str, Any]] = []
        self.test: dict[str, Any] = {}
        self.is_reporting = False
        self.began = time.monotonic()

    def is_late(self) -> bool:
        return time.monotonic() - self.began > SECONDS / 3

    def start(self, name: str) -> None:
        self.test = {"name": name, "outcome": "passed", "is_sought": is_sought(name)}
        self.lines: set[tuple[str, int]] = set()
        self.latest: set[tuple[str, int]] = set()
        self.direct: set[tuple[str, int]] = set()
        self.statement: set[tuple[str, int]] = set()
        if JOB["traces"]:
            sys.settrace(self.on_call)

    def stop(self) -> None:
        sys.settrace(None)
        for kind in ("lines", "latest", "direct"):
            places = self.test[kind] = {}
            for file, line in getattr(self, kind):
                if line:
                    places.setdefault(SOURCES[file], []).append(line)
        self.tests.append(self.test)

    def on_call(self, frame: FrameType, event: str, value: object) -> Any:
        file = frame.f_code.co_filename
        if self.is_reporting:
            return None
        if file.endswith(REPORTERS):
            self.is_reporting = True
            return self.on_report
        if file in SOURCES:
            caller = frame.f_back
            is_direct = caller and caller.f_code.co_filename not in SOURCES
            return self.on_entry if is_direct else self.on_line
        is_test = file == TEST_FILE and frame.f_code.co_name == JOB["test"].split(".")[-1]
        return self.on_test_line if is_test else None

    def on_report(self, frame: FrameType, event: str, value: object) -> Any:
        self.is_reporting = event != "return"
        return self.on_report

    def on_entry(self, frame: FrameType, event: str, value: object) -> Any:
        self.direct.add((frame.f_code.co_filename, frame.f_lineno))
        return self.on_line(frame, event, value)

    def on_line(self, frame: FrameType, event: str, value: object) -> Any:
        if event == "line":
            place = frame.f_code.co_filename, frame.f_lineno
            self.lines.add(place)
            self.statement.add(place)
        return self.on_line

    def on_test_line(self, frame: FrameType, event: str, value: object) -> Any:
        """Keeps the lines behind the last of the test's own lines that ran any."""
        self.latest, self.statement = self.statement or self.latest, set()
        return self.on_test_line


def is_sought(name: str) -> bool:
    return f".{name.split('[')[0]}".endswith(f".{JOB['test']}")


def in_order(tests: list[Any], name_of: Callable[[Any], str]) -> list[Any]:
    sought = [test for test in tests if is_sought(name_of(test))]
    return sought + [test for test in tests if JOB["traces"] and not is_sought(name_of(test))]


def with_pytest(tracer: Tracer) -> None:
    import pytest

    def name_of(item: pytest.Item) -> str:
        return item.nodeid.partition("::")[2].replace("::", ".")

    class Plugin:
        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
            items[:] = in_order(items, name_of)

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
            tracer.start(name_of(item))
            yield
            tracer.stop()
            item.session.shouldstop = tracer.is_late()

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
            yield
            if call.excinfo:
                tracer.test.setdefault("raised", call.excinfo.typename)

        def pytest_runtest_logreport(self, report: Any) -> None:
            if not report.passed:
                tracer.test["outcome"] = report.outcome

    # The project's own options may start other processes, or another tracer.
    options = ["-q", "--tb=no", "-p", "no:cacheprovider", "-o", "addopts="]
    pytest.main([*options, JOB["file"]], [Plugin()])


def with_unittest(tracer: Tracer) -> None:
    def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
        for each in suite:
            yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]

    class Result(unittest.TestResult):
        def startTest(self, test: unittest.TestCase) -> None:
            tracer.start(test.id())
            self.errors, self.skipped = [], []

        def addError(self, test: unittest.TestCase, err: Any) -> None:
            self.errors.append(err)
            tracer.test.setdefault("raised", err[0].__name__)

        addFailure = addError

        def addSubTest(self, test: unittest.TestCase, subtest: object, error: Any) -> None:
            if error:
                self.addError(test, error)

        def stopTest(self, test: unittest.TestCase) -> None:
            tracer.stop()
            if self.errors or self.skipped:
                tracer.test["outcome"] = "skipped" if self.skipped else "failed"
            self.shouldStop = tracer.is_late()

    sys.path.append(os.path.dirname(TEST_FILE))
    module = importlib.import_module(JOB["file"][: -len(".py")].replace("/", "."))
    found = list(cases(unittest.defaultTestLoader.loadTestsFromModule(module)))
    if not any(is_sought(case.id()) for case in found):
        print("It has no pytest, and unittest finds no such test. Name another in `python`.")
    unittest.TestSuite(in_order(found, unittest.TestCase.id)).run(Result())


def replace(texts: dict[str, str]) -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        text = texts.get(SOURCES.get(self.path, ""))
        return usual(self, name) if text is None else self.source_to_code(text, self.path)

    loader.get_code = get_code


def run(variant: dict[str, str]) -> None:
    signal.alarm(SECONDS)
    replace(variant)
    tracer = Tracer()
    try:
        (with_pytest if has_pytest else with_unittest)(tracer)
    except Exception as error:
        print(repr(error), flush=True)
    results.write(json.dumps(tracer.tests))
    results.flush()
    sys.stdout.flush()


results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # what the tests print must not mix with the results
if has_pytest := bool(importlib.util.find_spec("pytest")):
    importlib.import_module("pytest")  # once, and not in each forked process
sys.path[:1] = [os.path.join(TOP, folder) for folder in JOB["roots"]]
for each in JOB["variants"]:
    if os.fork() == 0:
        try:
            run(each)
        finally:
            os._exit(0)
    os.wait()
    print(file=results, flush=True)
