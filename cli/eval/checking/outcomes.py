"""The result of each single test, from what a check prints and from the reports that it writes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import msgspec

from cli.eval.checking.overlay import GUARDED
from cli.eval.tasks import files

MAX_REPORT_BYTES = 200_000_000
MAX_PRINTED_TESTS = 1_000_000
Outcome = Literal["passed", "failed", "skipped", "unloaded"]  # `unloaded`: a whole file or class

_TAP = re.compile(r"\s*(not )?ok \d+( -)? ?(.*?)(?:(?<!\\)# *((?i:skip|todo))\b.*|# time=.*)?")
_GO = re.compile(r"\s*--- (PASS|FAIL|SKIP): (\S+) \(.*")
_CARGO = re.compile(r"test (.+) \.\.\. (ok|FAILED|ignored)\b.*")
_CARGO_PART = re.compile(r"\s+(Running unittests|Doc-tests|Running) .*")
_CASE = re.compile(r" ?\[.*| \(line \d+\).*", re.DOTALL)
_WORDS: dict[str, Outcome] = {
    **dict.fromkeys(("PASS", "ok"), "passed"),
    **dict.fromkeys(("FAIL", "FAILED"), "failed"),
    **dict.fromkeys(("SKIP", "ignored"), "skipped"),
}


class Test(NamedTuple):
    name: str
    outcome: Outcome
    inline: bool = False  # it is written in the code that it tests, as a doctest is

    @property
    def family(self) -> str:
        """Its name without parameters, which may hold a date or an address."""
        return _CASE.sub("", self.name) or self.name


def tally(tests: Iterable[Test], *outcomes: Outcome) -> Counter[str]:
    """By family, how many had one of these outcomes."""
    return Counter(test.family for test in tests if test.outcome in outcomes)


class Printed:
    """Reads TAP, `go test -v` and `cargo test`, a line at a time."""

    def __init__(self) -> None:
        self.tests: list[Test] = []
        self._heading = ""
        self._inline = False

    def feed(self, line: str) -> None:
        if len(self.tests) >= MAX_PRINTED_TESTS:
            return
        if line.startswith("# "):
            self._heading = line[2:]
        elif found := _TAP.fullmatch(line):
            failed, dash, name, directive = found.groups()
            if self._heading and not dash:  # tape has a line for each assertion, under its test
                name = f"{self._heading} [{name.strip()}]"
            outcome: Outcome = "failed" if failed else "passed"
            self.tests.append(Test(name.strip(), "skipped" if directive else outcome))
        elif found := _GO.fullmatch(line):
            self.tests.append(Test(found[2], _WORDS[found[1]]))
        elif found := _CARGO.fullmatch(line):
            self.tests.append(Test(found[1], _WORDS[found[2]], self._inline))
        elif found := _CARGO_PART.fullmatch(line):
            self._inline = found[1] != "Running"


def reported(folder: Path) -> list[Test]:
    """JUnit XML, and the lines of `probe/`. A report that is cut short gives no more tests."""
    tests: list[Test] = []
    for path in (folder / name for name in files(folder)):
        if path.is_symlink() or path.stat().st_size > MAX_REPORT_BYTES:
            continue
        with suppress(ElementTree.ParseError, ValueError, LookupError, PermissionError):
            if path.suffix == ".xml":
                tests += _junit(path)
            elif path.suffix == ".jsonl":
                tests += msgspec.json.Decoder(Test).decode_lines(path.read_bytes())
    return tests


def _junit(path: Path) -> Iterator[Test]:
    for case in ElementTree.parse(path).iter("testcase"):
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        outcome: Outcome = "passed"
        if case.find("error[@message='collection failure']") is not None:
            outcome = "unloaded"
        elif case.find("failure") is not None or case.find("error") is not None:
            outcome = "failed"
        elif case.find("skipped") is not None:
            outcome = "skipped"
        file = case.get("file", "")
        if name:
            yield Test(name, outcome, file.endswith(".py") and not GUARDED.match_file(file))
