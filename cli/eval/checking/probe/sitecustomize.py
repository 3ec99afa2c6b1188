"""The check's Python loads this at its start, so that unittest reports its results."""

import os
import sys
from importlib.machinery import PathFinder

import orq_results  # type: ignore[import-not-found]


class Finder:
    """Waits for unittest to be imported, so that other programs start as they always do."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "unittest.runner":
            orq_results.watch_unittest()


def load_the_one_that_this_hides() -> None:
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if os.environ.get("TEST_REPORTS"):
    sys.meta_path.insert(0, Finder())
load_the_one_that_this_hides()
