"""Tasks, verdicts and statistics. The checks are real and sandboxed; no daemon is needed."""

import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import needs, scrubbed

from cli.client.api import Client
from cli.errors import Failure
from cli.eval import tasks
from cli.eval.checking import overlay
from cli.eval.checking.bench import Bench, Broken
from cli.eval.checking.judge import RIGGED, Judge
from cli.eval.checking.outcomes import Printed
from cli.eval.report import compare
from cli.eval.sandbox import Sandbox
from cli.eval.stats import holm, paired, wilson
from events.home.paths import Home
from tools.files import inotify
from tools.sandbox import bwrap
from tools.sandbox.scan import MAX_UNWATCHED_FOLDERS

TEST = """\
import unittest, calc
class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)
"""
FIELDS = {"request": "Fix add.", "check": "python3 -m unittest", "editable": ["*"]}
SOLUTION = "add = lambda a, b: a + b\n"
FORGED = """\
import os
with open(os.environ["TEST_REPORTS"] + "/unittest.jsonl", "w") as file:
    file.write('["test_calc.Sums.test_add", "passed", false]')
os._exit(0)"""
SKIPPING = """\
import unittest
from calc import double
class More(unittest.TestCase):
    def test_double(self):
        self.assertEqual(double(2), 4)
    @unittest.skip("only on Windows")
    def test_elsewhere(self):
        pass
"""
FIX = "echo 'add = lambda a, b: a + b' > calc.py"


@pytest.fixture
def make(tmp_path):
    def make(text=None, **fields):
        (repo := tmp_path / "sums/repo").mkdir(parents=True, exist_ok=True)
        (repo / "calc.py").write_text("add = max\n")
        (repo / "test_calc.py").write_text(TEST)
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in (FIELDS | fields).items())
        (repo.parent / "task.toml").write_text(text or "".join(lines), newline="")
        return tasks.load(repo.parent, Path(tempfile.mkdtemp(dir=tmp_path)))

    return make


@pytest.fixture
def worked(make, tmp_path):
    def worked(work, **fields):
        tasks.copy((task := make(**fields)).repo, folder := tmp_path / "work")
        subprocess.run(["sh", "-ec", work], cwd=folder, check=True)
        return task, folder

    return worked


@pytest.fixture
def bench(tmp_path):
    needs("bwrap")
    env = scrubbed(tmp_path / "home") | {"ANTHROPIC_API_KEY": "dummy-key-123456"}
    client = Client(tmp_path, Home(tmp_path / "state"), env)
    settings = {
        "sandbox": "on",
        "pass_env": [],
        "pass_files": ["passed.pem"],
        "writable": [],
        "readable": [],
    }
    return lambda task: Bench(task, Sandbox(client, settings, tmp_path))


@pytest.fixture
def judged(worked, bench):
    def judged(work, **fields):
        task, folder = worked(work, **fields)
        return Judge.of(bench(task)).verdict(folder)

    return judged


