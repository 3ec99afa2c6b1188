"""Has unittest write each test's result as a line of JSON, since it has no report of its own.

The check's Python loads this at its start. That may be any Python 3, and it has no orq.
"""

import os
import sys
from importlib.machinery import PathFinder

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
FOLDER = os.environ.get("TEST_REPORTS", "")
OPEN = open  # a test may replace the built-in one


def record(test: "Any", outcome: str) -> None:
    import json

    test = getattr(test, "test_case", test)  # of a subtest
    module, name = type(test).__module__, test.id()
    if module == "unittest.loader":  # it stands for a module that was not imported
        name = name.split(".", 3)[-1]
    if module in ("unittest.loader", "unittest.suite") and outcome == "failed":
        outcome = "unloaded"
    with OPEN(os.path.join(FOLDER, "unittest.jsonl"), "a") as file:
        file.write(json.dumps([name, outcome, module == "doctest"]) + "\n")


def recording(method: "Any", outcome: str) -> object:
    def add(self: object, test: object, *details: object) -> object:
        is_passed_subtest = method.__name__ == "addSubTest" and details[-1] is None
        if not is_passed_subtest:
            record(test, outcome)
        return method(self, test, *details)

    return add


class Finder:
    """Waits for unittest to be imported, so that other programs start as they always do."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "unittest.runner":
            result = sys.modules["unittest.result"].TestResult
            for method, outcome in OUTCOMES.items():
                setattr(result, method, recording(getattr(result, method), outcome))


def load_the_one_that_this_hides() -> None:
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if FOLDER:
    sys.meta_path.insert(0, Finder())
load_the_one_that_this_hides()
