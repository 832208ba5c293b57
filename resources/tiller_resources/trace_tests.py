"""Runs a file of tests in a project's own Python, and prints the lines that each test ran.

It needs only the standard library of Python 3.8. The job comes as JSON on standard input. Each
of its `variants` maps paths to other text for them, and gets a process and a line of output.
"""

import importlib.machinery
import importlib.util
import json
import os
import signal
import sys
import time
import unittest

JOB = json.load(sys.stdin)
TOP = os.getcwd()
SOURCES = {os.path.join(TOP, path): path for path in JOB["sources"]}
TEST_FILE = os.path.join(TOP, JOB["file"])
# They call the project's `__repr__` and `__eq__` only to describe a failure.
REPORTERS = ("_pytest/_io/saferepr.py", "_pytest/assertion/util.py")


class Tracer:
    def __init__(self):
        self.tests, self.test = [], {}
        self.is_reporting = False
        self.began = time.monotonic()

    def is_late(self):
        return time.monotonic() - self.began > JOB["seconds"] / 3

    def start(self, name):
        self.test = {"name": name, "outcome": "passed", "is_sought": is_sought(name)}
        self.lines, self.latest, self.direct, self.statement = set(), set(), set(), set()
        if JOB["traces"]:
            sys.settrace(self.on_call)

    def stop(self):
        sys.settrace(None)
        for kind in ("lines", "latest", "direct"):
            places = self.test[kind] = {}
            for file, line in getattr(self, kind):
                if line:
                    places.setdefault(SOURCES[file], []).append(line)
        self.tests.append(self.test)

    def on_call(self, frame, event, value):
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

    def on_report(self, frame, event, value):
        self.is_reporting = event != "return"
        return self.on_report

    def on_entry(self, frame, event, value):
        self.direct.add((frame.f_code.co_filename, frame.f_lineno))
        return self.on_line(frame, event, value)

    def on_line(self, frame, event, value):
        if event == "line":
            place = frame.f_code.co_filename, frame.f_lineno
            self.lines.add(place)
            self.statement.add(place)
        return self.on_line

    def on_test_line(self, frame, event, value):
        """Keeps the lines behind the last of the test's own lines that ran any."""
        self.latest, self.statement = self.statement or self.latest, set()
        return self.on_test_line


def is_sought(name):
    return f".{name.split('[')[0]}".endswith(f".{JOB['test']}")


def in_order(tests, name_of):
    sought = [test for test in tests if is_sought(name_of(test))]
    return sought + [test for test in tests if JOB["traces"] and not is_sought(name_of(test))]


def with_pytest(tracer):
    def name_of(item):
        return item.nodeid.partition("::")[2].replace("::", ".")

    class Plugin:
        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items):
            items[:] = in_order(items, name_of)

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_protocol(self, item):
            tracer.start(name_of(item))
            yield
            tracer.stop()
            item.session.shouldstop = tracer.is_late()

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(self, call):
            yield
            if call.excinfo:
                tracer.test.setdefault("raised", call.excinfo.typename)

        def pytest_runtest_logreport(self, report):
            if not report.passed:
                tracer.test["outcome"] = report.outcome

    # The project's own options may start other processes, or another tracer.
    options = ["-q", "--tb=no", "-p", "no:cacheprovider", "-o", "addopts="]
    pytest.main([*options, JOB["file"]], [Plugin()])


def with_unittest(tracer):
    def cases(suite):
        for each in suite:
            yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]

    class Result(unittest.TestResult):
        def startTest(self, test):
            tracer.start(test.id())
            self.errors, self.skipped = [], []

        def addError(self, test, error):
            self.errors.append(error)
            tracer.test.setdefault("raised", error[0].__name__)

        addFailure = addError

        def addSubTest(self, test, subtest, error):
            if error:
                self.addError(test, error)

        def stopTest(self, test):
            tracer.stop()
            if self.errors or self.skipped:
                tracer.test["outcome"] = "skipped" if self.skipped else "failed"
            self.shouldStop = tracer.is_late()

    sys.path.append(os.path.dirname(TEST_FILE))
    module = importlib.import_module(JOB["file"][: -len(".py")].replace("/", "."))
    found = list(cases(unittest.defaultTestLoader.loadTestsFromModule(module)))
    unittest.TestSuite(in_order(found, unittest.TestCase.id)).run(Result())


def replace(texts):
    loader = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self, name):
        text = texts.get(SOURCES.get(self.path))
        return usual(self, name) if text is None else self.source_to_code(text, self.path)

    loader.get_code = get_code


def run(variant):
    signal.alarm(JOB["seconds"])
    replace(variant)
    tracer = Tracer()
    try:
        (with_pytest if pytest else with_unittest)(tracer)
    except Exception as error:
        print(repr(error), flush=True)
    results.write(json.dumps(tracer.tests))
    results.flush()
    sys.stdout.flush()


results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # what the tests print must not mix with the results
pytest = importlib.import_module("pytest") if importlib.util.find_spec("pytest") else None
sys.path[:1] = [os.path.join(TOP, folder) for folder in JOB["roots"]]
for each in JOB["variants"]:
    if os.fork() == 0:
        try:
            run(each)
        finally:
            os._exit(0)
    os.wait()
    print(file=results, flush=True)
