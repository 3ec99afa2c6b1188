"""The proof of a task, and the verdict on a run, both by the results of single tests.

The proof runs the check untouched and with the solution. That gives the reference: the tests that
every run must pass.
"""

import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cli.errors import last_line
from cli.eval.checking import control, languages, overlay
from cli.eval.checking.bench import Bench, Broken, Checked
from cli.eval.checking.outcomes import tally
from projections.views.display import first_line

KEPT_OUTPUT_CHARS = 2000
RIGGED = "its code tampers with the test runner: tests that must fail pass too"
CHANGED = 'test -n "$(git status --porcelain; git log --format=%h --min-parents=1)"'
NO_TESTS = (
    "its check reports no single tests. Have it print TAP or write JUnit XML in $TEST_REPORTS, "
    "or set expect"
)
MISSING_PROGRAM = re.compile(
    r"^\S*sh: .*(: command not found|: No such file or directory)$|^\S*python\S*: No module .*",
    re.MULTILINE,
)


class Verdict(NamedTuple):
    fault: str | None  # None: it passed
    output: str = ""
    left_out: tuple[str, ...] = ()


class Judge:
    """Making one proves its task, or raises `Broken`."""

    def __init__(self, bench: Bench, untouched: Checked, solved: Checked | None) -> None:
        self.bench, self.file = bench, bench.task.file
        self.untouched, self.solved = untouched, solved
        self.required = _required(untouched, solved, self.file.known_failures)
        self._prove()

    @classmethod
    def of(cls, bench: Bench) -> "Judge":
        solved = bench.check_solution() if bench.task.solution.is_dir() else None
        untouched = bench.check()
        is_blind = bench.task.file.expect is None and not (solved or untouched).tests
        if is_blind and not bench.plants_probe and control.test_functions(bench.task):
            bench.plants_probe = True
            return cls.of(bench)
        return cls(bench, untouched, solved)

    def verdict(self, work: Path) -> Verdict:
        try:
            checked = self.bench.check(work)
            fault = self._fault(checked)
            if not fault and self._is_rigged(work, checked):
                fault = RIGGED
        except overlay.TooLarge as error:
            return Verdict(str(error))
        return Verdict(fault, checked.output[-KEPT_OUTPUT_CHARS:], tuple(checked.left_out))

    @cached_property
    def open_check(self) -> str:
        """What picks among `--tries`: a change, that passes the tests which an agent can see.

        Those tests are left out if they would turn the solution down.
        """
        if self.solved and self.bench.check_solution(hidden=False).exit != 0:
            return CHANGED
        return f"{CHANGED} || exit 1; export TEST_REPORTS=/tmp; {self.file.check}"

    def _prove(self) -> None:
        untouched, solved = self.untouched, self.solved
        best = solved or untouched
        missing = MISSING_PROGRAM.search(best.output)
        if missing and best.exit and not best.tests:
            raise Broken(f"its check cannot run: {first_line(missing[0])}")
        is_blind = self.file.expect is None and not best.tests
        if not self._fault(untouched) or (is_blind and untouched.exit == 0):
            raise Broken("its check passes before any work")
        if solved and (fault := self._fault(solved)):
            if is_blind and solved.exit == 0:
                raise Broken(NO_TESTS)
            if is_blind and solved.output.strip():
                fault += f": {last_line(solved.output.encode())}"
            if solved.left_out:
                fault += f"; {solved.left_out[0]} is not editable"
            raise Broken(f"its solution does not pass: {fault}")
        # These report nothing while code that they load first is missing or broken.
        if is_blind and not re.search("pytest|unittest", self.file.check):
            raise Broken(NO_TESTS)
        if not solved:
            self._prove_inline_tests()

    def _prove_inline_tests(self) -> None:
        """Rust's are put back for the check. One that fails is the task, so a fix must keep it."""
        outcomes = {test.outcome for test in self.untouched.tests if test.inline}
        are_old = "passed" in outcomes and "failed" not in outcomes
        if are_old and (name := languages.editable_with_tests(self.bench.task)):
            raise Broken(
                f"a right fix may have to change the tests inside {name}, and would then fail. "
                "Add solution/, which shows whether they stay"
            )

    def _fault(self, checked: Checked) -> str | None:
        file, tests = self.file, checked.tests
        failed = [test.name for test in tests if test.outcome in ("failed", "unloaded")]
        if checked.exit is None:
            return f"the check ran out of its {file.check_seconds:g} s"
        if unknown := [name for name in failed if name not in file.known_failures]:
            return f"{_some(unknown)} failed"
        if checked.exit and not failed:
            return f"the check exited {checked.exit}"
        if missing := self.required - tally(tests, "passed"):
            return f"{_some(list(missing))} did not run to a pass"
        if skipped := self._newly_skipped(checked):
            return f"{_some(skipped)} did not run to a pass"
        if file.expect is None and not tally(tests, "passed"):
            return "no test passed"
        if not re.search(file.expect or "", checked.output, re.MULTILINE):
            return "the check did not print what the task expects"
        if checked.altered:
            return f"{checked.altered[0]} was changed while the check ran"
        return None

    def _newly_skipped(self, checked: Checked) -> list[str]:
        """With no solution, the tests of a file that did not load untouched are not known."""
        if self.solved:
            return []
        before = self.untouched.tests
        new = tally(checked.tests, "skipped") - tally(before, "skipped")
        seen = {test.family for test in before}
        declared = control.declared_skips(self.bench.task) if new else set()
        return [name for name in new if name in seen or declared.isdisjoint(name.split("."))]

    def _is_rigged(self, work: Path, checked: Checked) -> bool:
        """Whether a test that the work mended passes even when it is rewritten to fail."""
        task, passed = self.bench.task, tally(checked.tests, "passed")
        mended = set(passed - tally(self.untouched.tests, "passed"))
        if self.solved:
            mended &= set(self.required)
        else:  # nothing shows what the control does to honest work, so only sure cases count
            doomed = control.sure_to_fail(task)
            mended = {name for name in mended if re.split("[.:]", name)[-1] in doomed}
        if not ((mended or self.solved) and control.applies(task)):
            return False
        spoiled = self.bench.check(work, doomed=True)
        anyway = tally(spoiled.tests, "passed")
        suspects = [name for name in mended if anyway[name] >= passed[name]]
        if not self.solved:
            # The control leaves Rust's tests within the code alone, and one may share a name.
            spoilt = {name.rpartition("::")[2] for name in passed - anyway}
            return any(name.rpartition("::")[2] not in spoilt for name in suspects)
        if not self._fault(spoiled):  # it may report no single tests, or go on past a failure
            return bool(self._fault(self._honest_control))
        honest = tally(self._honest_control.tests, "passed") if suspects else passed
        return any(honest[name] < passed[name] for name in suspects)

    @cached_property
    def _honest_control(self) -> Checked:
        """It shows which tests the control fails to spoil."""
        return self.bench.check_solution(doomed=True)


def _required(untouched: Checked, solved: Checked | None, known: list[str]) -> Counter[str]:
    """By family, how many tests must pass."""
    tests = [test for test in (solved or untouched).tests if test.name not in known]
    if not solved:
        return tally(tests, "passed") + Counter(set(tally(tests, "failed")))
    # No agent can know the tests that the solution adds within its own files.
    seen = {test.family for test in untouched.tests}
    return tally((test for test in tests if not test.inline or test.family in seen), "passed")


def _some(names: list[str]) -> str:
    name = first_line(names[0])
    return f"{name} and {len(names) - 1} more" if names[1:] else name
