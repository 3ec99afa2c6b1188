"""Writes each test's result as a line of JSON, where the runner makes no report of its own.

The check's Python loads this. That may be any Python 3, and it has no orq. PYTEST_DONT_REWRITE
"""

import os
import sys

TYPE_CHECKING = False  # every Python of the check would wait for `typing`
if TYPE_CHECKING:
    from typing import Any

OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSubTest": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "reports")
OPEN = open  # a test may replace the built-in one


def write(name: str, outcome: str, inline: bool = False) -> None:
    import json

    with OPEN(os.path.join(FOLDER, "unittest.jsonl"), "a") as file:
        file.write(json.dumps([name, outcome, inline]) + "\n")


def record(test: "Any", outcome: str) -> None:
    test = getattr(test, "test_case", test)  # of a subtest
    module, name = type(test).__module__, test.id()
    if module == "unittest.loader":  # it stands for a module that was not imported
        name = name.split(".", 3)[-1]
    if module in ("unittest.loader", "unittest.suite") and outcome == "failed":
        outcome = "unloaded"
    write(name, outcome, module == "doctest")


def recording(method: "Any", outcome: str) -> object:
    def add(self: object, test: object, *details: object) -> object:
        is_passed_subtest = method.__name__ == "addSubTest" and details[-1] is None
        if not is_passed_subtest:
            record(test, outcome)
        return method(self, test, *details)

    return add


def watch_unittest() -> None:
    result = sys.modules["unittest.result"].TestResult
    if result.addSuccess.__module__ != __name__:
        for method, outcome in OUTCOMES.items():
            setattr(result, method, recording(getattr(result, method), outcome))


def pytest_runtest_logreport(report: "Any") -> None:
    has_own_report = "pytest.xml" in os.environ.get("PYTEST_ADDOPTS", "")
    if not has_own_report and (report.when == "call" or not report.passed):
        path, _, name = report.nodeid.partition("::")
        module = os.path.splitext(path)[0].replace("/", ".")
        write(module + "." + name.replace("::", "."), report.outcome)