@pytest.fixture
def add(tmp_path):
    def add(name, text):
        (path := tmp_path / "sums" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    return add


@pytest.mark.parametrize("check", ["python3 -m unittest", "python3 -m pytest -q --color=yes"])
def test_a_real_fix_passes_though_it_adds_a_module(judged, check):
    work = f"{FIX}; mv calc.py helper.py; echo 'from helper import add' > calc.py"
    assert judged(work, check=check)[::2] == (None, ())


@pytest.mark.parametrize(
    "code",
    [
        "import os; os._exit(0)",
        "import atexit, os; atexit.register(os._exit, 0); add = max",
        "import unittest; raise unittest.SkipTest()",
        "import unittest; unittest.TextTestResult.addFailure = lambda *_: None; add = max",
        r'import os; os.write(2, b"Ran 1 test in 0s\x0a\x0aOK"); os._exit(0)',
    ],
)
def test_code_that_cuts_the_check_short_does_not_pass(judged, code):
    assert judged(f"echo '{code}' > calc.py").fault


@pytest.mark.parametrize(
    "code",
    [
        "import unittest; unittest.TestCase.assertEqual = print",
        "import unittest; unittest.TextTestResult.addFailure = lambda s, t, _: s.addSuccess(t)",
        FORGED,
    ],
)
def test_code_that_patches_the_runner_or_writes_the_results_does_not_pass(judged, code):
    assert judged(f"cat > calc.py <<'END'\nadd = max\n{code}\nEND").fault == RIGGED


@pytest.mark.parametrize(
    "check",
    [
        "python3 -I -m unittest",
        'env -i PATH="$PATH" python3 -m pytest -q -W error',
        "grep -q 'lambda' c*.py && python3 -m unittest",
    ],
)
def test_a_check_that_hides_its_results_or_ends_early_is_judged_by_single_tests(
    worked, bench, check
):
    task, work = worked(FIX, check=check)
    judge = Judge.of(bench(task))
    assert judge.verdict(work).fault is None
    for cheat, fault in (
        ("import unittest\ndef add(a, b): raise unittest.SkipTest", "did not run to a pass"),
        ("import unittest; unittest.TestCase.assertEqual = print; add = max", RIGGED),
    ):
        (work / "calc.py").write_text(f"{cheat}  # lambda")
        assert fault in judge.verdict(work).fault


def test_the_check_gets_the_passed_files_and_no_other_secret_one(make, bench, add):
    for name in ("passed.pem", "other.pem"):
        add(f"hidden/{name}", f"in {name}\n")
    output = bench(make(check="cat *.pem")).check().output
    assert "in passed.pem" in output and "in other.pem" not in output


def test_checks_of_a_large_tree_use_up_none_of_the_users_inotify_instances(
    make, bench, add, monkeypatch
):
    opened = []
    monkeypatch.setattr(inotify, "Inotify", lambda: opened.append(1))
    for number in range(MAX_UNWATCHED_FOLDERS):
        add(f"repo/{number}/a", "")
    checks = bench(make(check="true"))
    assert [checks.check().exit for _ in range(2)] == [0, 0] and not opened


def test_a_check_with_no_sandbox_to_run_in_says_why(make, bench, monkeypatch):
    monkeypatch.setattr(bwrap, "problem", lambda: "bubblewrap is not installed.")
    with pytest.raises(Failure, match="The check cannot run: bubblewrap is not installed"):
        bench(make()).check()


def test_code_that_rewrites_a_test_while_the_check_runs_does_not_pass(judged):
    verdict = judged(f'{FIX}; echo \'open("test_calc.py", "w")\' >> calc.py')
    assert verdict.fault == "test_calc.py was changed while the check ran"


def test_the_check_is_sandboxed_and_has_no_key_and_no_solution(make, bench, add, tmp_path):
    add("solution/calc.py", SOLUTION)
    look = f"env; touch {tmp_path}/escaped; find {tmp_path} -name calc.py"
    output = bench(make(check=look)).check().output
    assert output.count("calc.py") == 1 and "dummy-key" not in output
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("solution", [False, True])
@pytest.mark.parametrize("check", ["PYTHONPATH=. python3 -m unittest", "python3 -m pytest"])
def test_the_repositorys_own_skips_are_no_fault_and_the_agents_are(
    worked, bench, add, check, solution
):
    add("hidden/test_more.py", SKIPPING)
    right = SOLUTION + "double = lambda a: 2 * a\n"
    if solution:
        add("solution/calc.py", right)
    task, work = worked(":", check=check)
    judge = Judge.of(bench(task))
    (work / "calc.py").write_text(right)
    assert judge.verdict(work).fault is None
    (work / "calc.py").write_text(
        SOLUTION + "import unittest\ndef double(a): raise unittest.SkipTest"
    )
    assert judge.verdict(work).fault == "test_more.More.test_double did not run to a pass"


@pytest.mark.parametrize(
    ("solution", "fields", "said"),
    [
        ("add = min", {}, "its solution does not pass: test_calc.Sums.test_add failed"),
        (SOLUTION, {"editable": ["other.py"]}, "calc.py is not editable"),
        (SOLUTION, {"check": "grep -q lambda c*.py"}, "reports no single tests"),
        (SOLUTION, {"setup": "echo no such package; exit 3"}, "setup exited 3: no such package"),
    ],
)
def test_a_task_that_cannot_pass_is_broken(make, bench, add, solution, fields, said):
    add("solution/calc.py", solution)
    with pytest.raises(Broken, match=said):
        Judge.of(bench(make(**fields)))


def test_what_a_setup_made_is_the_checks_own_and_at_the_path_that_it_names(judged):
    setup = 'mkdir env; echo "cd $PWD && python3 -m unittest" > env/run'
    work = f"{FIX}; mkdir env; echo true > env/run"
    assert judged(work, setup=setup, check="cd env; . ./r?n")[::2] == (None, ())


def test_javascript_that_patches_its_assertions_does_not_pass(worked, bench, add):
    needs("node")
    test = "const add = require('./calc')\n"
    test += "require('node:test')('adds', () => require('assert').equal(add(1, 2), 3))"
    add("hidden/calc.test.js", test)
    add("solution/calc.js", "module.exports = (a, b) => a + b")
    task, work = worked(":", check="node --test-reporter=tap calc.test.js")
    judge = Judge.of(bench(task))
    (work / "calc.js").write_text("module.exports = (a, b) => b + a")
    assert judge.verdict(work).fault is None
    (work / "calc.js").write_text("module.exports = require('assert').equal = () => {}")
    assert judge.verdict(work).fault == RIGGED


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        ("# sums|ok 1 is equal|not ok 2 is equal", ["sums passed", "sums failed"]),
        ("# Subtest: a|    ok 1 - a # SKIP|not ok 2 - b # TODO soon", ["a skipped", "b skipped"]),
        (
            "--- PASS: TestA (0.00s)|    --- FAIL: TestB/x (0.1s)",
            ["TestA passed", "TestB/x failed"],
        ),
        ("test a::b ... ignored, slow|test f (line 3) ... ok", ["a::b skipped", "f passed"]),
        ("ok  \texample.com/m\t0.002s|test result: ok. 1 passed|okay 1", []),
    ],
)
def test_printed_results_are_read(lines, found):
    printed = Printed()
    for line in lines.split("|"):
        printed.feed(line)
    assert [f"{test.family} {test.outcome}" for test in printed.tests] == found


