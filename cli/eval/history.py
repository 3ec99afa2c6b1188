"""`--from-git`: a task from each commit that mends code and changes tests to show it.

The files before the commit are `repo/`, its tests `hidden/`, and the rest of it `solution/`.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import tomlkit
from pathspec import GitIgnoreSpec

from cli.errors import USAGE, Failure
from cli.eval import tasks
from cli.eval.checking import overlay
from cli.eval.checking.bench import Bench, Broken
from cli.eval.checking.judge import Judge
from cli.eval.sandbox import Sandbox
from cli.eval.tasks import TaskFile
from tools.git.run import Git, GitError

FIX_WORDS = r"fix|bug|regress|crash|correct|wrong|broke|resolve|close[sd]? #"
MAX_COMMITS = 5000
MAX_CHANGED_FILES = 30
MAX_NAME_CHARS = 48
PROSE = GitIgnoreSpec.from_lines(["*.md", "*.rst", "docs", "doc", ".github", "CHANGE*", "NEWS*"])
# With the data that tests read, which no agent could guess.
TEST_DATA = ("fixtures", "__fixtures__", "test-data", "__snapshots__", "*.snap", "*.golden")
TESTS = GitIgnoreSpec.from_lines([*overlay.TESTS, *TEST_DATA])
_TRAILER = re.compile(r"^[\w-]+-by: .*$|^\(cherry picked from .*$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Fix:
    commit: str
    date: str
    message: str
    tests: list[str]  # the files that it added or changed
    code: list[str]

    @property
    def name(self) -> str:
        """Agents see it, so it has no commit id."""
        words = "-".join(re.findall(r"[a-z0-9]+", self.message.partition("\n")[0].lower()))
        return f"{self.date}-{words}"[:MAX_NAME_CHARS].rstrip("-")


class History:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise Failure(f"--from-git: {folder} is not a folder. Name a local clone.", USAGE)
        try:
            top = Git(folder)("rev-parse", "--show-toplevel")
            self.folder = Path(os.fsdecode(top).rstrip("\n"))
            self.git = Git(self.folder)
            self.git("rev-parse", "--verify", "HEAD")
        except GitError:
            raise Failure(f"--from-git: {folder} is no git checkout with commits.", USAGE) from None

    def fixes(self, words: str) -> Iterator[Fix]:
        """The newest first. `words` is a pattern that a commit's message must hold."""
        choice = ("--no-merges", "--min-parents=1", "-i", "-E", f"--grep={words}")
        try:
            log = self.git("log", "-z", f"-{MAX_COMMITS}", *choice, "--format=%H %as %B", "HEAD")
        except GitError as error:
            raise Failure(f"--from-git: {error}", USAGE) from None
        taken = set()
        for entry in filter(None, log.decode(errors="replace").split("\0")):
            commit, date, message = entry.split(" ", 2)
            listing = ("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "--diff-filter=d")
            changed = self.git(*listing, "--ignore-submodules", commit)
            names = list(filter(None, os.fsdecode(changed).split("\0")))
            tests = list(TESTS.match_files(names))
            code = [n for n in names if not (overlay.GUARDED.match_file(n) or TESTS.match_file(n))]
            mends_code = not all(map(PROSE.match_file, code))
            if tests and mends_code and len(names) <= MAX_CHANGED_FILES:
                fix = Fix(commit, date, _TRAILER.sub("", message).strip(), tests, code)
                if fix.name not in taken:  # as when a fix was picked onto another branch
                    taken.add(fix.name)
                    yield fix

    def write_task(
        self, fix: Fix, check: str, setup: str | None, target: Path, sandbox: Sandbox
    ) -> None:
        """Writes nothing, and raises `Broken`, unless the task is proven both ways."""
        file = TaskFile(fix.message, check, ["*"], setup=setup, origin=str(self.folder))
        with TemporaryDirectory(dir=sandbox.scratch, ignore_cleanup_errors=True) as place:
            draft = Path(place, "draft", target.name)
            self._export(f"{fix.commit}^", None, draft / "repo")
            self._export(fix.commit, fix.tests, draft / "hidden")
            self._export(fix.commit, fix.code, draft / "solution")
            _write_file(file, fix, draft)
            bench = Bench(tasks.load(draft, Path(place)), sandbox)
            try:
                file.known_failures = _prove(bench)
            finally:
                bench.remove()
            _write_file(file, fix, draft)
            unfinished = target.with_name(f".{target.name}.{os.getpid()}")
            tasks.copy(draft, unfinished)
            unfinished.rename(target)

    def _export(self, commit: str, names: list[str] | None, target: Path) -> None:
        """Through an index of its own: `git archive` would leave out `export-ignore` files."""
        target.mkdir(parents=True)
        git = self.git.having(GIT_INDEX_FILE=target.parent.with_name("index"))
        which = ["--all"] if names is None else ["--", *names]
        try:
            git("read-tree", "--no-sparse-checkout", commit)
            git("checkout-index", f"--prefix={target}/", *which)
        except GitError as error:
            raise Broken(f"its files cannot be read: {error}") from None


def _prove(bench: Bench) -> list[str]:
    """Returns the tests that fail even with the fix, as old ones do with today's tools."""
    solved, untouched = bench.check_solution(), bench.check()
    known = sorted({test.name for test in solved.tests if test.outcome in ("failed", "unloaded")})
    if not any(test.outcome == "passed" for test in solved.tests):
        known = []
    file = msgspec.structs.replace(bench.task.file, known_failures=known)
    bench.task = replace(bench.task, file=file)
    Judge(bench, untouched, solved)
    return known


def _write_file(file: TaskFile, fix: Fix, folder: Path) -> None:
    fields = msgspec.to_builtins(file)
    fields["request"] = tomlkit.string(f"{file.request}\n", multiline=True)
    text = f"# From commit {fix.commit}.\n{tomlkit.dumps(fields)}"
    (folder / tasks.TASK_FILE).write_text(text, encoding="utf-8")
