"""Where a task's check runs: a folder that no agent has seen, laid anew for each check.

It is always at the same path, since what a setup installs, such as a virtual environment, names it.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from typing import NamedTuple

from cli.errors import Failure, last_line
from cli.eval.checking import control, languages, overlay
from cli.eval.checking.outcomes import Printed, Test, reported
from cli.eval.sandbox import Sandbox
from cli.eval.tasks import Task, copy, fingerprint
from events.home.files import remove_tree
from tools.git.run import Git, GitError

SETUP_SECONDS = 1800
PROBE = Path(__file__).with_name("probe")
PYTEST_OPTIONS = "--continue-on-collection-errors -o junit_family=xunit1"
_SETS_PYTHONPATH = re.compile(r"(?<![\w$])PYTHONPATH=")


class Broken(Failure):
    """The task cannot measure anything."""


class Checked(NamedTuple):
    exit: int | None  # None: time ran out
    output: str
    tests: list[Test]
    altered: list[str]  # test files that changed while it ran
    left_out: list[str]  # what the agent changed, and the check did not get


def make_copy(
    task: Task, project: Path, sandbox: Sandbox, add: Callable[[Path], None] | None = None
) -> None:
    """What an agent starts with: a repository with one commit, and whatever the setup makes."""
    copy(task.repo, project)
    if add:
        add(project)
    _git(project, "init -q --template=", "add -A", "commit -q --allow-empty -m Start")
    if task.file.setup:
        # Setups share a home, and so their downloads. No agent's code ever runs with it.
        launch = sandbox.launch(project, sandbox.scratch / "setup-home", network=True)
        ended = launch.run(task.file.setup, SETUP_SECONDS)
        if ended.exit is None:
            raise Broken(f"its setup ran out of its {SETUP_SECONDS} s")
        if ended.exit:
            raise Broken(f"its setup exited {ended.exit}: {last_line(ended.output.encode())}")
        _git(project, "add -A", "commit -q --allow-empty --amend -m Start")


def _git(project: Path, *commands: str) -> None:
    try:
        for words in commands:
            Git(project)(*words.split())
    except GitError as error:
        raise Failure(str(error)) from None


class Bench:
    def __init__(self, task: Task, sandbox: Sandbox) -> None:
        self._sandbox, self._lock = sandbox, Lock()
        self._folder = Path(mkdtemp(dir=sandbox.scratch))
        self.plants_probe = False  # for a check that hides its environment from the tests
        self._place = self._folder / "now"
        self._tree = self._place / "check" / task.name
        make_copy(task, self._tree, sandbox)
        ready = self._tree.rename(self._folder / "ready")
        self.task = replace(task, repo=ready, made=frozenset(_added(task.repo, ready)))

    def check(
        self, work: Path | None = None, *, doomed: bool = False, hidden: bool = True
    ) -> Checked:
        """The check, with the editable files of `work`. `doomed` is for the control."""
        task, tree = self.task, self._tree
        with self._lock:
            try:
                shutil.copytree(task.repo, tree, symlinks=True, ignore=_stale)
                if hidden:
                    overlay.lay_hidden(task, tree)
                left_out = overlay.take_solution(task, work, tree) if work else []
                if work:
                    languages.restore_inline_tests(task, tree)
                if doomed:
                    control.doom_tests(task, tree)
                if self.plants_probe:
                    control.plant_probe(task, tree, self._place / "probe")
                return self._run(left_out)
            finally:
                remove_tree(self._place)

    def check_solution(self, *, doomed: bool = False, hidden: bool = True) -> Checked:
        """It goes the way of an agent's work, so a pass proves that an agent can pass."""
        work = Path(mkdtemp(dir=self._folder), "work")
        try:
            overlay.lay_solution(self.task, work)
            return self.check(work, doomed=doomed, hidden=hidden)
        finally:
            remove_tree(work.parent)

    def remove(self) -> None:
        remove_tree(self._folder)

    def _run(self, left_out: list[str]) -> Checked:
        task, tree = self.task, self._tree
        before = {name: fingerprint(tree / name) for name in sorted(overlay.tests(task, tree))}
        reports, probe = self._place / "reports", self._place / "probe"
        reports.mkdir()
        copy(PROBE, probe)
        home = self._place / "home"
        launch = self._sandbox.launch(tree, home, writable=[str(reports)], readable=[str(probe)])
        env, junit = launch.env, shlex.quote(f"--junitxml={reports}/pytest.xml")
        env["TEST_REPORTS"] = str(reports)
        env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {PYTEST_OPTIONS} {junit}"
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(probe), env.get("PYTHONPATH")]))
        line = _SETS_PYTHONPATH.sub(r"\g<0>${TEST_REPORTS%/*}/probe:", task.file.check)
        printed = Printed()
        exit, output = launch.run(line, task.file.check_seconds, printed.feed)
        altered = [name for name, was in before.items() if fingerprint(tree / name) != was]
        return Checked(exit, output, reported(reports) or printed.tests, altered, left_out)


def _added(before: Path, after: Path) -> list[str]:
    """The outermost paths that are new."""
    added = []
    for parent, folders, names in os.walk(after):
        here = Path(parent).relative_to(after)
        new = [name for name in folders + names if not os.path.lexists(before / here / name)]
        added += [str(here / name) for name in new]
        folders[:] = [name for name in folders if name not in new]
    return added


def _stale(folder: str, _names: list[str]) -> list[str]:
    """Python would trust the compiled form of a file that changed within the same second."""
    return [] if "site-packages" in folder else ["__pycache__"]