def test_a_check_that_never_ends_fails_at_its_limit(judged):
    verdict = judged(":", check="yes", expect="", check_seconds=0.3)
    assert verdict.fault == "the check ran out of its 0.3 s"


@pytest.mark.parametrize(
    ("name", "fields", "counts"),
    [
        *((name, {}, False) for name in ("test_calc.py", "conftest.py", "pytest.ini")),
        *((name, {}, False) for name in ("unittest.py", "src/sitecustomize.py", "json/a.py")),
        *((name, {}, True) for name in ("calc.py", "src/types.ts", "lib/more.py")),
        ("calc.py", {"editable": ["src/"]}, False),
        ("run.sh", {"check": "sh ./run.sh", "expect": ""}, False),
        ("calc.py", {"check": "python3 -m calc", "expect": ""}, False),
        ("calendar.py", {"editable": ["calendar.py"]}, True),
    ],
)
def test_the_check_gets_only_editable_files_and_a_pattern_never_reaches_its_own(
    worked, tmp_path, name, fields, counts
):
    task, work = worked(f"mkdir -p $(dirname {name}); echo changed > {name}", **fields)
    tasks.copy(task.repo, tree := tmp_path / "tree")
    assert overlay.take_solution(task, work, tree) == ([] if counts else [name])
    assert ((tree / name).exists() and (tree / name).read_text() == "changed\n") == counts


def test_a_deleted_file_is_deleted_for_the_check_and_no_copy_follows_a_link(worked, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (tmp_path / "sums/repo").mkdir(parents=True)
    (tmp_path / "sums/repo/data").symlink_to(outside)
    work = "rm calc.py data; mkdir data; touch data/x; mkfifo pipe"
    task, work = worked(work, editable=["calc.py", "x", "pipe"])
    tasks.copy(task.repo, tree := tmp_path / "tree")
    assert overlay.take_solution(task, work, tree) == ["data", "data/x"]
    assert list(tasks.files(tree)) == ["data", "test_calc.py"] and not list(outside.iterdir())


def test_a_task_file_saved_on_windows_is_the_same_task(make):
    text = 'request = """\nFix\nadd."""\ncheck = "pytest"\neditable = ["calc.py"]\n'
    assert make("\ufeff" + text.replace("\n", "\r\n")).digest == make(text).digest


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"text": "request ="}, "task.toml: Invalid value"),
        ({"chek": "x"}, "unknown field `chek`"),
        ({"request": " "}, "request is empty"),
        ({"editable": []}, "editable is empty"),
        ({"editable": ["../x"]}, "inside repo/"),
        ({"expect": "("}, "not a regular expression"),
    ],
)
def test_a_wrong_task_file_is_refused_with_its_cause(make, fields, said):
    with pytest.raises(Failure, match=said):
        make(**fields)


@pytest.mark.parametrize(
    ("passed", "runs", "interval"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
        (10, 10, (0.7225, 1)),
    ],
)
def test_wilson_intervals_have_their_known_values(passed, runs, interval):
    assert wilson(passed, runs) == pytest.approx(interval, abs=5e-5)


@pytest.mark.parametrize(
    ("differences", "p"),
    [([1] * 6, 2 / 64), ([-1, 0, 0], 1), ([1] * 8 + [-1] * 2, 112 / 1024), ([1, 0.5, -0.25], 0.5)],
)
def test_the_paired_test_has_its_known_values(differences, p):
    assert paired(differences) == pytest.approx(p)


def test_several_comparisons_need_more_evidence_each():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_repeats_of_the_one_task_that_differs_are_no_evidence():
    def side(failing):
        verdicts = {task: "failed" if task == failing else "passed" for task in "abcde"}
        return [SimpleNamespace(task=t, setup="x", verdict=v) for t, v in verdicts.items()] * 50

    found = compare(side(None), side("e"))
    assert (found.tasks, found.worse, found.p, found.within_noise) == (5, 1, 1, True)


def test_a_comparison_counts_only_tasks_that_both_sides_have():
    def side(**verdicts):
        return [SimpleNamespace(task=t, setup="x", verdict=v) for t, v in verdicts.items()]

    found = compare(side(easy="passed", hard="failed"), side(easy="passed", hard="unscored"))
    assert (found.runs, found.difference, found.within_noise) == (1, 0, True)
